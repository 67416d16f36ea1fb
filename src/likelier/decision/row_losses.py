"""What each held-out row costs a model or a policy."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.base import clone, is_classifier

from likelier.arrays import Array, Index
from likelier.data.cells import Level
from likelier.data.names import Matcher
from likelier.decision.beliefs import target_transform
from likelier.decision.cases import Cases
from likelier.decision.loss import LossTable
from likelier.decision.other_libraries import Examples, as_series, final_step
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.reweighting import true_states
from likelier.decision.rule import BayesRule, Decisions
from likelier.distributions.quadrature import hermite_rule
from likelier.engine.source import Source
from likelier.errors import DataError, listing
from likelier.estimator.estimator import Estimator

LEAST_CHANCE = 1e-15
"""A smaller probability counts as this, so that one row cannot make a log loss infinite."""
_NODES = 9
"""Quantiles over which a transformed target's mean is taken."""


class LossMetric(NamedTuple):
    title: str
    of: Callable[[Array, Array], Array]
    """From the truth and the prediction. For classes, both are rows × classes."""


def _brier(y: Array, probs: Array) -> Array:
    """With two classes it is usual to count only one of the two equal errors."""
    return ((y - probs) ** 2).sum(axis=1) / (2 if y.shape[1] == 2 else 1)


def _poisson(y: Array, mean: Array) -> Array:
    return 2 * special.kl_div(y, np.maximum(mean, LEAST_CHANCE))


def _gamma(y: Array, mean: Array) -> Array:
    ratio = y / np.maximum(mean, LEAST_CHANCE * y)
    return 2 * (ratio - 1 - np.log(ratio))


CLASS_METRICS = {
    "log": LossMetric(
        "log loss", lambda y, p: -np.log(np.maximum((y * p).sum(axis=1), LEAST_CHANCE))
    ),
    "brier": LossMetric("Brier score", _brier),
    "error": LossMetric("error rate", lambda y, p: 1 - y[np.arange(len(y)), p.argmax(axis=1)]),
}
AMOUNT_METRICS = {
    "squared": LossMetric("squared error", lambda y, mean: (y - mean) ** 2),
    "absolute": LossMetric("absolute error", lambda y, mean: np.abs(y - mean)),
    "poisson": LossMetric("Poisson deviance", _poisson),
    "gamma": LossMetric("gamma deviance", _gamma),
}


def is_binomial(model: Any) -> bool:
    return isinstance(model, Estimator) and getattr(model, "family", None) == "binomial"


def gives_chances(model: Any) -> bool:
    return is_binomial(model) or hasattr(model, "predict_proba")


def takes(model: Any, role: str) -> bool:
    """Whether the `fit` at the heart of a pipeline or a search has this argument."""
    model = final_step(model)
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        return takes(model.estimator, role)
    return role in inspect.signature(model.fit).parameters


def require_taken(model: Any, roles: Iterable[str]) -> None:
    if strange := [role for role in roles if role != "sample_weight" and not takes(model, role)]:
        raise DataError(f"{type(final_step(model)).__name__} takes no {listing(strange)}.")


def fitted_copy(model: Any, rows: Examples) -> Any:
    """A model that takes no exposure learns the rate, with each row weighted by its exposure."""
    copy, roles = clone(model), dict(rows.roles)
    if "exposure" in roles and not (takes(model, "exposure") or is_classifier(model)):
        exposure = np.asarray(roles.pop("exposure"), float)
        role = "precision_weight" if takes(model, "precision_weight") else "sample_weight"
        roles[role] = exposure * roles.get(role, 1)
        rows = Examples(rows.X, np.asarray(rows.y, float) / exposure, roles)
    require_taken(model, roles)
    rows.fit(copy)
    return copy


def _at_predict(model: Any, roles: Mapping[str, Array]) -> dict[str, Array]:
    return {k: roles[k] for k in ("exposure", "offset") if k in roles and takes(model, k)}


def predicted_chances(
    model: Any, X: Any, roles: Mapping[str, Array], states: tuple[Level, ...], *, hard: bool
) -> Array:
    """Rows × `states`. With `hard`, the predicted class has them all."""
    if is_binomial(model) and not is_classifier(model):
        chance = model.predict(X, **_at_predict(model, roles))
        classes = model.schema_.classes or (0, 1)
        probs = np.column_stack([1 - chance, chance])
    elif hard:
        codes, labels = as_series(model.predict(X)).factorize()
        probs, classes = np.eye(len(labels))[codes], labels.tolist()
    else:
        probs, classes = model.predict_proba(X), np.asarray(model.classes_).tolist()
    places = np.array(Matcher(states).places(classes))
    # A class that this fold's training rows lack has no chance.
    return np.asarray(probs) @ (places[:, None] == np.arange(len(states)))


def predicted_means(model: Any, X: Any, roles: Mapping[str, Array]) -> Array:
    """In the units of the target's column, whatever a formula does to it."""
    own = _at_predict(model, roles)
    scale = (1.0 if "exposure" in own else roles.get("exposure", 1.0)) * roles.get("trials", 1.0)
    if (transform := target_transform(model)) is None:
        return scale * np.ravel(model.predict(X, **own))
    outcome, (nodes, weights) = model.predict_dist(X, **own), hermite_rule(_NODES)
    # A tail that has no mean is cut at the last node, far beyond any data.
    return scale * (weights @ [transform.undo(outcome.quantile(q)) for q in special.ndtr(nodes)])


def paid_costs(
    rule: BayesRule | QuantileRule, cases: Source[Cases], base_rate: Array | None
) -> Array:
    """What each row cost once its outcome was known, or NaN if it was not decided."""
    if isinstance(rule, BayesRule):
        blocks = rule.decide(cases, base_rate)[0].map(partial(_paid, rule.loss))
    else:
        blocks = cases.map(lambda each: (each.block.places, rule.cost(each, rule.amounts(each))))
    paid = np.full(cases.n_rows, np.nan)
    for places, costs in blocks:
        paid[places] = costs
    return paid


def _paid(loss: LossTable, decided: Decisions) -> tuple[Index | slice, Array]:
    block, (action, at, w) = decided.cases.block, decided.pieces()
    costs = loss.in_states(true_states(block, loss.states), decided.varying)
    return block.places, np.bincount(at, w * costs[action, at], len(block)) / block.weight
