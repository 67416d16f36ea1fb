"""Tables and arguments as scikit-learn's models take them, and the parts of its pipelines."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config

from likelier.arrays import Array, Index, Mask
from likelier.data.cells import Level
from likelier.data.frames import as_frame
from likelier.data.names import Matcher, find_columns
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.estimator.estimator import Estimator


def is_in_memory(X: Any) -> bool:
    """Whether scikit-learn can take `X` as it is."""
    known = hasattr(X, "shape") or isinstance(X, list | tuple)
    return known and not hasattr(X, "dask") and not hasattr(X, "column_names")


def for_scikit_learn(X: Any) -> Any:
    return X if is_in_memory(X) else as_frame(open_table(X))


def together(X: Any, arguments: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """`X` and what comes beside it, in one order of rows, with any Dask columns collected."""
    X, arguments = paired(X, arguments)
    return X, {
        name: value.compute() if hasattr(type(value), "to_delayed") and value.ndim == 1 else value
        for name, value in arguments.items()
    }


def final_step(model: Any) -> Any:
    """The estimator at the heart of a pipeline or a search."""
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "steps"):
            model = model.steps[-1][1]
        else:
            return model


class Examples(NamedTuple):
    """Rows that have a target, as another library's model takes them."""

    X: Any
    y: Any
    roles: dict[str, Any]

    @classmethod
    def read(cls, X: Any, y: Any, roles: Mapping[str, Any]) -> Self:
        given = {role: value for role, value in roles.items() if value is not None}
        X, found = together(X, {"y": y, **given})
        X, (y, *values) = split_columns(for_scikit_learn(X), [*found.values()])
        rows = cls(X, y, dict(zip(given, values)))
        if y is not None and (absent := np.asarray(as_series(y).isna())).any():
            return rows.take(~absent)
        return rows

    def take(self, rows: Index | Mask) -> Self:
        roles = {role: take_rows(values, rows) for role, values in self.roles.items()}
        return type(self)(take_rows(self.X, rows), take_rows(self.y, rows), roles)

    def fit(self, model: Any) -> None:
        model.fit(self.X, self.y, **{_addressed(model, k): v for k, v in self.roles.items()})

    @property
    def weight(self) -> Array:
        given = (v for role, v in self.roles.items() if role.endswith("sample_weight"))
        return np.broadcast_to(np.asarray(next(given, 1), dtype=float), len(self.y))

    def codes(self, states: tuple[Level, ...]) -> Index:
        """Each row's position among `states`, or -1."""
        codes, labels = as_series(self.y).factorize()
        return np.array(Matcher(states).places(labels.tolist()), dtype=np.intp)[codes]

    def shares(self, states: tuple[Level, ...]) -> Array:
        totals = np.bincount(self.codes(states) + 1, self.weight, len(states) + 1)[1:]
        return totals / (totals.sum() or 1)


def _addressed(model: Any, role: str) -> str:
    """The name under which an argument of `fit` reaches the last step of nested pipelines."""
    if "__" in role or get_config()["enable_metadata_routing"]:
        return role
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        return f"{name}__{_addressed(last, role)}"
    # A search keeps `groups` for its folds, and passes the rest on.
    searches = hasattr(model, "refit") and hasattr(model, "estimator")
    return _addressed(model.estimator, role) if searches and role != "groups" else role


def as_series(values: Any) -> Any:
    import pandas as pd

    return pd.Series(np.asarray(values).ravel())


def take_rows(values: Any, rows: Index | Mask) -> Any:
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
