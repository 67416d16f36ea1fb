"""Columns that would make every covariance singular: constants, and combinations of others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.moments import Moments
from likelier.groups.gaussians import COLLINEAR, Gaussians
from likelier.optimize.triangles import cholesky, skipping_cholesky

_EXACT = 1e-4
"""The share of a column's range, less any wide gaps, below which a residual is rounding."""


@dataclass(frozen=True, eq=False)
class ColumnBasis:
    """The columns that a normal distribution models, and how the rest follow from them."""

    centre: Array
    """Of every column, as are the rows of `slopes`."""
    kept: Index
    left_out: Index
    slopes: Array  # (left out, kept)

    @classmethod
    def varying(cls, spread: ColumnMoments, columns: Index) -> Self:
        varies = spread.scatter[columns] > 0
        kept, left_out = columns[varies], columns[~varies]
        return cls(spread.mean, kept, left_out, np.zeros((len(left_out), len(kept))))

    def independent(
        self, mean: Array, scatter: Array, confirm: Callable[[int, Array], bool] | None = None
    ) -> Self:
        """Less each column that earlier ones reproduce, by the kept columns' mean and scatter.

        `confirm` has the last word on a column, given the combination that should vanish.
        """
        least, factor = 10 * COLLINEAR * scatter.diagonal(), cholesky(scatter)
        if factor is not None and (factor.diagonal() ** 2 > least).all():
            return self
        found = {
            j: slopes
            for j, slopes in skipping_cholesky(scatter, least)[2].items()
            if least[j] and (confirm is None or confirm(j, slopes - (np.arange(len(slopes)) == j)))
        }
        centre, stays = self.centre.copy(), ~np.isin(np.arange(len(scatter)), list(found))
        centre[self.kept] = mean
        left_out = np.concatenate([self.left_out, self.kept[list(found)]])
        slopes = np.vstack([self.slopes, *found.values()])[:, stays]
        return type(self)(centre, self.kept[stays], left_out, slopes)

    @property
    def columns(self) -> Index:
        return np.sort(np.concatenate([self.kept, self.left_out]))

    def complete(self, numbers: Array) -> None:
        """Fill the columns that were left out, from those that were kept."""
        if len(self.left_out):
            gaps = numbers[:, self.kept] - self.centre[self.kept]
            numbers[:, self.left_out] = self.centre[self.left_out] + gaps @ self.slopes.T

    def widened(self, gaussians: Gaussians) -> Gaussians:
        """Over all of `columns`."""
        if not len(self.left_out):
            return gaussians
        means, columns = np.zeros((len(gaussians.means), len(self.centre))), self.columns
        means[:, self.kept] = gaussians.means
        self.complete(means)
        if gaussians.diagonal:
            variances = np.zeros((len(gaussians.covariances), len(self.centre)))
            variances[:, self.kept] = gaussians.covariances
            variances[:, self.left_out] = gaussians.covariances @ self.slopes.T**2
            return Gaussians(means[:, columns], variances[:, columns])
        mixing = np.zeros((len(self.centre), len(self.kept)))
        mixing[self.kept], mixing[self.left_out] = np.eye(len(self.kept)), self.slopes
        mixing = mixing[columns]
        return Gaussians(means[:, columns], mixing @ gaussians.covariances @ mixing.T)


def independent_in_sample(basis: ColumnBasis, sample: Block | None) -> ColumnBasis:
    """Less the columns that are combinations of others in a sample's complete rows."""
    d = len(basis.kept)
    if d < 2 or sample is None:
        return basis
    X = sample.numbers[:, basis.kept].astype(float)
    X, w = X[whole := ~np.isnan(X).any(axis=1)], sample.weight[whole]
    if not len(X):
        return basis
    moments = Moments.of(X, w)

    def confirm(j: int, combination: Array) -> bool:
        # Far clusters look collinear, so compare the residual with the spacing of the values.
        gaps = np.diff(np.unique(X[:, j]))
        left = np.abs((X - moments.mean) @ combination).max()
        return bool(
            left < _EXACT * np.median(gaps) * len(gaps) and len(np.unique(X, axis=0)) > 2 * d
        )

    return basis.independent(moments.mean, moments.scatter, confirm)
