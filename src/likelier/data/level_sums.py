"""How much each level of some categories shifts the mean of some numbers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Matrix, Sparse
from likelier.optimize.arrowhead import ArrowheadMatrix, Stage
from likelier.optimize.conjugate_gradients import conjugate_gradients
from likelier.optimize.curvature import factorise

_PSEUDO_ROWS = 0.01
"""Rows at the overall mean that each level gets, so that one with no observed cell has a mean."""
_FEW_LEVELS = 500
"""Up to this many, a dense factorisation is quicker than any use of their sparsity."""
_FEW_CELLS = 2**16
"""Up to this many, a dense matrix is quicker than the calls that a sparse one needs."""

LevelSolver: TypeAlias = Callable[[Array], Array]
"""From the totals by level of centred numbers, to the levels' effects on them."""


class LevelSums(NamedTuple):
    """The weighted sums of indicator columns D, one for every level, over some rows."""

    weight: float
    counts: Array
    gram: Matrix
    """D'D"""

    @classmethod
    def of(cls, D: Sparse, w: Array) -> Self:
        if D.shape[0] * D.shape[1] > _FEW_CELLS:
            weighted = D.data * w.repeat(np.diff(D.indptr)), D.indices, D.indptr
            return cls(w.sum(), w @ D, scipy.sparse.csr_array(weighted, D.shape).T.tocsr() @ D)
        dense = D.toarray()
        return cls(w.sum(), w @ dense, dense.T * w @ dense)

    def solver(self) -> LevelSolver:
        weight, counts, gram = self
        if len(counts) ** 2 > _FEW_CELLS and not counts.all():
            return self._among_seen()
        if len(counts) > _FEW_LEVELS:
            return self._by_elimination() or self._by_iteration()
        dense = gram if isinstance(gram, np.ndarray) else gram.toarray()
        matrix = dense - np.outer(counts, counts / weight) + _PSEUDO_ROWS * np.eye(len(counts))
        return factorise(matrix).solve

    def _among_seen(self) -> LevelSolver:
        """A sample lacks most of very many levels, and their effects are zero."""
        seen = np.flatnonzero(self.counts)
        solve = LevelSums(self.weight, self.counts[seen], self.gram[seen][:, seen]).solver()

        def spread(right: Array) -> Array:
            effects = np.zeros(right.shape)
            effects[seen] = solve(right[seen])
            return effects

        return spread

    def _by_elimination(self) -> LevelSolver | None:
        """Levels that are rarer than every level they meet never meet each other, so they can be
        eliminated one by one. That is worth it if few others remain."""
        weight, counts, _ = self
        ridged = self.gram + _PSEUDO_ROWS * scipy.sparse.eye_array(len(counts))
        # An intercept stands for the centring, which would fill the matrix.
        matrix = scipy.sparse.block_array(
            [[[[weight]], counts[None]], [counts[:, None], ridged]], format="csr"
        )
        rank = np.append(np.inf, counts).argsort(kind="stable").argsort()
        rarest = np.minimum.reduceat(rank[matrix.indices], matrix.indptr[:-1]) == rank
        if (~rarest).sum() > _FEW_LEVELS:
            return None
        solve = factorise(ArrowheadMatrix.of(matrix, (Stage.of(np.where(rarest, rank, -1)),))).solve
        return lambda right: solve(np.pad(right, ((1, 0), (0, 0))))[1:]

    def _by_iteration(self) -> LevelSolver:
        weight, counts, gram = self

        def product(B: Array) -> Array:
            return gram @ B - np.outer(counts, counts @ B / weight) + _PSEUDO_ROWS * B

        diagonal = counts * (1 - counts / weight) + _PSEUDO_ROWS
        return partial(conjugate_gradients, product, precondition=lambda R: R / diagonal[:, None])
