"""How far class weights have bent another library's probabilities.

Weights multiply a likelihood's odds, bend a forest of pure leaves hardly at all, and bend an
ensemble in part. So the size of the effect is measured, for any model that has such a parameter.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from likelier.arrays import Array, Index
from likelier.data.cells import Level
from likelier.decision import beliefs, folds
from likelier.decision.beliefs import Correction
from likelier.decision.other_libraries import Examples, final_step, take_rows
from likelier.errors import warn

_PARAMETERS = (
    "class_weight",
    "class_weights",
    "auto_class_weights",
    "scale_pos_weight",
    "is_unbalance",
)
"""As scikit-learn, CatBoost, XGBoost and LightGBM spell it."""
_FOLDS = 5
_ENOUGH_ROWS = 1_000
"""Held out from each class. They fix its share within 3 %, so further folds are not fitted."""
_GAP_IN_ERRORS = 2.0
"""A class's expected count may miss its real one by this much by chance."""
_LOG_TILTS, _POWERS, _LOG_FLOORS = (-15.0, 15.0), (0.1, 3.0), (-20.0, -3.0)
"""Bounds that keep the fit finite if the held-out classes are separated. A positive power also
keeps the rows in order of probability."""


def may_bend(model: Any) -> bool:
    """Whether any part of the model has class weights. One that states its prior is believed."""
    return beliefs.stated_prior(model) is None and _has_weights(final_step(model))


def _has_weights(part: Any) -> bool:
    if hasattr(part, "get_params") and not isinstance(part, type):
        part = part.get_params(deep=False)
    if isinstance(part, Mapping):
        return any(
            value is not None and value is not False
            if str(name).rpartition("__")[2] in _PARAMETERS
            else _has_weights(value)
            for name, value in part.items()
        )
    return isinstance(part, list | tuple) and any(map(_has_weights, part))


def _nominal(model: Any, states: tuple[Level, ...], shares: Array | None) -> Correction | None:
    """The correction of a likelihood that has the model's weights, if they are known."""
    weights = getattr(final_step(model), "class_weight", None)
    if isinstance(weights, Mapping):
        # A class with a weight of zero cannot be corrected, so it is left as it is.
        return Correction(1 / np.array([weights.get(state, 1) or 1 for state in states]))
    if isinstance(weights, str) and shares is not None:
        return Correction(shares)
    return None


def _is_logistic(model: Any) -> bool:
    return any(k.__name__ == "LogisticRegression" for k in type(final_step(model)).__mro__)


def is_balanced_likelihood(model: Any) -> bool:
    """Whether the probabilities are those of equal classes, whatever the training shares were."""
    weights = getattr(final_step(model), "class_weight", None)
    return _is_logistic(model) and isinstance(weights, str)


def unmeasured(
    model: Any, states: tuple[Level, ...], shares: Array | None, remedy: str
) -> Correction | None:
    """With no rows to measure it on, only a logistic regression's bend is known."""
    if _is_logistic(model) and (known := _nominal(model, states, shares)) is not None:
        return known
    warn(
        f"{type(final_step(model)).__name__} has class weights (class_weight), which may "
        f"have bent its probabilities. They are used as they are. {remedy}"
    )
    return None


def measured(
    model: Any, rows: Examples, states: tuple[Level, ...], *, held_out: bool
) -> Correction | None:
    """Unless `rows` were `held_out` of the model's fit, copies are fitted without some of them."""
    codes, w = rows.codes(states), rows.weight
    shares = rows.shares(states)
    try:
        at, probs = (
            (np.arange(len(w)), beliefs.probabilities(model, rows.X))
            if held_out
            else _out_of_fold(model, rows, codes)
        )
    except (ValueError, TypeError) as error:
        return unmeasured(model, states, shares, f"No rows could be held out to check: {error}")
    known = codes[at] >= 0
    truth = np.eye(len(states))[codes[at][known]]
    return _chosen(probs[known], truth, w[at][known], _nominal(model, states, shares))


def _out_of_fold(model: Any, rows: Examples, codes: Index) -> tuple[Index, Array]:
    chosen, classes = getattr(model, "best_estimator_", model), len(model.classes_)
    at, probs = np.empty(0, np.intp), np.empty((0, classes))
    # The copies would only repeat what the fit itself has said.
    with warnings.catch_warnings(action="ignore"):
        for train, test in folds.split(rows.X, codes, min(_FOLDS, len(codes)), stratified=True):
            copy = clone(chosen)
            rows.take(train).fit(copy)
            if len(copy.classes_) == classes:
                found = beliefs.probabilities(copy, take_rows(rows.X, test))
                at, probs = np.r_[at, test], np.r_[probs, found]
            if np.bincount(codes[at] + 1, minlength=classes + 1)[1:].min() >= _ENOUGH_ROWS:
                break
    if not len(at):
        raise ValueError("every fold lacks a class.")
    return at, probs


def _chosen(probs: Array, truth: Array, w: Array, nominal: Correction | None) -> Correction | None:
    """None, or the nominal one, if that gives the classes' shares; or else a fitted one."""
    w = w / w.sum()

    def misses(correction: Correction | None) -> Array:
        return (probs if correction is None else correction(probs)) - truth

    def gap(correction: Correction | None) -> float:
        miss = misses(correction)
        return float(np.max(np.abs(w @ miss) / np.sqrt(w**2 @ miss**2 + 1e-300)))

    def brier_score(correction: Correction | None) -> float:
        return float(w @ (misses(correction) ** 2).sum(axis=1))

    simple = min(None, nominal, key=gap)
    if gap(simple) <= _GAP_IN_ERRORS:
        return simple
    return min(None, _fitted(probs, truth, w), key=brier_score)


def _fitted(probs: Array, truth: Array, w: Array) -> Correction:
    """By maximum likelihood, at which the classes' expected shares are their real ones.

    Trees are overconfident, so a tilt alone would push their small probabilities too far down.
    """
    from scipy.optimize import minimize

    def correction(x: Array) -> Correction:
        return Correction(np.exp(x[2:]), float(x[0]), float(np.exp(x[1])))

    def log_loss(x: Array) -> tuple[float, Array]:
        trial = correction(x)
        said, raised = trial(probs), probs + trial.floor
        excess = w[:, None] * (said - truth)
        shape = np.vdot(excess, np.log(raised)), np.vdot(excess, trial.power * trial.floor / raised)
        return -w @ np.log((said * truth).sum(axis=1)), np.r_[shape, excess.sum(axis=0)]

    classes = probs.shape[1]
    start, bounds = np.r_[1, -7, np.zeros(classes)], [_POWERS, _LOG_FLOORS, *[_LOG_TILTS] * classes]
    return correction(minimize(log_loss, start, jac=True, bounds=bounds, tol=1e-10).x)
