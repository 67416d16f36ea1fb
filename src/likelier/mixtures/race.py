"""Many short runs of EM, of which only the promising are continued (Biernacki et al., 2003)."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

from likelier.engine.source import Source
from likelier.groups.em import EMRun, EMStatus, Model, P, Stopping, is_hopeless, run_em

Parameters = TypeVar("Parameters", covariant=True)

NEGLIGIBLE = 0.1
"""A difference of log-likelihood that is too small to be worth another run."""
TIE = 1e-3
"""Runs whose log-likelihoods differ by less have reached the same maximum."""
FIRST_STEPS = 8
_ROUNDS = (FIRST_STEPS, 1), (12, 3), (40, 7)
"""The steps of each round, and the starts for each that takes part. Most bad starts fall behind at
once, so the early rounds are short."""
_ROUGH, _POLISHING_STEPS = 1e-4, 300
"""The distance from a peak at which its height is known well enough to compare it."""


class Heat(Protocol[Parameters]):
    """The present parameters of some runs."""

    def step(self) -> tuple[list[float], Self]:
        """Each run's objective, which is NaN if it now collapses, and where a plain step leads."""

    def take(self, runs: list[int]) -> Self: ...

    def parameters(self, run: int) -> Parameters: ...


@dataclass(frozen=True, eq=False)
class OneByOne(Generic[P]):
    """The heat of a model that cannot step several runs as one array."""

    model: Model[P]
    rows: Source[Any]
    each: Sequence[Any]

    def step(self) -> tuple[list[float], Self]:
        objectives, following = [], []
        for here in self.each:
            objective, sums = (math.nan, 0) if here is None else self.model.expect(self.rows, here)
            following.append(self.model.solve(sums, here) if math.isfinite(objective) else None)
            objectives.append(math.nan if following[-1] is None else objective)
        return objectives, type(self)(self.model, self.rows, following)

    def take(self, runs: list[int]) -> Self:
        return type(self)(self.model, self.rows, [self.each[run] for run in runs])

    def parameters(self, run: int) -> P:
        return self.each[run]


@dataclass(eq=False)
class Restart(Generic[P]):
    """A run's progress. Its parameters are taken out of their heat only when they are wanted."""

    origin: Callable[[], P]
    latest: Callable[[], P]
    objectives: list[float] = field(default_factory=list)
    status: EMStatus = EMStatus.OUT_OF_PASSES
    handicap: float = 0.0

    @property
    def score(self) -> float:
        return self.objectives[-1] - self.handicap

    @property
    def run(self) -> EMRun[P]:
        return EMRun(self.latest(), self.status, self.objectives, self.objectives)

    def polish(
        self,
        model: Model[P],
        rows: Source[Any],
        unit: float,
        is_wanted: Callable[[P], bool] | None = None,
    ) -> bool:
        """Climb to the peak with acceleration. Returns whether the run survives."""
        stop = Stopping(_POLISHING_STEPS, _ROUGH, NEGLIGIBLE / 10 * unit, is_wanted=is_wanted)
        found = run_em(model, rows, self.latest(), stop, precise=False)
        self.latest, self.status = lambda: found.parameters, found.status
        self.objectives += found.objectives[1:]
        return found.status is not EMStatus.COLLAPSED

    def finish(self, model: Model[P], rows: Source[Any], stop: Stopping) -> EMRun[P]:
        """Run EM again from the start, so that the history shows every step.

        Should that path end at a lower peak, continue from where this run stopped.
        """
        found = run_em(model, rows, self.origin(), stop)
        cut_short = found.status is EMStatus.OUT_OF_PASSES and stop.max_iter < _POLISHING_STEPS
        if cut_short or -TIE <= found.objective - self.objectives[-1] <= 1:
            return found
        return run_em(model, rows, self.latest(), stop)


def race(
    heat: Heat[P],
    classes: Sequence[Hashable],
    handicaps: Sequence[float],
    unit: float = 1.0,
    goal: float = -math.inf,
    most_steps: int | None = None,
) -> list[Restart[P]]:
    """Every run of a heat, as far as it went. Runs compete for places within their class.

    In the last round, one also stops if it cannot reach `goal` or the best score so far.
    `unit` is the rows that each row stands for, and so the size of a difference that matters.
    """
    starts = [partial(heat.parameters, run) for run in range(len(classes))]
    restarts = [Restart(at, at, handicap=own) for at, own in zip(starts, handicaps)]
    going = list(range(len(restarts)))
    for number, (steps, ratio) in enumerate(_ROUNDS[: 1 if most_steps else None]):
        leaders = _leaders(restarts, classes, ratio, unit) if number else set(going)
        for _ in range(most_steps or steps):
            kept = [at for at, run in enumerate(going) if run in leaders]
            if len(kept) < len(going):
                going, heat = [going[at] for at in kept], heat.take(kept) if kept else heat
            if not going:
                return restarts
            objectives, following = heat.step()
            for at, (run, objective) in enumerate(zip(going, objectives)):
                own = restarts[run]
                own.latest = partial(heat.parameters, at)
                own.objectives.append(objective)
                if not math.isfinite(objective):
                    own.status = EMStatus.COLLAPSED
                elif len(own.objectives) > 1 and objective - own.objectives[-2] < TIE / 5 * unit:
                    own.status = EMStatus.FLAT
                elif number > 1 and is_hopeless(own.objectives, goal + own.handicap):
                    own.status = EMStatus.ABANDONED
                if own.status is not EMStatus.OUT_OF_PASSES:
                    leaders.remove(run)
            heat = following
        goal = max([goal, *(own.score for own in ranked(restarts, unit)[:1])])
    return restarts


def _leaders(
    restarts: list[Restart[P]], classes: Sequence[Hashable], ratio: int, unit: float
) -> set[int]:
    chosen = list[Restart[P]]()
    for label in set(classes):
        own = [restart for restart, other in zip(restarts, classes) if other == label]
        chosen += ranked(own, unit)[: -(-len(own) // ratio)]
    unfinished = {restart for restart in chosen if restart.status is EMStatus.OUT_OF_PASSES}
    return {run for run, restart in enumerate(restarts) if restart in unfinished}


def ranked(restarts: Sequence[Restart[P]], unit: float = 1.0) -> list[Restart[P]]:
    """Those that did not collapse, the best first. Of those that tie, only the earliest stays, so
    that rounding decides nothing."""
    kept, scores = list[Restart[P]](), list[float]()
    for restart in restarts:
        if restart.status is not EMStatus.COLLAPSED:
            score = restart.score
            if all(abs(score - other) > TIE * unit for other in scores):
                kept.append(restart)
                scores.append(score)
    return sorted(kept, key=lambda restart: -restart.score)
