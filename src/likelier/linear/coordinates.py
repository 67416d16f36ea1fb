"""The two ways in which a linear model's coefficients are held, and the map between them.

*Coefficients* are outputs × design columns, which is what rows are scored with. A *point* is the
flat vector that a solver moves: it has only what is estimated, on axes that suit the prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from likelier.arrays import Array, Index, Mask, Matrix, Sparse
from likelier.optimize.arrowhead import ArrowheadMatrix, Stage
from likelier.optimize.curvature import Hessian
from likelier.optimize.newton import Quadratic
from likelier.outcomes.outcome import output_pairs
from likelier.terms.design import SparseGram

_Number = TypeVar("_Number", bound=np.generic)


class DesignSums(NamedTuple):
    """A loss and its derivatives along the design's columns. Blocks' sums add, field by field."""

    loss: float
    gradient: Array
    """outputs × design columns"""
    hessian: Array | tuple[SparseGram, ...] | None
    """A Gram matrix for each pair of outputs."""


@dataclass(frozen=True, eq=False)
class Coordinates:
    """coefficients[:, columns] = contrasts @ grid @ basis'.

    The point fills the `free` cells of the grid. A matrix that is `None` is the identity.
    """

    outputs: int
    width: int
    columns: Index
    """The design columns that are estimated, in the user's order."""
    basis: "Matrix | None" = None
    contrasts: Array | None = None
    free: Mask | None = None
    stages: tuple[Stage, ...] = ()
    """Where there are many levels: the order in which a Hessian eliminates their coordinates."""

    @cached_property
    def grid(self) -> tuple[int, int]:
        rows = self.outputs if self.contrasts is None else self.contrasts.shape[1]
        return rows, len(self.columns) if self.basis is None else self.basis.shape[1]

    @cached_property
    def size(self) -> int:
        return self.grid[0] * self.grid[1] if self.free is None else int(self.free.sum())

    @cached_property
    def _in_order(self) -> bool:
        whole = len(self.columns) == self.width
        return whole and bool((self.columns == np.arange(self.width)).all())

    @cached_property
    def matrix(self) -> Sparse:
        """Turns a point into coefficients, output by output."""
        count = len(self.columns)
        each = scipy.sparse.csc_array(
            (np.ones(count), self.columns, np.arange(count + 1)), (self.width, count)
        ).tocsr()
        each = each if self.basis is None else each @ scipy.sparse.csr_array(self.basis)
        if self.outputs > 1:
            rows = np.eye(self.outputs) if self.contrasts is None else self.contrasts
            each = scipy.sparse.kron(scipy.sparse.csr_array(rows), each, "csr")
        return each if self.free is None else each[:, np.flatnonzero(self.free)]

    @cached_property
    def _transposed(self) -> Sparse:
        return self.matrix.T.tocsr()

    def staged(self, levels: Sequence[Index]) -> Self:
        """Given each design column's level of some categories. An axis across levels has none."""
        stages, left = [], np.arange(self.size)
        for labels in levels:
            each, matrix = np.tile(labels, self.outputs)[self._transposed.indices], self._transposed
            low, high = (end.reduceat(each, matrix.indptr[:-1]) for end in (np.minimum, np.maximum))
            if ((own := np.where(low == high, low, -1)[left]) >= 0).any():
                stages.append(Stage.of(own))
                left = left[stages[-1].rest]
        if not stages:
            return self
        staged = replace(self, stages=tuple(stages))
        staged.__dict__.update(matrix=self.matrix, _transposed=self._transposed)
        return staged

    @cached_property
    def has_terms(self) -> Mask | None:
        """Which outputs have more than an intercept, if some do not and the axes are plain."""
        if self.free is None or self.stages or self.basis is not None or self.contrasts is not None:
            return None
        found = np.asarray((self.free & (self.columns > 0)).any(axis=1))
        return found if found.any() and not found.all() else None

    def mixed(self, mixing: Array) -> Self:
        """With each output's axes replaced by these combinations of them."""
        return replace(self, basis=mixing if self.basis is None else self.basis @ mixing)

    def flat(self, grid: Array) -> Array:
        """A point's worth of values, from one for each cell of the grid or each of its columns."""
        grid = grid if grid.shape == self.grid else np.broadcast_to(grid, self.grid)
        return grid.ravel() if self.free is None else grid[self.free]

    def as_grid(self, points: NDArray[_Number]) -> NDArray[_Number]:
        if self.free is None:
            return points.reshape(*points.shape[:-1], *self.grid)
        grid = np.zeros((*points.shape[:-1], *self.grid), points.dtype)
        grid[..., self.free] = points
        return grid

    def coef(self, points: Array) -> Array:
        """Of one point, or of several along leading axes."""
        grid = self.as_grid(points)
        if self.contrasts is not None:
            grid = self.contrasts @ grid
        if self.basis is not None:
            flat = grid.reshape(-1, grid.shape[-1]) @ self.basis.T
            grid = flat.reshape(*grid.shape[:-1], flat.shape[-1])
        if self._in_order:
            return grid
        coef = np.zeros((*grid.shape[:-1], self.width))
        coef[..., self.columns] = grid
        return coef

    def with_intercepts(self, scores: Array) -> Array:
        """The point at which every row has these scores."""
        grid, intercepts = np.zeros(self.grid), self.of_columns(np.eye(1, self.width))[0]
        free = np.ones(self.grid, bool) if self.free is None else self.free
        if self.contrasts is not None:
            scores = np.asarray(np.linalg.solve(self.contrasts[:, free[:, 0]], scores), float)
        # An output's first axis is its intercept's.
        first = (free & (intercepts != 0)).argmax(axis=1)[-len(scores) :]
        grid[np.arange(-len(scores), 0), first] = scores / intercepts[first]
        return self.flat(grid)

    def of_columns(self, values: Array) -> Array:
        """Values for the grid's columns, from those for the design's along the last axis."""
        values = values if self._in_order else values[..., self.columns]
        return values if self.basis is None else values @ self.basis

    def gradient(self, of_coef: Array) -> Array:
        grid = self.of_columns(of_coef)
        return self.flat(grid if self.contrasts is None else self.contrasts.T @ grid)

    def hessian(self, grams: Array | Sequence[Sparse]) -> Hessian:
        """From a Gram matrix of the design for each pair of outputs, or from a bordered matrix."""
        if not isinstance(grams, np.ndarray):
            pairs = dict(zip(zip(*output_pairs(self.outputs)), grams))
            blocks = [
                [pairs[min(a, b), max(a, b)] for b in range(self.outputs)]
                for a in range(self.outputs)
            ]
            whole = scipy.sparse.block_array(blocks, format="csr") if len(grams) > 1 else grams[0]
            if self.stages and self.basis is None and self.outputs == 1 and self.free is None:
                return ArrowheadMatrix.of(whole, self.stages, self.columns)
            whole = self._transposed @ whole @ self.matrix
            return ArrowheadMatrix.of(whole, self.stages) if self.stages else whole.toarray()
        if grams.ndim == 2:
            assert self.has_terms is not None
            sizes = np.where(self.has_terms, self.width, 1)
            places = self.flat((np.cumsum(sizes) - sizes)[:, None] + self.columns).astype(np.intp)
            return grams[np.ix_(places, places)]
        if not self._in_order:
            grams = grams[:, self.columns[:, None], self.columns]
        if self.basis is not None:
            grams = np.array([self.basis.T @ gram @ self.basis for gram in grams])
        whole, (first, second), (rows, k) = grams[0], output_pairs(self.outputs), self.grid
        if len(grams) > 1:
            whole = np.empty((self.outputs, k, self.outputs, k))
            whole[first, :, second] = whole[second, :, first] = grams
            if (C := self.contrasts) is not None:
                whole = np.einsum("ac,aibj,bd->cidj", C, whole, C, optimize=True)
            whole = whole.reshape(rows * k, rows * k)
        return whole if self.free is None else whole[np.ix_(*[self.free.ravel()] * 2)]

    def quadratic(self, sums: DesignSums) -> Quadratic:
        """In points, from sums over the design's columns."""
        loss, gradient, grams = sums
        each = [gram.matrix() for gram in grams] if isinstance(grams, tuple) else grams
        return Quadratic(
            loss, self.gradient(gradient), None if each is None else self.hessian(each)
        )
