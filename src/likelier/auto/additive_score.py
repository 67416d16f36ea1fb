"""A fitted score: a sum of terms, with what is not known of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto.basis import MOST_FACTORS, ProductBasis
from likelier.auto.feature_choice import REACH
from likelier.auto.features import Features, Located, Placed
from likelier.auto.functions import first_unknown
from likelier.auto.joint_mode import JointMode
from likelier.auto.passes import Pooling, precision_for
from likelier.auto.term_variances import TermKind

_BAND = 160
_UNDETECTED = 4.0
"""The variance of an effect that the rows could have missed, times their information."""
_MOST_DOUBT = 9.0
"""The variance that far values may add: three sds of a target, or of log-odds."""


@dataclass(frozen=True, eq=False)
class AdditiveScore:
    features: Features
    shares: list[Array]
    """Each feature's distribution over its cells."""
    basis: ProductBasis
    kinds: Index
    """The `TermKind` of each column but the first, which is the intercept."""
    coef: Array
    edf: Array
    root: Array
    """Lower triangular. Its rows sum, as outer products, to the coefficients' covariance."""
    level_effects: Array
    level_doubts: Array
    """The posterior variance of each of those."""
    level_edf: Array
    level_spreads: Array
    """For each feature of few levels, the variance of their effects before any row is seen."""
    information: float
    share_means: Array = field(default_factory=lambda: np.zeros(0))
    share_sds: Array = field(default_factory=lambda: np.zeros(0))
    """Over the training rows, of each share that an `Attribution` gives."""

    @classmethod
    def of(cls, features: Features, shares: list[Array], mode: JointMode, output: int = 0) -> Self:
        draft, root = mode.drafts[output], mode.root(output)
        spreads = np.zeros(len(features))
        for term in draft.terms:
            if term.kind == TermKind.LEVELS and not features[term.features[0]].is_ordered:
                spreads[term.features] = term.variance
        return cls(
            features,
            shares,
            draft.library.basis(draft.factors),
            np.array([term.kind for term in draft.terms], np.intp)[draft.owners],
            draft.coef,
            draft.shrinkage,
            # Rounded, a large root takes half the room in a file.
            root.astype(precision_for(int(mode.rows))).astype(float),
            draft.level_effects,
            1 / np.split(mode.hessian.diagonal, len(mode.drafts))[output],
            draft.level_edf,
            spreads,
            max(float(mode.information[output]), 1e-9),
        )

    @cached_property
    def pooling(self) -> Pooling:
        return Pooling.of(self.features)

    def _folded(self, columns: Index) -> dict[int, Array]:
        """These columns, each of one factor, summed into a table for each feature."""
        found: dict[int, Array] = {}
        for k, coef in zip(self.basis.factors[columns, 0].tolist(), self.coef[columns]):
            j = int(self.basis.owners[k])
            found[j] = found.get(j, 0.0) + coef * self.basis.tables[k]
        return found

    @cached_property
    def orders(self) -> Index:
        """The number of features in each column."""
        return np.count_nonzero(self.basis.factors >= 0, axis=1)

    @cached_property
    def main_tables(self) -> dict[int, Array]:
        tables = self._folded(np.flatnonzero(self.orders == 1))
        own = np.split(self.level_effects, self.pooling.starts[1:-1])
        return tables | dict(zip(self.pooling.features.tolist(), own))

    @cached_property
    def _quick(self) -> tuple[ProductBasis, Array]:
        """The same score, with one column for all that a feature adds by itself."""
        basis, mains, kept = self.basis, self.main_tables, self.orders != 1
        alone = np.full((len(mains), MOST_FACTORS), -1)
        alone[:, 0] = len(basis.tables) + np.arange(len(mains))
        owners, tables = [*basis.owners, *mains], [*basis.tables, *mains.values()]
        coef = np.append(self.coef[kept], np.ones(len(mains)))
        return ProductBasis.of(owners, tables, np.vstack([basis.factors[kept], alone])), coef

    def mean(self, rows: Located) -> Array:
        basis, coef = self._quick
        return coef @ basis.columns(rows)

    @cached_property
    def lone_doubts(self) -> dict[int, Array]:
        """The variance in each cell of a category that no column has: that of one among many
        levels, or of a level too rare to have been given a column."""
        own = np.split(self.level_doubts, self.pooling.starts[1:-1])
        found = dict(zip(self.pooling.features.tolist(), own))
        functions = self.basis.factors[1:, 0][self.kinds == TermKind.LEVELS]
        for j in np.flatnonzero(self.level_spreads * (self.features.sizes > 2)).tolist():
            fitted = [self.basis.tables[k].argmax() for k in functions if self.basis.owners[k] == j]
            found[j] = np.full(len(self.shares[j]), self.level_spreads[j])
            found[j][fitted] = 0
        return found

    def variance(self, rows: Located, design: Array | None = None) -> Array:
        """From the coefficients. `design` is `basis.columns(rows)`, if that is at hand."""
        Z = self.basis.columns(rows) if design is None else design
        found = np.zeros(Z.shape[1])
        for j, doubts in self.lone_doubts.items():
            found += doubts[rows.cells[j]]
        # By bands, most of the root's zeros are skipped.
        for stop in range(_BAND, len(Z) + _BAND, _BAND):
            part = self.root[stop - _BAND : stop, :stop].astype(Z.dtype, copy=False) @ Z[:stop]
            found += np.einsum("ij,ij->j", part, part)
        return found

    @cached_property
    def usual_variance(self) -> float:
        """The average `variance` of the training rows, weighted by their information."""
        return float(self.edf.sum() + self.level_edf.sum()) / self.information

    def _variance_of(self, tables: dict[int, Array]) -> Array:
        found = np.zeros(len(self.features))
        for j, table in tables.items():
            found[j] = (table - table @ self.shares[j]) ** 2 @ self.shares[j]
        return found

    @cached_property
    def function_moments(self) -> tuple[Array, Array]:
        """Each function's mean and mean square, and last, for a factor of -1, those of 1."""
        own = list(zip(self.basis.tables, (self.shares[j] for j in self.basis.owners)))
        means, squares = (np.array([*(t**k @ shares for t, shares in own), 1.0]) for k in (1, 2))
        return means, squares

    @property
    def middle(self) -> float:
        """The score of a row in which every feature is at its average."""
        return float(self.coef @ self.function_moments[0][self.basis.factors].prod(axis=1))

    @cached_property
    def _doubts(self) -> tuple[Array, Array, Array]:
        """For each feature: the variance of all that it adds, of its line, and of the rest."""
        means, squares = self.function_moments
        crossed = self.basis.factors[self.orders > 1]
        sizes = self.coef[self.orders > 1] ** 2 * squares[crossed].prod(axis=1)
        varying = sizes[:, None] * (1 - means**2 / np.maximum(squares, 1e-300))[crossed]
        owners = self.basis.owners[crossed[crossed >= 0]]
        missed = _UNDETECTED / self.information
        shared = missed + np.bincount(owners, varying[crossed >= 0], len(self.features))
        lines = 1 + np.flatnonzero(np.isin(self.kinds, (TermKind.LINE, TermKind.FAR_LINE)))
        bends = np.setdiff1d(np.flatnonzero(self.orders == 1), lines)
        whole, straight, bent = map(
            self._variance_of, (self.main_tables, self._folded(lines), self._folded(bends))
        )
        whole[self.pooling.features] = 0
        return whole + shared, straight, np.minimum(bent, whole) + shared

    @cached_property
    def _first_unknown(self) -> Index:
        return np.array([first_unknown(own) for own in self.shares], np.intp)[:, None]

    def cell_doubt(self, rows: Located) -> Array:
        """The variance that comes of new levels, and of gaps in columns that had none."""
        return self._doubts[0] @ (rows.cells >= self._first_unknown)

    def far_doubt(self, rows: Placed) -> Array:
        """The variance that comes of numbers beyond the training rows'."""
        if (beyond := rows.beyond) is None:
            return np.zeros(rows.located.cells.shape[1])
        straight, bent = (each[: len(beyond)] for each in self._doubts[1:])
        # Over a span, a random walk varies by a sixth of its variance at the end of it, and a line
        # by a twelfth of its squared rise. The line is held still past its reach, but may go on.
        far = 6 * bent @ beyond + 12 * straight @ np.maximum(beyond - REACH, 0) ** 2
        return _MOST_DOUBT * np.tanh(far / _MOST_DOUBT)

    def growth(self, rows: Placed) -> Array:
        """What the dates' trends add after the last training day."""
        found, (cells, fractions) = np.zeros(rows.located.cells.shape[1]), rows.located
        for j, table in self.main_tables.items() if rows.beyond is not None else ():
            if (feature := self.features[j]).reading == "trend":
                last = feature.size - 2
                found += (cells[j] == last) * fractions[j] * (table[last + 1] - table[last])
        return found

    def doubt(self, rows: Placed) -> Array:
        return self.cell_doubt(rows.located) + self.far_doubt(rows)

    def errors(self, rows: Located, normals: Array, level_normals: Array) -> Array:
        """Draws × rows: how far the scores move, for these standard normal draws of the
        coefficients and of the level effects."""
        levels = (level_normals * np.sqrt(self.level_doubts))[:, self.pooling.places(rows)]
        return normals @ self.root @ self.basis.columns(rows) + levels.sum(axis=1)
