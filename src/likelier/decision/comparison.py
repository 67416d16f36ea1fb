"""Models or policies, tried on the same held-out rows, with the error of each difference."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from likelier.arrays import Array, Index
from likelier.data.cells import Level
from likelier.data.names import plain
from likelier.data.weights import kish_factor
from likelier.decision import folds, row_losses
from likelier.decision.beliefs import read_base_rate
from likelier.decision.cases import has_column
from likelier.decision.other_libraries import (
    Examples,
    as_series,
    for_scikit_learn,
    split_columns,
    together,
)
from likelier.decision.policy import Policy
from likelier.decision.reweighting import WeightTotals
from likelier.decision.row_losses import AMOUNT_METRICS, CLASS_METRICS, LEAST_CHANCE
from likelier.decision.rule import BayesRule
from likelier.errors import DataError, each_warning_once, listing
from likelier.estimator.estimator import Estimator, require_target
from likelier.estimator.parameters import require_choice
from likelier.estimator.summary import Grid, Summary
from likelier.inputs import ColumnLike, TableLike

_CLEAR = 2.0
"""Standard errors by which a model must trail the best for the difference to be called real."""


class Comparison(Summary):
    """`table` has a row for each model, best first."""

    @property
    def best(self) -> str:
        return self.grids[0].columns["model"][0]


def compare(
    models: Mapping[str, BaseEstimator],
    data: TableLike,
    y: ColumnLike = None,
    cv: int | ColumnLike | folds.Splitter = 5,
    *,
    groups: ColumnLike = None,
    metric: str | None = None,
    sample_weight: ColumnLike = None,
    **roles: ColumnLike,
) -> Comparison:
    """Each model's loss on rows that it was not fitted on, and how surely the best one leads.

    Parameters
    ----------
    models : dict
        Models by name: ours, scikit-learn's, or policies. Copies are fitted. Beside a policy, a
        plain model decides by the first policy's costs and limits.
    data, y
        The table, which is read into memory, and its target.
    cv, groups
        The folds, as in `Policy.cross_validate`.
    metric : str, optional
        For classes, "log" (the default), "brier" or "error". For amounts, "squared" (the default),
        "absolute", "poisson" or "gamma". Policies are judged by their costs.
    sample_weight, **roles
        Weights, and an `exposure`, `offset` or `trials`: arrays, or names of columns.

    Returns
    -------
    Comparison
        It prints a verdict. `best` is a name, and `table` has each model's mean `loss`, its
        `difference` from the best, and that difference's `std_error`, from the same rows in pairs.

    Examples
    --------
    >>> import likelier as lk
    >>> table = {"x": range(20), "y": [x**2 for x in range(20)]}
    >>> line, curve = lk.LinearRegression(), lk.LinearRegression(formula="y ~ poly(x, 2)")
    >>> compare({"line": line, "curve": curve}, table, "y").best
    'curve'
    """
    models = _checked(models)
    given = {k: v for k, v in {"sample_weight": sample_weight, **roles}.items() if v is not None}
    with each_warning_once():
        rows = _ComparedRows.read(models, data, y, cv, groups, given)
        policy = next((model for model in models.values() if isinstance(model, Policy)), None)
        if policy is None:
            return _by_metric(models, rows, metric)
        if metric is not None:
            raise ValueError("Policies are compared by their costs. Leave `metric` out.")
        return _by_cost(models, policy, rows)


def _checked(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping) or not models:
        raise TypeError('Give the models by name, as in {"line": lk.LinearRegression(), ...}.')
    for name, model in models.items():
        if isinstance(model, type) or not isinstance(model, BaseEstimator):
            raise TypeError(f"{name!r} must be a model, such as lk.GLM(), not {model!r}.")
        if isinstance(model, Policy) and model.prefit:
            raise ValueError(f"Comparing refits each model, so {name!r} needs prefit=False.")
        if not (is_classifier(model) or is_regressor(model) or hasattr(model, "formula")):
            raise DataError(f"{name!r} predicts no target, so it has no loss to compare.")
    return dict(models)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise type(error)(f"For the model {name!r}: {error}") from None
    except Exception as error:
        error.add_note(f"This came from the model {name!r}.")
        raise


def _inner(model: Any) -> Any:
    return model.model if isinstance(model, Policy) else model


@dataclass(frozen=True, eq=False)
class _ComparedRows:
    X: Any
    """The whole table."""
    named: dict[str, Any]
    """The target and the other roles, as they were given."""
    spare: list[Any]
    """The folds and the groups, as they were given."""
    y: Array
    roles: dict[str, Array]
    states: tuple[Level, ...] | None
    """The classes, if the target has them."""
    pairs: list[tuple[Index, Index]]
    units: Index | None
    """Each row's group."""

    @classmethod
    def read(
        cls, models: dict[str, Any], X: Any, y: Any, cv: Any, groups: Any, roles: dict[str, Any]
    ) -> Self:
        by_row = {"groups": groups} | ({"cv": cv} if hasattr(cv, "shape") else {})
        X, named = together(X, {"y": _target(models, y), **roles, **by_row})
        X, spare = for_scikit_learn(X), [named.pop("cv", cv), named.pop("groups")]
        cv, groups, y, *values = split_columns(X, [*spare, *named.values()])[1]
        y, count = np.ravel(y), X.shape[0] if hasattr(X, "shape") else len(X)
        for role, own in zip(named, [y, *values]):
            if not np.isscalar(own) and len(own) != count:
                raise DataError(f"{role} has {len(own):,} values, but there are {count:,} rows.")
        roles = {
            k: np.broadcast_to(np.ravel(v).astype(float), count) for k, v in zip(roles, values)
        }
        labelled = _has_classes(models, "trials" in roles)
        states = tuple(as_series(y).dropna().unique().tolist()) if labelled else None
        pairs = folds.split(X, y, cv, groups, stratified=labelled)
        units = None if groups is None else as_series(groups).factorize()[0]
        return cls(X, named, spare, y, roles, states, pairs, units)

    @property
    def weight(self) -> Array:
        """Zero for a row that no fit would use."""
        w = self.roles.get("sample_weight", 1.0) * as_series(self.y).notna().to_numpy()
        if not (w >= 0).all():
            raise DataError(
                f"sample_weight is empty or negative in row {w.argmin():,}. Correct it."
            )
        return w * (self.roles.get("exposure", 1) != 0) * (self.roles.get("trials", 1) != 0)

    @property
    def codes(self) -> Index:
        return Examples(None, self.y, {}).codes(self.states or ())

    def table_for(self, model: Any) -> Any:
        return folds.without(self.X, self.spare, _inner(model), list(self.named.values()))

    def examples_for(self, model: Any) -> Examples:
        """Columns that play a role are no features, unless the model's formula names them."""
        X = folds.without(self.X, [*self.spare, *self.named.values()], model, [])
        if (target := folds.formula_target(model)) and has_column(X, target):
            X = split_columns(X, [target])[0]
        return Examples(X, self.y, self.roles)


def _target(models: dict[str, Any], y: Any) -> Any:
    inner = list(map(_inner, models.values()))
    named = [*filter(None, map(folds.formula_target, inner)), *[y] * isinstance(y, str)]
    if len(set(map(plain, named))) > 1:
        raise DataError(f"The models have different targets: {listing(sorted(set(named)))}.")
    require_target(y := named[0] if y is None and named else y, inner[0])
    return y


def _has_classes(models: dict[str, Any], trials: bool) -> bool:
    kinds = {
        name: is_classifier(model) or (row_losses.is_binomial(model) and not trials)
        for name, model in zip(models, map(_inner, models.values()))
    }
    if len(set(kinds.values())) > 1:
        classes, amounts = (next(n for n in kinds if kinds[n] is kind) for kind in (True, False))
        raise DataError(
            f"{classes!r} predicts classes and {amounts!r} amounts, so no one loss suits both. "
            "Compare models of one kind."
        )
    return all(kinds.values())


def _by_metric(models: dict[str, Any], rows: _ComparedRows, name: str | None) -> Comparison:
    notes, states, w = [], rows.states, rows.weight
    metrics = CLASS_METRICS if states else AMOUNT_METRICS
    require_choice("metric", name, (None, *metrics))
    hard = [n for n, model in models.items() if states and not row_losses.gives_chances(model)]
    if hard and name not in (None, "error"):
        raise DataError(f"{listing(hard)} gives no probabilities. Use metric='error'.")
    if hard and name is None:
        notes.append(f"{listing(hard)} gives no probabilities, so all are judged by their errors.")
    name = name or ("error" if hard else next(iter(metrics)))
    truth = np.eye(len(states))[rows.codes] if states else _amounts(rows, name)
    losses = {}
    for label, model in models.items():
        losses[label], examples = np.full(len(w), np.nan), rows.examples_for(model)
        with _blaming(label):
            for train, test in rows.pairs:
                fit = _fitted(model, examples, train[w[train] > 0])
                if not len(test := test[w[test] > 0]):
                    continue
                X, _, roles = examples.take(test)
                if states:
                    found = row_losses.predicted_chances(
                        fit, X, roles, states, hard=name == "error"
                    )
                else:
                    found = row_losses.predicted_means(fit, X, roles)
                losses[label][test] = metrics[name].of(truth[test], found)
        if name == "log" and (sure := np.count_nonzero(losses[label] >= -np.log(LEAST_CHANCE))):
            notes.append(
                f"{label!r} gave no chance to what happened in {sure:,} of the rows, which weighs "
                "heavily in its log loss."
            )
    return _verdict(f"Held-out {metrics[name].title}", losses, rows, None, notes)


def _fitted(model: Any, examples: Examples, train: Index) -> Any:
    try:
        return row_losses.fitted_copy(model, examples.take(train))
    except DataError:
        if isinstance(model, Estimator):
            # Where the whole table fails too, its message has the user's own row numbers.
            row_losses.fitted_copy(model, examples)
        raise


def _amounts(rows: _ComparedRows, metric: str) -> Array:
    try:
        y = as_series(rows.y).astype(float).to_numpy()
    except (ValueError, TypeError):
        raise DataError("The models predict amounts, but the target is not numbers.") from None
    outside = {"poisson": y < 0, "gamma": y <= 0}.get(metric, np.isinf(y)) & (rows.weight > 0)
    if outside.any():
        at = int(outside.argmax())
        raise DataError(f"The target has {y[at]:g} in row {at:,}, for which {metric} has no loss.")
    return y


def _by_cost(models: dict[str, Any], first: Policy, rows: _ComparedRows) -> Comparison:
    losses, named = {}, {"sample_weight": None, **rows.named}
    for label, model in models.items():
        policy = model if isinstance(model, Policy) else clone(first).set_params(model=model)
        if not _same_rate(policy.base_rate, first.base_rate, rows.states or ()):
            raise DataError(f"{label!r} has another base rate, so its costs are of another world.")
        with _blaming(label):
            row_losses.require_taken(policy.model, rows.roles)
            rule, parts = folds.held_out_cases(
                policy, rows.table_for(policy), rows.X, rows.pairs, None, named
            )
            if isinstance(rule, BayesRule):
                rate = read_base_rate(policy.base_rate, rule.loss.states)
                losses[label] = row_losses.paid_costs(rule, parts[0], rate)
                continue
            losses[label] = np.full(len(rows.y), np.nan)
            for (_, test), cases in zip(rows.pairs, parts):
                losses[label][test] = row_losses.paid_costs(rule, cases, None)
    rate = read_base_rate(first.base_rate, rows.states or ())
    notes = ["Costs are reweighted to the base rate."] * (rate is not None)
    return _verdict("Held-out cost", losses, rows, rate, notes)


def _same_rate(one: Any, other: Any, states: tuple[Level, ...]) -> bool:
    first, second = (read_base_rate(rate, states) for rate in (one, other))
    return first is second if first is None or second is None else np.allclose(first, second)


def _verdict(
    title: str,
    losses: dict[str, Array],
    rows: _ComparedRows,
    base_rate: Array | None,
    notes: list[str],
) -> Comparison:
    tested = np.concatenate([test for _, test in rows.pairs])
    at = np.sort(tested[rows.weight[tested] > 0])
    if not len(at):
        raise DataError("No held-out row has both a target and a weight.")
    for name, own in losses.items():
        if (lost := np.isnan(own[at])).any():
            raise DataError(f"The model {name!r} has no prediction for row {at[lost.argmax()]:,}.")
    w, each = rows.weight[at], np.array([own[at] for own in losses.values()])
    strata = np.zeros(len(at), np.intp) if base_rate is None else rows.codes[at]
    totals = WeightTotals.of(w, strata, 1 if base_rate is None else len(base_rate))
    shares = w * totals.factors(base_rate, rows.states or ())[strata] / totals.size
    order = np.argsort(means := each @ shares, kind="stable")
    units = None if rows.units is None else rows.units[at]
    errors = np.array([_error(each[k] - each[order[0]], shares, w, strata, units) for k in order])
    names, gaps = [list(losses)[k] for k in order], means[order] - means[order[0]]
    grid = Grid({"model": names, "loss": means[order], "difference": gaps, "std_error": errors})
    close = [n for n, gap, error in zip(names[1:], gaps[1:], errors[1:]) if gap <= _CLEAR * error]
    if close:
        notes.insert(0, f"{names[0]!r} is best, but its lead over {listing(close)} may be chance.")
    elif names[1:]:
        notes.insert(0, f"{names[0]!r} is best, by more than {_CLEAR:g} standard errors.")
    facts = {"rows": len(at), "folds": len(rows.pairs)}
    return Comparison(f"{title}, for one row", facts, [grid], notes)


def _error(gaps: Array, shares: Array, w: Array, strata: Index, units: Index | None) -> float:
    """Of `shares @ gaps`. A stratum's total share is fixed, and a group's rows err together."""
    mass = np.maximum(np.bincount(strata, shares), 1e-300)
    pulls = shares * (gaps - (np.bincount(strata, shares * gaps) / mass)[strata])
    with np.errstate(divide="ignore", invalid="ignore"):
        if units is not None:
            count = np.float64(len(np.unique(units)))
            return float(np.sqrt(np.square(np.bincount(units, pulls)).sum() * count / (count - 1)))
        variance = 0.0
        for own in (strata == k for k in np.unique(strata)):
            repeats = w[own] * kish_factor(w[own].sum(), w[own] @ w[own])
            variance += (pulls[own] ** 2 / repeats).sum() * repeats.sum() / (repeats.sum() - 1)
    return float(np.sqrt(variance))
