"""The best peak of a mixture with a given count of components."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, Protocol

import numpy as np

from likelier.arrays import Array, Index
from likelier.engine.source import Source
from likelier.solvers import em
from likelier.solvers.em import P
from likelier.solvers.partitions import View, moved, partitions, rearrangements, splits
from likelier.solvers.pilot import Pilot
from likelier.solvers.race import Race, Runner

STARTS = 20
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

    def oddness(self, sample: Any) -> Callable[[Any], Array]: ...

    def views(self, block: Any) -> tuple[list[View], list[View]]:
        """Those that keep the model's invariances, and any in reserve, which do not."""

    def from_labels(self, block: Any, labels: Index, k: int) -> P | None: ...

    def shares(self, block: Any, parameters: P) -> Array:
        """Components × rows, which sum to each row's weight."""

    def is_sound(self, parameters: P) -> bool:
        """False if a component has so few rows that its fit is probably chance."""


class Peaks(NamedTuple, Generic[P]):
    runners: Iterator[Runner[P]]
    """The best first."""
    pilot: Pilot
    sound: bool


@dataclass(eq=False)
class Search:
    """One table's samples and views, and the partitions that earlier searches of it ended at."""

    rows: Source[Any]
    n_rows: int
    weight: float
    seed: int
    _pilots: dict[int, Pilot] = field(default_factory=dict)
    _views: dict[tuple[Pilot, str], tuple[list[View], list[View]]] = field(default_factory=dict)
    _found: dict[tuple[Pilot, int], dict[str, Index]] = field(default_factory=dict)

    def pilot(self, model: Mixing[Any], k: int) -> Pilot:
        size = min(1 << (max(model.rows_needed(k), 2048) - 1).bit_length(), max(65_536, 64 * k))
        size = max([size, *self._pilots])
        if size not in self._pilots:
            whole = next((pilot for pilot in self._pilots.values() if pilot.whole), None)
            self._pilots[size] = whole or Pilot.draw(
                self.rows, self.n_rows, self.weight, size, self.seed, model.oddness
            )
        return self._pilots[size]

    def views(self, model: Mixing[Any], pilot: Pilot) -> tuple[list[View], list[View]]:
        if (pilot, model.name) not in self._views:
            self._views = {(pilot, model.name): model.views(pilot.block)}
        return self._views[pilot, model.name]

    def distinct_rows(self, model: Mixing[Any], k: int) -> tuple[int, bool]:
        """In the sample for k components, and whether that is the whole table."""
        pilot = self.pilot(model, k)
        return len(self.views(model, pilot)[0][0].distinct.w), pilot.whole

    def peaks(self, model: Mixing[P], k: int, starts: int, thorough: bool, hasty: bool) -> Peaks[P]:
        pilot, rng = self.pilot(model, k), np.random.default_rng([self.seed, k])
        block = pilot.block
        race = Race(model, pilot.source(model.n_parameters(k)), pilot.unit, model.is_sound, hasty)

        def run(dealt: Iterable[Index], goal: float = -np.inf) -> Iterator[Runner[P]]:
            whole = (labels for labels in dealt if np.bincount(labels, minlength=k).all())
            made = (model.from_labels(block, labels, k) for labels in whole)
            return race.run((start for start in made if start is not None), goal)

        def improved(best: Runner[P], view: View) -> Runner[P]:
            for _ in range(k if thorough else 1):
                shares = model.shares(block, best.last.parameters)
                other = next(run(rearrangements(view, shares, rng), best.objective), best)
                if other.objective <= best.objective + 0.1 * pilot.unit:
                    break
                best = other
            return best

        if k == 1:
            return Peaks(run([np.zeros(len(block), np.int32)]), pilot, True)
        views, reserve = self.views(model, pilot)
        dealt = islice(partitions(views, k, rng), starts)
        first_few = list(islice(dealt, 3))
        field = run(chain(first_few, self._hints(pilot, views[0], k, rng), dealt))
        leaders, settled = list(islice(field, 2)), race.unanimous or starts == 1
        if leaders and not settled:
            leaders.insert(0, improved(leaders[0], views[0]))
        if reserve and starts > 1:
            # Its wins must be clear, or a change of axes would choose among peaks that are level.
            goal = leaders[0].objective + _DECISIVE * pilot.unit if leaders else -np.inf
            dealt = islice(partitions(reserve, k, rng), 1 if settled else 1 + starts // 6)
            if (other := next(run(dealt, goal), None)) and other.objective > goal:
                leaders.insert(0, improved(other, reserve[0]))
        if not leaders:
            return Peaks(iter(race.distinct(race.unsound)), pilot, False)
        labels = model.shares(block, leaders[0].last.parameters).argmax(axis=0).astype(np.int32)
        self._found.setdefault((pilot, k), {})[model.name] = labels
        return Peaks(chain(race.distinct(leaders), field), pilot, True)

    def _hints(self, pilot: Pilot, view: View, k: int, rng: np.random.Generator) -> Iterator[Index]:
        """Other models' partitions into k, and the last one into k - 1 with a group split."""
        yield from list(self._found.get((pilot, k), {}).values())[-3:]
        for labels in list(self._found.get((pilot, k - 1), {}).values())[-1:]:
            for _, rows in splits(view, labels, k - 1, rng)[:2]:
                yield moved(labels, rows, k - 1)
