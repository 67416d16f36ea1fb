"""An outcome's distribution, mixed over the normal posterior of its scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike

from likelier.arrays import Array, Index, Mask
from likelier.distributions import quadrature
from likelier.distributions.base import Distribution
from likelier.outcomes.belief import PredictedAmounts, ScoreBelief

_ABRUPT = 12.0
"""Past this sharpness, an even grid needs more nodes than one that is focused on the outcome."""

Integrand: TypeAlias = Callable[[Distribution, Array], Array]


class Conditional(Protocol):
    """The part of an `Outcome` that a mixture needs."""

    @property
    def quadrature_reach(self) -> float: ...

    def distribution(self, eta: Array, dispersion: Array | float) -> Distribution: ...

    def allows(self, eta: Array) -> Mask: ...

    def sharpness(self, eta: Array, dispersion: Array) -> Array: ...

    def score_near(self, y: Array, dispersion: Array) -> Array: ...

    def skew(self, eta: Array, variances: Array) -> Array: ...


@final
@dataclass(frozen=True, eq=False)
class ScoreMixture(PredictedAmounts):
    """Scores that have no valid mean are left out of the mixture."""

    outcome: Conditional
    eta: Array
    """outputs × rows"""
    root: Array
    """outputs × outputs × rows: the upper triangle that turns standard normals into errors."""
    dispersion: Array
    belief: ScoreBelief | None = field(default=None, repr=False)

    @classmethod
    def of(cls, outcome: Conditional, belief: ScoreBelief) -> Self:
        shrink, eta = _shrinkage(belief), belief.eta.copy()
        covariance = belief.shared * shrink * shrink[:, None]
        for k, skew in enumerate(outcome.skew(belief.eta, np.einsum("kki->ki", covariance)), 1):
            eta[k] += skew * covariance[k, k] / 2
        for k, own in enumerate(belief.own):
            covariance[k, k] += own
        return cls(outcome, eta, _upper_root(covariance), belief.dispersion, belief)

    def __post_init__(self) -> None:
        """The fields are arrays already."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dispersion.shape

    def flattened(self, shape: tuple[int, ...]) -> Self:
        if shape == self.shape:
            return self
        return self.take(np.broadcast_to(np.arange(len(self.dispersion)), shape).ravel())

    def take(self, rows: Index) -> Self:
        eta, root = self.eta.take(rows, axis=1), self.root.take(rows, axis=2)
        return replace(self, eta=eta, root=root, dispersion=self.dispersion[rows], belief=None)

    @cached_property
    def _first_row(self) -> Distribution:
        return self.outcome.distribution(self.eta[:, :1], 1.0)

    @property
    def discrete(self) -> bool:
        return self._first_row.discrete

    @property
    def has_atom(self) -> bool:
        return self._first_row.has_atom

    @cached_property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        if np.isinf(self._first_row.support[1]).all():
            return self._first_row.support
        return self.outcome.distribution(self.eta, self.dispersion).support

    def mean(self) -> Array:
        return self._moment(lambda outcome, _: outcome.mean(), 0.0)

    def var(self) -> Array:
        with np.errstate(invalid="ignore"):
            var = self._moment(lambda at, mean: at.var() + (at.mean() - mean) ** 2, self.mean())
        # A mean that overflows leaves infinity less infinity.
        return np.where(np.isnan(var), np.inf, var)

    def log_prob(self, y: ArrayLike) -> Array:
        return self._average(lambda outcome, y: outcome.log_prob(y), y, in_logs=True)

    def cdf(self, y: ArrayLike) -> Array:
        return np.minimum(self._average(lambda outcome, y: outcome.cdf(y), y), 1)

    def mean_interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The means at the two ends of the line along which the scores move the mean fastest."""
        reach, axes = self._whole.reach(level), 1e-3 * np.eye(len(self.eta))[:, :, None]
        rise = self._mean_at(axes) - self._mean_at(-axes)
        steepest = np.abs(rise).max(axis=0)
        with np.errstate(invalid="ignore"):
            rise = np.where(steepest > 0, rise / steepest, axes[:, 0])
        line = rise / np.linalg.norm(rise, axis=0) * reach
        low, high = self._mean_at(np.stack([-line, line], axis=1))
        least, most = self.support
        return np.fmax(low, least), np.fmin(high, most)

    def _mean_at(self, z: Array) -> Array:
        """NaN where the scores have none."""
        valid = self.outcome.allows(eta := self._moved(z))
        with np.errstate(over="ignore"):
            at = self.outcome.distribution(np.where(valid, eta, self.eta[:, None]), self.dispersion)
            return np.where(valid, at.mean(), np.nan)

    def _features(self) -> Array | None:
        units = np.ones((len(self.eta), 1))
        few = slice(None, None, max(len(self.dispersion) // 256, 1))
        units[0] = np.median(self.outcome.sharpness(self.eta[:, few], self.dispersion[few]))
        root = self.root * units[:, None]
        pairs = zip(*np.triu_indices(len(units)))
        covariances = [np.einsum("ki,ki->i", root[a], root[b]) for a, b in pairs]
        return np.vstack([self.eta * units, *covariances, np.log(self.dispersion)])

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._outcomes(rng, self._moved(rng.standard_normal((len(self.eta), *shape))))

    def _tables(self, belief: ScoreBelief, shared: Array, rng: np.random.Generator) -> Array:
        eta = shared * _shrinkage(belief)[:, None] + self.eta[:, None]
        if belief.own.any():
            eta += rng.normal(0, np.sqrt(belief.own[:, None]), eta.shape)
        return self._outcomes(rng, eta)

    def _outcomes(self, rng: np.random.Generator, eta: Array) -> Array:
        while not (valid := self.outcome.allows(eta)).all():
            eta = np.where(valid, eta, self._moved(rng.standard_normal(eta.shape)))
        return self.outcome.distribution(eta, self.dispersion).draw(rng, eta.shape[1:])

    def _moved(self, z: Array) -> Array:
        """outputs × ... × rows: the scores at these standard normals. Any not given are zero."""
        moved = (eta + sum(map(np.multiply, root, z)) for eta, root in zip(self.eta, self.root))
        return np.array(list(moved))

    def _moment(self, function: Integrand, y: ArrayLike) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            return self._average(function, y, is_moment=True)

    def _average(
        self, function: Integrand, y: ArrayLike, in_logs: bool = False, is_moment: bool = False
    ) -> Array:
        shape = np.broadcast_shapes(np.shape(y), self.shape)
        flat, y = self.flattened(shape), np.broadcast_to(np.asarray(y, dtype=float), shape).ravel()
        if len(self.eta) == 1:
            return flat._over_first(function, y, in_logs, is_moment).reshape(shape)
        result, further = np.empty(len(y)), np.abs(flat.root[:, 1:])
        further[0] *= self.outcome.sharpness(flat.eta, flat.dispersion)
        for rows, (nodes, weights) in quadrature.product_rules(further.max(axis=0)):
            part, z = flat.take(rows), np.vstack([np.zeros(len(nodes)), nodes.T])[:, :, None]
            eta = part._moved(z)
            eta[0] = np.where(self.outcome.allows(eta), eta[0], part.eta[0])
            root = np.zeros((len(eta), 1, eta[0].size))
            root[0, 0] = np.tile(part.root[0, 0], len(nodes))
            dispersion, each_y = (np.tile(v, len(nodes)) for v in (part.dispersion, y[rows]))
            given = ScoreMixture(self.outcome, eta.reshape(len(eta), -1), root, dispersion)
            values = given._over_first(function, each_y, in_logs, is_moment).reshape(len(nodes), -1)
            result[rows] = quadrature.log_average(values, weights) if in_logs else weights @ values
        return result.reshape(shape)

    def _over_first(self, function: Integrand, y: Array, in_logs: bool, is_moment: bool) -> Array:
        """The average over the first score alone."""
        result = np.empty(len(y))
        for rows, nodes, weights in self._rules(y, is_moment):
            part = self.take(rows)
            if not (valid := self.outcome.allows(eta := part._moved(nodes[None]))).all():
                eta, weights = np.where(valid, eta, part.eta[:, None]), weights * valid
                weights = weights / weights.sum(axis=0)
            values = function(self.outcome.distribution(eta, part.dispersion), y[rows])
            if in_logs:
                with np.errstate(divide="ignore"):
                    terms = np.where(valid, values, 0.0) + np.log(weights)
                result[rows] = quadrature.log_average(terms, np.ones(len(terms)))
            else:
                result[rows] = (weights * np.where(valid, values, 0.0)).sum(axis=0)
        return result

    def _rules(self, y: Array, is_moment: bool) -> Iterator[tuple[Index, Array, Array]]:
        """Rows, with nodes and weights that are each nodes × rows, or one column."""
        outcome, sd = self.outcome, self.root[0, 0]
        around = self._moved(np.array([[[-2.0], [0.0], [2.0]]]))
        sharpness = sd * outcome.sharpness(around, self.dispersion).max(axis=0)
        abrupt = np.flatnonzero(sharpness > _ABRUPT)
        even = np.ones(len(y), bool)
        if is_moment and abrupt.size:
            # However slight the noise, moments are as smooth as the link is.
            of_link = outcome.sharpness(around[..., abrupt], np.full(len(abrupt), np.inf))
            sharpness[abrupt] = np.maximum(sd[abrupt] * of_link.max(axis=0), _ABRUPT)
        elif abrupt.size:
            with np.errstate(all="ignore"):
                score = outcome.score_near(y[abrupt], self.dispersion[abrupt])
            focus = np.zeros(len(y))
            focus[abrupt] = (score - self.eta[0, abrupt]) / sd[abrupt]
            even[abrupt] = np.isnan(score)
            for rows in quadrature.in_pieces(np.flatnonzero(~even), quadrature.FOCUSED_NODES):
                there = self.take(rows)._moved(focus[None, rows].clip(-12, 12))
                local = sd[rows] * outcome.sharpness(there, self.dispersion[rows])
                yield rows, *quadrature.focused_rule(focus[rows], np.fmax(local, 1).clip(1, 1e12))
        rest, reach = np.flatnonzero(even), outcome.quadrature_reach if is_moment else 8.0
        for at, (nodes, weights) in quadrature.normal_rules(sharpness[rest], reach):
            yield rest[at], nodes, weights[:, None]


def _shrinkage(belief: ScoreBelief) -> Array:
    """outputs × rows: what multiplies each score's shared error.

    A further score is a log, and its sd grows without bound as its parameter nears zero. It is
    given the sd at which the parameter itself has the variance that the information implies.
    """
    variances = np.maximum(np.einsum("kki->ki", belief.shared)[1:], 1e-300)
    return np.vstack([np.ones(belief.eta.shape[1]), np.sqrt(np.log1p(variances) / variances)])


def _upper_root(covariance: Array) -> Array:
    """Cholesky's factor from the last score back, in place. A score may have no variance."""
    for k in reversed(range(len(covariance))):
        sd = np.sqrt(np.maximum(covariance[k, k], 0))
        covariance[k, k], covariance[k, :k] = sd, 0
        covariance[:k, k] /= np.where(sd > 0, sd, np.inf)
        covariance[:k, :k] -= covariance[:k, k] * covariance[:k, k, None]
    return covariance
