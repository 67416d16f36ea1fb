"""Many short runs of EM, of which only the promising are continued (Biernacki et al., 2003)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

import numpy as np

from likelier.engine.source import Source
from likelier.groups.em import EMRun, EMStatus, Model, P, Stopping, is_hopeless, run_em

_ROUGH = 1e-4
"""The distance from a peak at which its height is known well enough to compare it."""
NEGLIGIBLE = 0.1
"""A difference of log-likelihood that is too small to be worth another run."""
_TIE = 1e-3
"""Runs whose log-likelihoods differ by less have reached the same maximum."""
_FIRST_STEPS, _SECOND_STEPS, _LAST_STEPS = 5, 15, 300
"""In each round. Most bad starts fall behind at once, so the early rounds are short."""


class Restart(NamedTuple, Generic[P]):
    origin: P
    last: EMRun[P]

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
    watch: Callable[[EMRun[P]], None] = lambda found: None
    unsound: list[Restart[P]] = field(default_factory=list)
    """Runs that ended at a peak which `is_sound` refused."""

    def first_round(self, starts: Iterable[P]) -> list[Restart[P]]:
        """A few steps from each start."""
        restarts = (Restart(start, self._run(start, _FIRST_STEPS, -np.inf)) for start in starts)
        return [restart for restart in restarts if restart.last.status is not EMStatus.COLLAPSED]

    def later_rounds(
        self, restarts: list[Restart[P]], goal: float = -np.inf
    ) -> Iterator[Restart[P]]:
        """Finished runs, the best first. Asking for more than two revives those left behind."""
        field = self.distinct(restarts)
        second = self._round(iter(field), max(len(field) // 3, 2), _SECOND_STEPS, goal)
        return self._round(second, 2, _LAST_STEPS, goal, final=True)

    def ties(self, one: Restart[P], other: Restart[P], within: float = _TIE) -> bool:
        return abs(one.objective - other.objective) <= within * self.unit

    def distinct(self, restarts: Iterable[Restart[P]]) -> list[Restart[P]]:
        """The best first. Of those that tie, the earliest stays, so rounding decides nothing."""
        kept: list[Restart[P]] = []
        for restart in restarts:
            if not any(self.ties(restart, other) for other in kept):
                kept.append(restart)
        return sorted(kept, key=lambda restart: -restart.objective)

    def _run(self, start: P, steps: int, goal: float) -> EMRun[P]:
        stop = Stopping(steps, _ROUGH, NEGLIGIBLE / 10 * self.unit, 0, goal)
        found = run_em(self.model, self.rows, start, stop, precise=False)
        self.watch(found)
        return found

    def _round(
        self, field: Iterator[Restart[P]], places: int, steps: int, goal: float, final: bool = False
    ) -> Iterator[Restart[P]]:
        """Continue the leaders until `places` have come through; then, if asked, the next lot."""
        while True:
            through: list[Restart[P]] = []
            for restart in field:
                lead = max([goal, *(other.objective for other in through if final)])
                done = restart.last.status.settled
                if not (done or is_hopeless(restart.last.objectives, lead)):
                    restart = restart._replace(last=self._run(restart.last.parameters, steps, lead))
                if restart.last.status is EMStatus.COLLAPSED:
                    continue
                sound = not final or self.is_sound(restart.last.parameters)
                (through if sound else self.unsound).append(restart)
                if len(through) == places:
                    break
            if not through:
                return
            yield from sorted(through, key=lambda restart: -round(restart.objective / self.unit, 3))


def finish(model: Model[P], rows: Source[Any], winner: Restart[P], stop: Stopping) -> EMRun[P]:
    """Run EM again from the winner's start, so that the history shows every step.

    Should that path end at a lower peak, continue from where the winner stopped.
    """
    found = run_em(model, rows, winner.origin, stop)
    cut_short = found.status is EMStatus.OUT_OF_PASSES and stop.max_iter < _LAST_STEPS
    if cut_short or -_TIE <= found.objective - winner.objective <= 1:
        return found
    return run_em(model, rows, winner.last.parameters, stop)
