"""Searches for models too wide for a Hessian: limited-memory BFGS, and then Newton-CG."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from likelier.arrays import Array, Mask
from likelier.linear.covariance import pair_matrices
from likelier.linear.objective import Objective, RowLoss
from likelier.linear.penalty import Penalty
from likelier.optimize.conjugate_gradients import conjugate_gradients
from likelier.optimize.newton import SUFFICIENT_DECREASE, Quadratic, Solution, Status, StoppingRule
from likelier.optimize.secant import Secant, corrected_solve
from likelier.outcomes.outcome import Information
from likelier.terms.design import Design

_MEMORY = 8
"""The recent moves that correct the scaling."""
_RESCALE_AT = [4 << doublings for doublings in range(10)]
_RESIDUAL = 1e-4
"""The share of the gradient that a Newton step may leave. A flat valley has little of it."""
_DAMPING = 1e-13
"""Of the diagonal. It keeps rounding from making a step along terms that repeat each other."""
_MOST_UNSOLVED = 5
"""Newton steps whose conjugate gradients run out, each of which takes thousands of passes."""
_LOOSE_BOUND = 1e4
"""A prior's bound on the decrement ignores the rows' curvature, so it may be this much larger."""


class _Scaling:
    """The inverse Hessian that would be right if the centred terms were unrelated."""

    def __init__(
        self, loss: RowLoss, penalty: Penalty, point: Array, least: Array | float = 0.0
    ) -> None:
        self._coordinates = coordinates = loss.coordinates
        coef = coordinates.coef(point)

        def summarize(design: Design) -> tuple[Array, Array]:
            h = loss.mean_information(coef, design)
            return design.project(h), design.squares(h)

        sums, squares = map(coordinates.of_columns, loss.designs.reduce(summarize))
        self._means = sums / sums[0] if coordinates.columns[0] == 0 else np.zeros(len(sums))
        self._means[0] = 0
        spread = np.maximum(squares - self._means * sums, 1e-10 * np.abs(squares))
        self.curvature = np.maximum(spread + coordinates.as_grid(penalty.diagonal), least)
        self._inverse = 1 / np.where(self.curvature > 0, self.curvature, np.inf)

    def _centred(self, gradient: Array) -> Array:
        rows = self._coordinates.as_grid(gradient)
        return rows - rows[:, :1] * self._means

    def bound(self, gradient: Array, penalty: Penalty) -> float:
        """The most that Newton's decrement can be. It is finite if every term has a ridge."""
        least = self._coordinates.as_grid(penalty.diagonal).copy()
        if self._coordinates.columns[0] == 0:
            least[:, 0] = self.curvature[:, 0]
        return float((self._centred(gradient) ** 2 / least).sum()) if least.all() else np.inf

    def __call__(self, gradient: Array, frozen: Mask | None) -> Array:
        step = self._centred(gradient) * self._inverse
        if frozen is not None:
            step[self._coordinates.as_grid(frozen)] = 0
        step[:, 0] -= step @ self._means
        return self._coordinates.flat(step)


class _Search:
    """Where a descent stands. Under an L1 penalty, a step stays in the orthant that the steepest
    descent enters (Andrew and Gao, 2007)."""

    def __init__(self, loss: RowLoss, penalty: Penalty, point: Array) -> None:
        self._objective = Objective(loss, penalty)
        self.point, self.here = point, self._objective(point, False)
        self.history = [self._total(point, self.here)]

    def _total(self, point: Array, smooth: Quadratic) -> float:
        lasso = self._objective.lasso
        return smooth.loss if lasso is None else smooth.loss + float(lasso @ np.abs(point))

    def _signs(self) -> Array:
        return np.where(self.point != 0, np.sign(self.point), -np.sign(self.here.gradient))

    def slope(self) -> tuple[Array, Mask | None]:
        """With the coordinates that an L1 penalty holds at zero."""
        slope, lasso = self.here.gradient, self._objective.lasso
        if lasso is None:
            return slope, None
        frozen = (self.point == 0) & (np.abs(slope) <= lasso) & (lasso > 0)
        return np.where(frozen, 0.0, slope + lasso * self._signs()), frozen

    def advance(self, step: Array, slope: Array) -> bool:
        """Go as much of the step as lowers the objective, if any does."""
        lasso, level = self._objective.lasso, self.history[-1] + 1e-15 * abs(self.history[-1])
        for length in 0.3 ** np.arange(40):
            trial = self.point + length * step
            if lasso is not None:
                trial[(trial * self._signs() < 0) & (lasso > 0)] = 0
            total = self._total(trial, there := self._objective(trial, False))
            if total <= level + SUFFICIENT_DECREASE * slope @ (trial - self.point):
                self.point, self.here = trial, there
                self.history.append(total)
                return True
        return False

    def ended(self, status: Status) -> Solution:
        return Solution(self.point, status, self.here, self.history)


def lbfgs(
    loss: RowLoss,
    penalty: Penalty,
    point: Array,
    *,
    tolerance: Callable[[float], float],
    max_iter: int,
) -> Solution:
    """Stop when two decrements in a row, as recent gradients estimate them, are negligible."""
    search, scaling, calm = _Search(loss, penalty, point), _Scaling(loss, penalty, point), 0
    pairs: deque[Secant] = deque(maxlen=_MEMORY)
    for done in range(max_iter):
        point, gradient, (slope, frozen) = search.point, search.here.gradient, search.slope()
        if done in _RESCALE_AT:
            # A rare level that has overshot has no curvature, and would take an endless step.
            scaling = _Scaling(loss, penalty, point, 0.3 * scaling.curvature)
        free = pairs if frozen is None else [(a * ~frozen, b * ~frozen) for a, b in pairs]
        step = -corrected_solve(slope, free, partial(scaling, frozen=frozen), rescale=True)
        decrement = -float(step @ slope)
        calm = calm + 1 if decrement <= tolerance(search.history[-1]) else 0
        if calm == 2 or not decrement > 0:
            return search.ended(Status.CONVERGED)
        if not search.advance(step, slope):
            return search.ended(Status.CONVERGED if calm else Status.STALLED)
        pairs.append((search.point - point, search.here.gradient - gradient))
    return search.ended(Status.OUT_OF_PASSES)


def newton_cg(
    loss: RowLoss,
    penalty: Penalty,
    rough: Solution,
    *,
    tolerance: Callable[[float], float],
    max_iter: int,
    stop: StoppingRule,
) -> Solution:
    """Finish a search with Newton's steps, which are solved by conjugate gradients.

    Recent gradients say nothing of a long flat valley, so only such a step can prove an optimum.
    """
    search, unsolved = _Search(loss, penalty, rough.point), 0
    search.history = list(rough.history)
    for _ in range(max_iter):
        (slope, frozen), level = search.slope(), search.history[-1]
        scaling, enough = _Scaling(loss, penalty, search.point), tolerance(level)
        if scaling.bound(slope, penalty) <= _LOOSE_BOUND * enough:
            return search.ended(Status.CONVERGED)
        step, solved = _newton_step(loss, penalty, search.point, scaling, slope, frozen)
        if solved and (status := stop(search.point, step, -float(step @ slope), enough)):
            return search.ended(status)
        moved = search.advance(step, slope)
        # The orthant may cut a step short, so that there only the gain itself counts.
        if frozen is not None and level - search.history[-1] <= enough:
            return search.ended(rough.status)
        if not moved:
            return search.ended(Status.STALLED)
        if (unsolved := unsolved + (not solved)) > _MOST_UNSOLVED:
            break
    return search.ended(Status.OUT_OF_PASSES)


def _newton_step(
    loss: RowLoss,
    penalty: Penalty,
    point: Array,
    scaling: _Scaling,
    slope: Array,
    frozen: Mask | None,
) -> tuple[Array, bool]:
    """With whether its equations were solved."""
    information, free = _information(loss, point), True if frozen is None else ~frozen
    damping = loss.coordinates.flat(scaling.curvature) * _DAMPING

    def product(direction: Array) -> Array:
        return (information(direction) + penalty.gradient(direction) + damping * direction) * free

    step = conjugate_gradients(
        lambda column: product(column[:, 0])[:, None],
        -slope[:, None],
        lambda column: scaling(column[:, 0], frozen)[:, None],
        _RESIDUAL,
    )[:, 0]
    left, whole = (each @ scaling(each, frozen) for each in (slope + product(step), slope))
    return step, bool(left <= (10 * _RESIDUAL) ** 2 * whole)


def _information(loss: RowLoss, point: Array) -> Callable[[Array], Array]:
    """Multiplies a direction by the expected Hessian, in one pass."""
    coordinates, coef = loss.coordinates, loss.coordinates.coef(point)

    def with_curvature(design: Design) -> Design:
        pairs = design.weighted(loss.derivatives(design, coef, Information.EXPECTED).second)
        return replace(design, roles={"curvature": pair_matrices(pairs, len(coef))})

    def times(moved: Array, design: Design) -> Array:
        return design.project(
            np.einsum("iab,bi->ai", design.roles["curvature"], design.scores(moved))
        )

    designs = loss.designs.derive(with_curvature)
    designs = designs.cached() if designs.in_memory else designs
    return lambda along: coordinates.gradient(
        designs.reduce(partial(times, coordinates.coef(along)))
    )
