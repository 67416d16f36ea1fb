"""Amounts whose errors have one shape once the amounts are put on a root or log scale."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from likelier.arrays import Array
from likelier.auto.feature_choice import weighted_quantiles
from likelier.distributions.base import Distribution, Reals
from likelier.distributions.continuous import LOG_2PI

_NODES = 32
_TAIL_ROWS = 4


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


@dataclass(frozen=True, eq=False)
class ErrorShape:
    """The distribution of standardised errors, as a rising function of a standard normal.

    It is straight between `normals`, and beyond them.
    """

    normals: Array
    errors: Array

    @classmethod
    def of(cls, errors: Array, w: Array) -> Self:
        """Quantiles are taken where enough rows lie further out, and smoothed if rows are few."""
        count = w.sum()
        reach = float(np.clip(-special.ndtri(min(_TAIL_ROWS / count, 0.25)), 0.6, 3.3))
        normals = np.linspace(-reach, reach, 2 * int(np.clip(count**0.25 * 0.8, 1, 8)) + 1)
        near = np.linspace(-0.5, 0.5, 5) * (normals[1] - normals[0]) * 0.6
        shares = special.ndtr(normals[:, None] + near)
        # A new error falls below the k-th of n with the chance k / (n + 1).
        shares = np.clip(shares * (count + 1) / count - 0.5 / count, 0, 1)
        found = weighted_quantiles(errors, w, shares).mean(axis=1)
        spread = max(found[-1] - found[0], 1e-6) / (2 * reach)
        steps = np.maximum(np.diff(found), 0.05 * spread * np.diff(normals))
        # A few dozen rows cannot show that errors are not normal.
        steps += (spread * np.diff(normals) - steps) * 30 / (30 + count)
        rising = np.append(0, np.cumsum(steps))
        return cls(
            normals,
            rising - rising[len(rising) // 2] + found[len(found) // 2] * count / (30 + count),
        )

    @cached_property
    def _extended(self) -> tuple[Array, Array]:
        slopes = np.diff(self.errors) / np.diff(self.normals)
        # A tail is never taken to be thinner than the whole is wide.
        low, high = 40 * np.maximum(slopes[[0, -1]], slopes.mean() / 2)
        normals = np.concatenate([[self.normals[0] - 40], self.normals, [self.normals[-1] + 40]])
        return normals, np.concatenate(
            [[self.errors[0] - low], self.errors, [self.errors[-1] + high]]
        )

    def error_at(self, normal: Array) -> Array:
        return np.interp(normal, *self._extended)

    def normal_at(self, error: Array) -> Array:
        return np.interp(error, *self._extended[::-1])

    def log_density(self, error: Array) -> Array:
        normals, errors = self._extended
        slopes = np.diff(errors) / np.diff(normals)
        slope = slopes.take(np.searchsorted(errors, error) - 1, mode="clip")
        return -(self.normal_at(error) ** 2 + LOG_2PI) / 2 - np.log(slope)

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """Errors and their weights, for averages: the mean error in each of many slices."""
        fine = np.linspace(-4.8, 4.8, _NODES * 30).reshape(_NODES, -1)
        weights = np.exp(-(fine**2) / 2)
        return (self.error_at(fine) * weights).sum(axis=1) / weights.sum(axis=1), weights.sum(
            axis=1
        ) / weights.sum()


@final
@dataclass(frozen=True, eq=False)
class Warped(Distribution):
    """The amount whose score is `loc` plus `scale` times an error."""

    loc: Reals
    scale: Reals
    warp: Warp = field(repr=False)
    errors: ErrorShape = field(repr=False)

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
        nodes, weights = self.errors.nodes
        loc, scale, about = (
            np.broadcast_to(v, self.shape).ravel() for v in (self.loc, self.scale, about)
        )
        found = np.empty(len(loc))
        for at in (slice(k, k + 1024) for k in range(0, len(loc), 1024)):
            y = self.warp.amounts(loc[at] + scale[at] * nodes[:, None])
            found[at] = weights @ (y if power == 1 else (y - about[at]) ** power)
        return found.reshape(self.shape)[()]

    def mean(self) -> Array:
        return self._average(1)

    def var(self) -> Array:
        return self._average(2, self.mean())

    def _normal(self, y: Array) -> Array:
        """The standard normal whose cdf is that of the amount, before it is rounded."""
        normal = self.errors.normal_at((self.warp.scores(y) - self.loc) / self.scale)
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
            density = self.errors.log_density((warp.scores(y) - self.loc) / self.scale)
            density = density + np.log(warp.slope(y) / self.scale)
        found = np.where(self.discrete | (y == warp.floor) | (y == warp.ceiling), mass, density)
        impossible = (y < warp.floor) | (y > warp.ceiling) | (self.discrete & (y != np.rint(y)))
        return np.where(impossible, -np.inf, found)[()]

    def at_errors(self, z: Array) -> Array:
        """The amounts whose scores are `z`."""
        y = self.warp.amounts(z)
        return np.ceil(y - 0.5) + 0.0 if self.discrete else y

    def _quantile(self, q: Array) -> Array:
        y = self.at_errors(self.loc + self.scale * self.errors.error_at(special.ndtri(q)))
        return np.where(q == 0, self.warp.floor, np.where(q == 1, self.warp.ceiling, y))[()]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.at_errors(
            self.loc + self.scale * self.errors.error_at(rng.standard_normal(shape))
        )
