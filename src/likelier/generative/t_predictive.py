"""The posterior predictive of Gaussian classes, whose means and covariances are estimates.

Under the usual flat priors on the means and the log scale (Jeffreys's, for a whole matrix), a new
row is Student-t. That is exact for the six structures that have a name in words. The other eight
count their rows as the nearest of those does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, final

import numpy as np
from scipy import special

from likelier.arrays import Array, Mask
from likelier.data.block import Block
from likelier.groups.parts import NormalPart, select


@final
@dataclass(frozen=True, eq=False)
class TPredictive:
    normal: NormalPart
    df: Array
    """Groups × columns, where each column is a t of its own; otherwise groups × 1."""
    stretch: Array
    """The t's scale over the estimated covariance, shaped as `df`."""

    @classmethod
    def of(cls, normal: NormalPart, seen: Array, shrunk: Mask) -> Self:
        """`seen` is the weight of each group's observed cells in each column."""
        structure, d = normal.structure, len(normal.columns)
        apart = structure.diagonal and not structure.spherical
        seen = np.maximum(seen if apart else seen.mean(axis=1, keepdims=True), 1.0)
        rows, means = seen, 1
        if structure.shared:
            rows, means = np.broadcast_to(seen.sum(axis=0), seen.shape), len(seen)
        if structure.spherical:
            rows, means = rows * d, means * d
        size = 1 if structure.diagonal else d
        # A shrunk class gets the least degrees of freedom at which its covariance has a mean.
        rows = rows + (size + 1) * shrunk[:, None]
        df = np.maximum(rows - means - (size - 1), 1.0)
        return cls(normal, df, (1 + 1 / seen) * rows / df)

    def add_log_density(self, block: Block, scores: Array) -> None:
        X, structure = select(block.numbers, self.normal.columns), self.normal.structure
        if structure.diagonal and not structure.spherical:
            self._add_each_column(X, block.complete, scores)
            return
        gaussians, d = self.normal.gaussians, X.shape[1]
        cells = np.array([d]) if block.complete else d - np.isnan(X).sum(axis=1)
        if structure.spherical:
            log_peaks, density = gaussians.factors.log_peaks[:, None] * cells / d, 0 * scores
            gaussians.add_log_density(X, block.complete, density)
            squared = np.maximum(2 * (log_peaks - density), 0)
        else:
            squared, log_peaks = gaussians.distances(X, block.complete)
        scores += log_peaks + self._log_ratios[:, cells]
        scores -= (self.df + cells) / 2 * np.log1p(squared / (self.stretch * self.df))

    @cached_property
    def _log_ratios(self) -> Array:
        """For each count of observed cells, from none up."""
        ratios = self._log_ratio(np.arange(1, len(self.normal.columns) + 1) / 2)
        return np.hstack([np.zeros((len(ratios), 1)), ratios])

    def _log_ratio(self, half_cells: Array | float) -> Array:
        """Of the t's density at its centre to the normal's."""
        # A difference of two log-gammas would cancel at a large df.
        rising = special.gammaln(half_cells) - special.betaln(self.df / 2, half_cells)
        return rising - half_cells * np.log(self.stretch * self.df / 2)

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        variances = self.normal.gaussians.variances
        log_peaks = self._log_ratio(0.5) - 0.5 * np.log(2 * np.pi * variances)
        return log_peaks, (variances * self.stretch * self.df) ** -0.5

    def _add_each_column(self, X: Array, complete: bool, scores: Array) -> None:
        (log_peaks, roots), absent = self._columns, None if complete else np.isnan(X)
        scores += log_peaks.sum(axis=1, keepdims=True) if absent is None else log_peaks @ ~absent.T
        for k, mean in enumerate(self.normal.gaussians.means):
            z = X - mean
            z *= roots[k]
            np.log1p(np.square(z, out=z), out=z)
            if absent is not None:
                z[absent] = 0
            scores[k] -= z @ ((self.df[k] + 1) / 2)
