"""A scale for each numeric column, on which a segment's values are about normal."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import MISSING
from likelier.data.schema import Schema

KINDS = {
    "constant": "constant, and left out",
    "redundant": "a combination of other columns, and left out",
    "flag": "a flag",
    "rating": "a rating or a small count",
    "plain": "a measurement",
    "even": "spread evenly over its range",
    "root": "skewed, so on a cube-root scale",
    "log": "skewed, so on a log scale",
    "tailed": "heavy-tailed, so its tails are drawn in",
}
_MOST_RATINGS = 11
"""The values of a scale from 0 to 10."""
_HEAP_SHARE, _HEAP_RATIO = 0.05, 3
"""A heap has this share of the rows, and this multiple of those at either neighbouring value."""
_TRIMMED = 0.01
"""The share of each tail that has no say in the choice of a scale, since it may be wild."""
_HEAD_START = {"plain": 0.05, "log": 0.03}
"""In log-likelihood a row. Segments bend a column's shape too, so the familiar scales are kept
unless another is clearly better."""
_EVEN = 1.63
"""Kolmogorov's 1 % point, below which a column passes for uniform."""
_KNOTS = 100
_LEAST_BLUR = 0.03
"""In standard deviations of the column. No segment can be narrower, so none can collapse."""


class _Warp(NamedTuple):
    kind: str
    values: Array
    slopes: Array


@dataclass(frozen=True, eq=False)
class Scale:
    """A rising map from a column's values to scores that have a mean near 0 and an sd near 1."""

    kind: str
    heap: float
    """A value, such as zero, so common that it is a flag and has no score. NaN if there is none."""
    step: float
    """The least gap between values. Each value stands for an interval of this width."""
    knots: Array
    scores: Array
    """At the knots. The map is straight between them, and past the ends."""
    slopes: Array

    @classmethod
    def of(cls, x: Array, w: Array) -> Self:
        seen = ~np.isnan(x)
        values, groups = np.unique(x[seen].astype(float), return_inverse=True)
        mass = np.bincount(groups, w[seen]).astype(float)
        if len(values) < 2:
            return cls("constant", np.nan, 0.0, np.append(values, np.nan)[:1], *np.zeros((2, 1)))
        step = float(np.diff(values).min())
        if len(values) == 2:
            return cls("flag", float(values[0]), step, values[1:], *np.zeros((2, 1)))
        heap, warp = np.nan, _Warp("rating", values - values[0], np.ones(len(values)))
        if (values[-1] - values[0]) / step > _MOST_RATINGS - 0.5:
            if (at := _heap(values, mass, step)) is not None:
                heap, values, mass = float(values[at]), np.delete(values, at), np.delete(mass, at)
            warp = _likeliest_warp(values, mass, step)
        kind, warped, slopes = warp
        mean, sd = _moments(warped, _trimmed(mass))
        after = np.searchsorted(warped, np.linspace(warped[0], warped[-1], _KNOTS)[1:-1])
        knots = np.unique([0, *after - 1, *after, len(values) - 1])
        return cls(kind, heap, step, values[knots], (warped[knots] - mean) / sd, slopes[knots] / sd)

    def score(self, x: Array) -> tuple[Array, Array]:
        """Each value's score, and the map's slope there."""
        slope = np.interp(x, self.knots, self.slopes)
        beyond = x - np.clip(x, self.knots[0], self.knots[-1])
        return np.interp(x, self.knots, self.scores) + slope * beyond, slope

    def value(self, scores: Array) -> Array:
        """The nearest value that the column could hold, within its training range."""
        above = np.interp(scores, self.scores, self.knots) - self.knots[0]
        return self.knots[0] + self.step * np.round(above / self.step)


def _heap(values: Array, mass: Array, step: float) -> int | None:
    def is_heap(at: int) -> bool:
        beside = np.r_[0, mass, 0][[at, at + 2]].max()
        return bool(mass[at] > max(_HEAP_SHARE * mass.sum(), _HEAP_RATIO * beside))

    # However few they are, zeros that lie apart from the amounts have no place on a log scale.
    if values[0] == 0 and (values[1] > 1.5 * step or is_heap(0)):
        return 0
    return int(mass.argmax()) if is_heap(int(mass.argmax())) else None


def _trimmed(mass: Array) -> Array:
    """Each value's share, with the tails cut off unless that would leave only one value."""
    kept = np.diff(np.clip(np.r_[0, mass.cumsum()] / mass.sum(), _TRIMMED, 1 - _TRIMMED))
    kept = kept if np.count_nonzero(kept) > 1 else mass
    return kept / kept.sum()


def _moments(values: Array, shares: Array) -> tuple[float, float]:
    mean = float(shares @ values)
    return mean, float(np.sqrt(shares @ (values - mean) ** 2))


def _likeliest_warp(values: Array, mass: Array, step: float) -> _Warp:
    """The warp under which the values are likeliest as one normal group (Box and Cox, 1964)."""
    rows, above = mass.sum(), values - values[0]
    shares, ranks = _trimmed(mass), (mass.cumsum() - mass / 2) / rows
    span = above[-1] + max(step, above[-1] / rows)
    places = (above - above[-1] / 2) / span + 0.5
    # A small sample of almost any shape passes for uniform, so it must also beat the normal.
    gain = np.log(_moments(places, mass / rows)[1] * np.sqrt(2 * np.pi * np.exp(1)))
    if np.abs(places - ranks).max() * np.sqrt(rows) < _EVEN and gain > np.sqrt(2 / rows):
        z = special.ndtri(places)
        return _Warp("even", z, np.sqrt(2 * np.pi) * np.exp(z * z / 2) / span)
    low, median, high = np.interp([0.25, 0.5, 0.75], ranks, above)
    z = (above - median) / (high - low)
    warps = [
        _Warp("plain", above, np.ones(len(values))),
        _Warp("tailed", np.arcsinh(z), 1 / (np.hypot(1, z) * (high - low))),
    ]
    if values[0] >= 0:
        x = values + step * (values[0] == 0)
        # Taken about the least value, these keep their digits however far that is from zero.
        logs = np.log1p(above / x[0])
        warps.append(_Warp("log", logs, 1 / x))
        warps.append(_Warp("root", 3 * np.expm1(logs / 3), np.exp(logs / 3) / x))

    def likelihood(warp: _Warp) -> float:
        fit = shares @ np.log(warp.slopes) - np.log(_moments(warp.values, shares)[1])
        return float(fit + _HEAD_START.get(warp.kind, 0))

    return max(warps, key=likelihood)


@dataclass(frozen=True, eq=False)
class Recasting:
    """A scale for each numeric column. It recasts a block as scores, levels and flags."""

    each: tuple[Scale, ...]

    @classmethod
    def of(cls, sample: Block, redundant: Index) -> Self:
        unused = Scale("redundant", np.nan, 0.0, *np.zeros((3, 1)))
        columns = enumerate(sample.numbers.T)
        return cls(
            tuple(unused if j in redundant else Scale.of(x, sample.weight) for j, x in columns)
        )

    @cached_property
    def scored(self) -> list[int]:
        return [j for j, scale in enumerate(self.each) if len(scale.knots) > 1]

    @cached_property
    def flagged(self) -> list[int]:
        return [j for j, scale in enumerate(self.each) if not np.isnan(scale.heap)]

    def sizes(self, schema: Schema) -> list[int]:
        """The count of levels in each of a recast block's columns of codes."""
        return [*map(len, schema.levels), *[2] * len(self.flagged)]

    def recast(self, block: Block) -> Block:
        """The numbers become scores, and a code for each heap follows the others: 1 on the heap.

        The role "blur" has the variance of each score over the interval that its value stands
        for, and "log_slope" turns a density of scores into one of values.
        """
        X = np.asarray(block.numbers, dtype=float)
        scores, slopes = np.empty((2, len(block), len(self.scored)))
        for at, j in enumerate(self.scored):
            scale = self.each[j]
            x = np.where(X[:, j] == scale.heap, np.nan, X[:, j])
            scores[:, at], slopes[:, at] = scale.score(x)
        steps = np.array([self.each[j].step for j in self.scored])
        roles = block.roles | {
            "blur": np.nan_to_num(slopes * steps) ** 2 / 12 + _LEAST_BLUR**2,
            "log_slope": np.nansum(np.log(slopes), axis=1),
        }
        heaps, cells = np.array([self.each[j].heap for j in self.flagged]), X[:, self.flagged]
        flags = np.where(np.isnan(cells), MISSING, cells == heaps).astype(block.codes.dtype)
        codes, complete = np.hstack([block.codes, flags]), not np.isnan(scores).any()
        return replace(block, roles=roles, numbers=scores, codes=codes, complete=complete)

    def restore(self, scores: Array, codes: Index) -> tuple[Array, Index]:
        """The numbers and the codes that recast rows stand for."""
        numbers = np.tile([scale.knots[0] for scale in self.each], (len(scores), 1))
        for j, column in zip(self.scored, scores.T):
            numbers[:, j] = self.each[j].value(column)
        own = codes.shape[1] - len(self.flagged)
        for j, flags in zip(self.flagged, codes[:, own:].T):
            numbers[flags == 1, j] = self.each[j].heap
        return numbers, codes[:, :own]
