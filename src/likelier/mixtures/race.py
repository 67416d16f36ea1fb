"""Many short runs of EM, of which only the promising are continued (Biernacki et al., 2003)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

import numpy as np

from likelier.engine.source import Source
from likelier.groups.em import Climb, Model, Outcome, P, Stopping, climb, is_hopeless

_ROUGH = 1e-4
"""The distance from a peak at which its height is known well enough to compare it."""


class Runner(NamedTuple, Generic[P]):
    origin: P
    last: Climb[P]

    @property
    def objective(self) -> float:
        return self.last.objective


@dataclass(eq=False)
class Race(Generic[P]):
    model: Model[P]
    rows: Source[Any]
    unit: float = 1.0
    """The rows that each of `rows` stands for, and so the size of a difference that matters."""
    is_sound: Callable[[P], bool] = lambda parameters: True
    watch: Callable[[Climb[P]], None] = lambda found: None
    unsound: list[Runner[P]] = field(default_factory=list)
    """Runs that ended at a peak which `is_sound` refused."""

    def first_round(self, starts: Iterable[P]) -> list[Runner[P]]:
        """A few steps from each start."""
        runners = (Runner(start, self._climb(start, 5, -np.inf)) for start in starts)
        return [runner for runner in runners if runner.last.outcome is not Outcome.COLLAPSED]

    def later_rounds(
        self, runners: list[Runner[P]], goal: float = -np.inf, places: int = 2, steps: int = 300
    ) -> Iterator[Runner[P]]:
        """Finished runs, the best first. Asking for more than two revives those left behind.

        At least `places` go on to the second round, and the last takes up to `steps`.
        """
        field = self.distinct(runners)
        second = self._round(iter(field), max(len(field) // 3, places), 15, goal)
        return self._round(second, 2, steps, goal, final=True)

    def ties(self, one: Runner[P], other: Runner[P], within: float = 1e-3) -> bool:
        return abs(one.objective - other.objective) <= within * self.unit

    def distinct(self, runners: Iterable[Runner[P]]) -> list[Runner[P]]:
        """The best first. Of those that tie, the earliest stays, so rounding decides nothing."""
        kept: list[Runner[P]] = []
        for runner in runners:
            if not any(self.ties(runner, other) for other in kept):
                kept.append(runner)
        return sorted(kept, key=lambda runner: -runner.objective)

    def _climb(self, start: P, steps: int, goal: float) -> Climb[P]:
        stop = Stopping(steps, _ROUGH, 0.01 * self.unit, 0, goal)
        found = climb(self.model, self.rows, start, stop, precise=False)
        self.watch(found)
        return found

    def _round(
        self, field: Iterator[Runner[P]], places: int, steps: int, goal: float, final: bool = False
    ) -> Iterator[Runner[P]]:
        """Continue the leaders until `places` have come through; then, if asked, the next lot."""
        while True:
            through: list[Runner[P]] = []
            for runner in field:
                lead = max([goal, *(other.objective for other in through if final)])
                done = runner.last.outcome.settled
                if not (done or is_hopeless(runner.last.objectives, lead)):
                    runner = runner._replace(last=self._climb(runner.last.parameters, steps, lead))
                if runner.last.outcome is Outcome.COLLAPSED:
                    continue
                sound = not final or self.is_sound(runner.last.parameters)
                (through if sound else self.unsound).append(runner)
                if len(through) == places:
                    break
            if not through:
                return
            yield from sorted(through, key=lambda runner: -round(runner.objective / self.unit, 3))


def finish(model: Model[P], rows: Source[Any], winner: Runner[P], stop: Stopping) -> Climb[P]:
    """Climb the rows of the race from the winner's start, so that the history is a whole one.

    Should that path end at a lower peak, climb on from where the winner stopped.
    """
    found = climb(model, rows, winner.origin, stop)
    cut_short = found.outcome is Outcome.OUT_OF_PASSES and stop.max_iter < 300
    if cut_short or -1e-3 <= found.objective - winner.objective <= 1:
        return found
    return climb(model, rows, winner.last.parameters, stop)
