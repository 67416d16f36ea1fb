"""A missing number becomes its conditional mean, given the row's other numbers."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block, ones
from likelier.data.moments import Moments
from likelier.data.spread import Spread
from likelier.engine.pool import one_blas_thread
from likelier.engine.source import Source
from likelier.kernels.conditional import fill_missing

CELL_ENTROPY = float(1 + np.log(2 * np.pi)) / 2
"""That of a standard normal."""
MAX_COLUMNS = 1_000
"""Past this, the covariance costs more than the fit, and a missing number gets the plain mean."""


def expected_moments(X: Array, w: Array, mean: Array, precision: Array) -> tuple[Moments, float]:
    """EM's E step for one normal distribution: the moments that the complete rows would have, and
    the total entropy of the missing cells given the others."""
    filled, doubt = np.array(X, dtype=np.float64, order="C"), np.zeros_like(precision)
    fill_missing(filled, w, mean, precision, doubt, half_log_det := np.empty(len(X)))
    moments, absent = Moments.of(filled, w), np.vdot(doubt, precision)
    entropy = absent * CELL_ENTROPY - w @ half_log_det
    return Moments(moments.weight, moments.mean, moments.scatter + doubt), float(entropy)


@dataclass(frozen=True, eq=False)
class Filler:
    weight: float
    mean: Array
    covariance: Array | None
    """`None` where the columns are treated as unrelated."""

    @classmethod
    def fit(cls, blocks: Source[Block], spread: Spread, weight: float) -> Self:
        """By EM over all the rows, to a thousandth of each column's spread."""
        if len(spread.mean) > MAX_COLUMNS:
            return cls(weight, spread.mean, None)
        unit = np.where(spread.scatter > 0, spread.sd, np.inf)
        filler = cls(weight, spread.mean, covariance := np.diag(spread.sd**2))
        for _ in range(50):
            moments = blocks.reduce(partial(_expected_moments, filler))
            change = (moments.covariance - covariance) / np.outer(unit, unit)
            # Rounding must not give a constant column a spread of its own.
            covariance = moments.covariance * np.outer(unit < np.inf, unit < np.inf)
            filler = cls(weight, moments.mean, covariance)
            if np.abs(change).max() < 1e-3:
                break
        return filler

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

    def fill(self, X: Array) -> Array:
        absent = np.isnan(X)
        if not absent.any():
            return X
        if self.covariance is None:
            return np.where(absent, self.mean, X)
        filled, doubt = np.array(X, dtype=np.float64, order="C"), np.zeros_like(self.covariance)
        fill_missing(filled, ones(len(X)), self.mean, self.precision, doubt, np.empty(len(X)))
        return filled


def _expected_moments(filler: Filler, block: Block) -> Moments:
    return expected_moments(block.numbers, block.weight, filler.mean, filler.precision)[0]
