"""Cubic B-splines under a penalty on their second differences (Eilers and Marx, 1996)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg

from likelier.arrays import Array, Index
from likelier.kernels.spline_rows import fill_spline

ORDER = 4
"""The functions that are not zero at any one value."""
_MARGIN = 1e-3
"""The knots reach this share of the range beyond the rows, as mgcv's do."""
_CROWDED, _CROWDED_OF_FEW = 0.5, 0.85
"""If one of the even intervals would hold this share of the rows, knots follow the quantiles. The
second is for three intervals or fewer, of which one often holds half."""
_EVEN_SHARE = 0.2
"""Of the rows that place uneven knots, this share is spread evenly, so that a tail keeps some."""


@dataclass(frozen=True, eq=False)
class PSpline:
    """Past its knots it goes on as a line, or if it is cyclic, repeats."""

    knots: Array
    cyclic: bool = False

    @classmethod
    def over(cls, low: float, high: float, k: int, sample: Array, weights: Array) -> Self:
        """With `k` functions, or fewer if the sample has fewer distinct values."""
        values, places = np.unique(sample, return_inverse=True)
        margin, count = _MARGIN * (high - low), max(min(k, len(values)), ORDER) - 2
        knots = np.linspace(low - margin, high + margin, count)
        mass = np.bincount(places, weights) / weights.sum()
        # A value that many rows share needs no knots of its own.
        mass = np.minimum(mass, 1 / count)
        crowded = _CROWDED if count > ORDER else _CROWDED_OF_FEW
        if np.bincount(knots.searchsorted(values), mass).max() > crowded * mass.sum():
            ranks = (np.cumsum(mass) - mass / 2) / mass.sum()
            ranks = (1 - _EVEN_SHARE) * ranks + _EVEN_SHARE * (values - low) / (high - low)
            knots[1:-1] = np.interp(np.linspace(ranks[0], ranks[-1], count)[1:-1], ranks, values)
        return cls(knots)

    @classmethod
    def around(cls, low: float, high: float, k: int, sample: Array) -> Self:
        return cls(np.linspace(low, high, max(min(k, len(np.unique(sample))), ORDER) + 1), True)

    @property
    def width(self) -> int:
        """A cyclic spline's last three columns repeat its first."""
        return len(self.knots) + ORDER - 2

    @cached_property
    def _extended(self) -> Array:
        gaps, steps = np.diff(self.knots), np.arange(1, ORDER)
        before, after = self.knots[0] - gaps[0] * steps[::-1], self.knots[-1] + gaps[-1] * steps
        return np.concatenate([before, self.knots, after])

    @cached_property
    def _polynomials(self) -> Array:
        """intervals × functions × powers of the share of the interval, by de Boor's recurrence."""
        t = np.lib.stride_tricks.sliding_window_view(self._extended, 2 * ORDER).T[:, :, None]
        shares = np.linspace(0, 1, ORDER)
        x, values = t[ORDER - 1] + shares * (t[ORDER] - t[ORDER - 1]), np.ones((1, 1, ORDER))
        for degree in range(1, ORDER):
            left, right = t[ORDER - degree : ORDER], t[ORDER : ORDER + degree]
            rising = values * (x - left) / (right - left)
            values, falling = np.zeros((degree + 1, *x.shape)), values - rising
            values[:-1] += falling
            values[1:] += rising
        powers = np.linalg.inv(np.vander(shares, increasing=True))
        return np.ascontiguousarray((values @ powers.T).transpose(1, 0, 2))

    def fill(self, x: Array, first: int, at: int, columns: Index, values: Array) -> None:
        """Write each row's four columns, counted from `first`, and values, from position `at`."""
        if self.cyclic:
            x = self.knots[0] + (x - self.knots[0]) % (self.knots[-1] - self.knots[0])
        fill_spline(
            np.ascontiguousarray(x), self.knots, self._polynomials, first, at, columns, values
        )

    def rows(self, x: Array) -> tuple[Index, Array]:
        columns, values = np.empty((len(x), ORDER), np.int32), np.empty((len(x), ORDER))
        self.fill(x, 0, 0, columns, values)
        return columns, values

    def axes(self, *, by_values: bool) -> tuple[Array, Array]:
        """Combinations of the columns, and each one's penalty. The first is the constant, and
        unless the spline is cyclic, the second is the line.

        Their size is that of their coefficients, or `by_values`, of their values at even steps. In
        a surface, that size weighs the other margin's penalty (Wood, 2006).
        """
        if self.cyclic:
            identity = np.eye(len(self.knots) - 1)
            differences = np.roll(identity, 1, 0) - 2 * identity + np.roll(identity, -1, 0)
            unpenalised = np.ones((len(identity), 1))
        else:
            # Differences of slopes between the functions' centres vanish for a line on any knots.
            centres = np.convolve(self._extended[1:-1], np.ones(ORDER - 1) / (ORDER - 1), "valid")
            gaps = np.diff(centres)
            slopes = np.diff(np.eye(self.width), axis=0) / gaps[:, None]
            differences = np.diff(slopes, axis=0) * (2 / (1 / gaps[1:] + 1 / gaps[:-1]))[:, None]
            unpenalised = np.column_stack([np.ones(self.width), centres - centres.mean()])
        sizes = np.eye(len(unpenalised))
        if by_values and not self.cyclic and np.allclose(gaps, gaps[0]):
            margin = _MARGIN * np.ptp(self.knots) / (1 + 2 * _MARGIN)
            at = np.linspace(self.knots[0] + margin, self.knots[-1] - margin, self.width)
            np.put_along_axis(sizes := 0 * sizes, *self.rows(at), axis=1)
        penalties, axes = scipy.linalg.eigh(differences.T @ differences, sizes.T @ sizes)
        count = unpenalised.shape[1]
        axes[:, :count] = unpenalised / np.linalg.norm(sizes @ unpenalised, axis=0)
        penalties[:count] = 0
        return axes[np.arange(self.width) % len(axes)], penalties
