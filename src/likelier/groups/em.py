"""Expectation-maximisation for any model: safeguarded acceleration, and a stop that looks ahead."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import blas

from likelier.arrays import Array
from likelier.engine.source import Source
from likelier.errors import counted

P = TypeVar("P")

DEFAULT_TOL = 1e-8
"""About the square root of the rounding unit, which is as near as a maximum can be located."""
_OPTIMISM = 20
"""EM's gains shrink, so it will not gain this many times what its last two steps did."""
_LEAST_LEAP = 1.5
"""A shorter extrapolation, in plain steps, is not worth the pass that checks it."""
_LONGEST_WAIT = 2
"""The rounds of SQUAREM that Anderson's mixing sits out after it has failed repeatedly."""
WINDOW = 10
"""The steps over which progress is judged, and that the accelerator remembers."""


class Parameterisation(NamedTuple, Generic[P]):
    """Parameters as a vector that carries no units, so that it can be measured and extrapolated."""

    flatten: Callable[[P], Array]
    restore: Callable[[Array, P], P | None] | None
    """Valid parameters at or about a vector, given some that are near; `None` if there are none.
    Without this function, every step is plain EM's."""


class Model(Protocol[P]):
    def expect(self, rows: Source[Any], parameters: P) -> tuple[float, Any]:
        """One pass: the objective, and the expected statistics."""

    def solve(self, statistics: Any, parameters: P) -> P | None:
        """Parameters that raise the expected log-likelihood, or `None` if the fit collapses."""

    def gain(self, statistics: Any, before: P, after: P) -> float:
        """The rise in the expected log-likelihood, and so in Jensen's bound. NaN if unknown."""

    def parameterisation(self, anchor: P) -> Parameterisation[P]: ...


class EMStatus(Enum):
    CONVERGED = "converged"
    FLAT = "the likelihood is so flat that it ended near the peak's height, if not at the peak"
    OUT_OF_PASSES = "it had not settled; raise max_iter"
    ABANDONED = "it was too far behind to win"
    COLLAPSED = "a component collapsed"

    @property
    def settled(self) -> bool:
        return self in (EMStatus.CONVERGED, EMStatus.FLAT)


class Stopping(NamedTuple):
    max_iter: int
    tol: float = 0.0
    """The estimated distance to the maximum. Zero asks for plain steps, and no early stop."""
    negligible: float = 0.0
    """After `patience` steps, a window that gains less than this also ends the run. It grows
    with the square of the steps, up to a hundredfold."""
    patience: int = 0
    goal: float = -math.inf
    """The objective below which the result is of no use."""
    is_wanted: Callable[[Any], bool] | None = None
    """Asked about the parameters after each window of steps. If it says no, the run ends."""

    @classmethod
    def for_table(cls, n_rows: int, max_iter: int, tol: float) -> Self:
        """Where the likelihood is flat, its peak is far off and hardly higher. A small table can
        afford to look for it for longer than a large one."""
        negligible = max(1e-4, 1e-6 * n_rows) * min(tol / DEFAULT_TOL, 1)
        return cls(max_iter, tol, negligible, min(max(3_000_000 // n_rows, 20), 300))


@dataclass(frozen=True, eq=False)
class EMRun(Generic[P]):
    parameters: P
    status: EMStatus
    objectives: list[float]
    """At the start, and after each step."""
    bounds: list[float]
    """Jensen's bound after each M step, which lies between the objectives on either side."""

    @property
    def objective(self) -> float:
        return self.objectives[-1]

    def first_fall(self, roundings: float) -> int | None:
        """The first step that lowered the objective by more than so many times its rounding."""
        steps = enumerate(pairwise(self.objectives), 1)
        return next((at for at, (a, b) in steps if b < a - roundings * rounding(a)), None)

    @property
    def ending(self) -> str:
        return f"EM stopped after {counted(len(self.objectives) - 1, 'step')}: {self.status.value}."

    @property
    def history(self) -> dict[str, Array]:
        return {"objective": np.array(self.objectives), "bound": np.array(self.bounds)}


class _Iterate(NamedTuple):
    parameters: Any
    objective: float
    following: Any
    """Where a plain step leads, or `None`."""
    bound: float
    """What the objective there is sure to reach."""
    place: Array = np.empty(0)
    step: Array = np.empty(0)
    onward: Array | None = None


def run_em(
    model: Model[P], rows: Source[Any], start: P, stop: Stopping, *, precise: bool = True
) -> EMRun[P]:
    """Run EM from a start. Unless it is to be `precise`, it leaves out Jensen's bound."""
    parameterisation = model.parameterisation(start) if stop.tol else None

    def visit(parameters: P, place: Array | None = None) -> _Iterate:
        objective, statistics = model.expect(rows, parameters)
        following = model.solve(statistics, parameters) if math.isfinite(objective) else None
        if following is None:
            return _Iterate(parameters, objective, None, math.nan)
        bound = objective + (model.gain(statistics, parameters, following) if precise else math.nan)
        if parameterisation is None:
            return _Iterate(parameters, objective, following, bound)
        place = parameterisation.flatten(parameters) if place is None else place
        onward = parameterisation.flatten(following)
        return _Iterate(parameters, objective, following, bound, place, onward - place, onward)

    here = visit(start)
    objectives, jensen, history = [here.objective], [here.objective], _StepHistory()
    if parameterisation and parameterisation.restore:
        path = _accelerated(here, visit, parameterisation.restore, history)
    else:
        path = _plain(here, visit)
    while True:
        if here.following is None:
            status: EMStatus | None = EMStatus.COLLAPSED
        else:
            distance = history.add(here) if parameterisation else math.inf
            if 0 < distance <= stop.tol and precise:
                # The start's covariances may be far wider than these, so measure again in these.
                flatten = model.parameterisation(here.parameters).flatten
                step = flatten(here.following) - flatten(here.parameters)
                distance *= _norm(step) / _norm(here.step)
            status = _verdict(objectives, distance, stop)
            if stop.is_wanted and not (status or len(objectives) % WINDOW):
                status = None if stop.is_wanted(here.parameters) else EMStatus.ABANDONED
        if status:
            return EMRun(here.parameters, status, objectives, jensen)
        before, here = here, next(path)
        objectives.append(_at_least(here.objective, objectives[-1]))
        jensen.append(-_at_least(-_at_least(before.bound, objectives[-2]), -objectives[-1]))


def rounding(objective: float) -> float:
    """The error of a log-likelihood, whose terms may be far larger than their sum."""
    return 1e-12 * (abs(objective) + 100)


def _at_least(value: float, least: float) -> float:
    """Raise a value to `least` if it falls short only by rounding."""
    return least if least - rounding(least) <= value < least else value


def is_hopeless(objectives: list[float], goal: float) -> bool:
    """Whether a run is too far behind the goal to reach it."""
    return (
        len(objectives) > 3
        and objectives[-1] + _OPTIMISM * (objectives[-1] - objectives[-3]) < goal
    )


def _verdict(objectives: list[float], distance: float, stop: Stopping) -> EMStatus | None:
    steps = len(objectives) - 1
    # A variance on its way to zero also takes short steps, but the objective keeps rising.
    level = steps and objectives[-1] - objectives[-2] <= 1e3 * stop.tol + rounding(objectives[-1])
    if distance <= stop.tol and level:
        return EMStatus.CONVERGED
    if stop.tol and steps >= WINDOW:
        gained = abs(objectives[-1] - objectives[-1 - WINDOW])
        if gained <= 0.01 * rounding(objectives[-1]):
            return EMStatus.CONVERGED
        overdue = min(steps / stop.patience, 10) if stop.patience else 1
        if overdue >= 1 and gained <= stop.negligible * overdue**2:
            return EMStatus.FLAT
    if is_hopeless(objectives, stop.goal):
        return EMStatus.ABANDONED
    return EMStatus.OUT_OF_PASSES if steps >= stop.max_iter else None


class _StepHistory:
    """How the plain step has changed from each recent point to the next."""

    def __init__(self) -> None:
        self._last: _Iterate | None = None
        self._changes: deque[Array] = deque(maxlen=WINDOW)
        self._advances: deque[Array] = deque(maxlen=WINDOW)
        self._slowness: deque[float] = deque(maxlen=2 * WINDOW)

    def add(self, point: _Iterate) -> float:
        """Returns the distance to go. Steps that shrink at the rate r add up to step / (1 - r)."""
        last, self._last, length = self._last, point, _norm(point.step)
        if last is not None and (size := _norm(change := point.step - last.step)):
            move = point.place - last.place
            self._changes.append(change / size)
            self._advances.append((move + change) / size)
            self._slowness.append(max(_norm(move) / size, 1.0))
        return length * max(self._slowness, default=1e6)

    def fixed_point(self) -> Array | None:
        """Where the step would vanish, were it linear in the place (Anderson, 1965)."""
        if self._last is None or len(self._changes) < 2:
            return None
        changes, last = np.array(self._changes), self._last
        gram = changes @ changes.T
        gram.flat[:: len(gram) + 1] += 1e-10
        mix = np.linalg.solve(gram, changes @ last.step)
        return last.place + last.step - mix @ np.array(self._advances)


def _norm(vector: Array) -> float:
    return float(blas.dnrm2(vector))


def _plain(here: _Iterate, visit: Callable[..., _Iterate]) -> Iterator[_Iterate]:
    while True:
        yield (here := visit(here.following, here.onward))


def _accelerated(
    here: _Iterate,
    visit: Callable[..., _Iterate],
    restore: Callable[[Array, Any], Any],
    history: _StepHistory,
) -> Iterator[_Iterate]:
    """SQUAREM (Varadhan and Roland, 2008) crosses plateaus, and Anderson's mixing closes in on a
    peak. An extrapolation is kept only if it reaches the bound of a plain step."""

    def leap(place: Array | None, may_settle: bool) -> _Iterate | None:
        parameters = None if place is None else restore(place, here.following)
        if parameters is None:
            return None
        there, needed = visit(parameters), max(here.objective, here.bound)
        if may_settle and there.following is not None and there.objective < needed:
            there = visit(there.following, there.onward)
        sound = there.following is not None and there.objective >= needed - rounding(needed) / 10
        return there if sound else None

    reach, failures, turn = 4.0, 0, 0
    while True:
        first, here = here, visit(here.following, here.onward)
        yield here
        curvature = here.step - first.step
        length = min(_norm(first.step) / max(_norm(curvature), 1e-300), reach)
        if length > _LEAST_LEAP:
            there = leap(first.place + 2 * length * first.step + length**2 * curvature, True)
            reach = max(length / 2, 2.0) if there is None else max(reach, 4 * length)
            if there:
                yield (here := there)
        # Far from a peak the mixing keeps failing, and each try costs a pass, so it waits.
        if (turn := turn + 1) > min(failures, _LONGEST_WAIT):
            failures, turn = failures + 1, 0
            while there := leap(history.fixed_point(), False):
                failures = 0
                yield (here := there)
