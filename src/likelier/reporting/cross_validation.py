"""Copies of a model, each tried on rows that it was not fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import clone, is_classifier

from likelier.arrays import Array, Index
from likelier.decision import folds
from likelier.decision.other_libraries import Examples
from likelier.errors import DataError, counted
from likelier.estimator.estimator import Estimator
from likelier.reporting.sample import Sample

FOLDS = 5
MOST_SHUFFLED_COLUMNS = 100
_ROWS_SHUFFLED = 1_000

Measure = Callable[[Any, Sample], Array]
"""Figures for each row, along the first axis, from a model and some rows."""


def _refitted(model: Any, rows: Sample) -> Any:
    copy, roles = clone(model), dict(rows.roles)
    if isinstance(model, Estimator):
        return copy.fit(rows.X, **roles)
    Examples(rows.X, roles.pop("y", None), roles).fit(copy)
    return copy


@dataclass(frozen=True, eq=False)
class CrossValidation:
    sample: Sample
    fits: list[tuple[Any, Index, Index]]
    """A model, the rows that it was fitted on, and the rows to try it on."""
    failure: str | None = None
    """Why no rows could be held out, in which case the model is tried on its training rows."""

    @classmethod
    def of(cls, sample: Sample, model: Any) -> Self:
        """`model` is what to refit; for a clustering, with the chosen count fixed."""
        try:
            groups = sample.roles.get("y", np.zeros(len(sample)))
            pairs = folds.split(sample.X, groups, FOLDS, stratified=is_classifier(model))
            fits = [(_refitted(model, sample.take(train)), train, test) for train, test in pairs]
            if any(
                len(getattr(fit, "classes_", ())) != len(getattr(sample.model, "classes_", ()))
                for fit, *_ in fits
            ):
                raise DataError("A class has too few rows to be in every fold.")
            for fit, _, test in fits:
                sample.take(test).predict(fit)
        except ValueError as error:
            return cls.on_training_rows(sample, str(error))
        return cls(sample, fits)

    @classmethod
    def on_training_rows(cls, sample: Sample, failure: str) -> Self:
        return cls(
            sample, [(sample.model, np.arange(len(sample)), np.arange(len(sample)))], failure
        )

    @property
    def rows(self) -> str:
        return "training rows" if self.failure else "held-out rows"

    @property
    def method(self) -> str:
        if self.failure:
            return (
                "These figures are from training rows, and so flatter the model. No rows could be "
                f"held out: {self.failure}"
            )
        rows = counted(len(self.sample), "row")
        which = (
            f"A random sample of {rows} was"
            if self.sample.n_rows > 1.5 * len(self.sample)
            else f"The {rows} were"
        )
        return (
            f"{which} split into {FOLDS} parts, and each part was predicted by a copy of the "
            "model that was fitted on the others."
        )

    def each_row(self, measure: Measure) -> Array:
        parts = [measure(model, self.sample.take(test)) for model, _, test in self.fits]
        return np.concatenate(parts)[np.concatenate([test for *_, test in self.fits]).argsort()]

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.sample.weight))

    def reliance(self, loss: Measure) -> dict[str, float]:
        """How much the mean loss rises when each column is shuffled, largest first."""
        names = self.sample.features
        if scipy.sparse.issparse(self.sample.table) or len(names) > MOST_SHUFFLED_COLUMNS:
            return {}
        rng, rises = np.random.default_rng(0), dict.fromkeys(names, 0.0)
        for model, _, test in self.fits:
            part = self.sample.take(
                rng.permutation(np.resize(test, max(len(test), _ROWS_SHUFFLED)))[:_ROWS_SHUFFLED]
            )
            before = np.average(loss(model, part), weights=part.weight)
            for name in names:
                column, part.table[name] = (
                    part.table[name].copy(),
                    part.table[name].array[rng.permutation(len(part))],
                )
                try:
                    after = np.average(loss(model, part), weights=part.weight)
                    rises[name] += float(after - before) / len(self.fits)
                except DataError:
                    # A shuffled row may have no valid mean.
                    return {}
                part.table[name] = column
        return dict(sorted(rises.items(), key=lambda item: -item[1]))
