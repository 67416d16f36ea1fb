"""Newton's method with a line search. Where Hessians are dear, BFGS steps stand in between them."""

import math
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from likelier.arrays import Array
from likelier.solvers.lasso import lasso_step
from likelier.solvers.secant import Secant, corrected_solve
from likelier.solvers.triangles import damped_cholesky, solve_with


class Quadratic(NamedTuple):
    """A summary whose fields add."""

    loss: float
    gradient: Array
    hessian: Array | None


class Outcome(Enum):
    CONVERGED = "converged"
    SEPARATED = "the likelihood has no finite maximum"
    OUT_OF_PASSES = "it had not settled; raise max_iter"
    STALLED = (
        "no step improves it, so the best fit may lie at the edge of the family's range; try "
        "the family's default link"
    )


class Solution(NamedTuple):
    point: Array
    outcome: Outcome
    last: Quadratic
    """Evaluated one negligible step before `point`, if the outcome is convergence."""
    history: list[float]
    """The objective after each step."""


class Objective(Protocol):
    @property
    def lasso(self) -> Array | None:
        """The weights of an L1 penalty, which the smooth part leaves out."""

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        """The smooth part, whose loss is not finite outside the model."""


Watch = Callable[[Array, Array, float, float], Outcome | None]
"""Gives the verdict on an exact step, from the point, the step, its gain and the tolerance."""


def settled(point: Array, step: Array, gain: float, tolerance: float) -> Outcome | None:
    return Outcome.CONVERGED if gain <= tolerance else None


def newton(
    objective: Objective,
    point: Array,
    *,
    tolerance: Callable[[float], float],
    max_iter: int,
    hessian_cost: float = 0.0,
    guess: Array | None = None,
    trusted_gain: float = math.inf,
    watch: Watch = settled,
) -> Solution:
    """Minimise until a step's gain, gradient' Hessian⁻¹ gradient, is within `tolerance(loss)`.

    Unlike the gradient's norm, the gain ignores the columns' units. Only an exact Hessian can end
    the search. `hessian_cost` counts one in gradient passes, and `guess` stands in for the first.
    A start from which more than `trusted_gain` is to be had counts as outside the model.
    """
    lasso = objective.lasso

    def kink(at: Array) -> float:
        return 0.0 if lasso is None else float(lasso @ np.abs(at))

    def promised(step: Array) -> float:
        relief = 0.0 if lasso is None else lasso @ (np.abs(point) - np.abs(point + step))
        return float(relief - step @ here.gradient)

    here = objective(point, guess is None)
    hessian = guess if here.hessian is None else here.hessian
    assert hessian is not None
    history, previous_gain = [here.loss + kink(point)], math.inf
    outside = Solution(point, Outcome.STALLED, here, [math.inf])
    if not math.isfinite(here.loss + hessian.trace()):
        return outside
    blocked, hessian_cost = False, hessian_cost * (lasso is None)
    previous, secants = point, list[Secant]()
    solve: Callable[[Array], Array] = np.asarray
    for _ in range(max_iter):
        if lasso is None:
            solve = solve if secants else partial(solve_with, damped_cholesky(hessian))
            step = -corrected_solve(here.gradient, secants, solve)
        else:
            step = lasso_step(hessian, here.gradient, lasso, point)
        gain = promised(step)
        if len(history) == 1 and gain > trusted_gain:
            return outside
        exact, enough = here.hessian is not None, tolerance(history[-1])
        if exact and (outcome := watch(point, step, gain, enough)):
            if outcome is Outcome.CONVERGED:
                point, history = point + step, [*history, history[-1] - max(gain, 0) / 2]
            return Solution(point, outcome, here, history)
        previous_gain = math.inf if exact else previous_gain
        refresh = _wants_hessian(gain, previous_gain, enough, hessian_cost, len(secants))
        # A loss that is vanishing takes its tolerance with it, and only `watch` can say why.
        refresh |= 0 < history[-1] < 1e-9 * history[0]
        # Near the optimum a true gain is smaller than the rounding of the loss.
        slack, length = 1e-12 * abs(history[-1]) + 1e3 * enough * (gain < 1e3 * enough), 1.0
        blocked, reach = False, np.maximum(np.abs(point), np.abs(point - previous))
        may_rein = len(history) > 1
        while True:
            trial = point + length * step
            there = objective(trial, refresh)
            if there.loss + kink(trial) <= history[-1] - 1e-4 * length * gain + slack:
                break
            if may_rein and (np.abs(step) > 4 * reach).any():
                step = _reined_step(hessian, here.gradient, lasso, point, reach)
                gain, may_rein = promised(step), False
            else:
                length *= 0.5 if length > 0.2 else 0.1
            refresh, blocked = True, blocked or not math.isfinite(there.loss)
            if length < 1e-30:
                return _unfinished(objective, point, Outcome.STALLED, history)
        if there.hessian is None:
            secants.append((trial - point, there.gradient - here.gradient))
        else:
            hessian, secants = there.hessian, []
        previous, point, here, previous_gain = point, trial, there, gain
        history.append(here.loss + kink(point))
    return _unfinished(
        objective, point, Outcome.STALLED if blocked else Outcome.OUT_OF_PASSES, history
    )


def _reined_step(
    hessian: Array, gradient: Array, lasso: Array | None, point: Array, reach: Array
) -> Array:
    """A step in which no coordinate goes much further than its `reach`.

    A rare level that has overshot has no curvature left. Its step is then so long that, shortened
    to suit it, the whole step would move nothing else.
    """
    stiffer = hessian + np.diag(np.abs(gradient) / np.where(reach > 0, reach, np.inf))
    if lasso is None:
        return -solve_with(damped_cholesky(stiffer), gradient)
    return lasso_step(stiffer, gradient, lasso, point)


def _unfinished(objective: Objective, point: Array, why: Outcome, history: list[float]) -> Solution:
    return Solution(point, why, objective(point, True), history)


def _wants_hessian(
    gain: float, previous_gain: float, enough: float, cost: float, tried: int
) -> bool:
    """Yes if the next point should be the last, or if BFGS would take longer than Newton."""
    # BFGS only estimates the gain, and a dear Hessian should not be needed twice.
    enough /= 1 + cost / 4
    if not cost or gain <= enough:
        return True
    if previous_gain == math.inf:
        return gain <= 1e4 * enough
    rate = gain / previous_gain if previous_gain > 0 else 1.0
    if gain * rate <= 0.5 * enough:
        return True
    # BFGS speeds up as it goes, so its first few steps say little.
    if tried < cost / 3 - 1:
        return False
    if rate >= 1:
        return cost < 10
    return math.log(max(enough, 1e-300) / gain) / math.log(rate) > 4 + 3 * cost
