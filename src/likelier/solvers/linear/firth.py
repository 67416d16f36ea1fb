"""Jeffreys's prior, which adds half the log-determinant of the information (Firth, 1993)."""

from dataclasses import dataclass

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.distributions.likelihoods import Curvature, output_pairs
from likelier.solvers.linear.problem import Problem, ScoreCovariance
from likelier.solvers.newton import Quadratic
from likelier.solvers.triangles import cholesky, invert


@dataclass(frozen=True, eq=False)
class Firth:
    """A surface. Its Hessian is the information, which leaves out the prior's own curvature."""

    problem: Problem
    dispersion: float
    relative_step: bool
    """Whether scores have units, so that a difference quotient must scale with them."""
    canonical = True

    @property
    def outputs(self) -> int:
        return self.problem.outputs

    @property
    def basis(self) -> Array | None:
        return self.problem.basis

    def evaluate(self, coef: Array, curvature: Curvature) -> Quadratic:
        problem = self.problem
        loss, gradient, information = problem.evaluate(coef, Curvature.EXPECTED)
        assert information is not None
        if not np.isfinite(loss) or (factor := cholesky(information)) is None:
            return Quadratic(np.inf, gradient, information)
        placed, covariance = problem.placed(coef), ScoreCovariance.of(problem, invert(factor))
        with np.errstate(all="ignore"):
            rise = problem.designs.reduce(lambda d: self._rise(d, placed, covariance(d)))
        return Quadratic(
            loss - self.dispersion * float(np.log(factor.diagonal()).sum()),
            gradient - 0.5 * self.dispersion * rise[:, problem.columns],
            None if curvature is Curvature.NONE else information,
        )

    def _rise(self, design: Design, placed: Array, covariance: Array) -> Array:
        """A block's part in the gradient of the log-determinant."""
        first, second = output_pairs(self.outputs)
        leverage = (covariance[:, first, second] * np.where(first == second, 1, 2)).T
        eta, terms = design.offset_scores(placed), self.problem.likelihood.terms
        step = 1e-5 * (np.abs(eta[0]) + 1e-300 if self.relative_step else 1.0)
        slopes = []
        for axis in np.eye(self.outputs)[:, :, None]:
            up, down = (
                terms(design.target, eta + s * axis, Curvature.EXPECTED) for s in (step, -step)
            )
            slopes.append((np.subtract(up.curvature, down.curvature) * leverage).sum(axis=0))
        return design.project(design.weighted(np.array(slopes) / (2 * step)))
