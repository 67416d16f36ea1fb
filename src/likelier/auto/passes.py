"""The sums that a fit needs from rows, whether it holds their design or makes it as it goes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations, pairwise, starmap
from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg

from likelier.arrays import Array, Index
from likelier.auto.basis import ProductBasis
from likelier.auto.draft import Draft
from likelier.auto.features import Features, Located
from likelier.data.block import Block
from likelier.data.pieces import CELLS, piecewise
from likelier.engine.blocks import row_uniforms
from likelier.engine.merge import Summary, merge_summaries
from likelier.engine.pool import results_of
from likelier.engine.source import Source
from likelier.optimize.curvature import BlockDiagonal
from likelier.outcomes.outcome import Derivatives, Information, Likelihood

_SINGLE_FROM = 1_000
_NEGLIGIBLE = 1e-6
"""Rows that are classed beyond this doubt add nothing to a Hessian in float32."""
_PIECE = 4_096
_HESSIAN_ROWS = 100_000
"""Enough to give a Hessian to a percent or so. Only the gradient needs every row."""
_MOST_JOINT = 1_600
"""Coefficients of several scores whose Hessian is formed in full."""


def precision_for(rows: int) -> type[np.floating]:
    """A long design is held in float32, which halves the time of its products."""
    return np.float32 if rows >= _SINGLE_FROM else np.float64


class ScoreLoss(Protocol):
    def __call__(self, y: Array, eta: Array) -> Derivatives:
        """`second` has each score's own expected curvature."""

    def coupling(self, eta: Array) -> Iterator[Array]:
        """Each row's second derivative in every two scores."""


class OutcomeLoss(NamedTuple):
    """Of an outcome that has one score."""

    outcome: Likelihood

    def __call__(self, y: Array, eta: Array) -> Derivatives:
        return self.outcome.derivatives(y, eta, Information.EXPECTED)

    def coupling(self, eta: Array) -> Iterator[Array]:
        return iter(())


class ScoreRows(NamedTuple):
    located: Located
    y: Array
    weight: Array
    """Counts repeats. It is zero for a row that this score is not about."""
    precision: Array | float = 1.0
    offset: Array | float = 0.0

    def take(self, rows: slice) -> "ScoreRows":
        precision, offset = (v if isinstance(v, float) else v[rows] for v in self[3:])
        return ScoreRows(
            self.located.take(rows), self.y[rows], self.weight[rows], precision, offset
        )


class LossSums(NamedTuple):
    loss: float
    gradient: Array
    chi_square: float
    information: Array
    """Of all the rows, for each score."""


class Pooling(NamedTuple):
    """Where the cells of the features that have many levels lie among a score's level effects."""

    features: Index
    starts: Index

    @classmethod
    def of(cls, features: Features) -> "Pooling":
        many = np.flatnonzero([feature.form == "many levels" for feature in features.every])
        return cls(many, np.cumsum([0, *(features.sizes[many] + 2)]))

    def places(self, rows: Located) -> Index:
        """features × rows"""
        return rows.cells[self.features] + self.starts[:-1, None]

    def sums(self, places: Index, values: Array) -> Array:
        if not len(places):
            return np.zeros(0)
        sums = np.bincount(places.ravel(), np.tile(values, len(places)), self.starts[-1])
        return np.asarray(sums, float)


class Passes(Protocol):
    """`parts` are each score's coefficients, and then each one's level effects."""

    def loss(self, parts: Sequence[Array]) -> LossSums: ...

    def expansion(self, parts: Sequence[Array]) -> tuple[LossSums, BlockDiagonal]:
        """The Hessian has one block for the coefficients or, if they are many, one a score."""


class DesignPiece:
    """A few thousand rows, with their design for each score: columns × rows."""

    def __init__(
        self, rows: ScoreRows, designs: list[Array], score_loss: ScoreLoss, pooling: Pooling
    ) -> None:
        self.rows, self.designs, self._loss, self._pooling = rows, designs, score_loss, pooling
        self._places, self._fit_weight = pooling.places(rows.located), rows.weight * rows.precision

    def score(self, parts: Sequence[Array]) -> LossSums:
        """It keeps `eta`, the scores with any offset, and the weighted `derivatives` in them."""
        with np.errstate(all="ignore"):
            eta = np.array([b.astype(Z.dtype) @ Z for b, Z in zip(parts, self.designs)], float)
            eta += self.rows.offset
            if len(self._places):
                eta += [effects[self._places].sum(axis=0) for effects in parts[len(eta) :]]
            loss, first, second = (own * self._fit_weight for own in self._loss(self.rows.y, eta))
            self.eta, self.derivatives = eta, Derivatives(loss, first, second)
            gradient = [np.dot(Z, r.astype(Z.dtype)) for Z, r in zip(self.designs, first)]
            gradient += [self._pooling.sums(self._places, r) for r in first]
            chi_square = float((first[0] ** 2 / np.maximum(second[0], 1e-300)).sum())
        flat = np.concatenate(gradient, dtype=float)
        return LossSums(float(loss.sum()), flat, chi_square, second.sum(axis=1))

    def hessian(self, scale: Array | float = 1.0) -> BlockDiagonal:
        """Where it was last scored. Each row counts `scale` times in the coefficients' part."""
        designs, second = self.designs, self.derivatives.second
        grams = [self.product(Z, Z, w * scale) for Z, w in zip(designs, second)]
        if len(grams) > 1 and sum(map(len, grams)) <= _MOST_JOINT:
            spans = list(starmap(slice, pairwise(np.cumsum([0, *map(len, grams)]))))
            whole, pairs = scipy.linalg.block_diag(*grams), combinations(range(len(grams)), 2)
            for (a, b), w in zip(pairs, self._loss.coupling(self.eta)):
                block = self.product(designs[a], designs[b], w * self._fit_weight * scale)
                whole[spans[a], spans[b]], whole[spans[b], spans[a]] = block, block.T
            grams = [whole]
        levels = [self._pooling.sums(self._places, w) for w in second]
        return BlockDiagonal(grams, np.concatenate(levels))

    def product(self, A: Array, B: Array, w: Array) -> Array:
        """A diag(w) B'"""
        matter = np.abs(w) > _NEGLIGIBLE * (A.dtype == np.float32) * self._fit_weight
        left, right, w = A, B, w.astype(A.dtype)
        if matter.mean() < 0.7:
            left, w = A.compress(matter, axis=1), w[matter]
            right = left if A is B else B.compress(matter, axis=1)
        if A is not B:
            return ((left * w) @ right.T).astype(float)
        root = left * np.sqrt(w)
        return (root @ root.T).astype(float)


class HeldRows:
    """A sample, whose design is kept while columns come and go."""

    def __init__(
        self,
        rows: ScoreRows,
        score_loss: ScoreLoss,
        pooling: Pooling,
        like: "HeldRows | int",
        *,
        steady: bool = False,
    ) -> None:
        """`like` has the design to start from, or is a number of scores that have an intercept.

        If the curvature is `steady`, the same at every point, the Hessian is kept too.
        """
        self.rows, self.score_loss, self._steady = rows, score_loss, steady
        self._hessian: BlockDiagonal | None = None
        self._last: tuple[Array, LossSums] | None = None
        dtype, self.pieces = precision_for(len(rows.y)), list[DesignPiece]()
        # An even count of equal pieces keeps two threads equally busy.
        count = 1 if len(rows.y) <= _PIECE else 2 * -(-len(rows.y) // (2 * _PIECE))
        for number in range(count):
            own = rows.take(slice(*(len(rows.y) * k // count for k in (number, number + 1))))
            if isinstance(like, HeldRows):
                designs = like.pieces[number].designs
            else:
                designs = [np.ones((1, len(own.y)), dtype) for _ in range(like)]
            self.pieces.append(DesignPiece(own, designs, score_loss, pooling))

    def each(self, task: Callable[[DesignPiece], Summary]) -> list[Summary]:
        return results_of(lambda number: task(self.pieces[number]), len(self.pieces))

    def redesign(self, drafts: Sequence[Draft], origins: Sequence[Index]) -> None:
        """`origins` say where each column was, or are -1 for a new one."""
        self._last = None
        for k, (draft, origin) in enumerate(zip(drafts, origins)):
            basis = draft.library.basis(draft.factors[new := np.flatnonzero(origin < 0)])
            products = self.each(partial(self._redesign, k, origin, new, basis))
            if self._hessian:
                gram = self._hessian.blocks[0].take(origin, axis=0).take(origin, axis=1)
                gram[new] = reduce(np.add, products)
                gram[:, new] = gram[new].T
                self._hessian = BlockDiagonal([gram], self._hessian.diagonal)

    def _redesign(
        self, k: int, origin: Index, new: Index, basis: ProductBasis, piece: DesignPiece
    ) -> Array:
        """Returns the new columns' part of a Hessian that is kept."""
        piece.designs[k] = Z = piece.designs[k].take(origin, axis=0)
        Z[new] = added = basis.columns(piece.rows.located, Z.dtype)
        return piece.product(added, Z, piece.derivatives.second[0]) if self._hessian else added[:0]

    def loss(self, parts: Sequence[Array]) -> LossSums:
        point = np.concatenate(parts)
        if self._last is None or not np.array_equal(point, self._last[0]):
            self._last = point, reduce(merge_summaries, self.each(lambda own: own.score(parts)))
        return self._last[1]

    def scored(self, parts: Sequence[Array]) -> tuple[Array, Derivatives]:
        """The scores with any offset, and the weighted derivatives in them."""
        self.loss(parts)
        derivatives = map(np.hstack, zip(*(piece.derivatives for piece in self.pieces)))
        return np.hstack([piece.eta for piece in self.pieces]), Derivatives(*derivatives)

    def expansion(self, parts: Sequence[Array]) -> tuple[LossSums, BlockDiagonal]:
        sums = self.loss(parts)
        hessian = self._hessian or reduce(BlockDiagonal.merge, self.each(DesignPiece.hessian))
        self._hessian = hessian if self._steady else None
        return sums, hessian


@dataclass(frozen=True, eq=False)
class StreamedRows:
    blocks: Source[Block]
    examples: Callable[[Block], ScoreRows]
    score_loss: ScoreLoss
    pooling: Pooling
    bases: Sequence[ProductBasis]
    information: float
    """Roughly the sum of every row's curvature."""

    def _total(self, summarize: Callable[[DesignPiece, Block], Summary], rows: int) -> Summary:
        examples, bases, rest = self.examples, self.bases, (self.score_loss, self.pooling)

        def of_piece(block: Block) -> Summary:
            own = examples(block)
            designs = [basis.columns(own.located, np.float32) for basis in bases]
            return summarize(DesignPiece(own, designs, *rest), block)

        # Each piece has a sum for every level, so it must not be short beside their number.
        rows = max(rows, min(int(self.pooling.starts[-1]) // 16, 2 * _PIECE))
        return self.blocks.reduce(partial(piecewise, of_piece, CELLS // rows))

    def loss(self, parts: Sequence[Array]) -> LossSums:
        return self._total(lambda piece, _: piece.score(parts), _PIECE // 2)

    def expansion(self, parts: Sequence[Array]) -> tuple[LossSums, BlockDiagonal]:
        return self._total(partial(_thinned, parts, self.information / _HESSIAN_ROWS), _PIECE)


def _thinned(
    parts: Sequence[Array], enough: float, piece: DesignPiece, block: Block
) -> tuple[LossSums, BlockDiagonal]:
    """A row is kept with a chance in proportion to its curvature, and stands for those that go."""
    sums = piece.score(parts)
    chance = np.clip(piece.derivatives.second.sum(axis=0) / enough, 1e-300, 1)
    return sums, piece.hessian((row_uniforms(block.rows, 0) < chance) / chance)
