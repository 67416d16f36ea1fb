"""The strengths of normal priors that maximise the marginal likelihood, as REML does.

The likelihood comes as a quadratic, so this makes no pass over the rows. Newton's method works on
relative changes of each prior's sd where that should fall, and of its inverse where it should rise.
A variance of zero or of infinity is then an ordinary minimum. From afar it would overshoot, so
the first steps are those of Fellner and Schall (Wood and Fasiolo, 2017).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from likelier.arrays import Array
from likelier.linear.aliasing import pinned
from likelier.linear.penalty import Penalty
from likelier.linear.variance_blocks import BlockMoments
from likelier.optimize.curvature import Curvature, Hessian, factorise
from likelier.optimize.newton import Quadratic

_SETTLED = 1e-10
"""The rise in log evidence still to be had at the end. It leaves an sd 1e-5 of its own error."""
_ROUNDING = 1e-12
"""Of the log evidence, relative to its size."""
_MOST_STEPS = 100
_SMALL_BLOCK = 150
"""Coordinates whose square of a sparse inverse costs little beside a factorisation."""
_ROUGHLY = 0.05
"""The share of its first decrement, or of `_FAR`, at which a search that is not thorough ends."""
_NEAR, _FAR = 1.0, 10.0
"""Rises in log evidence within which it is about quadratic, and past which it is not at all."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Under one penalty, with the likelihood expanded about `about`."""

    expansion: Quadratic
    about: Array
    penalty: Penalty
    dispersion: float | None
    """`None` if it is integrated out."""
    rows: float
    logdet_slope: Array | None = None
    """If only the tuned coordinates are integrated out: the gradient, in the coefficients, of half
    the log-determinant of their Hessian."""

    def with_slope(self, logdet_slope: Array) -> "Evidence":
        sloped = replace(self, logdet_slope=logdet_slope)
        sloped.__dict__.update(hessian=self.hessian, integrated=self.integrated)
        return sloped

    @cached_property
    def hessian(self) -> Hessian:
        assert self.expansion.hessian is not None
        return self.penalty.added_to(self.expansion.hessian)

    @cached_property
    def curvature(self) -> Curvature:
        return factorise(self.hessian)

    @cached_property
    def integrated(self) -> Curvature:
        """Of the coordinates that are integrated out."""
        if self.logdet_slope is None:
            return self.curvature
        return factorise(pinned(self.hessian, ~self.penalty.tuned))

    @cached_property
    def _response(self) -> Array:
        """How fast the log-determinant falls as the integrated coordinates are pushed."""
        assert self.logdet_slope is not None
        return self.integrated.solve(self.logdet_slope) * self.penalty.tuned

    @cached_property
    def tilt(self) -> Array | None:
        """The log-determinant's slope in the other coordinates, as the integrated ones follow."""
        if self.logdet_slope is None:
            return None
        noise = self.dispersion or self._misfit_at(self.about) / self._df
        return noise * (self.logdet_slope - self.hessian @ self._response) * ~self.penalty.tuned

    @cached_property
    def mode(self) -> Array:
        slope = self.expansion.gradient + self.penalty.gradient(self.about)
        return self.about - self.curvature.solve(slope if self.tilt is None else slope + self.tilt)

    @cached_property
    def _df(self) -> float:
        flat = (~self.penalty.proper).sum() if self.logdet_slope is None else 0
        return max(self.rows - flat, 1.0)

    def _misfit_at(self, point: Array) -> float:
        """The deviance plus twice the penalty."""
        (loss, gradient, hessian), step = self.expansion, point - self.about
        assert hessian is not None
        deviance = 2 * loss + step @ (2 * gradient + hessian @ step)
        misfit = float(deviance + point @ self.penalty.gradient(point))
        return misfit if self.dispersion else max(misfit, 1e-15 * loss, 1e-300)

    @cached_property
    def _misfit(self) -> float:
        return self._misfit_at(self.mode)

    @cached_property
    def noise(self) -> float:
        return self.dispersion or self._misfit / self._df

    @cached_property
    def cost(self) -> float:
        """Minus the log evidence, less a constant."""
        known = self.dispersion
        fit = self._misfit / known if known else self._df * math.log(self._misfit)
        cost = (fit + self.integrated.log_determinant - self.penalty.log_determinant) / 2
        return (
            cost
            if self.logdet_slope is None
            else cost + float(self.logdet_slope @ (self.mode - self.about))
        )

    @cached_property
    def _moments(self) -> list[BlockMoments]:
        """The log-determinant's slope acts on the variances as a shift of the mean would."""
        scale, found = math.sqrt(self.noise), []
        for block in self.penalty.blocks:
            mean = self.mode[block.indices] / scale
            covariance = self.integrated.inverse_blocks(block.indices)
            if self.logdet_slope is not None:
                shift = self._response[block.indices] * scale
                mean, covariance = mean - shift, covariance - shift[:, :, None] * shift[:, None]
            found.append(BlockMoments(mean, covariance))
        return found

    @cached_property
    def _spans(self) -> list[slice]:
        ends = [0, *accumulate(block.n_parameters for block in self.penalty.blocks)]
        return list(map(slice, ends, ends[1:]))

    def moved(self, step: Array) -> "Evidence":
        blocks = tuple(b.moved(step[span]) for b, span in zip(self.penalty.blocks, self._spans))
        return replace(self, penalty=replace(self.penalty, blocks=blocks))

    @cached_property
    def _derivatives(self) -> tuple[Array, Array, Array, Array]:
        """The fields of `BlockDerivatives`, over all the parameters and coordinates."""
        count, size = self._spans[-1].stop, len(self.mode)
        gradient, hessian = np.zeros(count), np.zeros((count, count))
        pushes, diagonals = np.zeros((2, count, size))
        for block, moments, span in zip(self.penalty.blocks, self._moments, self._spans):
            parts = block.derivatives(moments)
            gradient[span], hessian[span, span] = parts.gradient, parts.second
            pushes[span, block.indices] = parts.pushes
            if parts.diagonals is not None:
                diagonals[span, block.indices[:, 0]] = parts.diagonals
        return gradient, hessian, pushes, diagonals

    def fellner_schall_step(self) -> tuple[Array, float]:
        """Each variance becomes its coordinates' squares over their effective number. With the fall
        in cost that the slope promises. Correlated coordinates are left to Newton's steps."""
        gradient, _, pushes, diagonals = self._derivatives
        squares = -pushes @ self.mode / (2 * math.sqrt(self.noise))
        moving = diagonals.any(axis=1) & (squares > 0) & (squares + gradient > 0)
        factors = np.ones(len(gradient))
        factors[moving] = np.sqrt(squares[moving] / (squares + gradient)[moving])
        step = np.where(factors < 1, factors - 1, 1 - 1 / factors)
        return step, -float(step @ gradient)

    def _expected_information(self, diagonals: Array, average: Array) -> Array:
        """The `average` information stands in for it where a block is correlated, or is too large
        for its part of the inverse to be formed. The two are alike in a large block."""
        inverse, sizes = self.integrated.inverse, np.count_nonzero(diagonals, axis=1)
        exact = (sizes > 0) & (inverse is not None or sizes <= _SMALL_BLOCK)
        if not len(places := np.flatnonzero(diagonals[exact].any(axis=0))):
            return average
        if inverse is None:
            inverse = self.integrated.inverse_blocks(places[None])[0]
        else:
            inverse = inverse[places][:, places]
        shrinkage, own = np.diag(1 / self.penalty.diagonal[places]) - inverse, diagonals[:, places]
        return np.where(exact & exact[:, None], own @ shrinkage**2 @ own.T, average)

    def newton_step(self) -> tuple[Array, float]:
        """With its decrement."""
        gradient, hessian, pushes, diagonals = self._derivatives
        average = pushes @ self.penalty.solve(pushes.T) - pushes @ self.curvature.solve(pushes.T)
        hessian = hessian + average - self._expected_information(diagonals, average) / 2
        if self.dispersion is None:
            along = pushes @ self.mode / math.sqrt(self.noise)
            hessian -= np.outer(along, along) / (2 * self._df)
        unit = np.sqrt(np.abs(hessian.diagonal()) + np.abs(gradient) + 1e-300)
        spread, axes = np.linalg.eigh(hessian / np.outer(unit, unit))
        step = -axes @ (gradient / unit @ axes / np.maximum(np.abs(spread), 1e-6)) / unit
        return step, -float(step @ gradient)


def _approached(here: Evidence) -> Evidence:
    for _ in range(_MOST_STEPS):
        step, promise = here.fellner_schall_step()
        if promise < _NEAR or not (trial := here.moved(step)).cost < here.cost:
            break
        here = trial
    return here


def likeliest_variances(start: Evidence, *, thorough: bool) -> Evidence:
    """Unless `thorough`, it stops after most of the rise, since the expansion will change."""
    here, enough = _approached(start), _SETTLED
    for _ in range(_MOST_STEPS):
        step, decrement = here.newton_step()
        if decrement < enough:
            break
        enough = enough if thorough else max(enough, _ROUGHLY * min(decrement, _FAR))
        # A step that promises less than the evidence's rounding cannot be checked.
        slack = _ROUNDING * abs(here.cost)
        trials = (here.moved(length * step) for length in 0.3 ** np.arange(8))
        trial = next((each for each in trials if each.cost < here.cost + slack), here)
        gained, here = here.cost - trial.cost, trial
        # So near the top that the step was as good as exact, a further one would only confirm it.
        if (
            decrement < slack
            or gained < min(slack, decrement / 10)
            or (not thorough and decrement < 0.1)
        ):
            break
    return here
