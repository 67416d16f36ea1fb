"""The search for a mixture's highest maximum, for a given count of components.

Starts are raced on a sample, and the winner is then improved by splitting and merging components.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, Protocol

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
from likelier.mixtures.race import NEGLIGIBLE, Race, Restart

STARTS = 20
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

    def n_parameters(self, k: int) -> int: ...

    def rows_needed(self, k: int) -> int:
        """The size of sample on which its local maxima can be ranked."""

    def outlyingness(self, sample: Any) -> Callable[[Any], Array]: ...

    def views(self, block: Any) -> tuple[list[View], list[View]]:
        """Coordinates to draw starts in: those that keep the model's invariances, and others."""

    def from_labels(self, block: Any, labels: Index, k: int) -> P | None: ...

    def responsibilities(self, block: Any, parameters: P) -> Array:
        """Components × rows, which sum to each row's weight."""

    def is_sound(self, parameters: P, rows: Array | None = None) -> bool:
        """False if a component rests on so few rows or values that it is probably spurious.

        `rows` counts each component's in a sample, and by default in the whole table.
        """


class Peaks(NamedTuple, Generic[P]):
    restarts: Iterator[Restart[P]]
    """The best first."""
    pilot: PilotSample
    sound: bool


@dataclass(eq=False)
class Search:
    """The search of one table, whose samples and views serve every candidate."""

    rows: Source[Any]
    n_rows: int
    weight: float
    seed: int
    _pilots: dict[int, PilotSample] = field(default_factory=dict)
    _views: dict[tuple[PilotSample, str], tuple[list[View], list[View]]] = field(
        default_factory=dict
    )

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
        if (pilot, model.name) not in self._views:
            self._views = {(pilot, model.name): model.views(pilot.block)}
        return self._views[pilot, model.name]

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
        starts = _Starts(self, model, k)
        labels = next(partitions(self.views(model, starts.pilot)[0], k, starts.rng))
        return model.from_labels(starts.pilot.block, labels, k)

    def peaks(self, model: Mixing[P], k: int, count: int, thorough: bool, exits: bool) -> Peaks[P]:
        """Race `count` starts. If it `exits`, two that agree on clear clusters end the search."""
        starts = _Starts(self, model, k)
        race, pilot = starts.race, starts.pilot
        if k == 1:
            return starts.ranked(starts.finished([np.zeros(len(pilot.block), np.int32)]))
        invariant, others = self.views(model, pilot)
        dealt = islice(partitions(invariant, k, starts.rng), count)
        # Whitening hides clusters that lie far apart, so k-means also runs on the columns' axes.
        first = islice(partitions(others, k, starts.rng), 2) if others and count > 1 else None
        pair = starts.first_round(first or islice(dealt, 2))
        if exits and starts.agree(pair, (others or invariant)[0]):
            return starts.ranked(race.later_rounds(pair))
        field = race.later_rounds(([] if first else pair) + starts.first_round(dealt))
        leaders = list(islice(field, 2))
        if leaders and count > 1:
            leaders.insert(0, starts.split_and_merge(leaders[0], invariant[0], thorough))
        goal = leaders[0].objective + _DECISIVE * pilot.unit if leaders else -np.inf
        if (
            first
            and (rival := next(race.later_rounds(pair, goal), None))
            and rival.objective > goal
        ):
            leaders.insert(0, starts.split_and_merge(rival, others[0], thorough))
        return starts.ranked(chain(race.distinct(leaders), field))

    def nearest_peaks(self, model: Mixing[P], k: int) -> Peaks[P]:
        """Only those that k-means on the standardised columns leads to."""
        starts = _Starts(self, model, k)
        invariant, others = self.views(model, starts.pilot)
        dealt = islice(partitions(others or invariant[:1], k, starts.rng), 2)
        return starts.ranked(starts.finished(dealt))


class _Starts(Generic[P]):
    """The steps of one search, which go from partitions of the sample to runs of EM and back."""

    def __init__(self, search: Search, model: Mixing[P], k: int) -> None:
        self.model, self.k, self.pilot = model, k, search.pilot(model, k)
        self.rng = np.random.default_rng([search.seed, k, 0])
        is_sound = partial(search.is_sound, model, pilot=self.pilot)
        self.race = Race(model, self.pilot.source(model.n_parameters(k)), self.pilot.unit, is_sound)

    def first_round(self, dealt: Iterable[Index]) -> list[Restart[P]]:
        """A partition that comes twice running, however it numbers its groups, is run once."""
        restarts, last, before = [], list[Restart[P]](), b""
        for labels in dealt:
            _, first_rows, groups = np.unique(labels, return_index=True, return_inverse=True)
            if (grouping := first_rows[groups].tobytes()) != before:
                filled = len(first_rows) == self.k
                start = self.model.from_labels(self.pilot.block, labels, self.k) if filled else None
                last, before = self.race.first_round([] if start is None else [start]), grouping
            restarts += last
        return restarts

    def finished(self, dealt: Iterable[Index], goal: float = -np.inf) -> Iterator[Restart[P]]:
        return self.race.later_rounds(self.first_round(dealt), goal)

    def ranked(self, field: Iterator[Restart[P]]) -> Peaks[P]:
        """The spurious maxima stand in only if there is no other."""
        if (leader := next(field, None)) is None:
            return Peaks(iter(self.race.distinct(self.race.unsound)), self.pilot, False)
        return Peaks(chain([leader], field), self.pilot, True)

    def agree(self, pair: list[Restart[P]], view: View) -> bool:
        """Whether two starts reached the same separated clusters, of which none looks like two."""
        if len(pair) < 2 or not self.race.ties(pair[0], pair[1], within=NEGLIGIBLE):
            return False
        parameters = pair[0].last.parameters
        responsibilities = self.model.responsibilities(self.pilot.block, parameters)
        labels = largest(responsibilities)
        few = len(labels) < _ROWS_A_PARAMETER * self.model.n_parameters(self.k)
        return bool(
            np.bincount(labels, minlength=self.k).all()
            and responsibilities.max(axis=0).sum() >= (1 - _MISPLACED) * responsibilities.sum()
            and self.race.is_sound(parameters)
            and not (few and share_near_borders(view, labels, self.k) > _MISPLACED)
            and not has_double(view, labels, self.k, self.rng)
        )

    def split_and_merge(self, best: Restart[P], view: View, thorough: bool) -> Restart[P]:
        """Race some moves from the best run, and repeat while one of them improves on it."""
        rounds, moves = (self.k, 15) if thorough else (1, 6)
        for _ in range(rounds):
            responsibilities = self.model.responsibilities(self.pilot.block, best.last.parameters)
            dealt = islice(split_merge_moves(view, responsibilities, self.rng), moves)
            other = next(self.finished(dealt, best.objective), best)
            if other.objective <= best.objective + NEGLIGIBLE * self.pilot.unit:
                break
            best = other
        return best
