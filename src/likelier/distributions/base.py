"""What every distribution of one number offers."""

from abc import ABC, abstractmethod
from dataclasses import Field, fields, replace
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from likelier.arrays import Array, Index, Mask
from likelier.distributions.interpolation import FEWEST_ROWS, interpolated
from likelier.distributions.root_search import standard_quantiles
from likelier.inputs import Seed

Reals: TypeAlias = Array | float
"""A parameter: one number, or one for each row."""

_QUANTILE_ERROR = 1e-5
"""Allowed in an interpolated quantile: a share of itself or, if it has a sign, of the spread."""


class Parameters:
    """A dataclass whose array fields broadcast, so that one object serves many rows."""

    __dataclass_fields__: ClassVar[dict[str, Field[object]]]
    _positive: ClassVar[tuple[str, ...]] = ()
    _unsigned: ClassVar[tuple[str, ...]] = ()
    """The fields that must be above zero, and those that may also be zero."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.generic):
                object.__setattr__(self, field.name, value.item())
            elif isinstance(value, list | tuple) or hasattr(value, "__array__"):
                object.__setattr__(self, field.name, np.asarray(value, dtype=float))
        for name in self._positive:
            if np.any(getattr(self, name) <= 0):
                raise ValueError(f"{name} must be above zero.")
        for name in self._unsigned:
            if np.any(getattr(self, name) < 0):
                raise ValueError(f"{name} cannot be negative.")

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(value.shape for value in self._arrays().values()))

    def _arrays(self) -> dict[str, Array]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            k: np.asarray(v) for k, v in values.items() if isinstance(v, float | int | np.ndarray)
        }


class Distribution(Parameters, ABC):
    """Of one number, for each row."""

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def var(self) -> Array: ...

    @abstractmethod
    def log_prob(self, y: ArrayLike) -> Array:
        """The log density, or for counts the log probability."""

    @abstractmethod
    def cdf(self, y: ArrayLike) -> Array: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array: ...

    @property
    def discrete(self) -> bool:
        return False

    @property
    def has_atom(self) -> bool:
        """Whether zero has a probability of its own, in a distribution that is not discrete."""
        return False

    @property
    def support(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, np.inf

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """`n` draws along a new first axis. Rows are drawn independently of each other."""
        return self.draw(np.random.default_rng(random_state), (n, *self.shape))

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """The central interval, ends included. For counts it holds at least `level`."""
        if not 0 < level < 1:
            raise ValueError(f"An interval's level lies between 0 and 1, such as 0.9, not {level}.")
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def quantile(self, q: ArrayLike) -> Array:
        """The least value whose `cdf` reaches `q`, which broadcasts against the rows."""
        q = np.asarray(q, dtype=float)
        if not ((q >= 0) & (q <= 1)).all():
            raise ValueError("A quantile's probability lies between 0 and 1.")
        return self._quantile(q)

    def _quantile(self, q: Array) -> Array:
        shape = np.broadcast_shapes(q.shape, self.shape)
        flat, q = self.flattened(shape), np.broadcast_to(q, shape).ravel()
        values = np.where(q == 0, *flat.support).astype(float)
        inside: Index = np.flatnonzero((q > 0) & (q < 1))
        search = _search_counts if self.discrete else _search_reals
        if len(inside) >= FEWEST_ROWS and (features := flat._features()) is not None:
            known = np.vstack([features, ndtri(q)])
            inside = _interpolate(flat, q, known, values, inside)
        if len(inside):
            values[inside] = search(flat.take(inside), q[inside])
        return values.reshape(shape)[()]

    def _features(self) -> Array | None:
        """Features × rows, of which quantiles are a smooth function, where each is dear to find."""
        return None

    def flattened(self, shape: tuple[int, ...]) -> Self:
        return replace(
            self, **{k: np.broadcast_to(v, shape).ravel() for k, v in self._arrays().items()}
        )

    def take(self, rows: Index) -> Self:
        """Some rows of a flattened distribution."""
        return replace(self, **{name: value[rows] for name, value in self._arrays().items()})


def _interpolate(
    flat: Distribution, q: Array, features: Array, values: Array, rows: Index
) -> Index:
    """Fill in the quantiles of most of these rows, and return the others."""
    positive, unit = bool(np.all(np.equal(flat.support[0], 0))), 1.0
    if not positive:
        few = flat.take(rows[:: len(rows) // 64])
        unit = float(np.subtract(*few.interval(0.5)[::-1]).min())
    elif flat.has_atom:
        at_zero = flat.cdf(0.0)[rows] >= q[rows]
        values[rows[at_zero]], rows = 0.0, rows[~at_zero]
        if len(rows) < FEWEST_ROWS:
            return rows

    def exact(at: Index) -> Array:
        some, chances = flat.take(rows[at]), q[rows[at]]
        if flat.discrete:
            return _between_counts(some, chances)
        with np.errstate(divide="ignore"):
            found = _search_reals(some, chances)
            return np.log(found) if positive else found

    def suffices(found: Array, error: Array) -> Mask:
        if flat.discrete:
            return np.abs(found - np.maximum(np.rint(found), 0)) > error + 1e-6
        return error <= _QUANTILE_ERROR * unit

    whole = len(rows) == len(q)
    found, left = interpolated(exact, features if whole else features.take(rows, axis=1), suffices)
    found[left] = 0
    if flat.discrete:
        values[rows] = np.ceil(np.maximum(found, 0))
    else:
        values[rows] = np.exp(found) if positive else found
    return rows[left]


def _between_counts(flat: Distribution, q: Array) -> Array:
    """A number that moves smoothly with the parameters, and rounds up to the quantile."""
    below = np.maximum(_search_counts(flat, q) - 1, 0)
    low, high = np.clip(ndtri(flat.cdf(np.array([below, below + 1]))), -7, 7)
    # An arcsinh tames the far side of zero, where only the sign matters.
    beyond = (ndtri(q) - low) / np.maximum(high - low, 1e-3)
    return below + np.where(beyond < 0, np.arcsinh(beyond), beyond)


def _search_counts(flat: Distribution, q: Array) -> Array:
    """Stride out from the normal approximation until the answer is bracketed, and then bisect."""
    mean, largest = flat.mean(), np.minimum(flat.support[1], 2.0**53)
    sd = np.minimum(np.sqrt(flat.var()), 1 + 3 * mean)
    probe = np.clip(np.nan_to_num(np.floor(mean + ndtri(q) * sd + 0.4)), 0, largest)
    short, enough = np.full(len(q), -1.0), np.broadcast_to(largest, len(q)).astype(float)
    stride, rows = np.nan_to_num(np.ceil(sd / 16), nan=1.0), np.arange(len(q))
    while rows.size:
        at = probe[rows]
        reached = flat.take(rows).cdf(at) >= q[rows] * (1 - 1e-14)
        enough[rows[reached]], short[rows[~reached]] = at[reached], at[~reached]
        step = np.maximum(np.minimum(stride[rows], (enough[rows] - short[rows]) // 2), 1)
        probe[rows] = np.where(reached, at - step, at + step)
        stride[rows] = 2 * step
        rows = rows[enough[rows] - short[rows] > 1]
    return enough


def _search_reals(flat: Distribution, q: Array) -> Array:
    least = np.broadcast_to(flat.support[0], len(q)).astype(float)
    # A distribution that starts at zero may have an atom there, and is searched in logs.
    positive, values = bool((least == 0).all()), least.copy()
    rows = np.flatnonzero(flat.cdf(least) < q) if positive else np.arange(len(q))
    mean, sd = (part := flat.take(rows)).mean(), np.sqrt(part.var())
    if positive:
        with np.errstate(all="ignore"):
            sd = np.sqrt(np.log1p(np.nan_to_num((sd / mean) ** 2, nan=1.0, posinf=1.0)))
        mean = np.log(np.clip(mean, 1e-300, 1e300)) - sd**2 / 2
    sd = np.maximum(np.nan_to_num(sd, nan=1.0, posinf=1.0), 1e-15 * np.abs(mean) + 1e-300)
    unwarp = np.exp if positive else np.asarray

    def cdf(z: Array, at: Index) -> Array:
        return part.take(at).cdf(unwarp(mean[at] + z * sd[at]))

    with np.errstate(over="ignore"):
        values[rows] = unwarp(mean + standard_quantiles(cdf, q[rows]) * sd)
    return values
