"""The cells of a row that did most to bring about its prediction or its action, in words."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from likelier.arrays import Array, Index
from likelier.data.cells import Level
from likelier.data.frames import frames
from likelier.data.names import find_columns
from likelier.decision.other_libraries import features_for
from likelier.errors import DataWarning
from likelier.estimator.estimator import Estimator
from likelier.estimator.summary import shown
from likelier.estimator.training_profile import TrainingProfile
from likelier.inputs import TableLike

_MOST_REASONS, _NOTABLE = 3, 0.1
"""A reason must count for this share of the row's weightiest cell."""
_MOST_TRIED = 200
"""A model with no `explain` predicts once more for each column, if it has no more than this."""
_LEAST_CHANCE = 1e-300


class RowFeed:
    """A table's rows as frames, in whatever lengths are asked for."""

    def __init__(self, X: TableLike, profile: TrainingProfile) -> None:
        schema = profile.schema
        table = schema.open(X)
        if not (schema.named and table.named):
            names, own = table.names, schema.features
        else:
            own = tuple(name for name in schema.features if name in profile.names)
            names = find_columns(own, table.names, "the model was fitted on")
        dates = {name: schema.dates[o] for name, o in zip(names, own) if o in schema.dates}
        # Another library's model may rely on a frame's own types.
        parts = (
            [X.iloc[:, [table.names.index(n) for n in names]]]
            if isinstance(X, pd.DataFrame)
            else frames(table, names, dates=dates)
        )
        self._parts: Iterator[pd.DataFrame] = (part.set_axis(list(own), axis=1) for part in parts)
        self._waiting = pd.DataFrame()

    def take(self, count: int) -> pd.DataFrame:
        while len(self._waiting) < count:
            more = next(self._parts)
            self._waiting = pd.concat([self._waiting, more]) if len(self._waiting) else more
        taken, self._waiting = self._waiting.iloc[:count], self._waiting.iloc[count:]
        return taken.reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Reasons:
    """Each cell counts for its share in the model's `explain`. Where a model has none, it counts
    for what changes when the cell is given its column's typical training value."""

    model: Any
    profile: TrainingProfile
    feed: RowFeed

    @classmethod
    def of(cls, model: Any, profile: TrainingProfile | None, X: TableLike) -> "Reasons | None":
        """`None` where the columns can be neither explained nor tried."""
        if profile is None or profile.schema.sparse or scipy.sparse.issparse(X):
            return None
        if not hasattr(model, "explain") and len(profile.names) > _MOST_TRIED:
            return None
        return cls(model, profile, RowFeed(X, profile))

    def for_classes(self, probs: Array, worth: Array) -> Array:
        """The next rows' cells that raise the mean of `worth`. Both are rows × classes."""
        rows, model, probs = self.feed.take(len(probs)), self.model, probs.clip(1e-12)
        # This is the slope of that mean in each class's score.
        pull = probs * (worth - np.average(worth, 1, probs, keepdims=True))
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            if not self._explains:
                pushes = self._tried(rows, lambda X: (pull * self._log_chances(X)).sum(axis=1))
            elif probs.shape[1] == 2 or hasattr(model, "thresholds_"):
                # One score moves the row up or down the classes.
                pushes = self._shares(rows).mul(pull @ np.arange(probs.shape[1]), axis=0)
            else:
                each = zip(model.classes_.tolist(), pull.T)
                pushes = sum(self._shares(rows, label=k).mul(own, axis=0) for k, own in each)
        return _worded(rows, pushes, both_ways=False)

    def for_amounts(self, count: int) -> Array:
        """The next rows' cells that do most to raise or lower the prediction."""
        rows = self.feed.take(count)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            pushes = self._shares(rows) if self._explains else self._tried(rows, self._means)
        return _worded(rows, pushes, both_ways=True)

    @property
    def _explains(self) -> bool:
        return isinstance(self.model, Estimator) and hasattr(self.model, "explain")

    def _roles(self) -> dict[str, float]:
        """An exposure or an offset is no reason, so it is given its neutral value."""
        fitted = self.profile.schema.roles
        return {
            role: value for role, value in (("exposure", 1.0), ("offset", 0.0)) if role in fitted
        }

    def _shares(self, rows: pd.DataFrame, **label: Level) -> pd.DataFrame:
        shares = self.model.explain(rows, **label, **self._roles())
        shares = shares.drop(columns=["baseline", *self._roles()], errors="ignore")
        return shares.rename(columns=lambda name: name.removesuffix(" (column)"))

    def _input(self, rows: pd.DataFrame) -> Any:
        named = self.profile.schema.named or isinstance(self.model, Estimator)
        return features_for(self.model, rows) if named else rows.to_numpy()

    def _log_chances(self, rows: pd.DataFrame) -> Array:
        model, X = self.model, self._input(rows)
        if hasattr(model, "predict_proba"):
            return np.log(np.clip(model.predict_proba(X), _LEAST_CHANCE, None))
        scores = model.decision_function(X)
        return np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores

    def _means(self, rows: pd.DataFrame) -> Array:
        return np.ravel(self.model.predict(self._input(rows), **self._roles()))

    def _tried(self, rows: pd.DataFrame, score: Any) -> pd.DataFrame:
        whole, changes = score(rows), {}
        for name, value in _typical(self.profile).items():
            kind = rows[name].dtype if isinstance(rows[name].dtype, pd.CategoricalDtype) else None
            if kind is not None and value not in kind.categories:
                kind = pd.CategoricalDtype([*kind.categories, value])
            changes[name] = whole - score(rows.assign(**{name: pd.Series(value, rows.index, kind)}))
        return pd.DataFrame(changes, rows.index)


def _typical(profile: TrainingProfile) -> dict[str, object]:
    """Each number's training mean, and each category's commonest level."""
    schema, spread = profile.schema, profile.spread
    typical: dict[str, object] = {
        name: pd.Timestamp(round(mean * 86_400), unit="s") if name in schema.dates else mean
        for name, mean, weight in zip(schema.numeric, spread.mean, spread.weight)
        if weight
    }
    for name, levels, weights in zip(schema.categorical, schema.levels, profile.level_weights):
        if weights[:-1].any():
            typical[name] = levels[weights[:-1].argmax()]
    return typical


def _worded(rows: pd.DataFrame, pushes: pd.DataFrame, *, both_ways: bool) -> Array:
    """Text for each row, which is empty if no cell pushes the right way."""
    values, texts = np.nan_to_num(pushes.to_numpy(float)), np.full(len(rows), "", object)
    sizes = np.abs(values) if both_ways else values
    least, every = _NOTABLE * np.abs(values).max(axis=1, initial=0), np.arange(len(rows))
    for ranked in np.argsort(-sizes, axis=1, kind="stable").T[:_MOST_REASONS]:
        notable, words = sizes[every, ranked] > least, np.full(len(rows), "", object)
        for j in np.unique(ranked[notable]):
            at = np.flatnonzero(notable & (ranked == j))
            words[at] = _described(rows, pushes.columns[j], at)
            if both_ways:
                words[at] += np.where(values[at, j] > 0, " (higher)", " (lower)").astype(object)
        texts = joined(texts, words)
    return texts


def joined(first: Array, second: Array) -> Array:
    return first + np.where((first != "") & (second != ""), "; ", "").astype(object) + second


def _described(rows: pd.DataFrame, name: str, at: Index) -> Array:
    """A share is named for a column, or for several with colons between them."""
    if name not in rows and ":" in name and all(part in rows for part in name.split(":")):
        first, rest = name.split(":", 1)
        return _described(rows, first, at) + np.array(" with ", object) + _described(rows, rest, at)
    if name not in rows:
        return np.full(len(at), name, object)
    codes, values = pd.factorize(rows[name].iloc[at])
    return np.array([f"{name} is {_cell(value)}" for value in [*values, "empty"]], object)[codes]


def _cell(value: object) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        # A whole number may be a year or a code, which takes no commas.
        number = float(value)
        return f"{number:.0f}" if abs(number) < 1e15 and number.is_integer() else shown(number, 5)
    return str(value)
