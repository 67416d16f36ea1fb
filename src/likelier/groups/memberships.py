"""Which group each row of a block belongs to: for certain, as with classes, or in part."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, final

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Matrix
from likelier.data.column_moments import ColumnMoments
from likelier.kernels import grouped


@final
@dataclass(frozen=True, eq=False)
class HardAssignment:
    groups: Index
    w: Array
    count: int

    @cached_property
    def weight(self) -> Array:
        return np.asarray(np.bincount(self.groups, self.w, self.count), np.float64)

    def each(self, X: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each group that has rows, with those rows of `X` and their weights."""
        sizes, dealt, w = np.bincount(self.groups), np.empty(X.shape), np.empty(len(X))
        grouped.deal_rows(X, self.groups, self.w, ends := sizes.cumsum() - sizes, dealt, w)
        for k, (size, end) in enumerate(zip(sizes.tolist(), ends.tolist())):
            if size:
                yield k, dealt[end - size : end], w[end - size : end]

    def total(self, matrix: Matrix) -> Array:
        """Groups × columns: the weighted sums of a dense or CSR matrix."""
        if isinstance(matrix, np.ndarray):
            entries = self.w, self.groups, np.arange(len(self.w) + 1)
            return scipy.sparse.csc_array(entries, (self.count, len(self.w))) @ matrix
        sums, stored = np.zeros((self.count, matrix.shape[1])), (matrix.indptr, matrix.indices)
        grouped.sum_sparse_by_group(*stored, matrix.data, self.groups, self.w, sums)
        return sums

    def tally(self, codes: Index, firsts: Index) -> Array:
        """Groups × levels, where column j's levels run from `firsts[j]` up to `firsts[j + 1]`."""
        counts = np.zeros((self.count, firsts[-1]))
        grouped.count_levels_by_group(codes, firsts, self.groups, self.w, counts)
        return counts

    def spread(self, X: Array) -> ColumnMoments:
        """Groups × columns. A column that is constant in a group has a scatter of exactly zero."""
        d = X.shape[1]
        shift, sums = np.full((self.count, d), np.nan), np.zeros((self.count, 4, d))
        grouped.sum_columns_by_group(X, self.groups, self.w, shift, sums)
        seen, absent, total, squares = sums.transpose(1, 0, 2)
        return ColumnMoments.from_sums(seen, absent, total, squares, np.where(seen > 0, shift, 0))


@final
@dataclass(frozen=True, eq=False)
class SoftAssignment:
    """The methods are those of `HardAssignment`."""

    responsibilities: Array
    """Groups × rows, which sum to each row's weight."""

    @property
    def count(self) -> int:
        return len(self.responsibilities)

    @property
    def weight(self) -> Array:
        return self.responsibilities.sum(axis=1)

    def each(self, X: Array) -> Iterator[tuple[int, Array, Array]]:
        for k, w in enumerate(self.responsibilities):
            rows = w.nonzero()[0]
            if 2 * len(rows) > len(w):
                yield k, X, w
            elif len(rows):
                yield k, rows_of(X, rows), w[rows]

    def total(self, matrix: Matrix) -> Array:
        return self.responsibilities @ matrix

    def tally(self, codes: Index, firsts: Index) -> Array:
        counts = grouped.by_term(np.zeros((self.count, firsts[-1])))
        grouped.count_levels_softly(codes, firsts, self.responsibilities, counts)
        return counts.T[: self.count]

    def spread(self, X: Array) -> ColumnMoments:
        fields = np.zeros((4, self.count, X.shape[1]))
        for k, w in enumerate(self.responsibilities):
            # Sums are about the first row, so that must be one near the group.
            if len(rows := w.nonzero()[0]):
                own = HardAssignment(np.zeros(len(rows), np.int32), w[rows], 1).spread(
                    rows_of(X, rows)
                )
                fields[:, k] = own.weight[0], own.mean[0], own.scatter[0], own.absent[0]
        return ColumnMoments(*fields)


Memberships: TypeAlias = HardAssignment | SoftAssignment


def rows_of(X: Array, rows: Index) -> Array:
    """A float64 copy, laid out as `X` is."""
    out = np.empty((len(rows), X.shape[1]), order="C" if X.strides[0] >= X.strides[1] else "F")
    grouped.copy_rows(X, rows, out)
    return out
