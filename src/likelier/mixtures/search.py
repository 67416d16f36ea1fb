"""The search for a mixture's highest maximum, for a given count of components.

Starts are raced on a sample, and the winner is then improved by splitting and merging components.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from likelier.arrays import Array, Index
from likelier.engine.source import Source
from likelier.groups import em
from likelier.groups.em import P
from likelier.kernels.responsibilities import largest
from likelier.mixtures.partitions import (
    View,
    has_double,
    partitions,
    share_near_borders,
    split_merge_moves,
)
from likelier.mixtures.pilot import PilotSample
from likelier.mixtures.race import FIRST_STEPS, NEGLIGIBLE, Heat, Restart, race, ranked

_LEAST_MOVES = 9
"""Enough to try the three likeliest mergers, each with three splits."""
_SCOUTS, _SCOUTS_STEPS = 10, 4
"""If so many starts all collapse within so few steps, no more are tried."""
_HEAT_CELLS = 2**17
"""Runs are stepped together until their parameters, or their scores for a few rows, are so many."""
_LEAST_ROWS, _MOST_ROWS = 2048, 65_536
"""In a sample. Fewer rows would save little, and more would cost as much as the final fit."""
_MISPLACED = 0.02
"""Clusters are well separated if they expect to misplace less than this share of the rows."""
_ROWS_A_PARAMETER = 5
"""With fewer, EM is sure of any partition, so distances must show the separation too."""
_DECISIVE = 4.0
"""The log-likelihood by which a start that depends on the axes must beat those that do not."""


class Mixing(em.Model[P], Protocol[P]):
    """An EM model whose hidden variable is each row's component."""

    @property
    def name(self) -> str:
        """Its label in the table of candidates."""

    @property
    def has_prior(self) -> bool:
        """Whether a prior stands in for the data where a component would collapse."""

    @property
    def invariance(self) -> Hashable:
        """Models for which this is equal have the same views."""

    def n_parameters(self, k: int) -> int: ...

    def penalty(self, parameters: P) -> float:
        """What a prior takes from the log-likelihood, in the objective."""

    def rows_needed(self, k: int) -> int:
        """The size of sample on which its local maxima can be ranked."""

    def outlyingness(self, sample: Any) -> Callable[[Any], Array]: ...

    def views(self, block: Any) -> tuple[list[View], list[View]]:
        """Coordinates to draw starts in: those that keep the model's invariances, and others."""

    def heat(self, pilot: PilotSample, labels: Sequence[Index], counts: Sequence[int]) -> Heat[P]:
        """A run from each partition of the sample."""

    def responsibilities(self, block: Any, parameters: P) -> Array:
        """Components × rows, which sum to each row's weight."""

    def is_sound(self, parameters: P, rows: Array | None = None) -> bool:
        """False if a component rests on so few rows or values that it is probably spurious.

        `rows` counts each component's in a sample, and by default in the whole table.
        """


class _Start(NamedTuple):
    labels: Index
    k: int
    handicap: float


@dataclass(eq=False)
class Search:
    """The search of one table, whose samples and views serve every candidate."""

    rows: Source[Any]
    n_rows: int
    weight: float
    seed: int
    _pilots: dict[int, PilotSample] = field(default_factory=dict)
    _views: dict[Hashable, tuple[list[View], list[View]]] = field(default_factory=dict)
    _series: dict[Hashable, tuple[Iterator[Index], list[Index]]] = field(default_factory=dict)

    def pilot(self, model: Mixing[Any], k: int) -> PilotSample:
        # Sizes are powers of two and never fall, so that candidates share a sample.
        size = min(
            1 << (max(model.rows_needed(k), _LEAST_ROWS) - 1).bit_length(), max(_MOST_ROWS, 64 * k)
        )
        size = max([size, *self._pilots])
        if size not in self._pilots:
            whole = next((pilot for pilot in self._pilots.values() if pilot.whole), None)
            self._pilots[size] = whole or PilotSample.draw(
                self.rows, self.n_rows, self.weight, size, self.seed, model.outlyingness
            )
        return self._pilots[size]

    def views(self, model: Mixing[Any], pilot: PilotSample) -> tuple[list[View], list[View]]:
        if (key := (pilot, model.invariance)) not in self._views:
            self._views[key] = model.views(pilot.block)
        return self._views[key]

    def distinct_rows(self, model: Mixing[Any], k: int) -> tuple[int, bool]:
        """Their count in the sample for k components, and whether that is the whole table."""
        pilot = self.pilot(model, k)
        return len(self.views(model, pilot)[0][0].distinct.w), pilot.whole

    def is_sound(self, model: Mixing[P], parameters: P, pilot: PilotSample | None = None) -> bool:
        """Given a sample, a component is judged by its rows there, whatever their weights."""
        pilot = pilot or next((each for each in self._pilots.values() if each.whole), None)
        if pilot is None:
            return model.is_sound(parameters)
        worth = self.views(model, pilot)[0][0].novelty if pilot.whole else 1 / pilot.block.weight
        rows = None if worth is None else model.responsibilities(pilot.block, parameters) @ worth
        return model.is_sound(parameters, rows)

    def start(self, model: Mixing[P], k: int) -> P | None:
        """The first that a search would try."""
        labels = self._entries(model, k, 1)[0].labels
        return model.heat(self.pilot(model, k), [labels], [k]).parameters(0)

    def _rng(self, k: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, k, 0])

    def _starts(self, views: list[View], k: int, count: int) -> list[Index]:
        """The first `count` of a series that every model with these views shares."""
        series, drawn = self._series.setdefault(
            (*views, k), (partitions(views, k, self._rng(k)), [])
        )
        drawn += islice(series, max(count - len(drawn), 0))
        return drawn[:count]

    def _race(
        self,
        model: Mixing[P],
        starts: list[_Start],
        goal: float = -np.inf,
        steps: int | None = None,
    ) -> list[Restart[P]]:
        most = max(start.k for start in starts)
        pilot, restarts = self.pilot(model, most), []
        size = max(_HEAT_CELLS // max(model.n_parameters(most), 256 * most), 1)
        for first in range(0, len(starts), size):
            labels, counts, handicaps = zip(*starts[first : first + size])
            classes, heat = list(zip(counts, handicaps)), model.heat(pilot, labels, counts)
            restarts += race(heat, classes, handicaps, pilot.unit, goal, steps)
        return restarts

    def _entries(self, model: Mixing[P], k: int, count: int, penalty: float = 0.0) -> list[_Start]:
        pilot = self.pilot(model, k)
        if k == 1:
            return [_Start(np.zeros(len(pilot.block), np.int32), 1, penalty)]
        invariant, others = self.views(model, pilot)
        # Under a prior, the highest peaks only isolate rare values, so it climbs from k-means.
        views, count = (others or invariant, 1) if model.has_prior else (invariant, count)
        return [_Start(labels, k, penalty) for labels in self._starts(views, k, count)]

    def survey(
        self, model: Mixing[P], counts: Sequence[int], count: int, goal: float
    ) -> list[list[Restart[P]]]:
        """For each count of components, rough peaks from `count` starts, all in one race.

        A run is cut short if it cannot bring minus half its BIC up to `goal`, or to another's.
        """
        pilot, starts = self.pilot(model, max(counts)), list[_Start]()
        others = self.views(model, pilot)[1]
        for k in counts:
            penalty = model.n_parameters(k) * np.log(self.weight) / 2
            starts += self._entries(model, k, count, penalty)
            if others and min(k, count) > 1 and not model.has_prior:
                starts.append(
                    _Start(self._starts(others, k, 1)[0], k, penalty + _DECISIVE * pilot.unit)
                )
        found = list(zip(self._race(model, starts, goal), starts))
        return [ranked([each for each, start in found if start.k == k], pilot.unit) for k in counts]

    def peaks(self, model: Mixing[P], k: int, count: int, exits: bool) -> list[Restart[P]]:
        """Race `count` starts, and improve the winner. The best come first, and sound ones before
        spurious ones. If it `exits`, two that agree on clear clusters end the search."""
        pilot, entries = self.pilot(model, k), partial(self._entries, model, k)
        if min(k, count) == 1 or model.has_prior:
            return self._leading(model, self._race(model, entries(1)), k, 1)
        # Whitening hides clusters that lie far apart, so k-means also runs without it.
        invariant, others = self.views(model, pilot)
        starts = [_Start(labels, k, 0) for labels in self._starts(others or invariant, k, 2)]
        pair = self._race(model, starts, steps=FIRST_STEPS) if exits or others else []
        if exits and self._agree(model, pair, (others or invariant)[0], k):
            return self._leading(model, pair, k, 1)
        # Where a column has few values, every start may collapse, and a few starts can show it.
        scouted = exits and not ranked(pair)
        if scouted and not ranked(self._race(model, entries(_SCOUTS), steps=_SCOUTS_STEPS)):
            return []
        best = self._leading(model, self._race(model, entries(count)), k, 2)
        best = self._split_and_merge(model, best, k, count)
        if rival := self._beating(model, pair if others else [], best, k, _DECISIVE):
            best = self._split_and_merge(model, rival + best, k, count)
        return best

    def _split_and_merge(
        self, model: Mixing[P], best: list[Restart[P]], k: int, count: int
    ) -> list[Restart[P]]:
        """Race some moves from the first run, and repeat while one of them improves on it."""
        pilot, rng = self.pilot(model, k), self._rng(k)
        for _ in range(k if best else 0):
            responsibilities = model.responsibilities(pilot.block, best[0].latest())
            moves = split_merge_moves(self.views(model, pilot)[0][0], responsibilities, rng)
            starts = [_Start(next(moves), k, 0) for _ in range(max(3 * count // 4, _LEAST_MOVES))]
            moved = self._race(model, starts, best[0].score)
            if not (found := self._beating(model, moved, best, k, NEGLIGIBLE)):
                break
            best = found + best
        return best

    def _beating(
        self, model: Mixing[P], rivals: list[Restart[P]], best: list[Restart[P]], k: int, by: float
    ) -> list[Restart[P]]:
        """The leading rival, if it is sound and ends that far above the best sound run."""
        pilot = self.pilot(model, k)
        sound = best and self.is_sound(model, best[0].latest(), pilot)
        goal = best[0].score + by * pilot.unit if sound else -np.inf
        hopeful = [each for each in rivals if not em.is_hopeless(each.objectives, goal)]
        found = self._leading(model, hopeful, k, 1, bool(sound))[:1]
        wins = found and found[0].score > goal and self.is_sound(model, found[0].latest(), pilot)
        return found if wins or not best else []

    def _leading(
        self,
        model: Mixing[P],
        restarts: list[Restart[P]],
        k: int,
        wanted: int,
        rivalled: bool = False,
    ) -> list[Restart[P]]:
        """Ranked, once the leaders have been polished until enough are sound, or none could win.

        Once a sound run is in hand, or it is `rivalled` by one, a run that turns spurious stops.
        """
        pilot = self.pilot(model, k)
        rows, field = pilot.source(model.n_parameters(k)), ranked(restarts, pilot.unit)
        sound, is_sound = list[Restart[P]](), partial(self.is_sound, model, pilot=pilot)
        for restart in field:
            lead = max((other.score for other in sound), default=-np.inf) + NEGLIGIBLE * pilot.unit
            if len(sound) == wanted or (sound and em.is_hopeless(restart.objectives, lead)):
                break
            is_wanted = is_sound if sound or rivalled else None
            if restart.polish(model, rows, pilot.unit, is_wanted) and is_sound(restart.latest()):
                sound.append(restart)
        rest = [restart for restart in field if restart not in sound]
        return ranked(sound, pilot.unit) + ranked(rest, pilot.unit)

    def _agree(self, model: Mixing[P], pair: list[Restart[P]], view: View, k: int) -> bool:
        """Whether two starts reached the same separated clusters, of which none looks like two."""
        pilot = self.pilot(model, k)
        few = len(pilot.block) < _ROWS_A_PARAMETER * model.n_parameters(k)
        if not abs(pair[0].score - pair[1].score) <= NEGLIGIBLE * pilot.unit:
            return False
        responsibilities = model.responsibilities(pilot.block, pair[0].latest())
        labels = largest(responsibilities)
        return bool(
            np.bincount(labels, minlength=k).all()
            and responsibilities.max(axis=0).sum() >= (1 - _MISPLACED) * responsibilities.sum()
            and self.is_sound(model, pair[0].latest(), pilot)
            and not (few and share_near_borders(view, labels, k) > _MISPLACED)
            and not has_double(view, labels, k, self._rng(k))
        )
