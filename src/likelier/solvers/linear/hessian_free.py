"""Limited-memory BFGS for models too wide for a Hessian, with orthant steps for an L1 penalty."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.solvers.linear.penalty import Penalised
from likelier.solvers.linear.problem import Problem
from likelier.solvers.newton import Outcome, Solution
from likelier.solvers.secant import Secant, corrected_solve

_MEMORY = 8
_RESCALE_AT = [4 << doublings for doublings in range(10)]


class _Scaling:
    """The inverse Hessian that would be right if the centred terms were unrelated."""

    def __init__(
        self, problem: Problem, objective: Penalised, point: Array, least: Array | float = 0.0
    ) -> None:
        placed = problem.placed(objective.surface_coef(point))

        def summarize(design: Design) -> tuple[Array, Array]:
            h = problem.mean_curvature(placed, design)
            return design.project(h), design.squares(h)

        sums, squares = (part[problem.columns] for part in problem.designs.reduce(summarize))
        self._means = sums / sums[0] if problem.columns[0] == 0 else np.zeros(len(sums))
        self._means[0] = 0
        spread = np.maximum(squares - self._means * sums, 1e-10 * squares) + objective.penalty.ridge
        self.curvature = np.maximum(spread, least)
        self._inverse = 1 / np.where(self.curvature > 0, self.curvature, np.inf)

    def __call__(self, gradient: Array, frozen: Array | None) -> Array:
        rows = gradient.reshape(-1, len(self._means))
        step = (rows - rows[:, :1] * self._means) * self._inverse
        if frozen is not None:
            step[frozen.reshape(step.shape)] = 0
        step[:, 0] -= step @ self._means
        return step.ravel()


def hessian_free(
    problem: Problem,
    objective: Penalised,
    point: Array,
    *,
    tolerance: Callable[[float], float],
    max_iter: int,
) -> Solution:
    """Stop when two gains in a row, each estimated from recent gradients, are within tolerance."""
    lasso = objective.lasso

    def total(at: Array, loss: float) -> float:
        return loss if lasso is None else loss + float(lasso @ np.abs(at))

    here, scaling = objective(point, False), _Scaling(problem, objective, point)
    history, calm = [total(point, here.loss)], 0
    pairs: deque[Secant] = deque(maxlen=_MEMORY)
    for done in range(max_iter):
        if done in _RESCALE_AT:
            # A rare level that has overshot has no curvature, and would take an endless step.
            scaling = _Scaling(problem, objective, point, 0.3 * scaling.curvature)
        slope, frozen, signs = here.gradient, None, None
        if lasso is not None:
            # Andrew and Gao (2007): stay in the orthant that the steepest descent enters.
            signs = np.where(point != 0, np.sign(point), -np.sign(slope))
            frozen = (point == 0) & (np.abs(slope) <= lasso) & (lasso > 0)
            slope = np.where(frozen, 0.0, slope + lasso * signs)
        free = (
            pairs
            if frozen is None
            else [(move * ~frozen, change * ~frozen) for move, change in pairs]
        )
        step = -corrected_solve(slope, free, partial(scaling, frozen=frozen), rescale=True)
        gain = -float(step @ slope)
        calm = calm + 1 if gain <= tolerance(history[-1]) else 0
        if calm == 2 or not gain > 0:
            return Solution(point, Outcome.CONVERGED, here, history)
        for length in 0.3 ** np.arange(40):
            trial = point + length * step
            if lasso is not None:
                trial[(trial * signs < 0) & (lasso > 0)] = 0
            there = objective(trial, False)
            if total(trial, there.loss) <= history[-1] * (1 + 1e-15) + 1e-4 * slope @ (
                trial - point
            ):
                break
        else:
            return Solution(point, Outcome.CONVERGED if calm else Outcome.STALLED, here, history)
        pairs.append((trial - point, there.gradient - here.gradient))
        point, here = trial, there
        history.append(total(point, here.loss))
    return Solution(point, Outcome.OUT_OF_PASSES, here, history)
