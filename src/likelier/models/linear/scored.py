"""Models whose prediction rests on linear scores of terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.data.linear.formula import Formula
from likelier.data.linear.terms import Terms
from likelier.data.names import Matcher
from likelier.data.opening import open_table
from likelier.data.training import Note, TargetKind, Training, read_training
from likelier.errors import DataError, counted, listing
from likelier.models.base import Estimator, require_finite, require_target
from likelier.models.parameters import require_choice
from likelier.solvers.linear.estimate import Coefficients
from likelier.solvers.linear.problem import ScoreCovariance


@dataclass(frozen=True, eq=False)
class Scorer:
    """Coefficients, laid out for the designs of new rows."""

    terms: Terms
    coef: Coefficients

    @cached_property
    def placed(self) -> Array:
        return self.terms.expand(self.coef.mean)

    def __call__(self, design: Design) -> Array:
        """Outputs × rows, with any offset."""
        with np.errstate(all="ignore"):
            return require_finite(design.offset_scores(self.placed), design)

    @cached_property
    def covariance(self) -> ScoreCovariance:
        assert self.coef.root is not None
        return ScoreCovariance(np.array([self.terms.expand(root.T).T for root in self.coef.root]))


class ScoreModel(Estimator):
    formula: str | None
    fit_intercept: bool
    missing: str
    categorical: Any
    terms_: Terms

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _scores_reveal_gaps(self) -> bool:
        return not (self.terms_.formula or self.terms_.missing_shares.any())

    @property
    def term_names_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        self._require_fit()
        return self.terms_.names

    def _read(
        self, X: Any, arguments: Mapping[str, Any], target: TargetKind, scale_weights: bool = True
    ) -> tuple[Training, Terms]:
        require_choice("missing", self.missing, ("indicator", "drop", "error"))
        marked = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        formula = features = None
        if self.formula is not None:
            X = open_table(X)
            taken = {value for value in arguments.values() if isinstance(value, str)}
            free = [name for name in X.names if name not in taken]
            formula = Formula.read(self.formula, free, X.names)
            arguments = {**arguments, "y": _target_of(formula, arguments["y"], target, X.names)}
            features, marked = (
                formula.columns,
                [*(() if marked is None else marked), *formula.categorical],
            )
        require_target(arguments["y"], self)
        training = read_training(
            X,
            arguments,
            target=target,
            features=features,
            categorical=marked,
            missing=self.missing,
            scale_weights=scale_weights,
        )
        return training, Terms.learn(training, formula, bool(self.fit_intercept))


def _target_of(formula: Formula, y: Any, target: TargetKind, names: tuple[str, ...]) -> Any:
    if formula.response is None:
        return y
    (column,) = formula.response.expression.columns
    if isinstance(y, str) and Matcher([column]).find(y) is None:
        raise DataError(f"The formula's target is {column!r}, but y is {y!r}. Give only one.")
    if target == "labels" and not formula.response.is_column:
        raise DataError(f"A classifier's target must be a column, not {formula.response.text!r}.")
    if Matcher(formula.columns).find(column) is not None:
        raise DataError(f"The formula has its target, {column!r}, among its terms. Take it out.")
    # A pipeline passes the formula's target apart from the table.
    return column if y is None or Matcher(names).find(column) is not None else y


def missing_notes(training: Training) -> list[Note]:
    if not training.incomplete_rows:
        return []
    schema = training.schema
    numbers = [name for name, weight in zip(schema.numeric, training.spread.absent) if weight]
    labels = [
        name for name, weights in zip(schema.categorical, training.level_weights) if weights[-1]
    ]
    text = f"Kept {counted(training.incomplete_rows, 'row')} with missing cells."
    if numbers:
        text += (
            f" A missing number in {listing(numbers)} became its conditional mean, with an "
            "indicator term, so standard errors are approximate."
        )
    if labels:
        text += f" In {listing(labels)}, missing is a level of its own."
    return [Note(text)]
