"""Limited-memory BFGS for models too wide for a Hessian, with orthant steps for an L1 penalty."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from likelier.arrays import Array
from likelier.linear.objective import Objective, RowLoss
from likelier.linear.penalty import Penalty
from likelier.optimize.newton import SUFFICIENT_DECREASE, Solution, Status
from likelier.optimize.secant import Secant, corrected_solve
from likelier.terms.design import Design

_MEMORY = 8
"""The recent moves that correct the scaling."""
_RESCALE_AT = [4 << doublings for doublings in range(10)]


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
        spread = np.maximum(squares - self._means * sums, 1e-10 * squares)
        self.curvature = np.maximum(spread + coordinates.as_grid(penalty.diagonal), least)
        self._inverse = 1 / np.where(self.curvature > 0, self.curvature, np.inf)

    def __call__(self, gradient: Array, frozen: Array | None) -> Array:
        rows = self._coordinates.as_grid(gradient)
        step = (rows - rows[:, :1] * self._means) * self._inverse
        if frozen is not None:
            step[self._coordinates.as_grid(frozen) != 0] = 0
        step[:, 0] -= step @ self._means
        return self._coordinates.flat(step)


def lbfgs(
    loss: RowLoss,
    penalty: Penalty,
    point: Array,
    *,
    tolerance: Callable[[float], float],
    max_iter: int,
) -> Solution:
    """Stop when two decrements in a row, as recent gradients estimate them, are negligible."""
    lasso = (objective := Objective(loss, penalty)).lasso

    def total(at: Array, smooth: float) -> float:
        return smooth if lasso is None else smooth + float(lasso @ np.abs(at))

    here, scaling = objective(point, False), _Scaling(loss, penalty, point)
    history, calm = [total(point, here.loss)], 0
    pairs: deque[Secant] = deque(maxlen=_MEMORY)
    for done in range(max_iter):
        if done in _RESCALE_AT:
            # A rare level that has overshot has no curvature, and would take an endless step.
            scaling = _Scaling(loss, penalty, point, 0.3 * scaling.curvature)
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
        decrement = -float(step @ slope)
        calm = calm + 1 if decrement <= tolerance(history[-1]) else 0
        if calm == 2 or not decrement > 0:
            return Solution(point, Status.CONVERGED, here, history)
        for length in 0.3 ** np.arange(40):
            trial = point + length * step
            if lasso is not None:
                trial[(trial * signs < 0) & (lasso > 0)] = 0
            there = objective(trial, False)
            if total(trial, there.loss) <= history[-1] * (
                1 + 1e-15
            ) + SUFFICIENT_DECREASE * slope @ (trial - point):
                break
        else:
            return Solution(point, Status.CONVERGED if calm else Status.STALLED, here, history)
        pairs.append((trial - point, there.gradient - here.gradient))
        point, here = trial, there
        history.append(total(point, here.loss))
    return Solution(point, Status.OUT_OF_PASSES, here, history)
