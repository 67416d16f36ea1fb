"""A factorised Hessian. It solves, and gives parts of its inverse, however it is held."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias, final

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Matrix, Sparse
from likelier.optimize.arrowhead import (
    LEAST_PIVOT,
    ArrowheadMatrix,
    InverseFactors,
    plus_diagonal,
    row_quadratics,
    row_squares,
)
from likelier.optimize.triangles import (
    cholesky,
    damped_cholesky,
    invert,
    solve_with,
    times_transpose,
)

Hessian: TypeAlias = Array | ArrowheadMatrix

MOST_DENSE = 2_500
"""The widest matrix that is formed and factorised in full, which takes about a second."""


class Curvature(Protocol):
    @property
    def pivots(self) -> Array:
        """What is left of each diagonal once the coordinates before it have been eliminated."""

    @property
    def log_determinant(self) -> float: ...

    @property
    def root(self) -> Array:
        """Its rows sum, as outer products, to the inverse."""

    @property
    def inverse(self) -> Array | None:
        """The whole of it, if that is small enough to form."""

    @property
    def factors(self) -> InverseFactors | None:
        """The inverse in a sparse form, if it has one."""

    def solve(self, right: Array) -> Array: ...

    def inverse_blocks(self, groups: Index) -> Array:
        """The selected inverse: for each row of `groups`, the square block on those coordinates."""


@final
@dataclass(frozen=True, eq=False)
class DenseCurvature:
    factor: Array
    factors = None

    @property
    def pivots(self) -> Array:
        return self.factor.diagonal() ** 2

    @cached_property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal()).sum())

    @cached_property
    def root(self) -> Array:
        return invert(self.factor).T if len(self.factor) else self.factor

    @cached_property
    def inverse(self) -> Array:
        return times_transpose(self.root.T)

    def solve(self, right: Array) -> Array:
        return solve_with(self.factor, right) if len(right) else right

    def inverse_blocks(self, groups: Index) -> Array:
        picked = self.root.T[groups]
        return picked @ picked.transpose(0, 2, 1)


@final
@dataclass(frozen=True, eq=False)
class SchurCurvature:
    matrix: ArrowheadMatrix
    inner: "DenseCurvature | SchurCurvature"
    """Of the Schur complement."""
    inverse = None

    @cached_property
    def pivots(self) -> Array:
        stage, pivots = self.matrix.stage, np.empty(len(self.matrix))
        own = self.matrix.blocks[stage.group, stage.slot, stage.slot]
        pivots[stage.members] = np.maximum(
            self.matrix.elimination.pivots, LEAST_PIVOT * np.abs(own)
        )
        pivots[stage.rest] = self.inner.pivots
        return pivots

    @cached_property
    def log_determinant(self) -> float:
        return float(np.log(self.pivots).sum())

    @cached_property
    def _transposes(self) -> tuple[Sparse, Sparse]:
        """Making them takes longer than a small solve."""
        _, whitening, border, _ = self.matrix.elimination
        return whitening if self.matrix.stage.shape[1] == 1 else whitening.T, border.T

    def solve(self, right: Array) -> Array:
        stage, (_, whitening, border, _) = self.matrix.stage, self.matrix.elimination
        solution, own = np.empty(right.shape), whitening @ right[stage.members]
        upper, across = self._transposes
        solution[stage.rest] = rest = self.inner.solve(right[stage.rest] - across @ own)
        solution[stage.members] = upper @ (own - border @ rest)
        return solution

    @cached_property
    def factors(self) -> InverseFactors:
        stage, (_, whitening, border, _) = self.matrix.stage, self.matrix.elimination
        order, upper = (
            np.argsort(np.append(stage.members, stage.rest), kind="stable"),
            whitening.T.tocsr(),
        )
        loading = scipy.sparse.vstack(
            [-upper @ border, scipy.sparse.eye_array(len(stage.rest), format="csr")], "csr"
        )[order]
        upper.resize(stage.size, len(stage.members))
        if (inner := self.inner.factors) is None:
            return InverseFactors(upper[order], loading, self.inner.root)
        local = scipy.sparse.hstack([upper[order], loading @ inner.local], "csr")
        return InverseFactors(local, loading @ inner.loading, inner.root)

    @cached_property
    def root(self) -> Array:
        return self.factors.dense_root()

    @cached_property
    def _core(self) -> Array:
        return self.inner.inverse if isinstance(self.inner, DenseCurvature) else self.inner._core

    @cached_property
    def _variances(self) -> Array:
        stage, (_, whitening, border, _) = self.matrix.stage, self.matrix.elimination
        if stage.shape[1] > 1 or isinstance(self.inner, SchurCurvature):
            local, loading, _ = self.factors
            return row_squares(local) + row_quadratics(loading, self._core)
        variances = np.empty(stage.size)
        variances[stage.members] = whitening.data**2 * (1 + row_quadratics(border, self._core))
        variances[stage.rest] = self._core.diagonal()
        return variances

    def inverse_blocks(self, groups: Index) -> Array:
        count, size = groups.shape
        if size == 1:
            return self._variances[groups][:, :, None]
        if (places := self.matrix.stage.among_rest(groups)) is not None:
            return self.inner.inverse_blocks(places)
        if 0 < count < size:
            local, loading, _ = zip(*map(self.factors.rows, groups))
            return np.array(
                [(a @ a.T).toarray() + b @ (b @ self._core).T for a, b in zip(local, loading)]
            )
        blocks, slots = np.empty((count, size, size)), list(map(self.factors.rows, groups.T))
        for j, (local, loading, _) in enumerate(slots):
            blocks[:, j, j] = self._variances[groups[:, j]]
            for k, other in enumerate(slots[:j]):
                # The variance of a sum gives the covariance.
                both = row_squares(local + other.local) + row_quadratics(
                    loading + other.loading, self._core
                )
                blocks[:, j, k] = blocks[:, k, j] = (both - blocks[:, j, j] - blocks[:, k, k]) / 2
        return blocks


def factorise(hessian: Hessian) -> DenseCurvature | SchurCurvature:
    """With the diagonal raised as little as will make the matrix positive definite."""
    if isinstance(hessian, BlockDiagonal):
        return hessian
    if isinstance(hessian, ArrowheadMatrix):
        return SchurCurvature(hessian, factorise(hessian.elimination.schur))
    return DenseCurvature(damped_cholesky(hessian) if len(hessian) else hessian)


def is_positive_definite(hessian: Hessian) -> bool:
    if isinstance(hessian, ArrowheadMatrix):
        pivots, *_, schur = hessian.elimination
        return bool((pivots > 0).all()) and is_positive_definite(schur)
    return not len(hessian) or cholesky(hessian) is not None


def plus(hessian: Hessian, added: Matrix) -> Hessian:
    """An array with one axis is a diagonal."""
    if isinstance(hessian, BlockDiagonal):
        return hessian.plus(added)
    if added.ndim == 1:
        return plus_diagonal(hessian, np.asarray(added))
    if isinstance(hessian, ArrowheadMatrix):
        return hessian + ArrowheadMatrix.of(scipy.sparse.csr_array(added), hessian.stages)
    return hessian + added


def plus_blocks(hessian: Hessian, groups: Index, block: Array) -> Hessian:
    """With the same square `block` added on the coordinates in each row of `groups`."""
    rows, columns = np.broadcast_arrays(groups[:, :, None], groups[:, None])
    if isinstance(hessian, ArrowheadMatrix):
        entries = np.broadcast_to(block, rows.shape).ravel(), (rows.ravel(), columns.ravel())
        return plus(hessian, scipy.sparse.csr_array(entries, (len(hessian),) * 2))
    total = hessian.copy()
    total[rows, columns] += block
    return total


@final
@dataclass(frozen=True, eq=False)
class BlockDiagonal:
    """Stands in for a Hessian whose other entries are too many to form: square blocks, and then a
    diagonal. Newton's method makes up the difference by secants."""

    blocks: Sequence[Array]
    diagonal: Array

    @cached_property
    def curvatures(self) -> list[DenseCurvature]:
        return [DenseCurvature(damped_cholesky(block)) for block in self.blocks]

    def _split(self, flat: Array) -> list[Array]:
        return np.split(flat, np.cumsum([len(block) for block in self.blocks]))

    def trace(self) -> float:
        return float(sum(block.trace() for block in self.blocks) + self.diagonal.sum())

    def solve(self, right: Array) -> Array:
        *parts, rest = self._split(right)
        solved = (curvature.solve(part) for curvature, part in zip(self.curvatures, parts))
        return np.concatenate([*solved, rest / self.diagonal])

    def times(self, factor: float) -> "BlockDiagonal":
        return BlockDiagonal([block * factor for block in self.blocks], self.diagonal * factor)

    def plus(self, added: Array) -> "BlockDiagonal":
        """With more on the diagonal."""
        *parts, rest = self._split(added)
        return BlockDiagonal(
            [np.asarray(plus(*each)) for each in zip(self.blocks, parts)], self.diagonal + rest
        )

    def merge(self, other: "BlockDiagonal") -> "BlockDiagonal":
        return BlockDiagonal(
            list(map(np.add, self.blocks, other.blocks)), self.diagonal + other.diagonal
        )
