"""Amounts whose errors have one shape once the amounts are put on a root or log scale."""

from dataclasses import dataclass, field
from typing import final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.auto.error_shape import ErrorShape
from likelier.distributions.base import Distribution, Reals


@dataclass(frozen=True)
class Warp:
    """From an amount to a standardised score. Past `top` it is straight, so that no score, however
    large, stands for an absurd amount. Amounts stop at `floor` and `ceiling`."""

    power: float
    """1, 0.5, or 0 for the log."""
    shift: float
    top: float
    floor: float
    ceiling: float
    whole: bool
    """Whether amounts are whole numbers."""
    centre: float = 0.0
    unit: float = 1.0
    least: float = -np.inf
    most: float = np.inf
    """A fit takes a score beyond these for a slip, and counts it as the nearer one."""

    def _curved(self, y: Array | float) -> Array:
        if self.power == 1:
            return np.asarray(y)
        with np.errstate(divide="ignore"):
            shifted = np.maximum(np.add(y, self.shift), 0)
            return np.sqrt(shifted) if self.power else np.log(shifted)

    def slope(self, y: Array | float) -> Array:
        if self.power == 1:
            return np.full(np.shape(y), 1 / self.unit)
        with np.errstate(divide="ignore"):
            shifted = np.maximum(np.minimum(y, self.top) + self.shift, 0)
            return (self.power or 1) * shifted ** (self.power - 1) / self.unit

    def scores(self, y: Array | float) -> Array:
        curved = (self._curved(np.minimum(y, self.top)) - self.centre) / self.unit
        return curved + np.maximum(np.subtract(y, self.top), 0) * self.slope(self.top)

    def tamed(self, y: Array) -> Array:
        return np.clip(self.scores(y), self.least, self.most)

    def bounded(self, z: Array) -> Array:
        """A curved warp magnifies a high location's error, so none is put above the rows' top."""
        return z if self.power == 1 else np.minimum(z, self.scores(self.top))

    def amounts(self, z: Array) -> Array:
        if self.power == 1:
            return np.clip(self.centre + self.unit * z, self.floor, self.ceiling)
        last = self.scores(self.top)
        v = self.centre + self.unit * np.minimum(z, last)
        y = (np.square(np.maximum(v, 0)) if self.power else np.exp(v)) - self.shift
        return np.clip(y + np.maximum(z - last, 0) / self.slope(self.top), self.floor, self.ceiling)


@final
@dataclass(frozen=True, eq=False)
class Warped(Distribution):
    """The amount whose score is `loc` plus `scale` times an error."""

    loc: Reals
    scale: Reals
    warp: Warp = field(repr=False)
    errors: ErrorShape = field(repr=False)
    extremity: Reals = 1.0
    """What multiplies the chance of an extreme error."""
    noise_share: Reals = 1.0
    """Of `scale`. The rest is doubt about `loc`, which makes no extreme error more extreme."""

    @property
    def discrete(self) -> bool:
        return self.warp.whole

    @property
    def has_atom(self) -> bool:
        return not self.discrete and self.warp.floor == 0

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return self.warp.floor, self.warp.ceiling

    def _average(self, power: int, about: Reals = 0.0) -> Array:
        shape, (nodes, weights) = self.errors, self.errors.nodes
        parameters = self.loc, self.scale, self.extremity, self.noise_share, about
        rows = np.array([np.broadcast_to(each, self.shape).ravel() for each in parameters])
        found, rare = np.empty(rows.shape[1]), weights * shape.is_extreme(nodes)
        for at in (slice(k, k + 1024) for k in range(0, len(found), 1024)):
            loc, scale, extremity, share, centre = rows[:, at]
            y = self.warp.amounts(loc + scale * shape.squeezed(nodes[:, None], share))
            y = y if power == 1 else (y - centre) ** power
            usual, extreme = np.array([weights - rare, rare]) @ y
            found[at] = (1 - rare.sum() * extremity) / (
                1 - rare.sum()
            ) * usual + extremity * extreme
        return found.reshape(self.shape)[()]

    def mean(self) -> Array:
        return self._average(1)

    def var(self) -> Array:
        return self._average(2, self.mean())

    def _error(self, normal: Array) -> Array:
        shape = self.errors
        return shape.squeezed(
            shape.error_at(shape.tilted(normal, self.extremity, 1.0)), self.noise_share
        )

    def _error_of(self, y: Array) -> Array:
        error = (self.warp.scores(y) - self.loc) / self.scale
        return self.errors.squeezed(error, np.divide(1, self.noise_share))

    def _normal(self, y: Array) -> Array:
        """The standard normal whose cdf is that of the amount, before it is rounded."""
        normal = self.errors.tilted(self.errors.normal_at(self._error_of(y)), 1.0, self.extremity)
        return np.where(
            y < self.warp.floor, -np.inf, np.where(y >= self.warp.ceiling, np.inf, normal)
        )

    def cdf(self, y: ArrayLike) -> Array:
        y = np.asarray(y, dtype=float)
        return special.ndtr(self._normal(np.floor(y) + 0.5 if self.discrete else y))[()]

    def log_prob(self, y: ArrayLike) -> Array:
        """At a floor or a ceiling, and for whole numbers, the log of a probability."""
        y, warp = np.asarray(y, dtype=float), self.warp
        half = 0.5 if self.discrete else 0.0
        low, high = (
            self._normal(y - half if half else np.nextafter(y, -np.inf)),
            self._normal(y + half),
        )
        low, high = np.where(low > 0, -high, low), np.where(low > 0, -low, high)
        with np.errstate(all="ignore"):
            upper = special.log_ndtr(high)
            mass = np.fmax(upper + np.log1p(-np.exp(special.log_ndtr(low) - upper)), -800)
            error, usual = self._error_of(y), self.errors.usual_weight(self.extremity)
            rare = np.divide(self.extremity, self.noise_share)
            factor = np.where(self.errors.is_extreme(error), rare, usual)
            density = self.errors.log_density(error) + np.log(factor * warp.slope(y) / self.scale)
        found = np.where(self.discrete | (y == warp.floor) | (y == warp.ceiling), mass, density)
        impossible = (y < warp.floor) | (y > warp.ceiling) | (self.discrete & (y != np.rint(y)))
        return np.where(impossible, -np.inf, found)[()]

    def at_errors(self, z: Array) -> Array:
        """The amounts whose scores are `z`."""
        y = self.warp.amounts(z)
        return np.ceil(y - 0.5) + 0.0 if self.discrete else y

    def _quantile(self, q: Array) -> Array:
        y = self.at_errors(self.loc + self.scale * self._error(special.ndtri(q)))
        return np.where(q == 0, self.warp.floor, np.where(q == 1, self.warp.ceiling, y))[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.at_errors(self.loc + self.scale * self._error(rng.standard_normal(shape)))
