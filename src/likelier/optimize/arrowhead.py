"""A Hessian whose largest part is block diagonal, as that of a category's levels is.

No row has two levels of one category, so each level's coefficients are eliminated by themselves.
What remains, the Schur complement, is small and dense, or else has the same form again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self, final

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Sparse
from likelier.engine.pool import results_of
from likelier.kernels.gram import mirrored
from likelier.kernels.sparse_design import add_sparse_gram, add_sparse_quadratic, split_rows

LEAST_PIVOT = 1e-14
"""As a share of its diagonal. A smaller one is rounding, and is raised to this."""
_ENTRIES_FOR_A_THREAD, _MOST_STRETCHES = 2**17, 16
"""Fewer entries would not repay waking a thread, and more stretches only add sums to merge."""
_LEAST_FOR_BLAS = 8
"""Columns of a border. With no more, making it dense costs more than its cross-products."""


@dataclass(frozen=True, eq=False)
class Stage:
    """Coordinates that are eliminated together, in groups that have no cross terms."""

    members: Index
    """Sorted by group."""
    group: Index
    slot: Index
    """Each member's place within its group."""
    rest: Index

    @classmethod
    def of(cls, labels: Index) -> Self:
        """Coordinates with one label are a group, and those with a negative label are the rest."""
        members = np.flatnonzero(labels >= 0)
        members = members[labels[members].argsort(kind="stable")]
        begins = np.diff(labels[members], prepend=-1) > 0
        group = np.cumsum(begins) - 1
        slot = np.arange(len(members)) - np.flatnonzero(begins)[group]
        return cls(members, group, slot, np.flatnonzero(labels < 0))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.group[-1]) + 1, int(self.slot.max()) + 1

    @property
    def size(self) -> int:
        return len(self.members) + len(self.rest)

    def among_rest(self, coordinates: Index) -> Index | None:
        """Their places in `rest`, if they are all there."""
        places = self.rest.searchsorted(coordinates)
        return places if np.array_equal(np.append(self.rest, -1)[places], coordinates) else None

    @cached_property
    def _pattern(self) -> tuple[Index, Index, Index]:
        counts = np.bincount(self.group)[self.group]
        starts, rows = np.append(0, np.cumsum(counts)), np.repeat(np.arange(len(counts)), counts)
        slots = np.arange(starts[-1]) - starts[rows]
        cells = (self.group[rows] * self.shape[1] + self.slot[rows]) * self.shape[1] + slots
        return cells, (rows - self.slot[rows] + slots).astype(np.int32), starts.astype(np.int32)

    def matrix(self, blocks: Array) -> Sparse:
        """members × members, from a square block for each group."""
        cells, columns, starts = self._pattern
        return scipy.sparse.csr_array(
            (blocks.take(cells), columns, starts), (len(self.members),) * 2
        )


@final
@dataclass(frozen=True, eq=False)
class ArrowheadMatrix:
    stage: Stage
    blocks: Array
    """groups × slots × slots, with zeros where a group has fewer members."""
    border: Sparse
    """members × rest"""
    corner: "Array | ArrowheadMatrix"
    __array_ufunc__ = None

    @classmethod
    def of(cls, matrix: Sparse, stages: tuple[Stage, ...], picked: Index | None = None) -> Self:
        """Of the rows and columns that are `picked`, or else of them all."""
        stage, (count, size) = stages[0], stages[0].shape
        members, rest = stage.members, stage.rest
        if picked is not None:
            members, rest = picked[members], picked[rest]
        places = np.full(matrix.shape[1], len(rest), np.int32)
        places[members], places[rest] = ~stage.slot, np.arange(len(rest))
        blocks, starts = np.zeros((count, size, size)), np.zeros(len(members) + 1, np.int32)
        most = np.diff(matrix.indptr)[members].sum()
        border = np.empty(most), np.empty(most, np.int32), starts
        own = members.astype(np.intp, copy=False), stage.group, stage.slot
        split_rows(
            matrix.indptr, matrix.indices, matrix.data, *own, places, len(rest), blocks, *border
        )
        sorted_border = scipy.sparse.csr_array(border, (len(members), len(rest)))
        sorted_border.sort_indices()
        corner = cls.of(matrix, stages[1:], rest) if stages[1:] else matrix[rest][:, rest].toarray()
        return cls(stage, blocks, sorted_border, corner)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.stage, *(self.corner.stages if isinstance(self.corner, ArrowheadMatrix) else ())

    def __len__(self) -> int:
        return self.stage.size

    def __add__(self, other: Self) -> Self:
        border = self.border + other.border if other.border.nnz else self.border
        corner = added(self.corner, other.corner)
        return type(self)(self.stage, self.blocks + other.blocks, border, corner)

    def __rmul__(self, factor: float) -> Self:
        return type(self)(
            self.stage, factor * self.blocks, factor * self.border, factor * self.corner
        )

    @cached_property
    def _operators(self) -> tuple[Sparse, Sparse]:
        return self.stage.matrix(self.blocks), self.border.T

    def __matmul__(self, right: Array) -> Array:
        stage, product = self.stage, np.empty_like(right)
        own, rest = right[stage.members], right[stage.rest]
        inner, across = self._operators
        product[stage.members] = inner @ own + self.border @ rest
        product[stage.rest] = across @ own + self.corner @ rest
        return product

    def diagonal(self) -> Array:
        stage, diagonal = self.stage, np.empty(len(self))
        diagonal[stage.members] = self.blocks[stage.group, stage.slot, stage.slot]
        diagonal[stage.rest] = self.corner.diagonal()
        return diagonal

    def trace(self) -> float:
        return float(self.diagonal().sum())

    def plus_diagonal(self, diagonal: Array) -> Self:
        stage, blocks, rest = self.stage, self.blocks.copy(), diagonal[self.stage.rest]
        blocks[stage.group, stage.slot, stage.slot] += diagonal[stage.members]
        corner = plus_diagonal(self.corner, rest)
        total = replace(self, blocks=blocks, corner=corner)
        if not diagonal[stage.members].any():
            # The members are eliminated as before, so that work is shared.
            schur = plus_diagonal(self.elimination.schur, rest)
            total.__dict__.update(elimination=self.elimination._replace(schur=schur))
        return total

    @cached_property
    def elimination(self) -> "Elimination":
        stage = self.stage
        pivots, whitening = _inverse_factors(self.blocks)
        whitening = stage.matrix(whitening)
        if stage.shape[1] == 1:
            border = self.border.copy()
            border.data *= whitening.data.repeat(np.diff(border.indptr))
        else:
            border = whitening @ self.border
        if isinstance(self.corner, ArrowheadMatrix):
            passed_on = ArrowheadMatrix.of(border.T.tocsr() @ border, self.corner.stages)
            schur = added(self.corner, -1.0 * passed_on)
        else:
            schur = self.corner - _dense_gram(border)
        return Elimination(pivots[stage.group, stage.slot], whitening, border, schur)


class Elimination(NamedTuple):
    pivots: Array
    whitening: Sparse
    """The inverse of the blocks' lower Cholesky factor."""
    border: Sparse
    """Whitened."""
    schur: "Array | ArrowheadMatrix"


def _inverse_factors(blocks: Array) -> tuple[Array, Array]:
    """Each block's pivots, and the inverse of its lower factor. An empty slot gets a pivot of 1."""
    left, size = blocks.copy(), blocks.shape[1]
    pivots, inverse = np.empty(blocks.shape[:2]), np.tile(np.eye(size), (len(blocks), 1, 1))
    for j in range(size):
        pivots[:, j] = np.where(blocks[:, j, j] == 0, 1.0, left[:, j, j])
        root = np.sqrt(np.maximum(pivots[:, j], LEAST_PIVOT * np.abs(blocks[:, j, j])))[:, None]
        inverse[:, j] /= root
        below = (left[:, j + 1 :, j] / root)[:, :, None]
        left[:, j + 1 :, j + 1 :] -= below * below.transpose(0, 2, 1)
        inverse[:, j + 1 :] -= below * inverse[:, j, None]
    return pivots, inverse


def _dense_gram(rows: Sparse) -> Array:
    count, width = rows.shape
    # BLAS is so much quicker that it wins even where nine cells in ten are zero.
    if rows.nnz > count * width / 10 and width > _LEAST_FOR_BLAS:
        step = max(2**22 // max(width, 1), 1)
        pieces = (rows[at : at + step].toarray() for at in range(0, count, step))
        return sum((piece.T @ piece for piece in pieces), np.zeros((width, width)))
    rows.sort_indices()

    def gram(starts: Index) -> Array:
        upper, unused = np.zeros((width, width)), np.zeros((width, 1))
        nothing, ones = np.empty((len(starts) - 1, 0)), np.ones(len(starts) - 1)
        add_sparse_gram(
            starts, rows.indices, rows.data, 0, nothing, np.empty(0), ones, unused, upper
        )
        return upper

    return mirrored(reduce(np.add, _shared_out(gram, rows, width**2)))


def _shared_out(function: Callable[[Index], Array], rows: Sparse, overhead: int) -> list[Array]:
    """Of the starts of each stretch of rows. A stretch has more entries than a call's `overhead`.

    The stretches do not depend on the threads, and so neither does any rounding.
    """
    count = min(max(rows.nnz // max(overhead, _ENTRIES_FOR_A_THREAD), 1), _MOST_STRETCHES)
    ends = [rows.shape[0] * at // count for at in range(count + 1)]
    return results_of(lambda at: function(rows.indptr[ends[at] : ends[at + 1] + 1]), count)


class InverseFactors(NamedTuple):
    """An inverse, as local local' + loading root' root loading'."""

    local: Sparse
    loading: Sparse
    root: Array

    def rows(self, picked: Index | slice) -> "InverseFactors":
        return InverseFactors(self.local[picked], self.loading[picked], self.root)

    def mapped(self, matrix: Sparse) -> "InverseFactors":
        return InverseFactors(matrix @ self.local, matrix @ self.loading, self.root)

    def dense_root(self) -> Array:
        """Its rows sum, as outer products, to the inverse."""
        return np.vstack([self.local.T.toarray(), self.root @ self.loading.T])


def added(
    first: "Array | ArrowheadMatrix", second: "Array | ArrowheadMatrix"
) -> "Array | ArrowheadMatrix":
    """The sum of two matrices that are held in the same way."""
    if isinstance(first, ArrowheadMatrix):
        assert isinstance(second, ArrowheadMatrix)
        return first + second
    return first + in_full(second)


def plus_diagonal(matrix: "Array | ArrowheadMatrix", diagonal: Array) -> "Array | ArrowheadMatrix":
    if isinstance(matrix, ArrowheadMatrix):
        return matrix.plus_diagonal(diagonal)
    total = matrix.copy()
    total.flat[:: len(total) + 1] += diagonal
    return total


def in_full(matrix: "Array | ArrowheadMatrix") -> Array:
    """For a caller whose problem is known to have no stages."""
    assert isinstance(matrix, np.ndarray)
    return matrix


def row_squares(rows: Sparse) -> Array:
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    return np.asarray(np.bincount(owners, rows.data**2, rows.shape[0]), float)


def row_quadratics(rows: Sparse, matrix: Array) -> Array:
    """r' M r for each row r."""

    def forms(starts: Index) -> Array:
        add_sparse_quadratic(
            starts, rows.indices, rows.data, matrix, out := np.zeros(len(starts) - 1)
        )
        return out

    return np.concatenate(_shared_out(forms, rows, 0))
