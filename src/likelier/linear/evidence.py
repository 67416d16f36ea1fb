"""The strengths of normal priors that maximise the marginal likelihood, as REML does.

The likelihood comes as a quadratic, so this makes no pass over the rows. Newton's method works on
relative changes of each prior's sd where that should fall, and of its inverse where it should rise.
A variance of zero or of infinity is then an ordinary minimum.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from likelier.arrays import Array
from likelier.linear.penalty import Penalty
from likelier.linear.variance_blocks import BlockMoments
from likelier.optimize.curvature import Curvature, factorise, plus
from likelier.optimize.newton import Quadratic

_SETTLED = 1e-10
"""The rise in log evidence still to be had at the end. It leaves an sd 1e-5 of its own error."""
_ROUNDING = 1e-12
"""Of the log evidence, relative to its size."""
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Evidence:
    """Under one penalty, with the likelihood expanded about `about`."""

    expansion: Quadratic
    about: Array
    penalty: Penalty
    dispersion: float | None
    """`None` if it is integrated out."""
    rows: float

    @cached_property
    def curvature(self) -> Curvature:
        assert self.expansion.hessian is not None
        return factorise(plus(self.expansion.hessian, self.penalty.precision))

    @cached_property
    def mode(self) -> Array:
        slope = self.expansion.gradient + self.penalty.gradient(self.about)
        return self.about - self.curvature.solve(slope)

    @cached_property
    def _df(self) -> float:
        return max(self.rows - (~self.penalty.proper).sum(), 1.0)

    @cached_property
    def _misfit(self) -> float:
        """The deviance plus twice the penalty."""
        (loss, gradient, hessian), step = self.expansion, self.mode - self.about
        assert hessian is not None
        deviance = max(float(2 * loss + step @ (2 * gradient + hessian @ step)), 1e-15 * loss)
        return max(deviance + float(self.mode @ self.penalty.gradient(self.mode)), 1e-300)

    @cached_property
    def _noise(self) -> float:
        return self.dispersion or self._misfit / self._df

    @cached_property
    def cost(self) -> float:
        """Minus the log evidence, less a constant."""
        known = self.dispersion
        fit = self._misfit / known if known else self._df * math.log(self._misfit)
        return (fit + self.curvature.log_determinant - self.penalty.log_determinant) / 2

    @cached_property
    def _moments(self) -> list[BlockMoments]:
        scaled = self.mode / math.sqrt(self._noise)
        return [
            BlockMoments(scaled[block.indices], self.curvature.inverse_blocks(block.indices))
            for block in self.penalty.blocks
        ]

    @cached_property
    def _spans(self) -> list[slice]:
        ends = [0, *accumulate(block.n_parameters for block in self.penalty.blocks)]
        return list(map(slice, ends, ends[1:]))

    def moved(self, step: Array) -> "Evidence":
        blocks = tuple(b.moved(step[span]) for b, span in zip(self.penalty.blocks, self._spans))
        return replace(self, penalty=replace(self.penalty, blocks=blocks))

    def newton_step(self) -> tuple[Array, float]:
        """With its decrement."""
        count, size = self._spans[-1].stop, len(self.mode)
        gradient, hessian = np.zeros(count), np.zeros((count, count))
        pushes, diagonals = np.zeros((2, count, size))
        for block, moments, span in zip(self.penalty.blocks, self._moments, self._spans):
            parts = block.derivatives(moments)
            gradient[span], hessian[span, span] = parts.gradient, parts.second
            pushes[span, block.indices] = parts.pushes
            if parts.diagonals is not None:
                diagonals[span, block.indices[:, 0]] = parts.diagonals
        # This is the average information, which also stands in for the expected one.
        average = pushes @ self.penalty.solve(pushes.T) - pushes @ self.curvature.solve(pushes.T)
        expected = average
        if (inverse := self.curvature.inverse) is not None:
            shrinkage = plus(-inverse, self.penalty.solve(np.ones((size, 1)))[:, 0])
            exact = diagonals.any(axis=1)
            expected = np.where(
                exact & exact[:, None], diagonals @ shrinkage**2 @ diagonals.T, average
            )
        hessian += average - expected / 2
        if self.dispersion is None:
            along = pushes @ self.mode / math.sqrt(self._noise)
            hessian -= np.outer(along, along) / (2 * self._df)
        unit = np.sqrt(np.abs(hessian.diagonal()) + np.abs(gradient) + 1e-300)
        spread, axes = np.linalg.eigh(hessian / np.outer(unit, unit))
        step = -axes @ (gradient / unit @ axes / np.maximum(np.abs(spread), 1e-6)) / unit
        return step, -float(step @ gradient)


def likeliest_variances(start: Evidence) -> Evidence | None:
    """`None` if the start's variances are already the likeliest."""
    here = start
    for _ in range(_MOST_STEPS):
        step, decrement = here.newton_step()
        if decrement < _SETTLED:
            break
        # A step that promises less than the evidence's rounding cannot be checked.
        slack = _ROUNDING * abs(here.cost)
        trials = (here.moved(length * step) for length in 0.3 ** np.arange(8))
        if (trial := next((t for t in trials if t.cost < here.cost + slack), here)) is here:
            break
        if (gained := here.cost - (here := trial).cost) < slack and gained < decrement / 10:
            return None if start.cost - here.cost < 2 * slack else here
    return None if here is start else here
