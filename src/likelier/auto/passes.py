"""The sums that a fit needs from rows, whether it holds their design or makes it as it goes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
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
from likelier.engine.merge import Summary
from likelier.engine.pool import results_of
from likelier.engine.source import Source
from likelier.optimize.curvature import BlockDiagonal
from likelier.outcomes.outcome import Derivatives, Information, Likelihood

_SINGLE_FROM = 1_000
_NEGLIGIBLE = 1e-6
"""Rows that are classed beyond this doubt add nothing to a Hessian in float32."""
_PIECE = 4_096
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


class Examples(NamedTuple):
    located: Located
    y: Array
    weight: Array
    """Counts repeats. It is zero for a row that this score is not about."""
    precision: Array | float = 1.0
    offset: Array | float = 0.0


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

    def hessian(self, parts: Sequence[Array]) -> BlockDiagonal:
        """One block for the coefficients or, if they are too many, one for each score's."""


@dataclass(eq=False)
class HeldRows:
    rows: Examples
    score_loss: ScoreLoss
    pooling: Pooling
    steady: bool = False
    """Whether the curvature is the same at every point, so that a Gram matrix can be kept."""
    designs: list[Array] = field(default_factory=list)
    """Columns × rows, for each score."""
    _grams: list[Array] = field(default_factory=list)
    _last: tuple[Array, Array, Derivatives] | None = None

    def __post_init__(self) -> None:
        self._places = self.pooling.places(self.rows.located)
        self._fit_weight = self.rows.weight * self.rows.precision
        self._pieces = [slice(at, at + _PIECE) for at in range(0, len(self.rows.y), _PIECE)]

    def _each_piece(self, task: Callable[[slice], Summary]) -> list[Summary]:
        return results_of(lambda number: task(self._pieces[number]), len(self._pieces))

    def redesign(self, drafts: Sequence[Draft], origins: Sequence[Index]) -> None:
        """`origins` say where each column was, or are -1 for a new one."""
        count, self._last = len(self.rows.y), None
        self.designs = self.designs or [np.ones((1, count), precision_for(count)) for _ in drafts]
        for k, (draft, origin) in enumerate(zip(drafts, origins)):
            self.designs[k] = Z = self.designs[k].take(origin, axis=0)
            new = np.flatnonzero(origin < 0)
            added = self._each_piece(
                partial(self._fill, Z, new, draft.library.basis(draft.factors[new]))
            )
            if self._grams:
                self._grams[k] = gram = self._grams[k][np.ix_(origin, origin)]
                gram[new] = np.sum(added, axis=0, dtype=float)
                gram[:, new] = gram[new].T

    def _fill(self, Z: Array, new: Index, basis: ProductBasis, at: slice) -> Array:
        """Returns the new columns' part of a Gram matrix that is kept."""
        Z[new, at] = columns = basis.columns(self.rows.located.take(at)).astype(Z.dtype, copy=False)
        return (
            (columns * self._curvature[0, at].astype(Z.dtype)) @ Z[:, at].T
            if self._grams
            else columns[:0]
        )

    def scored(self, parts: Sequence[Array]) -> tuple[Array, Derivatives]:
        """The scores with any offset, and the weighted derivatives in them."""
        point = np.concatenate(parts)
        if self._last is None or not np.array_equal(point, self._last[0]):
            with np.errstate(all="ignore"):
                eta = np.array([b.astype(Z.dtype) @ Z for b, Z in zip(parts, self.designs)], float)
                eta += self.rows.offset
                if len(self._places):
                    eta += [effects[self._places].sum(axis=0) for effects in parts[len(eta) :]]
                own = (each * self._fit_weight for each in self.score_loss(self.rows.y, eta))
                self._last = point, eta, Derivatives(*own)
        return self._last[1:]

    def loss(self, parts: Sequence[Array]) -> LossSums:
        loss, first, second = self.scored(parts)[1]
        with np.errstate(all="ignore"):
            gradient = [Z @ r.astype(Z.dtype) for Z, r in zip(self.designs, first)]
            gradient += [self.pooling.sums(self._places, r) for r in first]
            chi_square = float((first[0] ** 2 / np.maximum(second[0], 1e-300)).sum())
        flat = np.concatenate(gradient, dtype=float)
        return LossSums(float(loss.sum()), flat, chi_square, second.sum(axis=1))

    def hessian(self, parts: Sequence[Array]) -> BlockDiagonal:
        eta, (_, _, second) = self.scored(parts)
        grams = self._grams or [self._product(Z, Z, w) for Z, w in zip(self.designs, second)]
        self._grams, self._curvature = grams if self.steady else [], second
        if len(grams) > 1 and sum(map(len, grams)) <= _MOST_JOINT:
            grams = [self._coupled(grams, eta)]
        return BlockDiagonal(
            grams, np.concatenate([self.pooling.sums(self._places, w) for w in second])
        )

    def _coupled(self, grams: list[Array], eta: Array) -> Array:
        spans = list(starmap(slice, pairwise(np.cumsum([0, *map(len, grams)]))))
        whole, pairs = scipy.linalg.block_diag(*grams), combinations(range(len(grams)), 2)
        for (a, b), w in zip(pairs, self.score_loss.coupling(eta)):
            block = self._product(self.designs[a], self.designs[b], w * self._fit_weight)
            whole[spans[a], spans[b]], whole[spans[b], spans[a]] = block, block.T
        return whole

    def _product(self, A: Array, B: Array, w: Array) -> Array:
        """A diag(w) B'"""

        def of_piece(at: slice) -> Array:
            matter = np.abs(w[at]) > _NEGLIGIBLE * (A.dtype == np.float32) * self._fit_weight[at]
            left, right, own = A[:, at], B[:, at], w[at].astype(A.dtype)
            if matter.mean() < 0.7:
                left, own = left.compress(matter, axis=1), own[matter]
                right = right if A is B else right.compress(matter, axis=1)
            if A is not B:
                return (left * own) @ right.T
            root = left * np.sqrt(own)
            return root @ root.T

        return np.sum(self._each_piece(of_piece), axis=0, dtype=float)


@dataclass(frozen=True, eq=False)
class StreamedRows:
    blocks: Source[Block]
    examples: Callable[[Block], Examples]
    score_loss: ScoreLoss
    pooling: Pooling
    bases: Sequence[ProductBasis]

    def _total(
        self, summarize: Callable[[HeldRows], Summary], rows: int, dtype: type[np.floating]
    ) -> Summary:
        examples, score_loss, pooling, bases = (
            self.examples,
            self.score_loss,
            self.pooling,
            self.bases,
        )

        def of_piece(block: Block) -> Summary:
            own = examples(block)
            designs = [basis.columns(own.located).astype(dtype, copy=False) for basis in bases]
            return summarize(HeldRows(own, score_loss, pooling, designs=designs))

        # Each piece has a sum for every level, so it must not be short beside their number.
        rows = max(rows, min(int(pooling.starts[-1]) // 16, 2 * _PIECE))
        return self.blocks.reduce(partial(piecewise, of_piece, CELLS // rows))

    def loss(self, parts: Sequence[Array]) -> LossSums:
        return self._total(partial(HeldRows.loss, parts=parts), 1024, np.float64)

    def hessian(self, parts: Sequence[Array]) -> BlockDiagonal:
        return self._total(partial(HeldRows.hessian, parts=parts), 2048, np.float32)
