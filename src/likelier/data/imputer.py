"""A missing number becomes its conditional mean, given the row's other numbers and its levels.

The numbers are taken as normal, with one covariance, about a mean that each level shifts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from likelier.arrays import Array, Sparse
from likelier.data.block import Block, ones
from likelier.data.column_moments import ColumnMoments
from likelier.data.level_sums import LevelSums
from likelier.data.moments import Moments
from likelier.engine.blocks import Rows
from likelier.engine.merge import merge_summaries
from likelier.engine.pool import one_blas_thread
from likelier.engine.source import Source
from likelier.kernels.conditional import fill_missing

CELL_ENTROPY = float(1 + np.log(2 * np.pi)) / 2
"""That of a standard normal."""
MAX_COLUMNS = 1_000
"""Past this, the covariance costs more than the fit, and a missing number gets the plain mean."""
_SETTLED = 1e-3
"""The change, in each column's sds, at which EM ends. It is far below a fill's own error."""
_MOST_STEPS = 50
"""A slower EM has little information on the missing cells, so further steps change little."""


def expected_moments(X: Array, w: Array, mean: Array, precision: Array) -> tuple[Moments, float]:
    """EM's E step for one normal distribution: the moments that the complete rows would have, and
    the total entropy of the missing cells given the others."""
    filled, conditional_covariance, half_log_det = conditional_fill(X, w, mean, precision)
    moments, absent = Moments.of(filled, w), np.vdot(conditional_covariance, precision)
    entropy = absent * CELL_ENTROPY - w @ half_log_det
    return Moments(moments.weight, moments.mean, moments.scatter + conditional_covariance), float(
        entropy
    )


def conditional_fill(
    X: Array, w: Array, mean: Array, precision: Array
) -> tuple[Array, Array, Array]:
    """Under a normal distribution: the rows with each missing cell at its conditional mean, the
    total conditional covariance, and half the log determinant of each row's missing precision."""
    filled, conditional_covariance = (
        np.array(X, dtype=np.float64, order="C"),
        np.zeros_like(precision),
    )
    fill_missing(
        filled, w, mean, precision, conditional_covariance, half_log_det := np.empty(len(X))
    )
    return filled, conditional_covariance, half_log_det


@dataclass(frozen=True, slots=True, eq=False)
class LevelledRows(Rows):
    """What an imputer learns from."""

    numbers: Array
    weight: Array
    indicators: "Sparse | None"
    """A column for every level, if the mean depends on levels."""

    @classmethod
    def plain(cls, block: Block) -> Self:
        return cls(block.rows, block.numbers, block.weight, None)

    def level_sums(self) -> LevelSums | None:
        return None if self.indicators is None else LevelSums.of(self.indicators, self.weight)

    def sums(self) -> tuple[Moments, Array | None]:
        """The numbers' moments, and their totals by level. No number may be missing."""
        X, w, D = self.numbers, self.weight, self.indicators
        return Moments.of(X, w), None if D is None else D.T @ (X * w[:, None])

    def with_gaps(self, wanted: bool) -> Self:
        """The rows that lack a number, or else the others."""
        return self.take(np.flatnonzero(np.isnan(self.numbers).any(axis=1) == wanted))


@dataclass(frozen=True, eq=False)
class Imputer:
    weight: float
    mean: Array
    covariance: Array | None
    """`None` where the columns are treated as unrelated."""
    effects: Array | None = None
    """indicator columns × numbers, if the mean depends on levels."""

    @classmethod
    def of_sums(
        cls, weight: float, moments: Moments, totals: Array | None, levels: LevelSums | None
    ) -> Self:
        """From complete numbers' moments, and their `totals` by level."""
        if levels is None or totals is None:
            return cls(weight, moments.mean, moments.covariance)
        centred = totals - np.outer(levels.counts, moments.mean)
        return cls._of_effects(weight, moments, levels, centred, levels.solver()(centred))

    @classmethod
    def _of_effects(
        cls, weight: float, moments: Moments, levels: LevelSums, centred: Array, effects: Array
    ) -> Self:
        covariance = (moments.scatter - centred.T @ effects) / moments.weight
        mean = moments.mean - levels.counts @ effects / moments.weight
        return cls(weight, mean, (covariance + covariance.T) / 2, effects)

    @classmethod
    def fit(cls, rows: Source[LevelledRows], spread: ColumnMoments, weight: float) -> Self:
        """By EM. Only the rows and columns that have gaps change from step to step."""
        if len(spread.mean) > MAX_COLUMNS:
            return cls(weight, spread.mean, None)
        unit = np.where(spread.scatter > 0, spread.sd, np.inf)
        imputer = cls(weight, spread.mean, covariance := np.diag(spread.sd**2))
        levels, complete = rows.reduce(lambda r: (r.level_sums(), r.with_gaps(False).sums()))
        incomplete = rows.derive(lambda r: r.with_gaps(True)).cached()
        solve, lacking = levels and levels.solver(), np.flatnonzero(spread.absent)
        for _ in range(_MOST_STEPS):
            moments, totals = merge_summaries(incomplete.reduce(imputer._expected), complete)
            if levels and solve:
                centred = totals - np.outer(levels.counts, moments.mean)
                if (effects := imputer.effects) is None:
                    effects = solve(centred)
                else:
                    effects = effects.copy()
                    effects[:, lacking] = solve(centred[:, lacking])
                imputer = cls._of_effects(weight, moments, levels, centred, effects)
            else:
                imputer = cls(weight, moments.mean, moments.covariance)
            assert imputer.covariance is not None
            change = (imputer.covariance - covariance) / np.outer(unit, unit)
            # Rounding must not give a constant column a spread of its own.
            covariance = imputer.covariance * np.outer(unit < np.inf, unit < np.inf)
            imputer = replace(imputer, covariance=covariance)
            if np.abs(change).max() < _SETTLED * (0.1 if levels else 1):
                break
        return imputer

    def _expected(self, rows: LevelledRows) -> tuple[Moments, Array | None]:
        """The sums that the rows would have if they were complete."""
        D = rows.indicators
        shift = 0.0 if D is None or self.effects is None else D @ self.effects
        filled, conditional_covariance, _ = conditional_fill(
            rows.numbers - shift, rows.weight, self.mean, self.precision
        )
        filled += shift
        moments, totals = replace(rows, numbers=filled).sums()
        return replace(moments, scatter=moments.scatter + conditional_covariance), totals

    @cached_property
    def precision(self) -> Array:
        assert self.covariance is not None
        sd = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        unit = np.where(sd > 0, sd, 1.0)
        # The ridge fades with the rows, and keeps collinear or too many columns invertible.
        ridge = np.clip((len(sd) / self.weight) ** 2, 1e-9, 1)
        correlation = self.covariance / np.outer(unit, unit) / (1 + ridge)
        np.fill_diagonal(correlation, 1)
        # A fit uses one thread, and a loaded model must round as the fitted one did.
        with one_blas_thread:
            return np.linalg.inv(correlation) / np.outer(unit, unit)

    def fill(self, X: Array, indicators: Callable[[], Sparse] | None = None) -> Array:
        absent = np.isnan(X)
        if not absent.any():
            return X
        if self.covariance is None:
            return np.where(absent, self.mean, X)
        shift = None if indicators is None or self.effects is None else indicators() @ self.effects
        filled = conditional_fill(
            X if shift is None else X - shift, ones(len(X)), self.mean, self.precision
        )[0]
        return filled if shift is None else np.where(absent, filled + shift, X)
