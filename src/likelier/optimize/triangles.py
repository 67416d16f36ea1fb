"""Triangular factors, by direct calls to LAPACK: SciPy's wrappers would dominate a small fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from likelier.arrays import Array
from likelier.kernels.gram import mirrored


def cholesky(matrix: Array) -> Array | None:
    """The upper factor, if the matrix is positive definite."""
    factor, failed = lapack.dpotrf(matrix)
    return None if failed or not np.isfinite(factor[-1, -1]) else factor


def damped_cholesky(matrix: Array) -> Array:
    """The upper factor, with the diagonal raised as little as will make one exist."""
    factor, damping = cholesky(matrix), 1e-14
    while factor is None:
        # Where a diagonal has cancelled, only its row's other entries tell its size.
        size = np.abs(matrix.diagonal()) if damping < 1e3 else np.abs(matrix).sum(axis=1)
        if damping > 1e6:
            raise np.linalg.LinAlgError("The curvature is not finite.")
        factor = cholesky(matrix + np.diag(np.where(size > 0, damping * size, 1.0)))
        damping *= 100
    return factor


def any_root(gram: Array) -> Array:
    """A matrix with these cross-products, however singular they are."""
    if (factor := cholesky(gram)) is not None:
        return factor
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    spread, axes = np.linalg.eigh(gram / np.outer(norms, norms))
    seen = spread > 1e-15 * len(gram)
    return (axes[:, seen] * np.sqrt(spread[seen])).T * norms


def skipping_cholesky(gram: Array, least: Array) -> tuple[Array, list[int], dict[int, Array]]:
    """Factor the first `len(least)` columns in order, skipping any with no more than that left.

    Returns a row for each column kept; those columns; and each other as a combination of them.
    """
    root, combinations = np.zeros((len(least), len(gram))), {}
    kept: list[int] = []
    for j, floor in enumerate(least):
        row = gram[j, j:] - root[: len(kept), j] @ root[: len(kept), j:]
        if row[0] > floor:
            root[len(kept), j:] = row / np.sqrt(row[0])
            kept.append(j)
        else:
            combinations[j] = combination(root, kept, j, len(least))
    return root[: len(kept)], kept, combinations


def combination(root: Array, kept: list[int], j: int, count: int) -> Array:
    """The weights, of `count` columns, under which those that were kept come nearest column j."""
    weights = np.zeros(count)
    if kept:
        weights[kept] = lapack.dtrtrs(root[: len(kept), kept], root[: len(kept), j])[0]
    return weights


def solve_with(factor: Array, right: Array) -> Array:
    """The x for which factor' factor x = right."""
    if right.ndim == 1:
        # LAPACK takes a vector for a matrix, which is up to three times slower.
        return blas.dtrsv(factor, blas.dtrsv(factor, right, trans=1))
    return lapack.dpotrs(factor, right)[0]


def invert(factor: Array) -> Array:
    return lapack.dtrtri(factor)[0]


def times_transpose(upper: Array) -> Array:
    """upper upper', in a third of the work that a full matrix takes."""
    return mirrored(lapack.dlauum(upper)[0]).T if len(upper) else upper


@dataclass(frozen=True, slots=True, eq=False)
class Triangle:
    """The R of a QR factorisation: the root of a Gram matrix that was never squared."""

    upper: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        # Stretches that stay in cache factorise several times faster than the whole.
        size = max(8 * rows.shape[1], 2**16 // rows.shape[1])
        if len(rows) > size:
            parts = [cls.of(rows[at : at + size]).upper for at in range(0, len(rows), size)]
            return cls.of(np.vstack(parts))
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def merge(self, other: Self) -> Self:
        return self.of(np.vstack([self.upper, other.upper]))
