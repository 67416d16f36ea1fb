"""The transforms of a formula that turn one number into several, with constants from all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.quantiles import quantiles
from likelier.engine.source import Source

MAX_DEGREE = 30
MAX_KNOTS = 200
_CARRIED_ON = 0.1
"""A spline's end piece carries on for this share of its own length."""


class TrainingValues(NamedTuple):
    """The training values of a transform's argument."""

    blocks: Source[Block]
    values: Callable[[Block], Array]

    def spread(self, transform: Callable[[Array], Array] = np.asarray) -> ColumnMoments:
        return self.blocks.reduce(
            lambda b: ColumnMoments.of(transform(self.values(b))[:, None], b.weight)
        )


class Basis(Protocol):
    @property
    def width(self) -> int: ...

    def learn(self, observed: TrainingValues) -> Self:
        """The basis with its constants. A `ValueError` says why it cannot have them."""

    def columns(self, x: Array) -> Array:
        """`width` rows of values, which are NaN where x is."""


def _require_whole(name: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}")


@dataclass(frozen=True)
class Standardized:
    center: bool = True
    scale: bool = True
    mean: float = 0.0
    sd: float = 1.0
    width = 1

    def learn(self, observed: TrainingValues) -> Self:
        spread = observed.spread()
        if not np.isfinite(spread.scatter[0]):
            raise ValueError("its values are too large to square")
        mean = float(spread.mean[0]) if self.center else 0.0
        squares = (spread.scatter + spread.weight * (spread.mean - mean) ** 2)[0]
        sd = float(np.sqrt(squares / max(spread.weight[0] - 1, 1))) if self.scale else 1.0
        return replace(self, mean=mean, sd=sd or 1.0)

    def columns(self, x: Array) -> Array:
        return ((x - self.mean) / self.sd)[None]


@dataclass(frozen=True)
class Polynomial:
    """Powers, or by default R's polynomials that are orthonormal over the training rows."""

    degree: int = 1
    raw: bool = False
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        _require_whole("the degree", self.degree, 1, MAX_DEGREE)

    @property
    def width(self) -> int:
        return self.degree

    def learn(self, observed: TrainingValues) -> Self:
        if self.raw:
            return self
        spread = observed.spread()
        known = replace(self, centres=(float(spread.mean[0]),), norms=(spread.weight[0] ** 0.5,))
        for _ in range(self.degree):
            squares, moment = observed.blocks.reduce(partial(known._next_sums, observed.values))
            if not squares > 1e-14 * spread.sd[0] ** 2:
                raise ValueError("the degree must be less than the count of distinct values")
            centre = known.centres[0] + moment / squares
            known = replace(
                known, centres=(*known.centres, centre), norms=(*known.norms, squares**0.5)
            )
        return known

    def _next_sums(self, values: Callable[[Block], Array], block: Block) -> tuple[float, float]:
        x = values(block)
        mass = block.weight * self._recurrence(x)[1] ** 2
        return float(np.nansum(mass)), float(np.nansum(mass * (x - self.centres[0])))

    def _recurrence(self, x: Array) -> tuple[list[Array], Array]:
        """The polynomials known so far, and the next before it is scaled (Stieltjes's method)."""
        found, following = [np.zeros_like(x)], np.ones_like(x)
        for centre, norm in zip(self.centres, self.norms):
            found.append(following / norm)
            following = (x - centre) * found[-1] - norm * found[-2]
        return found[2:], following

    def columns(self, x: Array) -> Array:
        if self.raw:
            return x ** np.arange(1.0, self.degree + 1)[:, None]
        return np.array(self._recurrence(x)[0])


@dataclass(frozen=True)
class Spline:
    """B-splines with knots at quantiles.

    Just past the bounds the end pieces carry on, as in R. A curved piece would soon run wild, so
    further out it holds its last value.
    """

    df: int | None = None
    knots: tuple[float, ...] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None

    def __post_init__(self) -> None:
        _require_whole("the degree", self.degree, 0, MAX_DEGREE)
        if not (isinstance(self.include_intercept, int) and self.include_intercept in (0, 1)):
            raise ValueError("include_intercept must be True or False")
        if self.df is not None:
            _require_whole("df", self.df, max(self.degree + self.include_intercept, 1), MAX_KNOTS)
        _require_whole("the count of columns", self.width, 1, MAX_KNOTS)

    @property
    def width(self) -> int:
        if self.knots is None and self.df is not None:
            return self.df
        return len(self.knots or ()) + self.degree + self.include_intercept

    def learn(self, observed: TrainingValues) -> Self:
        inner = self.width - self.degree - self.include_intercept
        low, *middle, high = quantiles(*observed, np.linspace(0, 1, inner + 2)).tolist()
        low = low if self.lower_bound is None else float(self.lower_bound)
        high = high if self.upper_bound is None else float(self.upper_bound)
        knots = tuple(sorted(map(float, middle if self.knots is None else self.knots)))
        if not -1e100 < low < high < 1e100 or not all(low <= knot <= high for knot in knots):
            raise ValueError(
                f"the knots must lie within a range, which here is {low:g} to {high:g}"
            )
        return replace(self, knots=knots, lower_bound=low, upper_bound=high)

    @property
    def bounds(self) -> tuple[float, float]:
        assert self.lower_bound is not None and self.upper_bound is not None
        return self.lower_bound, self.upper_bound

    def _held(self, x: Array) -> Array:
        if self.degree < 2:
            return x
        (low, high), ends = self.bounds, sorted({*self.bounds, *(self.knots or ())})
        return x.clip(low - _CARRIED_ON * (ends[1] - low), high + _CARRIED_ON * (high - ends[-2]))

    def overshoot(self, x: Array) -> Array:
        """How far each value is past where the curve is held, in widths of the range."""
        return np.nan_to_num(np.abs(x - self._held(x)) / np.ptp(self.bounds))

    def columns(self, x: Array) -> Array:
        from scipy.interpolate import BSpline

        x = self._held(x)
        low, high, knots = self.lower_bound, self.upper_bound, self.knots or ()
        # Tied values put knots on a bound. Their splines have no width, and are columns of zeros.
        inner = [knot for knot in knots if knot not in (low, high)]
        grid = [low] * (self.degree + 1) + inner + [high] * (self.degree + 1)
        identity = np.eye(len(knots) + self.degree + 1)
        first = sum(knot == low for knot in knots)
        placed = identity[first : first + len(inner) + self.degree + 1]
        return BSpline(grid, placed, self.degree)(x).T[0 if self.include_intercept else 1 :]
