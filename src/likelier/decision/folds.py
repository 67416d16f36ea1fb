"""Cross-validation: each row is decided by a model that was fitted without it."""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone

from likelier.arrays import Index
from likelier.decision.cases import Cases, known_cases
from likelier.decision.evaluation import CostReport, evaluate_amounts
from likelier.decision.other_libraries import (
    as_series,
    for_scikit_learn,
    split_columns,
    take_rows,
    together,
)
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.rule import BayesRule
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.estimator.estimator import require_target
from likelier.terms.formula import response_of


class Splitter(Protocol):
    """One of scikit-learn's, such as `KFold`."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[Index, Index]]: ...


def cross_validate(
    policy: Any, X: Any, data: Any, cv: Any, groups: Any, roles: Mapping[str, Any]
) -> CostReport:
    """`roles` holds the target, the weights, and what else the model takes."""
    rule, parts = held_out_cases(policy, X, data, cv, groups, roles)
    if isinstance(rule, BayesRule):
        return policy._report(rule, *parts)
    return evaluate_amounts(rule, parts)


def held_out_cases(
    policy: Any, X: Any, data: Any, cv: Any, groups: Any, roles: Mapping[str, Any]
) -> tuple[BayesRule | QuantileRule, list[Source[Cases]]]:
    """Amounts come fold by fold. Actions come as one table, since they share their limits."""
    by_row = {"data": data, "groups": groups} | ({"cv": cv} if hasattr(cv, "shape") else {})
    X, roles = together(X, {**roles, **by_row})
    X, data, groups = for_scikit_learn(X), roles.pop("data"), roles.pop("groups")
    cv = roles.pop("cv", cv)
    data = X if data is None else for_scikit_learn(data)
    y = formula_target(policy.model) if (y := roles.pop("y")) is None else y
    require_target(y, policy.model)
    outcome = {"y": y, "sample_weight": roles.pop("sample_weight")}
    known = dict(zip(outcome, split_columns(X, [*outcome.values()])[1]))
    folds, grouping = split_columns(X, [cv, groups])[1]
    pairs = split(X, known["y"], folds, grouping, stratified=not policy._decides_amounts)
    X = without(X, [cv, groups], policy.model, [*outcome.values(), *roles.values()])
    fits = [
        clone(policy).fit(take_rows(X, train), **_part({**outcome, **roles}, train))
        for train, _ in pairs
    ]
    held_out = [test for _, test in pairs]
    believed = [
        fit._forecaster().of_table(take_rows(X, rows), _part(roles, rows))
        for fit, rows in zip(fits, held_out)
    ]
    rule = fits[0]._read_rule()
    if not isinstance(rule, BayesRule):
        parts = [
            known_cases(
                belief, len(rows), take_rows(data, rows), rule.used, _part(known, rows), False
            )
            for belief, rows in zip(believed, held_out)
        ]
        return rule, parts
    if any(fit._states() != rule.loss.states for fit in fits):
        raise DataError("A class has too few rows to be in every fold. Merge it, or drop it.")
    probs = np.full((len(known["y"]), len(rule.loss.states)), np.nan)
    probs[np.concatenate(held_out)] = np.concatenate(believed)
    if sum(map(len, held_out)) < len(probs):
        # Rows that no fold tests get no weight, and so the others keep their numbers in messages.
        w = 1 if known["sample_weight"] is None else known["sample_weight"]
        known["sample_weight"] = np.where(np.isnan(probs[:, 0]), 0, w)
    return rule, [known_cases(probs, len(probs), data, rule.used, known, True)]


def _part(arguments: Mapping[str, Any], rows: Index) -> dict[str, Any]:
    return {role: take_rows(values, rows) for role, values in arguments.items()}


def formula_target(model: Any) -> str | None:
    """The column that the model's formula names as its target."""
    response = response_of(model.formula) if getattr(model, "formula", None) else None
    return response.expression.columns[0] if response else None


def without(X: Any, arguments: list[Any], model: Any, roles: list[Any]) -> Any:
    """A column that names folds or groups is no feature, unless the formula or a role names it."""
    formula = getattr(model, "formula", None) or ""
    names = {name for name in arguments if isinstance(name, str)}
    names -= {role for role in roles if isinstance(role, str)}
    spare = [n for n in names if not re.search(rf"(?<![\w.]){re.escape(n)}(?![\w.])", formula)]
    return split_columns(X, spare)[0]


def split(
    X: Any, y: Any, cv: Any, groups: Any = None, *, stratified: bool
) -> list[tuple[Index, Index]]:
    """Training and held-out rows, such that no row is held out twice and no group is parted."""
    from sklearn.model_selection import PredefinedSplit, check_cv

    labels = as_series(y)
    classes = labels.factorize()[0] if stratified else None
    units = None if groups is None else _numbered(groups, "groups", len(labels))
    if isinstance(cv, Integral):
        cv = _dealt(int(cv), np.arange(len(labels)) if units is None else units, classes)
    if hasattr(cv, "__len__") and not isinstance(next(iter(cv), ()), tuple | list):
        folds = _numbered(cv, "cv", len(labels))
        if not folds.any():
            raise DataError("cv puts every row in one fold, which leaves none to fit on.")
        pairs = list(PredefinedSplit(folds).split())
    else:
        pairs = list(check_cv(cv).split(X, labels if classes is None else classes, groups))
    if not pairs or np.bincount(np.concatenate([test for _, test in pairs])).max() > 1:
        raise DataError(
            "The folds must hold out some rows and none twice, as KFold and TimeSeriesSplit do."
        )
    for train, test in pairs:
        if units is not None and (parted := np.isin(units[test], units[train])).any():
            raise DataError(
                f"The folds fit on the group of row {test[parted.argmax()]:,}, and also hold that "
                "row out. Give cv a count of folds, or a splitter such as GroupKFold."
            )
    return pairs


def _numbered(values: Any, name: str, rows: int) -> Index:
    codes = as_series(values).factorize()[0]
    if len(codes) != rows:
        raise DataError(
            f"{name} has {len(codes):,} values, but the table has {rows:,} rows. Give one for each "
            "row, or the name of a column."
        )
    if (codes < 0).any():
        raise DataError(f"{name} has no value in row {codes.argmin():,}. Fill it in.")
    return codes


def _dealt(count: int, units: Index, classes: Index | None) -> Index:
    """Each row's fold. Shuffled units are dealt in turn, by the rarest class that each holds."""
    total = int(units.max(initial=-1)) + 1
    if not 2 <= count <= total:
        kind = "rows" if total == len(units) else "groups"
        raise DataError(f"cv must be from 2 to the {total:,} {kind}, not {count}.")
    order = np.random.default_rng(0).permutation(total)
    if classes is not None:
        rarest_first = np.bincount(classes + 1)[classes + 1].argsort(kind="stable")
        strata = classes[rarest_first[np.unique(units[rarest_first], return_index=True)[1]]]
        order = order[strata[order].argsort(kind="stable")]
    return (order.argsort() % count)[units]
