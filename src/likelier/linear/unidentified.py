"""Directions along which the training rows cannot settle the coefficients, such as an empty cell.

Dropping a redundant column settles them by the order of the columns and the alphabet. That does no
harm to rows like the training rows, but for any other it is an arbitrary answer. Predictions use
the coefficients whose finest terms are smallest: an empty cell has no interaction, and a new store
is like its region. They are then as uncertain as those terms are large elsewhere.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Sparse
from likelier.linear.covariance import Covariance, DenseCovariance
from likelier.optimize.triangles import damped_cholesky, invert, solve_with
from likelier.terms.design import Design
from likelier.terms.term import Term
from likelier.terms.terms import Terms

_PRIORITY, _WIDEST_PRIORITY = 1e6, 1e12
"""How much more a finer term's size counts than the next one's, and than the coarsest one's."""
_ROUNDING = 1e-6
"""In sds: a row that is this near the training rows' span is in it."""


class _NormPart(NamedTuple):
    """A weight times the squares of some sums of coefficients."""

    weight: float
    columns: Index
    sums: Index
    """The sum to which each of the columns belongs."""
    n_sums: int


@dataclass(frozen=True, eq=False)
class Unidentified:
    terms: Terms
    directions: Sparse
    """directions × design columns. None changes the score of a training row."""
    spread: float
    """The variance of an effect of which nothing is known, over the dispersion."""
    dispersion: float

    @classmethod
    def of(
        cls,
        terms: Terms,
        aliases: Mapping[int, tuple[Index, Array]],
        spread: float,
        dispersion: float,
    ) -> Self:
        columns = [np.append(used, j) for j, (used, _) in aliases.items()]
        values = [np.append(-weights, 1.0) for _, weights in aliases.values()]
        starts = np.cumsum([0, *map(len, columns)])
        parts = np.concatenate(values), np.concatenate(columns), starts
        return cls(
            terms, scipy.sparse.csr_array(parts, (len(aliases), terms.width)), spread, dispersion
        )

    @cached_property
    def _involved(self) -> list[Term]:
        touched = self.terms.mask(self.directions.indices)
        return [term for term in self.terms.members if touched[term.columns].any()]

    def _norm_parts(self, term: Term) -> Iterator[_NormPart]:
        """Their total is the sum of squares of the term's effects about their means, whichever
        levels are the baselines."""
        spread = self.terms.spread
        for piece in term.pieces:
            sizes = [len(coded.factor.states) - coded.skipped for coded in piece.coded]
            at = piece.product
            unit = 1.0 if at is None else spread.sd[at] or abs(spread.mean[at]) or 1.0
            for summed in itertools.product(*([False, True][: 1 + c.skipped] for c in piece.coded)):
                kept = [1 if flag else size for flag, size in zip(summed, sizes)]
                cell = np.broadcast_to(np.arange(math.prod(kept)).reshape(kept), sizes).ravel()
                weight = math.prod(-1 / (size + 1) for flag, size in zip(summed, sizes) if flag)
                yield _NormPart(weight * unit**2, piece.columns, cell, math.prod(kept))

    @cached_property
    def _norms(self) -> tuple[Sparse, Array, Index]:
        """A, c and each row's term: a term's norm of b is the sum of c (A b)² over its rows."""
        found = [(at, p) for at, term in enumerate(self._involved) for p in self._norm_parts(term)]
        owners, parts = zip(*found)
        weights, columns, cells, sizes = zip(*parts)
        starts = np.cumsum([0, *sizes])
        rows = np.concatenate([first + cell for first, cell in zip(starts, cells)])
        entries = np.ones(len(rows)), (rows, np.concatenate(columns))
        A = scipy.sparse.csr_array(entries, (starts[-1], self.terms.width))
        return A, np.repeat(weights, sizes), np.repeat(owners, sizes)

    @cached_property
    def _images(self) -> Sparse:
        return self.directions @ self._norms[0].T

    def _normal_equations(self, weights: Array) -> tuple[Array, Sparse]:
        """The directions' Gram matrix under the terms' weighted norms, and its left factor."""
        (_, c, owners), weighted = self._norms, self._images.copy()
        weighted.data *= (c * weights[owners])[weighted.indices]
        return (weighted @ self._images.T).toarray(), weighted

    @cached_property
    def _projection(self) -> tuple[Array, Sparse]:
        fineness = [(term.cells, term.order) for term in self._involved]
        ranks = np.array(list(map(sorted(set(fineness)).index, fineness)))
        step = min(_PRIORITY, _WIDEST_PRIORITY ** (1 / max(ranks.max(), 1)))
        gram, weighted = self._normal_equations(step**ranks)
        return damped_cholesky(gram), weighted

    def smallest(self, coef: Array) -> Array:
        """The coefficients that give training rows the same scores, with the least fine terms."""
        (factor, weighted), flat = self._projection, coef.reshape(-1, coef.shape[-1]).T
        # The priorities make these equations stiff, so a second round mends the first.
        for _ in range(2):
            along = solve_with(factor, weighted @ (self._norms[0] @ flat))
            flat = flat - self.directions.T @ along
        return flat.T.reshape(coef.shape)

    def settle(self, mean: Array, covariance: Covariance | None) -> tuple[Array, Covariance | None]:
        mean = self.smallest(mean)
        if covariance is None:
            return mean, None
        A, c, owners = self._norms
        squares = np.bincount(owners, c * ((A @ mean.T) ** 2).mean(axis=1))
        precisions = 1 / np.array(list(map(self._variance, self._involved, squares)))
        root = invert(damped_cholesky(self._normal_equations(precisions)[0])).T
        # A sparse covariance would fill in. What it loses is slight beside what is added.
        if isinstance(covariance, DenseCovariance):
            covariance = covariance.mapped(self.smallest)
        return mean, covariance.widened(self.directions, root)

    def _variance(self, term: Term, squares: float) -> float:
        """Of the term's effects, with one more of an unknown size so that none is called zero."""
        if term.pieces[0].is_flag:
            # What a gap hides is allowed for where it is filled.
            return _ROUNDING**2 * self.spread
        own = self.terms.mask(term.columns)[self.directions.indices]
        open_directions = np.logical_or.reduceat(own, self.directions.indptr[:-1]).sum()
        settled = max(len(term.columns) - int(open_directions), 0)
        return (squares / self.dispersion + self.spread) / (settled + 1)

    @cached_property
    def _probe(self) -> Array:
        """One direction to which every row off the training rows' span is sensitive."""
        flags = np.array([term.pieces[0].is_flag for term in self._involved])
        gram = self._normal_equations(np.where(flags, _ROUNDING**-4, 1.0))[0]
        mixture = np.random.default_rng(0).uniform(1, 2, len(gram)) / np.sqrt(gram.diagonal())
        return mixture @ self.directions

    def affects(self, design: Design) -> Mask:
        return np.abs(design.scores(self._probe)) > 10 * _ROUNDING

    def names(self) -> list[str]:
        return [term.name for term in self._involved if not term.pieces[0].is_flag]


def with_empty_cells_filled(terms: Terms, coef: Array, occupied: Mask) -> Array:
    """For too many open directions to project: an empty cell of an interaction is like the
    occupied ones that differ from it only in the finest category."""
    coef = coef.copy()
    for piece in (piece for term in terms.members for piece in term.pieces):
        if len(sizes := [coded.size - 1 for coded in piece.coded]) > 1:
            cells = np.moveaxis(piece.columns.reshape(sizes), int(np.argmax(sizes)), -1)
            seen, own = occupied[cells], coef[:, cells]
            mean = (own * seen).sum(axis=-1) / np.maximum(seen.sum(axis=-1), 1)
            coef[:, cells] = np.where(seen, own, mean[..., None])
    return coef
