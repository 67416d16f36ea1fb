"""What a fit believes of new rows' scores, and the predictions that are normal or Student's t."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias, final

import numpy as np

from likelier.arrays import Array, Index
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import Normal, StudentT
from likelier.inputs import Seed

ScoreDraws: TypeAlias = Callable[[np.random.Generator, int], Array]
"""Outputs × draws × rows: how far each draw of the coefficients moves every row's scores."""


@dataclass(frozen=True, eq=False)
class ScoreBelief:
    """Normal scores. The rows share one part of their uncertainty, and each has its own besides."""

    eta: Array
    """outputs × rows"""
    shared: Array
    """outputs × outputs × rows: the covariance that comes from the coefficients."""
    own: Array
    """outputs × rows: variances that are independent between rows, and between scores."""
    dispersion: Array
    """Divided by each row's precision or trials."""
    df: float
    """Behind the estimate of the dispersion that scales `shared`."""
    draw_shared: ScoreDraws | None
    """`None` for rows that are not a whole table."""

    def reach(self, level: float) -> float:
        """How many sds of a score its central interval extends."""
        return float((StudentT(self.df) if 0 < self.df < np.inf else Normal()).interval(level)[1])

    def with_score(self, eta: Array, variance: float) -> Self:
        """With a further score, whose error is shared by the rows and independent of the rest."""
        shared = np.zeros((len(self.eta) + 1, len(self.eta) + 1, len(eta)))
        shared[:-1, :-1], shared[-1, -1] = self.shared, variance
        return replace(
            self,
            eta=np.vstack([self.eta, eta]),
            shared=shared,
            own=np.vstack([self.own, np.zeros(len(eta))]),
            draw_shared=self.draw_shared and _WithFurtherDraw(self.draw_shared, variance**0.5),
        )


@dataclass(frozen=True)
class _WithFurtherDraw:
    draw_others: ScoreDraws
    sd: float

    def __call__(self, rng: np.random.Generator, count: int) -> Array:
        others, further = self.draw_others(rng, count), rng.normal(0, self.sd, (1, count, 1))
        return np.concatenate([others, np.broadcast_to(further, others[:1].shape)])


class PredictedAmounts(Distribution):
    """New outcomes of a fitted model. A part of the rows, from `take`, keeps no `belief`."""

    belief: ScoreBelief | None

    @property
    def _whole(self) -> ScoreBelief:
        if self.belief is None:
            raise ValueError("This is a part of a prediction. Call `predict_dist` on its rows.")
        return self.belief

    def mean_interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The central interval for each row's mean, which leaves out the outcome's own noise."""
        raise NotImplementedError

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """`n` whole tables along a new first axis.

        A table's rows share one draw of the coefficients and the dispersion, so that totals have
        the right spread.
        """
        if (belief := self.belief) is None or belief.draw_shared is None:
            return super().sample(n, random_state)
        rng = np.random.default_rng(random_state)
        return self._tables(belief, belief.draw_shared(rng, n), rng)

    def _tables(self, belief: ScoreBelief, shared: Array, rng: np.random.Generator) -> Array:
        raise NotImplementedError


class _LeastSquares(PredictedAmounts):
    def flattened(self, shape: tuple[int, ...]) -> Self:
        flat = super().flattened(shape)
        return flat if shape == self.shape else replace(flat, belief=None)

    def take(self, rows: Index) -> Self:
        return replace(super().take(rows), belief=None)

    def mean_interval(self, level: float = 0.9) -> tuple[Array, Array]:
        belief = self._whole
        half = belief.reach(level) * np.sqrt(belief.shared[0, 0] + belief.own[0])
        return belief.eta[0] - half, belief.eta[0] + half

    def _tables(self, belief: ScoreBelief, shared: Array, rng: np.random.Generator) -> Array:
        errors = shared[0]
        errors += rng.normal(0, np.sqrt(belief.own[0] + belief.dispersion), errors.shape)
        if belief.df < np.inf:
            errors *= np.sqrt(belief.df / rng.chisquare(belief.df, (len(errors), 1)))
        return belief.eta[0] + errors


@final
@dataclass(frozen=True, eq=False)
class PredictiveNormal(_LeastSquares, Normal):
    belief: ScoreBelief | None = field(default=None, repr=False)


@final
@dataclass(frozen=True, eq=False)
class PredictiveStudentT(_LeastSquares, StudentT):
    belief: ScoreBelief | None = field(default=None, repr=False)


def least_squares_predictive(belief: ScoreBelief) -> PredictedAmounts:
    scale = np.sqrt(belief.shared[0, 0] + belief.own[0] + belief.dispersion)
    if belief.df == np.inf:
        return PredictiveNormal(belief.eta[0], scale, belief)
    return PredictiveStudentT(belief.df, belief.eta[0], scale, belief)
