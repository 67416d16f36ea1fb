"""A block of a linear model's design matrix, and the products that solvers need from it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Sparse
from likelier.data.block import Observations
from likelier.engine.blocks import SHARED
from likelier.kernels.column_sums import summed_rows
from likelier.kernels.gram import mirrored, weighted_grams
from likelier.kernels.sparse_design import (
    add_column_sums,
    add_run_gram,
    add_sparse_gram,
    add_sparse_quadratic,
    add_weighted_rows,
)

_FEW_RUN_COLUMNS = 1_000
"""Up to this many, a dense square for each block costs little beside the block's rows."""
_PRODUCTS_AT_ONCE = 2**18


class SparseGram(NamedTuple):
    """The cross-products of a design's leading columns, which are dense, and of the others."""

    leading: Array
    cross: Array
    square: Sparse

    def matrix(self) -> Sparse:
        leading, cross = map(scipy.sparse.csr_array, self[:2])
        return scipy.sparse.block_array(
            [[leading, cross.T.tocsr()], [cross, self.square]], format="csr"
        )


@dataclass(frozen=True, slots=True, eq=False)
class Design(Observations):
    """Z = [1, dense - centre, sparse]. Neither the centred nor a one-hot matrix is ever formed.

    Coefficients have one entry a column of Z, and may have a leading axis of outputs.
    """

    dense: Array
    sparse: "Sparse | None"
    centre: Array = field(metadata=SHARED)
    runs: int = field(metadata=SHARED, default=0)
    """Each sparse row ends in this many runs of four neighbouring columns."""

    @property
    def width(self) -> int:
        return 1 + len(self.centre) + (0 if self.sparse is None else self.sparse.shape[1])

    def compressed_rows(self) -> tuple[Index, Index, Array]:
        """Of the sparse part, for a kernel: where each row starts, and its columns and values."""
        if self.sparse is None:
            return np.zeros(len(self) + 1, np.int32), np.empty(0, np.int32), np.empty(0)
        return self.sparse.indptr, self.sparse.indices, self.sparse.data

    def weighted(self, values: Array) -> Array:
        plain = "fit_weight" not in self.roles and "sample_weight" not in self.roles
        return values if plain else values * self.fit_weight

    def offset_scores(self, coef: Array) -> Array:
        eta = self.scores(coef)
        if "offset" in self.roles:
            eta += self.roles["offset"].T
        return eta

    def scores(self, coef: Array) -> Array:
        """coef Z'"""
        split = 1 + len(self.centre)
        slopes = coef[..., 1:split]
        eta = slopes @ self.dense.T
        eta += (coef[..., 0] - slopes @ self.centre)[..., None]
        if self.sparse is not None:
            eta += (self.sparse @ coef[..., split:].T).T
        return eta

    def project(self, r: Array) -> Array:
        """r Z"""
        total = r.sum(axis=-1, keepdims=True)
        parts = [total, summed_rows(r, self.dense) - total * self.centre]
        if self.sparse is not None and r.size == len(self):
            parts.append(sums := np.zeros((*r.shape[:-1], self.sparse.shape[1])))
            add_weighted_rows(*self.compressed_rows(), r.ravel(), sums.reshape(-1))
        elif self.sparse is not None:
            parts.append(r @ self.sparse)
        return np.concatenate(parts, axis=-1)

    def grams(self, weights: Array, *, single: bool = False) -> Array:
        """Z' diag(w) Z for each row w of `weights`. Dense columns may take `single` precision."""
        dense = weighted_grams(self.dense, self.centre, weights, single=single)
        if self.sparse is None:
            return dense
        split, S = dense.shape[1], self.sparse
        whole = np.empty((len(weights), self.width, self.width))
        whole[:, :split, :split] = dense
        for gram, w in zip(whole, weights):
            cross, square = np.zeros((S.shape[1], split)), np.zeros((S.shape[1], S.shape[1]))
            rows = S.indptr, S.indices, S.data, self.runs, self.dense, self.centre, w
            if S.nnz > 4 * self.runs * len(self):
                add_sparse_gram(*rows, cross, square)
            if self.runs:
                add_run_gram(*rows, across := np.zeros((split, S.shape[1])), square)
                cross += across.T
            gram[split:, :split], gram[:split, split:] = cross, cross.T
            gram[split:, split:] = mirrored(square)
        return whole

    def sparse_grams(self, weights: Array) -> tuple["SparseGram", ...]:
        """The same, for a design with too many columns to form a Gram matrix in full."""
        S = self.sparse
        assert S is not None
        found = []
        for own, w in zip(weighted_grams(self.dense, self.centre, weights), weights):
            sums = np.zeros((S.shape[1], len(own) + 1))
            widest = add_column_sums(S.indptr, S.indices, S.data, self.dense, self.centre, w, sums)
            if widest > 1:
                square = self._sparse_square(w)
            else:
                square = scipy.sparse.diags_array(sums[:, -1], format="csr")
            found.append(SparseGram(own, sums[:, :-1], square))
        return tuple(found)

    def _sparse_square(self, w: Array) -> Sparse:
        """S' diag(w) S. Where the runs span few columns, their own part is summed in full."""
        S = self.sparse
        assert S is not None
        scaled = S.data * w.repeat(np.diff(S.indptr)), S.indices, S.indptr
        weighted = scipy.sparse.csr_array(scaled, S.shape)
        first = int(S.indices[S.indptr[1:] - 4 * self.runs].min()) if self.runs else 0
        if not first or S.shape[1] - first > _FEW_RUN_COLUMNS:
            return weighted.T.tocsr() @ S
        curves = replace(self, dense=self.dense[:, :0], centre=self.centre[:0], sparse=S[:, first:])
        upper, own = weighted[:, :first].T.tocsr() @ S, curves.grams(w[None])[0, 1:, 1:]
        lower = scipy.sparse.hstack([upper[:, first:].T.tocsr(), scipy.sparse.csr_array(own)])
        return scipy.sparse.vstack([upper, lower], "csr")

    def gram_with(self, y: Array, w: Array) -> Array:
        """[Z y]' diag(w) [Z y]"""
        if self.sparse is None:
            return weighted_grams(self.dense, self.centre, w[None], y)[0]
        edge = self.project(w * y)[:, None]
        return np.block([[self.grams(w[None])[0], edge], [edge.T, np.array([[w @ y**2]])]])

    def squares(self, w: Array) -> Array:
        """The diagonal of Z' diag(w) Z, with a leading axis if `w` has one."""
        parts = [w.sum(axis=-1, keepdims=True), w @ (self.dense - self.centre) ** 2]
        if self.sparse is not None:
            parts.append(w @ self.sparse.power(2))
        return np.concatenate(parts, axis=-1)

    def quadratics(self, matrices: Array) -> Array:
        """z' M z for each symmetric matrix M, and each row z."""
        split, Z, S = 1 + len(self.centre), self.leading().T, self.sparse
        if S is None and len(matrices) > split:
            return _paired_quadratics(Z, matrices)
        forms = np.empty((len(matrices), len(self)))
        for form, matrix in zip(forms, matrices):
            pulled = matrix[:split, :split] @ Z
            if S is not None:
                pulled += (S @ (2 * matrix[split:, :split])).T
            np.einsum("ji,ji->i", pulled, Z, out=form)
            if S is not None:
                add_sparse_quadratic(S.indptr, S.indices, S.data, matrix[split:, split:], form)
        return forms

    def matrix(self, columns: Index | None = None) -> Array:
        """Z itself, or some of its columns, for the rare steps that need them."""
        Z, split = self.leading(), 1 + len(self.centre)
        if self.sparse is None:
            return Z if columns is None else Z[:, columns]
        if columns is None:
            return np.hstack([Z, self.sparse.toarray()])
        picked, coded = Z[:, np.minimum(columns, split - 1)], columns >= split
        picked[:, coded] = self.sparse[:, columns[coded] - split].toarray()
        return picked

    def leading(self) -> Array:
        """The columns of Z that are dense."""
        Z = np.empty((len(self), 1 + len(self.centre)), order="F")
        Z[:, 0] = 1
        np.subtract(self.dense, self.centre, out=Z[:, 1:])
        return Z


def _paired_quadratics(Z: Array, matrices: Array) -> Array:
    """Where matrices are many, each pair of columns is multiplied once, which halves the work."""
    left, right = np.triu_indices(len(Z))
    folded = matrices[:, left, right] * np.where(left == right, 1, 2)
    forms, size = np.empty((len(matrices), Z.shape[1])), max(_PRODUCTS_AT_ONCE // len(left), 32)
    for start in range(0, Z.shape[1], size):
        tile, at = Z[:, start : start + size], 0
        products = np.empty((len(left), tile.shape[1]))
        for j, column in enumerate(tile):
            np.multiply(tile[j:], column, out=products[at : at + len(Z) - j])
            at += len(Z) - j
        forms[:, start : start + size] = folded @ products
    return forms
