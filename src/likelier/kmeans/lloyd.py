"""Lloyd's algorithm over any source: assign, re-centre, and stop when nothing moves."""

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from likelier.arrays import Array, Index
from likelier.engine.source import Source
from likelier.errors import DataError, counted
from likelier.kmeans.means import MeanSteps
from likelier.kmeans.medians import MedianSteps
from likelier.kmeans.points import LloydStep, Metric, Points


class Steps(Protocol):
    def __call__(self, centres: Array) -> LloydStep: ...

    def labels(self, centres: Array) -> Index: ...


class Descent(NamedTuple):
    centres: Array
    last: LloydStep
    """The sizes and costs under `centres`."""
    history: list[float]
    """The total cost at the start, and after each step."""
    converged: bool


class Lloyd:
    """`weight` is the rows' total, and `guess` any rough figure for their total squared cost."""

    def __init__(
        self, points: Source[Points], metric: Metric, k: int, weight: float, guess: float
    ) -> None:
        self._points, self._metric = points, metric
        self.steps: Steps = (
            MedianSteps(points) if metric.manhattan else MeanSteps(points, k, weight, guess)
        )

    def run(self, centres: Array, *, tol: float, max_iter: int, momentum: bool = False) -> Descent:
        """Until a plain step lowers the cost by less than the share `tol`, or nothing moves.

        With `momentum`, steps overshoot along the way that the centres are drifting, as in
        Nesterov's method. One that would raise the cost is not taken.
        """
        step, previous, streak = self.steps(centres), centres, 0
        history = [float(step.costs.sum())]
        while len(history) <= max_iter:
            target = self._refilled(step)
            if np.array_equal(target, centres):
                return Descent(centres, step, [*history, history[-1]], True)
            centres, pushed = target, momentum and streak > 1 and bool(step.sizes.all())
            if pushed:
                centres = self._metric.placed(
                    target + (streak - 1) / (streak + 2) * (target - previous)
                )
            step, previous, streak = self.steps(centres), target, streak + 1
            if pushed and not (step.costs.sum() < history[-1] and step.sizes.all()):
                centres, step, streak = target, self.steps(target), 0
            history.append(float(step.costs.sum()))
            if tol and history[-2] - history[-1] <= tol * history[-1] and step.sizes.all():
                if not pushed:
                    return Descent(centres, step, history, True)
                streak = 0
        return Descent(centres, step, history, np.array_equal(self._refilled(step), centres))

    def _refilled(self, step: LloydStep) -> Array:
        """The new centres. Those of empty clusters go to the rows that lie furthest from any."""
        centres, filled = self._metric.placed(step.centres), step.sizes > 0
        if not filled.all():
            centres, k = centres.copy(), len(centres)
            distinct = self._points.reduce(
                partial(_distinct, k), lambda a, b: _first_distinct(k, np.r_[a, b])
            )
            _require_rows(len(distinct), k)
        while (empty := np.flatnonzero(~filled)).size:
            pick = partial(_furthest, self._metric, centres[filled], len(empty))
            costs, X = self._points.reduce(pick, partial(_further, len(empty)))
            _require_rows(len(centres) - len(empty) * (not costs[0]), len(centres))
            rows = np.unique(X[costs > 0], axis=0)
            centres[empty[: len(rows)]], filled[empty[: len(rows)]] = rows, True
        return centres


def _require_rows(distinct: int, k: int) -> None:
    if distinct < k:
        raise DataError(
            f"The table has {counted(distinct, 'distinct row')}, which cannot make {k:,} clusters. "
            f"Ask for n_clusters={distinct} or fewer."
        )


def _first_distinct(k: int, X: Array) -> Array:
    return np.unique(X, axis=0)[:k]


def _distinct(k: int, points: Points) -> Array:
    for rows in (slice(4 * k), slice(None)):
        X = points.positions(rows)
        # Multiples of one row differ in direction only by rounding, so they count as one.
        found = _first_distinct(k, X if points.stretch is None else X.round(12))
        if len(found) == k:
            break
    return found


def _furthest(metric: Metric, centres: Array, count: int, points: Points) -> tuple[Array, Array]:
    costs = metric.nearest(points, centres)[1]
    rows = np.argsort(-costs, kind="stable")[:count]
    return costs[rows], points.positions(rows)


def _further(
    count: int, left: tuple[Array, Array], right: tuple[Array, Array]
) -> tuple[Array, Array]:
    costs, X = map(np.concatenate, zip(left, right))
    rows = np.argsort(-costs, kind="stable")[:count]
    return costs[rows], X[rows]
