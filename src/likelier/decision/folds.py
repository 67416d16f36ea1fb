"""Cross-validation: each row is decided by a model that was fitted without it."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from likelier.arrays import Index
from likelier.data.linear.formula import response_of
from likelier.decision.beliefs import as_series, for_scikit_learn, split_columns, take_rows
from likelier.decision.cases import known_cases
from likelier.decision.evaluation import CostReport, evaluate_amounts
from likelier.decision.rule import Rule
from likelier.errors import DataError
from likelier.models.base import require_target


def cross_validate(
    policy: Any, X: Any, outcome: Mapping[str, Any], data: Any, cv: Any, roles: Mapping[str, Any]
) -> CostReport:
    """`outcome` holds the target and the weights, and `roles` what else the model takes."""
    X, outcome = for_scikit_learn(X), {**outcome, "y": _target_of(policy.model, outcome["y"])}
    data = X if data is None else for_scikit_learn(data)
    pairs = split(X, outcome["y"], cv, stratified=not policy._decides_amounts)
    fits = [
        clone(policy).fit(take_rows(X, train), **_part({**outcome, **roles}, train))
        for train, _ in pairs
    ]
    held_out = [test for _, test in pairs]
    believed = [
        fit._believer(_part(roles, rows))(take_rows(X, rows)) for fit, rows in zip(fits, held_out)
    ]
    rule, known = fits[0]._read_rule(), dict(zip(outcome, split_columns(X, [*outcome.values()])[1]))
    if not isinstance(rule, Rule):
        parts = [
            known_cases(
                belief, len(rows), take_rows(data, rows), rule.columns, _part(known, rows), False
            )
            for belief, rows in zip(believed, held_out)
        ]
        return evaluate_amounts(rule, parts)
    if any(fit._states != rule.loss.states for fit in fits):
        raise DataError("A class has too few rows to be in every fold. Merge it, or drop it.")
    probs = np.concatenate(believed)[np.concatenate(held_out).argsort()]
    return policy._report(rule, known_cases(probs, len(probs), data, rule.columns, known, True))


def _part(arguments: Mapping[str, Any], rows: Index) -> dict[str, Any]:
    return {role: take_rows(values, rows) for role, values in arguments.items()}


def _target_of(model: Any, y: Any) -> Any:
    """`y`, or else the column that the model's formula names."""
    if y is None and getattr(model, "formula", None):
        response = response_of(model.formula)
        y = response and response.expression.columns[0]
    require_target(y, model)
    return y


def split(X: Any, y: Any, cv: Any, *, stratified: bool) -> list[tuple[Index, Index]]:
    """Training and held-out rows, such that every row is held out once."""
    from sklearn.model_selection import PredefinedSplit, check_cv

    labels = as_series(split_columns(X, [y])[1][0])
    if isinstance(cv, Integral):
        if not 2 <= int(cv) <= len(labels):
            raise DataError(f"cv must be from 2 to the {len(labels):,} rows, not {cv}.")
        order = np.random.default_rng(0).permutation(len(labels))
        if stratified:
            order = order[labels.factorize()[0][order].argsort(kind="stable")]
        cv = order.argsort() % int(cv)
    if hasattr(cv, "__len__") and np.isscalar(next(iter(cv))):
        cv = PredefinedSplit(as_series(cv).factorize()[0])
    pairs = list(check_cv(cv).split(X, labels.factorize()[0] if stratified else labels))
    held_out = np.sort(np.concatenate([test for _, test in pairs]))
    if not np.array_equal(held_out, np.arange(len(labels))):
        raise DataError("The folds must hold out each row exactly once, as KFold's do.")
    return pairs
