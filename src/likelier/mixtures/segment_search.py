"""The search for segments in a sample of recast rows.

EM starts with too many components, and loses one at a time (Figueiredo and Jain, 2002). BIC chooses
among those fits. Components that overlap are then one segment that is not normal (Hennig, 2010).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.moments import diagonals
from likelier.kmeans import seeding
from likelier.mixtures.merging import cheapest_merger
from likelier.mixtures.mixing import e_step, level_coordinates
from likelier.mixtures.partitions import View, centred
from likelier.mixtures.segment_components import Components

SEPARATION = 2.5
"""Groups whose means lie fewer of their standard deviations apart are one segment. Two equal normal
groups show a dip from 2, and the parts of one skewed group lie about that far apart."""
LEAST_SHARE = 0.025
"""A smaller group is a few odd rows, and not a segment."""
RESAMPLES = 5
RECURS = 0.6
"""The overlap with its match in a resample below which a segment is not to be trusted (Hennig)."""
_FIRST_MOST = 9
"""If BIC wants more components than this, a second search starts from twice as many."""
_SPARE = 3
"""The components with which a search starts, beyond the most that it may keep."""
_WILD = 6.0
"""A row with a score beyond this starts in the background, so that it drags no mean."""
_ROUGH, _FINE = (1e-3, 15), (2e-5, 60)
"""EM stops at this gain a row, or after this many steps: along the way, and for the leaders."""
_LEADERS = 3
_MOST_CORRELATED = 100
"""With more columns, a covariance matrix costs too much to search with."""
_RIDGE = 1e-3
"""This keeps a covariance of levels, whose indicators sum to one, invertible."""


class ComponentsFit(NamedTuple):
    components: Components
    log_likelihood: float
    """Of the scores, and not of the values."""
    responsibilities: Array
    """Components × rows, with the background last."""

    @property
    def akaike(self) -> float:
        """The log-likelihood that new rows may expect."""
        return self.log_likelihood - self.components.n_parameters


class Grouping(NamedTuple):
    segments: Index
    """Each component's."""
    separation: float
    """Of the nearest two segments, in their own standard deviations."""


class Choice(NamedTuple):
    fit: ComponentsFit
    grouping: Grouping
    recurrence: Array
    tried: list[ComponentsFit]


@dataclass(frozen=True, eq=False)
class SegmentSearch:
    block: Block
    sizes: list[int]
    """The count of levels of each column of codes."""
    seed: int
    least_share: float

    @cached_property
    def weight(self) -> float:
        return float(self.block.weight.sum())

    @cached_property
    def view(self) -> View:
        block = self.block
        levels = level_coordinates(np.cumsum([0, *self.sizes]), block)
        return View(block.numbers.clip(-_WILD, _WILD), levels, block.weight, centred)

    def bic(self, fit: ComponentsFit) -> float:
        return fit.components.n_parameters * float(np.log(self.weight)) - 2 * fit.log_likelihood

    def _step(self, guide: Components, responsibilities: Array) -> ComponentsFit | None:
        """An M step and an E step. `guide` fills in the missing cells."""
        found = guide.solve(guide.summarize(self.block, responsibilities))
        if found is None:
            return None
        return ComponentsFit(found, *e_step(found.log_joint(self.block), self.block.weight))

    def _climb(self, fit: ComponentsFit, tol: float, steps: int) -> ComponentsFit:
        for _ in range(steps):
            before, fit = fit, self._step(fit.components, fit.responsibilities) or fit
            if fit.log_likelihood - before.log_likelihood < tol * self.weight:
                break
        return fit

    def _start(self, k: int) -> Array:
        """Responsibilities from k-means, for up to k components."""
        rng, w = np.random.default_rng([self.seed, k]), self.block.weight
        labels = self.view.nearest(seeding.search(self.view.distinct, k, rng, sweeps=30).centres)
        wild = (np.abs(self.block.numbers) > _WILD).any(axis=1)
        labels = np.where(wild & (w @ wild < self.weight / 2), k, labels)
        return (labels == np.union1d(labels, [k])[:, None]) * w

    def _least_rows(self, components: Components) -> float:
        """A covariance matrix of its own needs twice the rows that make it invertible."""
        own = {"VVV": 2 * (self.block.numbers.shape[1] + 1), "VVI": 4}
        return own.get(components.code, 0)

    def _fewer(self, fit: ComponentsFit) -> ComponentsFit | None:
        """Drop a component that has too few rows, or else merge the two that are most alike."""
        components, responsibilities = fit.components, fit.responsibilities
        rows, every = responsibilities[:-1].sum(axis=1), np.arange(len(components))
        if rows.min() < max(self.least_share * self.weight, self._least_rows(components)):
            rest = components.take(np.delete(every, rows.argmin()))
            return self._step(rest, e_step(rest.log_joint(self.block), self.block.weight)[1])
        a, b = cheapest_merger(
            components.product, responsibilities[:-1], ~np.isnan(self.block.numbers)
        )
        merged = np.delete(responsibilities, b, axis=0)
        merged[a] += responsibilities[b]
        return self._step(components.take(np.delete(every, b)), merged)

    def descent(self, code: str, start: Array, least: int) -> Iterator[ComponentsFit]:
        """A fit for each count of components, from the start's down to `least`."""
        blank = Components.blank(code, self.block.numbers.shape[1], self.sizes, len(start) - 1)
        fit = self._step(blank, start)
        while fit and len(fit.components) >= least:
            yield (fit := self._climb(fit, *_ROUGH))
            fit = self._fewer(fit) if len(fit.components) > least else None

    def fits(self, least: int, most: int) -> list[ComponentsFit]:
        """With each structure of covariance that the rows can support, the best first."""
        d, start = self.block.numbers.shape[1], self._start(most + _SPARE)
        correlated = 1 < d <= min(_MOST_CORRELATED, self.weight / 3)
        codes = ["EEE", "VVV"] * correlated + (["EEI", "VVI"] if d else ["-"])
        fits = [fit for code in codes for fit in self.descent(code, start, least)]
        for at in sorted(range(len(fits)), key=lambda at: self.bic(fits[at]))[:_LEADERS]:
            fits[at] = self._climb(fits[at], *_FINE)
        return sorted(fits, key=self.bic)

    def is_sound(self, fit: ComponentsFit, segments: Index) -> bool:
        """Whether every component and every segment has rows enough."""
        rows = fit.responsibilities[:-1].sum(axis=1)
        return len(rows) == 1 or bool(
            rows.min() >= self._least_rows(fit.components)
            and np.bincount(segments, rows).min() >= max(self.least_share * self.weight, 1.5)
        )

    def mergers(self, fit: ComponentsFit) -> dict[int, Grouping]:
        """What is left at each count of segments, as the nearest two are merged in turn."""
        points, mass = self.view.points, fit.responsibilities[:-1]
        rows, sums = mass.sum(axis=1), mass @ points
        squares = np.array([points.T * own @ points for own in mass])
        diagonals(squares)[:, : self.block.numbers.shape[1]] += mass @ self.block.roles["blur"]

        @cache
        def separation(*pair: tuple[int, ...]) -> float:
            """Along Fisher's discriminant, and less if one group is so small as to be a tail."""
            within, means = _RIDGE * np.eye(points.shape[1]), []
            for group in map(list, pair):
                means.append(sums[group].sum(axis=0) / rows[group].sum())
                second = squares[group].sum(axis=0) / rows[group].sum()
                within += (second - np.outer(means[-1], means[-1])) / 2
            gap = means[0] - means[1]
            distance = np.sqrt(max(gap @ np.linalg.solve(within, gap), 0))
            ratio = rows[list(pair[0])].sum() / rows[list(pair[1])].sum()
            return float(distance * min(SEPARATION / _dip_distance(ratio), 1))

        groups: list[tuple[int, ...]] = [(k,) for k in range(len(rows))]
        found = {1: Grouping(np.zeros(len(rows), np.intp), np.inf)}
        while len(groups) > 1:
            apart, a, b = min((separation(*pair), *pair) for pair in combinations(groups, 2))
            segments = np.empty(len(rows), np.intp)
            for number, group in enumerate(groups):
                segments[list(group)] = number
            found[len(groups)] = Grouping(segments, apart)
            groups = [group for group in groups if group not in (a, b)] + [a + b]
        return found

    def recurrence(self, fit: ComponentsFit, groupings: dict[int, Grouping]) -> dict[int, Array]:
        """For each segment of each grouping, the mean Jaccard overlap with its best match in a
        fresh fit of as many components to resampled rows (Hennig, 2007)."""
        k, w = len(fit.components), self.block.weight
        found = {count: np.full(count, float(count == 1)) for count in groupings}
        own = self._shares(fit.components)
        for turn in range(RESAMPLES if max(groupings) > 1 else 0):
            repeats = np.random.default_rng([self.seed, turn]).poisson(np.minimum(w, 1e15))
            if not repeats.any():
                continue
            drawn = replace(
                self.block, roles=self.block.roles | {"sample_weight": repeats.astype(float)}
            )
            again = replace(self, block=drawn.take(repeats.nonzero()[0]), seed=self.seed + turn + 1)
            for refit in list(again.descent(fit.components.code, again._start(k + _SPARE), k))[-1:]:
                other, mergers = self._shares(refit.components), again.mergers(refit)
                for count in groupings.keys() - {1}:
                    ours = by_segment(own, groupings[count].segments).argmax(axis=0)
                    # A refit may spend one of its segments on a few odd rows.
                    cuts = (mergers[c].segments for c in {count, max(count, _most_apart(mergers))})
                    labels = (by_segment(other, segments).argmax(axis=0) for segments in cuts)
                    matches = [overlaps(ours, theirs, w, count) for theirs in labels]
                    found[count] += np.max(matches, axis=0) / RESAMPLES
        return found

    def _shares(self, components: Components) -> Array:
        return e_step(components.log_joint(self.block)[:-1], self.block.weight)[1]

    def choose(self, counts: Sequence[int] | None) -> Choice | None:
        """The most segments that lie apart and recur, or else the nearest of the `counts`."""
        least, most = (min(counts), max(counts) + _SPARE) if counts else (1, _FIRST_MOST)
        fits = self.fits(least, most)
        if counts == [1]:
            fits = [fit for fit in fits if len(fit.components) == 1]
        if not counts and fits and len(fits[0].components) > most:
            fits = sorted(fits + self.fits(most, 2 * most), key=self.bic)
        # BIC is hard on a covariance matrix, so in a small table it favours slices of one group.
        to_beat = max((fit.akaike for fit in fits if len(fit.components) == 1), default=-np.inf)
        for fit in (fit for fit in fits if fit.akaike >= to_beat or len(fit.components) == 1):
            mergers = self.mergers(fit)
            # A count that was asked for is given even if its segments shade into each other.
            top = least if len(fit.components) == least else _most_apart(mergers)
            groupings = {
                k: each
                for k, each in mergers.items()
                if k in (counts or mergers) and (k == top or each.separation >= SEPARATION)
            }
            if groupings and self.is_sound(fit, mergers[top].segments):
                recurrence = self.recurrence(fit, groupings)
                count = max(
                    [min(groupings), *(k for k in groupings if recurrence[k].min() >= RECURS)]
                )
                return Choice(fit, groupings[count], recurrence[count], fits)
        return None

    def table(self, choice: Choice) -> dict[str, list[Any]]:
        """What was tried, in the columns of every mixture's `selection_`."""
        fits = sorted(choice.tried, key=lambda fit: (len(fit.components), fit.components.code))
        to_values = float(self.block.roles["log_slope"] @ self.block.weight)
        return {
            "n_components": [len(fit.components) for fit in fits],
            "covariance_type": [fit.components.code for fit in fits],
            "log_likelihood": [fit.log_likelihood + to_values for fit in fits],
            "n_parameters": [fit.components.n_parameters for fit in fits],
            "bic": [self.bic(fit) - 2 * to_values for fit in fits],
            "icl": [np.nan] * len(fits),
            "status": ["stopped early"] * len(fits),
            "chosen": [fit is choice.fit for fit in fits],
        }


def _dip_distance(ratio: float) -> float:
    """The distance at which two normal groups with this ratio of sizes first show a dip between
    them. It is within 3 % of Robertson and Fryer's bound (1969) up to a ratio of 40."""
    return 2 + 0.78 * abs(math.log(ratio)) ** (2 / 3)


def _most_apart(mergers: dict[int, Grouping]) -> int:
    return max(count for count, each in mergers.items() if each.separation >= SEPARATION)


def overlaps(ours: Index, theirs: Index, w: Array, count: int) -> Array:
    """For each of our `count` groups, its largest Jaccard overlap with one of theirs."""
    width = int(theirs.max()) + 1
    both = np.bincount(ours * width + theirs, w, count * width).reshape(count, width)
    either = both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both
    return np.asarray((both / np.maximum(either, 1e-300)).max(axis=1))


def by_segment(shares: Array, segments: Index) -> Array:
    """The sums, over each segment's components, of an array with a row for each component."""
    return (segments == np.arange(segments.max() + 1)[:, None]) @ shares
