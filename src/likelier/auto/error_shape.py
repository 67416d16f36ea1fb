"""The shape of a regression's errors, as the rows show it: skew, tails and rare extremes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from likelier.arrays import Array, Mask
from likelier.auto.feature_choice import counted_quantiles
from likelier.distributions.base import Reals
from likelier.distributions.continuous import LOG_2PI

_NODES = 32
_TAIL_ROWS = 4
_EXTREME, _FEWEST_EXTREME = 7.0, 8
"""In robust sds, where errors become extreme; and the rows that one side needs for that."""
_OUTWARDS = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97])


def extreme_rows(errors: Array, w: Array) -> Mask:
    """Errors so large that they are another kind of event, such as a rare large claim."""
    errors = errors - counted_quantiles(errors, w, np.array(0.5))
    # A quantile above the median is not thrown by rows that tie.
    sd = counted_quantiles(np.abs(errors), w, np.array(0.7)) / special.ndtri(0.85)
    sides = [side * errors > max(_EXTREME * sd, 1e-3 * np.ptp(errors)) for side in (-1, 1)]
    return np.any([own & (w @ own >= _FEWEST_EXTREME) for own in sides], axis=0) & (w > 0)


@dataclass(frozen=True, eq=False)
class ErrorShape:
    """The distribution of standardised errors, as a rising function of a standard normal.

    It is straight between `normals`, and beyond them.
    """

    normals: Array
    errors: Array
    extremes: tuple[float, float] = (0.0, 0.0)
    """The shares of low and of high errors that are extreme. A row may have more or fewer."""

    @classmethod
    def with_extremes(cls, errors: Array, w: Array, extreme: Mask) -> Self:
        usual = cls.of(errors, w * ~extreme)
        middle = usual.errors[len(usual.errors) // 2]
        sides = [w * (extreme & (side * (errors - middle) > 0)) for side in (-1, 1)]
        low, high = (float(own.sum() / w.sum()) for own in sides)
        chances, found = [low + (1 - low - high) * special.ndtr(usual.normals)], [usual.errors]
        edges = usual.error_at(usual.normals[[0, -1]] + [-0.3, 0.3])
        for side, own, share, edge in zip((-1, 1), sides, (low, high), edges):
            if share:
                sizes = np.append(side * edge, counted_quantiles(side * errors, own, _OUTWARDS))
                found.append(side * (np.maximum.accumulate(sizes) + 1e-3 * np.arange(len(sizes))))
                chances.append(0.5 + side * (0.5 - share * (1 - np.append(0, _OUTWARDS))))
        normals = special.ndtri(np.sort(np.concatenate(chances)))
        return cls(normals, np.sort(np.concatenate(found)), (low, high))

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
        found = counted_quantiles(errors, w, shares).mean(axis=1)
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
        low, high = 40 * np.maximum(slopes[[0, -1]], np.median(slopes) / 2)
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
    def edges(self) -> tuple[float, float]:
        """The errors past which they are extreme."""
        low, high = self.extremes
        return (
            float(self.error_at(special.ndtri(low))) if low else -np.inf,
            float(self.error_at(-special.ndtri(high))) if high else np.inf,
        )

    def usual_weight(self, extremity: Reals) -> Reals:
        """What multiplies the chance of the other errors, if `extremity` does that of extremes."""
        return (1 - sum(self.extremes) * extremity) / (1 - sum(self.extremes))

    def tilted(self, normal: Array, before: Reals, after: Reals) -> Array:
        """The normal that stands for the same error, once the extremity has changed."""
        low, high = self.extremes
        if not low + high:
            return normal
        below, above = special.ndtr(normal), special.ndtr(-normal)
        usual = (below - low * before) * self.usual_weight(after) / self.usual_weight(before)
        chance = np.where(below <= low * before, below * after / before, low * after + usual)
        found = special.ndtri(np.clip(chance, 0, 1))
        return np.where(above <= high * before, -special.ndtri(above * after / before), found)

    def squeezed(self, error: Array, factor: Reals) -> Array:
        """With the part beyond the `edges` multiplied by this."""
        if not any(self.extremes):
            return error
        inside = np.clip(error, *self.edges)
        return inside + factor * (error - inside)

    def is_extreme(self, error: Array) -> Mask:
        return (error < self.edges[0]) | (error > self.edges[1])

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """Errors and their weights, for averages: the mean error in each of many slices."""
        fine, place = np.linspace(-4.8, 4.8, _NODES * 300), np.arange(_NODES * 300)
        errors, weights = self.error_at(fine), np.exp(-(fine**2) / 2)
        slices = np.unique(2 * (place // 300) + self.is_extreme(errors), return_inverse=True)[1]
        totals = np.bincount(slices, weights)
        return np.bincount(slices, weights * errors) / totals, totals / totals.sum()
