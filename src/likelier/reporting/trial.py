"""A model, or copies of it, tried on rows that it was not fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier

from likelier.arrays import Array, Index
from likelier.decision import folds
from likelier.decision.other_libraries import Examples
from likelier.decision.policy import Policy
from likelier.errors import DataError, counted
from likelier.estimator.estimator import Estimator
from likelier.reporting.sample import Sample, model_of
from likelier.reporting.wording import quoted

FOLDS = 5

Measure = Callable[[Any, Sample], Array]
"""Figures for each row, along the first axis, from a model and some rows."""


class Holdout(Enum):
    SHUFFLED = auto()
    LATEST = auto()
    """The rows are tested in order of date."""
    NEW_TABLE = auto()
    """The model itself is tried, on a table that is not its training table."""
    NONE = auto()


class Fold(NamedTuple):
    fitted: Any
    """A model or a policy."""
    train: Index
    test: Index


def refitted(fitted: BaseEstimator, rows: Sample) -> BaseEstimator:
    copy, roles = clone(fitted), dict(rows.roles)
    if isinstance(fitted, Policy):
        return copy.set_params(model=clone(fitted.model_), prefit=False).fit(rows.X, **roles)
    if isinstance(fitted, Estimator):
        return copy.fit(rows.X, **roles)
    Examples(rows.X, roles.pop("y", None), roles).fit(copy)
    return copy


@dataclass(frozen=True, eq=False)
class Trial:
    sample: Sample
    holdout: Holdout
    folds: list[Fold]
    failure: str = ""
    """Why no rows could be held out, in which case the model is tried on its training rows."""

    @classmethod
    def shuffled(cls, sample: Sample, fitted: BaseEstimator) -> Self:
        """Cross-validation. For a clustering, `fitted` has the chosen count fixed."""
        y = sample.roles.get("y", np.zeros(len(sample)))
        try:
            pairs = folds.split(sample.X, y, FOLDS, sample.units, stratified=is_classifier(fitted))
        except DataError as error:
            return cls.as_it_stands(sample, fitted, str(error))
        if is_classifier(fitted):
            # Every copy must know every class, so a class's only row is never held out.
            codes = sample.class_codes(sample.model.classes_) + 1
            lone = np.flatnonzero(np.bincount(codes)[codes] == 1)
            pairs = [(np.union1d(train, lone), np.setdiff1d(test, lone)) for train, test in pairs]
        return cls.of_copies(sample, fitted, Holdout.SHUFFLED, pairs)

    @classmethod
    def of_copies(
        cls,
        sample: Sample,
        fitted: BaseEstimator,
        holdout: Holdout,
        pairs: list[tuple[Index, Index]],
    ) -> Self:
        classes, made = len(getattr(sample.model, "classes_", ())), []
        try:
            for train, test in pairs:
                copy = refitted(fitted, sample.take(train))
                if len(getattr(copy, "classes_", ())) != classes:
                    raise DataError("A class has too few rows to be in every part.")
                sample.take(test).predict(model_of(copy))
                made.append(Fold(copy, train, test))
        except ValueError as error:
            return cls.as_it_stands(sample, fitted, str(error))
        return cls(sample, holdout, made)

    @classmethod
    def as_it_stands(cls, sample: Sample, fitted: BaseEstimator, failure: str = "") -> Self:
        """With no refit. Unless copies have failed, the rows are taken to be new to the model."""
        every, own = np.arange(len(sample)), fitted if isinstance(fitted, Policy) else sample.model
        holdout = Holdout.NONE if failure else Holdout.NEW_TABLE
        return cls(sample, holdout, [Fold(own, every, every)], failure)

    @cached_property
    def places(self) -> Index:
        """Of the rows that are tested, in the order in which `each_row` gives them."""
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def tested(self) -> Sample:
        return self.sample.take(self.places)

    def each_row(self, measure: Measure) -> Array:
        return np.concatenate(
            [measure(model_of(fitted), self.sample.take(test)) for fitted, _, test in self.folds]
        )

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.tested.weight))

    @property
    def rows(self) -> str:
        return {
            Holdout.SHUFFLED: "held-out rows",
            Holdout.LATEST: "the latest rows",
            Holdout.NEW_TABLE: "this table",
            Holdout.NONE: "training rows",
        }[self.holdout]

    @property
    def method(self) -> str:
        rows = counted(len(self.places), "row")
        if self.sample.fraction < 1:
            rows += ", drawn at random,"
        together = f" Rows with the same {quoted(self.sample.unit)} were kept together."
        return {
            Holdout.SHUFFLED: (
                f"The figures are from held-out rows: {rows} were split into {FOLDS} parts, and "
                "each part was predicted by a copy of the model that had not seen it."
                + together
                * (self.sample.unit is not None)
            ),
            Holdout.LATEST: (
                f"The figures are from the latest rows: {rows} were predicted by a copy of the "
                "model that had seen only earlier ones."
            ),
            Holdout.NEW_TABLE: (
                f"This is not the table that the model was fitted on, so {rows} were predicted "
                "by the saved model, just as it is. If it was fitted on some of them, the figures "
                "flatter it."
            ),
            Holdout.NONE: (
                "No rows could be set aside for a test. The figures are from training rows, and "
                "so flatter the model."
            ),
        }[self.holdout]
