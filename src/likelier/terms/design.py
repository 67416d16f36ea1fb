"""A block of a linear model's design matrix, and the products that solvers need from it."""

from dataclasses import dataclass, field

import numpy as np

from likelier.arrays import Array, Sparse
from likelier.data.block import Observations
from likelier.engine.blocks import SHARED
from likelier.kernels.gram import weighted_grams
from likelier.kernels.sparse_design import add_sparse_gram, add_sparse_quadratic


@dataclass(frozen=True, slots=True, eq=False)
class Design(Observations):
    """Z = [1, dense - centre, sparse]. Neither the centred nor a one-hot matrix is ever formed.

    Coefficients have one entry a column of Z, and may have a leading axis of outputs.
    """

    dense: Array
    sparse: "Sparse | None"
    centre: Array = field(metadata=SHARED)

    @property
    def width(self) -> int:
        return 1 + len(self.centre) + (0 if self.sparse is None else self.sparse.shape[1])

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
        parts = [total, r @ self.dense - total * self.centre]
        if self.sparse is not None:
            parts.append(r @ self.sparse)
        return np.concatenate(parts, axis=-1)

    def grams(self, weights: Array) -> Array:
        """Z' diag(w) Z for each row w of `weights`."""
        dense = weighted_grams(self.dense, self.centre, weights)
        if self.sparse is None:
            return dense
        split, S = dense.shape[1], self.sparse
        whole = np.empty((len(weights), self.width, self.width))
        whole[:, :split, :split] = dense
        for gram, w in zip(whole, weights):
            cross, square = np.zeros((S.shape[1], split)), np.zeros((S.shape[1], S.shape[1]))
            add_sparse_gram(S.indptr, S.indices, S.data, self.dense, self.centre, w, cross, square)
            gram[split:, :split], gram[:split, split:] = cross, cross.T
            np.add(square, square.T, out=gram[split:, split:])
            np.fill_diagonal(gram[split:, split:], square.diagonal())
        return whole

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
        split, Z, S = 1 + len(self.centre), self._leading().T, self.sparse
        forms = np.empty((len(matrices), len(self)))
        for form, matrix in zip(forms, matrices):
            pulled = matrix[:split, :split] @ Z
            if S is not None:
                pulled += (S @ (2 * matrix[split:, :split])).T
            np.einsum("ji,ji->i", pulled, Z, out=form)
            if S is not None:
                add_sparse_quadratic(S.indptr, S.indices, S.data, matrix[split:, split:], form)
        return forms

    def matrix(self) -> Array:
        """Z itself, for the rare steps that need it."""
        if self.sparse is None:
            return self._leading()
        return np.hstack([self._leading(), self.sparse.toarray()])

    def _leading(self) -> Array:
        Z = np.empty((len(self), 1 + len(self.centre)), order="F")
        Z[:, 0] = 1
        np.subtract(self.dense, self.centre, out=Z[:, 1:])
        return Z
