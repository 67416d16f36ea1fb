"""A slower search for the priors' variances, for likelihoods that are far from any one quadratic.

Rare events in small groups are such, and so are amounts with long tails. This is BFGS on Laplace's
approximation itself, with the mode found afresh at each trial (Kristensen and others, 2016).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from likelier.arrays import Array, Mask
from likelier.linear.aliasing import pinned
from likelier.linear.covariance import covariance_of
from likelier.linear.firth import logdet_gradient
from likelier.linear.objective import Objective
from likelier.linear.penalty import Penalty
from likelier.linear.problem import Problem
from likelier.linear.variance_blocks import BlockMoments
from likelier.optimize.curvature import Curvature, Hessian, factorise
from likelier.optimize.newton import SUFFICIENT_DECREASE, Quadratic, Status, newton
from likelier.optimize.secant import Secant, corrected_solve

_SETTLED, _UNSEEN = 1e-8, 1e-4
"""Rises in log evidence: one too small to pursue, and one that the modes' rounding may hide."""
_LONGEST = 2.0
"""The most that one step may add to the log of an sd."""


@dataclass(frozen=True, eq=False)
class _Conditional:
    """An objective in which the `held` coordinates stay where they are."""

    objective: Objective
    held: Mask
    lasso = None

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        loss, gradient, whole = self.objective(point, hessian)
        whole = None if whole is None else pinned(whole, self.held)
        return Quadratic(loss, gradient * ~self.held, whole)


@dataclass(frozen=True, eq=False)
class _Laplace:
    """At one trial: the blocks' parameters, and then the coordinates that are `held`."""

    problem: Problem
    held: Mask
    """Those that are maximised with the variances, as lme4's fixed effects are."""
    trial: Array
    start: Array

    @cached_property
    def _parameters(self) -> list[Array]:
        ends = accumulate(block.n_parameters for block in self.problem.penalty.blocks)
        return np.split(self.trial, list(ends))

    @cached_property
    def penalty(self) -> Penalty:
        first = self.problem.penalty
        blocks = tuple(block.at(own) for block, own in zip(first.blocks, self._parameters))
        return replace(first, blocks=blocks, tilt=None)

    @cached_property
    def _objective(self) -> Objective:
        return Objective(self.problem.loss, self.penalty)

    @cached_property
    def point(self) -> Array:
        """NaN if there is no mode."""
        start, tol = self.start.copy(), self.problem.options.tol
        start[self.held] = self._parameters[-1]
        objective = _Conditional(self._objective, self.held)
        found = newton(objective, start, tolerance=lambda loss: tol * abs(loss), max_iter=100)
        return found.point if found.status is Status.CONVERGED else start * np.nan

    @cached_property
    def at_mode(self) -> Quadratic:
        return self._objective.evaluate(self.point, self.problem.outcome.reported_information)

    @cached_property
    def _hessian(self) -> Hessian:
        assert self.at_mode.hessian is not None
        return self.at_mode.hessian

    @cached_property
    def _integrated(self) -> Curvature:
        return factorise(pinned(self._hessian, self.held))

    @cached_property
    def _df(self) -> float:
        flat = int((~self.penalty.proper & ~self.held).sum())
        return max(self.problem.rows.target.repeats - flat, 1.0)

    @cached_property
    def _noise(self) -> float:
        return self.problem.options.dispersion or max(2 * self.at_mode.loss / self._df, 1e-300)

    @cached_property
    def cost(self) -> float:
        """Minus the log evidence, less a constant."""
        if np.isnan(self.point).any():
            return math.inf
        fit = 2 * self.at_mode.loss / self._noise + self._df * math.log(self._noise)
        return (fit + self._integrated.log_determinant - self.penalty.log_determinant) / 2

    @cached_property
    def gradient(self) -> Array:
        problem, root = self.problem, math.sqrt(self._noise)
        inverse = covariance_of(self._integrated, problem.coordinates)
        information, units = problem.outcome.reported_information, problem.null.scores_have_units
        slope = logdet_gradient(problem.row_loss, self.point, inverse, information, units) / 2
        # The mode follows the observed curvature, whichever the determinant is of.
        observed = self._hessian if problem.loss.canonical else self._objective(self.point, True)[2]
        assert observed is not None
        response, parts = factorise(pinned(observed, self.held)).solve(slope), []
        for first, block, own in zip(problem.penalty.blocks, self.penalty.blocks, self._parameters):
            at = block.indices
            moments = BlockMoments(self.point[at] / root, self._integrated.inverse_blocks(at))
            local = block.derivatives(moments)
            relative = local.gradient - np.tensordot(local.pushes, response[at], 2) * root
            parts.append(first.slope_at(own, relative))
        rest = self.at_mode.gradient / self._noise + slope - observed @ response
        return np.concatenate([*parts, rest[self.held]])

    @cached_property
    def _whole(self) -> Curvature:
        return factorise(self._hessian)

    def scaled(self, gradient: Array) -> Array:
        """By a rough inverse Hessian. A log sd's curvature is about twice its block's freedom."""
        count, pulls = len(gradient) - int(self.held.sum()), self.penalty.gradient(self.point)
        freedom = [
            np.full(block.n_parameters, np.vdot(pulls[block.indices], self.point[block.indices]))
            for block in self.penalty.blocks
        ]
        full = np.zeros(len(self.held))
        full[self.held] = gradient[count:]
        variances = gradient[:count] / (1 + 2 * np.concatenate(freedom) / self._noise)
        return np.append(variances, self._whole.solve(full)[self.held] * self._noise)

    def moved(self, step: Array) -> "_Laplace":
        return _Laplace(self.problem, self.held, self.trial + step, self.point)


def with_steady_variances(problem: Problem, point: Array) -> tuple[Problem, Array]:
    """The problem at the likeliest variances, and its mode."""
    count = sum(block.n_parameters for block in problem.penalty.blocks)
    held, secants = ~problem.penalty.tuned & problem.has_groups, list[Secant]()
    here = _Laplace(problem, held, np.append(np.zeros(count), point[held]), point)
    if here.cost == math.inf:
        return replace(problem, tuned=True, settled=False), point
    settled = False
    for _ in range(problem.options.max_iter):
        step = -corrected_solve(here.gradient, secants, here.scaled)
        if settled := (decrement := -float(step @ here.gradient)) < _SETTLED:
            break
        for length in 0.3 ** np.arange(12) / max(np.abs(step[:count]).max() / _LONGEST, 1):
            there = here.moved(length * step)
            if there.cost <= here.cost - SUFFICIENT_DECREASE * length * decrement:
                break
        else:
            settled = decrement < _UNSEEN
            break
        secants.append((there.trial - here.trial, there.gradient - here.gradient))
        here = there
    penalty = replace(here.penalty, tilt=-here.at_mode.gradient * held)
    return replace(problem, penalty=penalty, tuned=True, settled=settled), here.point
