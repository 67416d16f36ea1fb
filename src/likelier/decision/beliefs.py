"""What a model believes of each row, whether it is one of ours or scikit-learn's."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.frames import as_frame
from likelier.data.names import Matcher, find_columns
from likelier.data.opening import open_table
from likelier.decision.loss import for_every_state
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import Normal
from likelier.errors import DataError
from likelier.models.base import Estimator


def is_in_memory(X: Any) -> bool:
    """Whether scikit-learn can take `X` as it is."""
    known = hasattr(X, "shape") or isinstance(X, list | tuple)
    return known and not hasattr(X, "dask") and not hasattr(X, "column_names")


def for_scikit_learn(X: Any) -> Any:
    return X if is_in_memory(X) else as_frame(open_table(X))


def final_step(model: Any) -> Any:
    """The estimator at the heart of a pipeline or a search."""
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "steps"):
            model = model.steps[-1][1]
        else:
            return model


def require_probabilities(model: Any) -> None:
    if not hasattr(model, "predict_proba"):
        name = type(final_step(model)).__name__
        raise DataError(
            f"{name} gives no class probabilities, and expected costs need them. Use "
            "lk.LogisticRegression, or wrap a classifier in scikit-learn's CalibratedClassifierCV. "
            "For a regression, use loss=lk.AsymmetricLoss(under, over)."
        )


def fit_model(model: Any, X: Any, y: Any, roles: Mapping[str, Any]) -> tuple[Any, Any]:
    """Fit in place. For another library's model, returns the target and weights as arrays."""
    if isinstance(model, Estimator):
        model.fit(X, y, **roles)
        return None, None
    X, (y, *values) = split_columns(for_scikit_learn(X), [y, *roles.values()])
    arrays = dict(zip(roles, values))
    if y is not None and (absent := np.asarray(as_series(y).isna())).any():
        X, y = take_rows(X, ~absent), take_rows(y, ~absent)
        arrays = {role: take_rows(values, ~absent) for role, values in arrays.items()}
    prefix = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    model.fit(X, y, **{("" if "__" in role else prefix) + role: v for role, v in arrays.items()})
    return y, arrays.get("sample_weight")


def as_series(values: Any) -> Any:
    import pandas as pd

    return pd.Series(np.asarray(values).ravel())


def take_rows(values: Any, rows: Array) -> Any:
    """Rows by position or by mask. A column's name, a number and `None` stay as they are."""
    from sklearn.utils import _safe_indexing

    if values is None or np.isscalar(values):
        return values
    values = np.asarray(values) if hasattr(type(values), "to_delayed") else values
    return _safe_indexing(values, np.flatnonzero(rows) if rows.dtype == bool else rows)


def split_columns(X: Any, arguments: list[Any]) -> tuple[Any, list[Any]]:
    """Take the arguments that name columns out of the frame."""
    named = [value for value in arguments if isinstance(value, str)]
    if not named:
        return X, arguments
    spelling = dict(zip(named, find_columns(named, open_table(X).names, "was given by name")))
    values = [np.asarray(X[spelling[v]]) if isinstance(v, str) else v for v in arguments]
    return X[[name for name in X.columns if name not in spelling.values()]], values


def features_for(model: Any, X: Any) -> Any:
    """Other libraries refuse a table with extra or reordered columns."""
    if isinstance(model, Estimator):
        return X
    X, names = for_scikit_learn(X), getattr(model, "feature_names_in_", None)
    if names is None or not hasattr(X, "columns"):
        return X
    chosen = X[list(find_columns(names, open_table(X).names, "the model was fitted on"))]
    if list(chosen.columns) != list(names):
        chosen.columns = list(names)
    return chosen


def probabilities(model: Any, X: Any, tilt: Array | None = None) -> Array:
    """Rows × classes, each class's multiplied by `tilt` before they are made to sum to 1."""
    X = features_for(model, X)
    probs = (
        model.predict_dist(X).probs if hasattr(model, "predict_dist") else model.predict_proba(X)
    )
    probs = np.asarray(probs, dtype=float)
    if tilt is None:
        return probs
    # The floor settles a row whose only possible class has a base rate of zero.
    tilted = (probs + 1e-300) * tilt
    return tilted / (tilted @ np.ones(len(tilt)))[:, None]


def outcomes(model: Any, X: Any, roles: Mapping[str, Any]) -> Distribution:
    X = features_for(model, X)
    if hasattr(model, "predict_dist") and not hasattr(model, "classes_"):
        return model.predict_dist(X, **roles)
    if "return_std" in inspect.signature(final_step(model).predict).parameters:
        return Normal(*model.predict(X, return_std=True))
    raise DataError(
        f"AsymmetricLoss needs a distribution of amounts, which {type(final_step(model)).__name__} "
        "does not give. Use lk.LinearRegression or lk.GLM."
    )


def read_base_rate(base_rate: Any, states: tuple[Level, ...]) -> Array | None:
    if base_rate is None:
        return None
    given = for_every_state(base_rate, states, "The base rate")
    numeric = all(isinstance(share, int | float | np.number) for share in given)
    if not numeric or not (0 <= min(given) <= max(given) <= 1 and abs(sum(given) - 1) <= 1e-6):
        raise DataError(f"The base rate must be shares that sum to 1, but it is {dict(base_rate)}.")
    return np.array(given, dtype=float) / sum(given)


def class_shares(y: Any, weights: Any, states: tuple[Level, ...]) -> Array:
    labels, shares, known = as_series(y), np.zeros(len(states)), Matcher(states)
    for label, weight in (
        as_series(np.ones(len(labels)) if weights is None else weights)
        .groupby(labels)
        .sum()
        .items()
    ):
        if (at := known.find(label)) is not None:
            shares[at] += weight
    return shares / max(shares.sum(), 1e-300)


def assumed_prior(model: Any, states: tuple[Level, ...], sample: Array | None) -> Array | None:
    """The class shares that a model's probabilities take for granted, if they can be known."""
    model = final_step(model)
    for name in ("class_prior_", "priors_"):
        if hasattr(model, name):
            return np.asarray(getattr(model, name), dtype=float)
    if hasattr(model, "class_log_prior_"):
        return np.exp(model.class_log_prior_)
    weights = getattr(model, "class_weight", None)
    if isinstance(weights, str):
        return np.full(len(states), 1 / len(states))
    if sample is None or not isinstance(weights, Mapping):
        return sample
    weighted = sample * [weights.get(state, 1) for state in states]
    return weighted / weighted.sum()
