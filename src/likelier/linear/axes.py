"""Runs of axes that share a kind of prior, and those of terms that must favour no level."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Sparse
from likelier.linear.variance_blocks import PenaltyBlock, VarianceBlock
from likelier.terms.coding import Piece
from likelier.terms.symmetric import PieceAxes, symmetric_axes
from likelier.terms.term import RandomTerm
from likelier.terms.terms import Terms

Basis: TypeAlias = "Sparse | Index"
"""design columns × axes, or just the columns where each axis is one."""


class Run(NamedTuple):
    """Some axes, which share a kind of prior."""

    basis: Basis
    ridge: Array | float = 0.0
    lasso: Array | float = 0.0
    block: Callable[[Index], VarianceBlock] | None = None
    """Makes their tuned prior, from their places in the point: outputs × axes."""
    smooths: Array | None = None
    """The name of the smooth that each belongs to, if they are a smooth's."""

    @property
    def size(self) -> int:
        return self.basis.shape[-1]

    @property
    def is_bare(self) -> bool:
        """Whether its axes are plain columns under a flat prior."""
        flat = all(isinstance(part, float) and not part for part in (self.ridge, self.lasso))
        return flat and self.basis.ndim == 1 and self.block is None and self.smooths is None


def tuned_run(
    basis: Basis, matrices: Array, unit: float, start: float = 1.0, owner: RandomTerm | None = None
) -> Run:
    """Under a sum of strength × matrix. Each strength starts at `start` rows, of `unit` each."""
    return Run(basis, block=partial(_penalty_block, matrices, unit, start, owner))


def _penalty_block(
    matrices: Array, unit: float, start: float, owner: RandomTerm | None, places: Index
) -> PenaltyBlock:
    strengths, every = np.full(len(matrices), start * unit), np.tile(matrices, len(places))
    return PenaltyBlock(places.reshape(-1, 1), every, strengths, unit, owner)


def side_by_side(bases: Sequence[Basis], width: int) -> Sparse:
    def as_matrix(basis: Basis) -> Sparse:
        if not isinstance(basis, np.ndarray):
            return basis.tocsc()
        parts = np.ones(len(basis)), basis, np.arange(len(basis) + 1)
        return scipy.sparse.csc_array(parts, (width, len(basis)))

    return scipy.sparse.hstack(list(map(as_matrix, bases)), "csc")


def repeated(axes: Array, columns: Index, width: int) -> Sparse:
    """The same combinations, `axes`, of each row of `columns`."""
    size, count = axes.shape
    values, rows = np.tile(axes.T.ravel(), len(columns)), np.tile(columns, count).ravel()
    starts = np.arange(0, len(rows) + 1, size)
    return scipy.sparse.csc_array((values, rows, starts), (width, len(columns) * count))


class ScaledAxes(NamedTuple):
    basis: Basis
    sd: Array
    """Of each axis's column over the rows."""
    halves: float = 1.0
    """Two levels that each have half a prior's variance differ by the whole of it."""
    number_sd: float = 1.0


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Gives a piece of a term its axes, on which no level is a baseline."""

    terms: Terms

    @cached_property
    def _pieces(self) -> list[Piece]:
        return [piece for term in self.terms.members for piece in term.pieces]

    @cached_property
    def _single(self) -> dict[str, int]:
        """Each number that the terms use by itself, with its place among their numbers."""
        alone = (piece for piece in self._pieces if len(piece.numbers) == 1)
        return {piece.numbers[0]: piece.product for piece in alone if piece.product is not None}

    @cached_property
    def _axes(self) -> Callable[[Piece], PieceAxes]:
        terms = self.terms
        means = {name: terms.spread.mean[at] for name, at in self._single.items()}
        return symmetric_axes(self._pieces, terms.width, terms.intercept, means)

    def _number_sd(self, piece: Piece, centred: tuple[str, ...]) -> float:
        def size(at: int, from_zero: bool) -> float:
            return math.hypot(self.terms.spread.sd[at], self.terms.spread.mean[at] * from_zero)

        if not centred:
            return 1.0 if piece.product is None else size(piece.product, bool(piece.coded))
        known = (name for name in piece.numbers if name in self._single)
        return math.prod(size(self._single[name], name not in centred) for name in known)

    def axes(self, piece: Piece) -> ScaledAxes:
        basis, centred = self._axes(piece)
        sd = np.array([number_sd := self._number_sd(piece, centred)])
        for shares in (coded.factor.shares for coded in piece.coded):
            sd = np.outer(sd, np.sqrt(shares * (1 - shares * self.terms.intercept))).ravel()
        halves, kept = 2.0 ** sum(coded.skipped for coded in piece.coded), np.flatnonzero(sd)
        return ScaledAxes(basis.tocsc()[:, kept], sd[kept], halves, number_sd)
