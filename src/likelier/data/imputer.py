"""A missing number becomes its conditional mean, given the row's other numbers and its levels.

The numbers are taken as normal, with one covariance, about a mean that each level shifts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Matrix, Sparse
from likelier.data.block import Block, ones
from likelier.data.column_moments import ColumnMoments
from likelier.data.moments import Moments
from likelier.engine.pool import one_blas_thread
from likelier.engine.source import Source
from likelier.kernels.conditional import fill_missing
from likelier.optimize.conjugate_gradients import conjugate_gradients

CELL_ENTROPY = float(1 + np.log(2 * np.pi)) / 2
"""That of a standard normal."""
MAX_COLUMNS = 1_000
"""Past this, the covariance costs more than the fit, and a missing number gets the plain mean."""
_SETTLED = 1e-3
"""The change, in each column's sds, at which EM ends. It is far below a fill's own error."""
_MOST_STEPS = 50
"""A slower EM has little information on the missing cells, so further steps change little."""
_PSEUDO_ROWS = 0.01
"""Rows at the overall mean that each level gets, so that one with no observed cell has a mean."""
_FEW_LEVELS = 500
"""Up to this many, a dense factorisation is quicker than conjugate gradients."""
_FEW_CELLS = 2**16
"""Up to this many, a dense matrix is quicker than the calls that a sparse one needs."""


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


class LevelSums(NamedTuple):
    """The weighted sums of indicator columns D, one for every level, over some rows."""

    counts: Array
    gram: Matrix
    """D'D"""

    @classmethod
    def of(cls, D: Sparse, w: Array) -> Self:
        if D.shape[0] * D.shape[1] > _FEW_CELLS:
            return cls(w @ D, D.T @ (scipy.sparse.diags_array(w) @ D))
        dense = D.toarray()
        return cls(w @ dense, dense.T * w @ dense)

    def effects(self, moments: Moments, totals: Array) -> tuple[Array, Moments]:
        """Regress numbers X on D, given D'X. Gives D's coefficients, and the residuals' moments."""
        if len(self.counts) ** 2 > _FEW_CELLS and not self.counts.all():
            # A sample lacks most of very many levels, and their effects are zero.
            seen, B = np.flatnonzero(self.counts), np.zeros(totals.shape)
            fewer = LevelSums(self.counts[seen], self.gram[seen][:, seen])
            B[seen], residuals = fewer.effects(moments, totals[seen])
            return B, residuals
        shares, right = self.counts / moments.weight, totals - np.outer(self.counts, moments.mean)

        if len(shares) <= _FEW_LEVELS:
            gram = self.gram if isinstance(self.gram, np.ndarray) else self.gram.toarray()
            matrix = gram - np.outer(self.counts, shares) + _PSEUDO_ROWS * np.eye(len(shares))
            B = np.asarray(np.linalg.solve(matrix, right), np.float64)
        else:

            def product(B: Array) -> Array:
                return self.gram @ B - np.outer(self.counts, shares @ B) + _PSEUDO_ROWS * B

            diagonal = self.counts * (1 - shares) + _PSEUDO_ROWS
            B = conjugate_gradients(product, right, lambda R: R / diagonal[:, None])
        scatter = moments.scatter - right.T @ B
        return B, Moments(moments.weight, moments.mean - shares @ B, (scatter + scatter.T) / 2)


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
        cls, weight: float, moments: Moments, levels: LevelSums | None, totals: Array | None
    ) -> Self:
        """From complete numbers' moments, and their `totals` by level."""
        if levels is None or totals is None:
            return cls(weight, moments.mean, moments.covariance)
        effects, residuals = levels.effects(moments, totals)
        return cls(weight, residuals.mean, residuals.covariance, effects)

    @classmethod
    def fit(
        cls,
        blocks: Source[Block],
        spread: ColumnMoments,
        weight: float,
        indicators: Callable[[Block], Sparse] | None = None,
        numbers: Callable[[Block], Matrix] = lambda block: block.numbers,
    ) -> Self:
        """By EM over all the rows. `indicators` gives a block a column for every level, and
        `numbers` gives those that are to be filled."""
        if len(spread.mean) > MAX_COLUMNS:
            return cls(weight, spread.mean, None)
        unit = np.where(spread.scatter > 0, spread.sd, np.inf)
        imputer = cls(weight, spread.mean, covariance := np.diag(spread.sd**2))
        levels = indicators and blocks.reduce(lambda b: LevelSums.of(indicators(b), b.weight))
        for _ in range(_MOST_STEPS):
            moments, totals = blocks.reduce(partial(imputer._expected, indicators, numbers))
            imputer = cls.of_sums(weight, moments, levels, totals)
            assert imputer.covariance is not None
            change = (imputer.covariance - covariance) / np.outer(unit, unit)
            # Rounding must not give a constant column a spread of its own.
            covariance = imputer.covariance * np.outer(unit < np.inf, unit < np.inf)
            imputer = replace(imputer, covariance=covariance)
            if np.abs(change).max() < _SETTLED * (0.1 if levels else 1):
                break
        return imputer

    def _expected(
        self,
        indicators: Callable[[Block], Sparse] | None,
        numbers: Callable[[Block], Matrix],
        block: Block,
    ) -> tuple[Moments, Array | None]:
        """The moments that the complete numbers would have, and their sums by level."""
        w, D = block.weight, indicators and indicators(block)
        shift = 0.0 if D is None or self.effects is None else D @ self.effects
        filled, conditional_covariance = conditional_fill(
            numbers(block) - shift, w, self.mean, self.precision
        )[:2]
        moments = Moments.of(filled := filled + shift, w)
        totals = None if D is None else D.T @ (filled * w[:, None])
        return Moments(
            moments.weight, moments.mean, moments.scatter + conditional_covariance
        ), totals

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
