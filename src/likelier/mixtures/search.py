"""The best peak of a mixture with a given count of components."""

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
    lengthwise_splits,
    mergers,
    moved,
    partitions,
    rearrangements,
    share_near_borders,
    splits,
)
from likelier.mixtures.pilot import PilotSample
from likelier.mixtures.race import Race, Restart

STARTS = 20
_OMENS = 4
"""The starts, past the first few, that must also collapse before a search gives up."""
_PLAIN_DOUBT = 0.02
"""The share of the rows that a plain clustering may expect to misplace."""
_DECISIVE = 4.0
"""The log-likelihood by which a start from a view in reserve must win."""


class Mixing(em.Model[P], Protocol[P]):
    """An EM model whose hidden variable is each row's component."""

    @property
    def name(self) -> str:
        """What sets it apart from others that are compared with it."""

    def n_parameters(self, k: int) -> int: ...

    def rows_needed(self, k: int) -> int:
        """In a sample that is to tell its peaks apart."""

    def outlyingness(self, sample: Any) -> Callable[[Any], Array]: ...

    def views(self, block: Any) -> tuple[list[View], list[View]]:
        """Those that keep the model's invariances, and any in reserve, which do not."""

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
    """One table's samples and views, and the partitions that earlier searches of it ended at."""

    rows: Source[Any]
    n_rows: int
    weight: float
    seed: int
    _pilots: dict[int, PilotSample] = field(default_factory=dict)
    _views: dict[tuple[PilotSample, str], tuple[list[View], list[View]]] = field(
        default_factory=dict
    )
    _found: dict[tuple[PilotSample, int], dict[str, Index]] = field(default_factory=dict)

    def pilot(self, model: Mixing[Any], k: int) -> PilotSample:
        size = min(1 << (max(model.rows_needed(k), 2048) - 1).bit_length(), max(65_536, 64 * k))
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
        """In the sample for k components, and whether that is the whole table."""
        pilot = self.pilot(model, k)
        return len(self.views(model, pilot)[0][0].distinct.w), pilot.whole

    def is_sound(self, model: Mixing[P], parameters: P, pilot: PilotSample | None = None) -> bool:
        """By a sample's rows, or else the table's. A few that stand for many are still few."""
        pilot = pilot or next((each for each in self._pilots.values() if each.whole), None)
        if pilot is None:
            return model.is_sound(parameters)
        worth = self.views(model, pilot)[0][0].novelty if pilot.whole else 1 / pilot.block.weight
        rows = None if worth is None else model.responsibilities(pilot.block, parameters) @ worth
        return model.is_sound(parameters, rows)

    def _race(self, model: Mixing[P], pilot: PilotSample, k: int) -> Race[P]:
        is_sound = partial(self.is_sound, model, pilot=pilot)
        return Race(model, pilot.source(model.n_parameters(k)), pilot.unit, is_sound)

    def start(self, model: Mixing[P], k: int) -> P | None:
        """The first that a search would try."""
        pilot, rng = self.pilot(model, k), np.random.default_rng([self.seed, k, False])
        labels = next(partitions(self.views(model, pilot)[0], k, rng))
        return model.from_labels(pilot.block, labels, k)

    def peaks(self, model: Mixing[P], k: int, starts: int, thorough: bool, hasty: bool) -> Peaks[P]:
        """A `hasty` search ends early if its first starts find groups that are plain to see."""
        pilot = self.pilot(model, k)
        again = model.name in self._found.get((pilot, k), ())
        rng = np.random.default_rng([self.seed, k, again])
        race = self._race(model, pilot, k)
        hunt = _Hunt(model, k, pilot, race, rng, thorough)
        if k == 1:
            return Peaks(hunt.run([np.zeros(len(pilot.block), np.int32)]), pilot, True)
        views, reserve = self.views(model, pilot)
        scouts = hunt.first_round(
            islice(partitions(reserve, k, rng), 2 * bool(reserve) * (starts > 1))
        )
        if hasty and reserve and hunt.is_plain(scouts, reserve[0]):
            return self._ended(hunt, race.later_rounds(scouts))
        dealt = islice(partitions(views, k, rng), starts)
        restarts = hunt.first_round(islice(dealt, 2))
        if hasty and hunt.is_plain(restarts, views[0]):
            return self._ended(hunt, race.later_rounds(restarts + scouts))
        restarts += hunt.first_round(
            chain(self._hints(pilot, views[0], k, rng), islice(dealt, _OMENS))
        )
        if restarts or scouts or not hasty:
            restarts += hunt.first_round(dealt)
        field = race.later_rounds(restarts)
        leaders = list(islice(field, 2))
        if leaders and starts > 1:
            leaders.insert(0, hunt.improved(leaders[0], views[0]))
        if scouts:
            scouts += hunt.first_round(islice(partitions(reserve, k, rng), 2, 2 + starts // 6))
        # A scout's win must be clear, or a change of axes would choose among peaks that are level.
        goal = leaders[0].objective + _DECISIVE * pilot.unit if leaders else -np.inf
        if (scout := next(race.later_rounds(scouts, goal), None)) and scout.objective > goal:
            leaders.insert(0, hunt.improved(scout, reserve[0]))
        peaks = self._ended(hunt, chain(race.distinct(leaders), field))
        if peaks.sound and starts > 1 and thorough:
            return self._rematch(hunt, peaks, [*restarts[:1], *scouts[:1]])
        return peaks

    def nearest_peaks(self, model: Mixing[P], k: int) -> Peaks[P]:
        """Only those that k-means on the standardised columns leads to."""
        pilot, rng = self.pilot(model, k), np.random.default_rng([self.seed, k, False])
        hunt = _Hunt(model, k, pilot, self._race(model, pilot, k), rng, thorough=False)
        views, reserve = self.views(model, pilot)
        return self._ended(hunt, hunt.run(islice(partitions(reserve or views[:1], k, rng), 2)))

    def _ended(self, hunt: "_Hunt[P]", field: Iterator[Restart[P]]) -> Peaks[P]:
        if (leader := next(field, None)) is None:
            return Peaks(iter(hunt.race.distinct(hunt.race.unsound)), hunt.pilot, False)
        self._found.setdefault((hunt.pilot, hunt.k), {})[hunt.model.name] = hunt.labels(leader)
        return Peaks(chain([leader], field), hunt.pilot, True)

    def _rematch(self, hunt: "_Hunt[P]", peaks: Peaks[P], plainest: list[Restart[P]]) -> Peaks[P]:
        """The leaders again on a larger sample, beside starts that no small one has yet misled."""
        model, k = hunt.model, hunt.k
        size = min(self.n_rows // 12, max(self.n_rows // 64, 6 * len(peaks.pilot.block)), 131_072)
        if size < 3 * len(peaks.pilot.block):
            return peaks
        pilot = PilotSample.draw(
            self.rows, self.n_rows, self.weight, size, self.seed + 1, model.outlyingness
        )
        race = self._race(model, pilot, k)
        leaders = list(islice(peaks.restarts, 4))
        starts = [each.last.parameters for each in leaders] + [each.origin for each in plainest]
        # A component that fits the small sample's noise may be needed where two clusters overlap.
        view = self.views(model, hunt.pilot)[0][0]
        fewer = next(mergers(view, hunt.labels(leaders[0]), k))
        starts += hunt.starts(islice(lengthwise_splits(view, fewer, k - 1), 2))
        field = race.later_rounds(race.first_round(starts), places=4, steps=30)
        return Peaks(chain(field, leaders, peaks.restarts), pilot, True)

    def _hints(
        self, pilot: PilotSample, view: View, k: int, rng: np.random.Generator
    ) -> Iterator[Index]:
        """Earlier partitions: into k, into k - 1 with a split, and into k + 1 with a merger."""
        yield from list(self._found.get((pilot, k), {}).values())[-3:]
        for labels in list(self._found.get((pilot, k - 1), {}).values())[-1:]:
            for _, rows in splits(view, labels, k - 1, rng)[:2]:
                yield moved(labels, rows, k - 1)
        for labels in list(self._found.get((pilot, k + 1), {}).values())[-1:]:
            yield from mergers(view, labels, k + 1)


@dataclass(frozen=True, eq=False)
class _Hunt(Generic[P]):
    """The steps of one search, which go from partitions of the sample to runs and back."""

    model: Mixing[P]
    k: int
    pilot: PilotSample
    race: Race[P]
    rng: np.random.Generator
    thorough: bool

    def starts(self, dealt: Iterable[Index]) -> Iterator[P]:
        whole = (labels for labels in dealt if np.bincount(labels, minlength=self.k).all())
        made = (self.model.from_labels(self.pilot.block, labels, self.k) for labels in whole)
        return (start for start in made if start is not None)

    def first_round(self, dealt: Iterable[Index]) -> list[Restart[P]]:
        """A partition that comes twice running, however it numbers its groups, is run once."""
        restarts, last, before = [], list[Restart[P]](), b""
        for labels in dealt:
            _, first_rows, groups = np.unique(labels, return_index=True, return_inverse=True)
            if (grouping := first_rows[groups].tobytes()) != before:
                last, before = self.race.first_round(self.starts([labels])), grouping
            restarts += last
        return restarts

    def run(self, dealt: Iterable[Index], goal: float = -np.inf) -> Iterator[Restart[P]]:
        return self.race.later_rounds(self.first_round(dealt), goal)

    def labels(self, restart: Restart[P]) -> Index:
        return largest(self.model.responsibilities(self.pilot.block, restart.last.parameters))

    def is_plain(self, restarts: list[Restart[P]], view: View) -> bool:
        """Two starts went straight to one answer, in which no component looks like two."""
        if len(restarts) < 2 or not self.race.ties(restarts[0], restarts[1], within=0.1):
            return False
        parameters = restarts[0].last.parameters
        responsibilities = self.model.responsibilities(self.pilot.block, parameters)
        labels, sure = (
            largest(responsibilities),
            responsibilities.max(axis=0).sum() / responsibilities.sum(),
        )
        unused = not np.bincount(labels, minlength=self.k).all()
        if unused or sure < 1 - _PLAIN_DOUBT or not self.race.is_sound(parameters):
            return False
        # With few rows for its parameters, a model is sure of any partition.
        few = len(labels) < 5 * self.model.n_parameters(self.k)
        if few and share_near_borders(view, labels, self.k) > _PLAIN_DOUBT:
            return False
        return not has_double(view, labels, self.k, self.rng)

    def improved(self, best: Restart[P], view: View) -> Restart[P]:
        for _ in range(self.k if self.thorough else 1):
            responsibilities = self.model.responsibilities(self.pilot.block, best.last.parameters)
            moves = islice(
                rearrangements(view, responsibilities, self.rng), 15 if self.thorough else 6
            )
            other = next(self.run(moves, best.objective), best)
            if other.objective <= best.objective + 0.1 * self.pilot.unit:
                break
            best = other
        return best
