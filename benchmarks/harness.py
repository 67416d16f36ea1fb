"""Times ours beside its peers in one process, and checks that ours reaches their objective."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

JOBS: dict[str, tuple[str, float, Callable[[], "Race"]]] = {}
CHECKS: dict[str, tuple[str, float, Callable[[], float]]] = {}


@dataclass
class Race:
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    objective: Callable[[Any], float]
    """Of what a contestant returned. Lower is better."""
    tolerance: float = 1e-9
    peer_objective: Callable[[Any], float] | None = None
    """Where the peers' results must be read differently."""
    patience: float = float("inf")
    """A peer whose first run takes more seconds than this is not run again."""
    times: dict[str, float] = field(default_factory=dict)


class SelfTimed(NamedTuple):
    """What a peer returns if it runs in a process of its own, and takes its best time there."""

    seconds: float
    result: Any


def job(name, workload, target):
    """Register a race, with the least ratio of the fastest peer's time to ours."""
    return lambda build: JOBS.setdefault(name, (workload, target, build))[2]


def check(name, unit, limit):
    """Register a figure that has a limit and no peer."""
    return lambda measure: CHECKS.setdefault(name, (unit, limit, measure))[2]


def intelex(module, name):
    """A class of scikit-learn-intelex, which exists for x86 alone."""
    return getattr(import_module(f"sklearnex.{module}"), name)


def best_time(call, give_up_above=float("inf")):
    """The best of three warm runs, and the result. A short call is repeated within each run."""
    # Idle BLAS and OpenMP threads spin for a while, and would slow the next contestant.
    time.sleep(0.3)
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    if isinstance(result, SelfTimed):
        return result
    if first > give_up_above:
        return first, result
    best, repeats = float("inf"), 1
    for _ in range(3 if first > 0.02 else 5):
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        best = min(best, (time.perf_counter() - start) / repeats)
        repeats = max(1, int(0.05 / best))
    return best, result


def run(race):
    """Our time, the fastest peer with its time, and how far our objective is above that peer's."""
    race.ours()
    ours, result = best_time(race.ours)
    reached = {}
    for peer, call in race.peers.items():
        hopeless = max(3.0, 3 * min(race.times.values(), default=float("inf")))
        try:
            race.times[peer], theirs = best_time(call, min(hopeless, race.patience))
        except ModuleNotFoundError:
            continue
        reached[peer] = (race.peer_objective or race.objective)(theirs)
    if not race.times:
        return ours, None, None, 0.0
    fastest = min(race.times, key=race.times.get)
    excess = (race.objective(result) - reached[fastest]) / max(abs(reached[fastest]), 1e-300)
    return ours, fastest, race.times[fastest], excess


def added_memory(call):
    """The peak bytes that a warm call allocates."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
