"""What an automatic regression believes of new rows, and the distribution that users get."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array, Index
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.features import Located, Placed
from likelier.data.block import Block
from likelier.data.pieces import by_pieces
from likelier.distributions.base import Distribution
from likelier.engine.source import Source
from likelier.inputs import Seed

SharedErrors: TypeAlias = Callable[[np.random.Generator, int], Array]
"""Draws × rows: how far each draw of the coefficients moves every row's score."""


class Beliefs(NamedTuple):
    """Each has an entry for every row."""

    score: Array
    shared: Array
    """The score's variance that comes from the coefficients."""
    own: Array
    """That which comes from the row's empty cells and new levels."""
    far: Array
    """That which comes from values beyond the training rows', such as future dates."""
    log_sd: Array
    zeros: Array
    """The log-odds of a zero."""
    zeros_variance: Array
    extremes: Array
    """The log-odds of an extreme error."""
    growth: Array
    """The part of the score that comes of trends after the last training day."""
    exposure: Array | float = 1.0

    @property
    def variance(self) -> Array:
        return self.shared + self.own + self.far

    def moved(self, errors: Array) -> "Beliefs":
        """Given the score's error, of which only the row's own part is then left."""
        return self._replace(score=self.score + errors, shared=0 * self.shared, far=0 * self.far)


class AmountModel(Protocol):
    @property
    def scores(self) -> dict[str, AdditiveScore]:
        """By the field of `Beliefs` that each gives."""

    def relocated(self, beliefs: Beliefs, rows: Located, move: Array) -> Beliefs:
        """With the score moved, and whatever depends on it."""

    def beliefs(self, rows: Placed, *, averaged: bool) -> Beliefs:
        """Unless `averaged`, the coefficients add the variance that they usually do."""

    def distribution(self, beliefs: Beliefs) -> Distribution: ...


@final
@dataclass(frozen=True, eq=False)
class Forecast(Distribution):
    """New outcomes of a fitted model. A part of the rows, from `take`, is a plain distribution."""

    outcome: Distribution
    model: AmountModel = field(repr=False)
    beliefs: Beliefs = field(repr=False)
    draw_shared: SharedErrors | None = field(repr=False)

    def __post_init__(self) -> None:
        pass

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outcome.shape

    @property
    def discrete(self) -> bool:
        return self.outcome.discrete

    @property
    def has_atom(self) -> bool:
        return self.outcome.has_atom

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return self.outcome.support

    def flattened(self, shape: tuple[int, ...]) -> Distribution:  # type: ignore[override]
        return self.outcome.flattened(shape)

    def take(self, rows: Index) -> Distribution:  # type: ignore[override]
        return self.outcome.take(rows)

    def mean(self) -> Array:
        return self.outcome.mean()

    def var(self) -> Array:
        return self.outcome.var()

    def log_prob(self, y: ArrayLike) -> Array:
        return self.outcome.log_prob(y)

    def cdf(self, y: ArrayLike) -> Array:
        return self.outcome.cdf(y)

    def _quantile(self, q: Array) -> Array:
        return self.outcome._quantile(q)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.outcome.draw(rng, shape)

    def mean_interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The central interval for each row's mean, which leaves out the outcome's own noise."""
        if not 0 < level < 1:
            raise ValueError(f"An interval's level lies between 0 and 1, such as 0.9, not {level}.")
        beliefs, mean, ends = self.beliefs, self.mean(), []
        for reach in np.array([-1, 1]) * special.ndtri((1 + level) / 2):
            moved = beliefs._replace(score=beliefs.score + reach * np.sqrt(beliefs.variance))
            rarer = beliefs._replace(zeros=beliefs.zeros - reach * np.sqrt(beliefs.zeros_variance))
            by_score, by_zeros = (self.model.distribution(b).mean() - mean for b in (moved, rarer))
            ends.append(mean + np.sign(reach) * np.hypot(by_score, by_zeros))
        return np.maximum(ends[0], self.support[0]), ends[1]

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """`n` whole tables along a new first axis.

        A table's rows share one draw of the coefficients, and of what lies beyond the training
        rows, so that totals have the right spread.
        """
        if self.draw_shared is None:
            return super().sample(n, random_state)
        rng = np.random.default_rng(random_state)
        errors = self.draw_shared(rng, n) + rng.normal(size=(n, 1)) * np.sqrt(self.beliefs.far)
        return self.model.distribution(self.beliefs.moved(errors)).draw(rng, errors.shape)


def shared_errors(
    score: AdditiveScore, blocks: Source[Block], rng: np.random.Generator, count: int
) -> Array:
    """Draws × rows: how far each draw of the coefficients moves every row's score."""
    own, levels = (rng.normal(size=(count, len(of))) for of in (score.coef, score.level_effects))
    errors = partial(_errors, score, own, levels)
    return np.asarray(blocks.gather(partial(by_pieces, errors, 128))).T


def _errors(score: AdditiveScore, normals: Array, level_normals: Array, block: Block) -> Array:
    return score.errors(score.features.locate(block), normals, level_normals).T
