"""Newton's method with a line search. Where Hessians are dear, BFGS steps stand in between them."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np

from likelier.arrays import Array
from likelier.optimize.arrowhead import in_full
from likelier.optimize.curvature import BlockDiagonal, Hessian, factorise, plus
from likelier.optimize.lasso import lasso_step
from likelier.optimize.secant import Secant, corrected_solve

SUFFICIENT_DECREASE = 1e-4
"""Armijo's condition: a step must bring this share of the fall that its slope promises."""
_SHORTEST_STEP = 1e-30
"""A step along a direction with almost no curvature can be too long by nearly this factor."""


class Quadratic(NamedTuple):
    """A summary whose fields add."""

    loss: float
    gradient: Array
    hessian: Hessian | None


class Status(Enum):
    CONVERGED = "converged"
    SEPARATED = "the likelihood has no finite maximum"
    OUT_OF_PASSES = "it had not settled; raise max_iter"
    STALLED = (
        "no step improves it, so the best fit may lie at the edge of the family's range; try "
        "the family's default link"
    )


class Solution(NamedTuple):
    point: Array
    status: Status
    last: Quadratic
    """Evaluated one negligible step before `point`, if the status is convergence."""
    history: list[float]
    """The objective after each step."""


class Differentiable(Protocol):
    @property
    def lasso(self) -> Array | None:
        """The weights of an L1 penalty, which the smooth part leaves out."""

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        """The smooth part, whose loss is not finite outside the model."""


StoppingRule = Callable[[Array, Array, float, float], Status | None]
"""Gives the verdict on an exact step, from the point, the step, its decrement and the tolerance."""


def settled(point: Array, step: Array, decrement: float, tolerance: float) -> Status | None:
    return Status.CONVERGED if decrement <= tolerance else None


def newton(
    objective: Differentiable,
    point: Array,
    *,
    tolerance: Callable[[float], float],
    max_iter: int,
    hessian_cost: float = 0.0,
    guess: Hessian | None = None,
    trusted_decrement: float = math.inf,
    stop: StoppingRule = settled,
    rounding: float = 1e3,
) -> Solution:
    """Minimise until Newton's decrement, gradient' Hessian⁻¹ gradient, is within `tolerance(loss)`.

    Unlike the gradient's norm, the decrement ignores the columns' units. Only an exact Hessian can
    end the search. `hessian_cost` counts one in gradient passes, and `guess` stands in for the
    first. A start whose decrement is above `trusted_decrement` counts as outside the model.
    The loss may be out by `rounding` times the tolerance.
    """
    lasso = objective.lasso

    def l1_penalty(at: Array) -> float:
        return 0.0 if lasso is None else float(lasso @ np.abs(at))

    def promised(step: Array) -> float:
        relief = 0.0 if lasso is None else lasso @ (np.abs(point) - np.abs(point + step))
        return float(relief - step @ here.gradient)

    here = objective(point, guess is None)
    hessian = guess if here.hessian is None else here.hessian
    assert hessian is not None
    history, previous_decrement = [here.loss + l1_penalty(point)], math.inf
    outside = Solution(point, Status.STALLED, here, [math.inf])
    if not math.isfinite(here.loss + hessian.trace()):
        return outside
    blocked, hessian_cost = False, hessian_cost * (lasso is None)
    previous, secants = point, list[Secant]()
    solve: Callable[[Array], Array] = np.asarray
    for _ in range(max_iter):
        if lasso is None:
            solve = solve if secants else factorise(hessian).solve
            step = -corrected_solve(here.gradient, secants, solve)
        else:
            step = lasso_step(in_full(hessian), here.gradient, lasso, point)
        decrement = promised(step)
        if len(history) == 1 and decrement > trusted_decrement:
            return outside
        exact, enough = here.hessian is not None, tolerance(history[-1])
        if exact and (status := stop(point, step, decrement, enough)):
            if status is Status.CONVERGED:
                point, history = point + step, [*history, history[-1] - max(decrement, 0) / 2]
            return Solution(point, status, here, history)
        previous_decrement = math.inf if exact else previous_decrement
        refresh = _wants_hessian(decrement, previous_decrement, enough, hessian_cost, len(secants))
        # The tolerance shrinks with a vanishing loss, so `stop` must get to look for separation.
        refresh |= 0 < history[-1] < 1e-9 * history[0]
        # Near the optimum a true decrement is smaller than the rounding of the loss.
        hidden = rounding * enough
        slack, length = 1e-12 * abs(history[-1]) + hidden * (decrement < hidden), 1.0
        blocked, reach = False, np.maximum(np.abs(point), np.abs(point - previous))
        may_rein = len(history) > 1
        while True:
            trial = point + length * step
            there = objective(trial, refresh)
            if (
                there.loss + l1_penalty(trial)
                <= history[-1] - SUFFICIENT_DECREASE * length * decrement + slack
            ):
                break
            if may_rein and (np.abs(step) > 4 * reach).any():
                step = _reined_step(hessian, here.gradient, lasso, point, reach)
                decrement, may_rein = promised(step), False
            else:
                length *= 0.5 if length > 0.2 else 0.1
            refresh, blocked = True, blocked or not math.isfinite(there.loss)
            if length < _SHORTEST_STEP:
                return _unfinished(objective, point, Status.STALLED, history)
        # A stand-in never becomes exact, and so keeps its corrections.
        if there.hessian is None or isinstance(there.hessian, BlockDiagonal):
            secants.append((trial - point, there.gradient - here.gradient))
        else:
            hessian, secants = there.hessian, []
        previous, point, here, previous_decrement = point, trial, there, decrement
        history.append(here.loss + l1_penalty(point))
    return _unfinished(
        objective, point, Status.STALLED if blocked else Status.OUT_OF_PASSES, history
    )


def _reined_step(
    hessian: Hessian, gradient: Array, lasso: Array | None, point: Array, reach: Array
) -> Array:
    """A step in which no coordinate goes much further than its `reach`.

    A rare level that has overshot has no curvature left. Its step is then so long that, shortened
    to suit it, the whole step would move nothing else.
    """
    stiffer = plus(hessian, np.abs(gradient) / np.where(reach > 0, reach, np.inf))
    if lasso is None:
        return -factorise(stiffer).solve(gradient)
    return lasso_step(in_full(stiffer), gradient, lasso, point)


def _unfinished(
    objective: Differentiable, point: Array, why: Status, history: list[float]
) -> Solution:
    return Solution(point, why, objective(point, True), history)


def _wants_hessian(
    decrement: float, previous_decrement: float, enough: float, cost: float, tried: int
) -> bool:
    """Yes if the next point should be the last, or if BFGS would take longer than Newton."""
    # BFGS only estimates the decrement, and a dear Hessian should not be needed twice.
    enough /= 1 + cost / 4
    if not cost or decrement <= enough:
        return True
    if previous_decrement == math.inf:
        return decrement <= 1e4 * enough
    rate = decrement / previous_decrement if previous_decrement > 0 else 1.0
    if decrement * rate <= 0.5 * enough:
        return True
    # BFGS speeds up as it goes, so its first few steps say little.
    if tried < cost / 3 - 1:
        return False
    if rate >= 1:
        return cost < 10
    return math.log(max(enough, 1e-300) / decrement) / math.log(rate) > 4 + 3 * cost
