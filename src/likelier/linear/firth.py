"""Jeffreys's prior, which adds half the log-determinant of the information (Firth, 1993)."""

from dataclasses import dataclass

import numpy as np

from likelier.arrays import Array
from likelier.linear.covariance import Covariance, covariance_of
from likelier.linear.objective import RowLoss
from likelier.optimize.curvature import factorise, is_positive_definite
from likelier.optimize.newton import Quadratic
from likelier.outcomes.outcome import Information, output_pairs
from likelier.terms.design import Design


@dataclass(frozen=True, eq=False)
class Firth:
    """A loss whose Hessian is the information, which leaves out the prior's own curvature."""

    loss: RowLoss
    dispersion: float
    scores_have_units: bool
    canonical = True

    def __call__(self, point: Array, information: Information) -> Quadratic:
        loss, gradient, hessian = self.loss(point, Information.EXPECTED)
        assert hessian is not None
        if not np.isfinite(loss) or not is_positive_definite(hessian):
            return Quadratic(np.inf, gradient, hessian)
        curvature = factorise(hessian)
        covariance = covariance_of(curvature, self.loss.coordinates)
        slope = logdet_gradient(
            self.loss, point, covariance, Information.EXPECTED, self.scores_have_units
        )
        return Quadratic(
            loss - 0.5 * self.dispersion * curvature.log_determinant,
            gradient - 0.5 * self.dispersion * slope,
            None if information is Information.NONE else hessian,
        )


def logdet_gradient(
    loss: RowLoss, point: Array, inverse: Covariance, information: Information, relative: bool
) -> Array:
    """The gradient of the log-determinant of a Hessian, given its `inverse`.

    Third derivatives are difference quotients, whose step is `relative` where scores have units.
    """
    coef, derivatives = loss.coordinates.coef(point), loss.likelihood.derivatives
    first, second = output_pairs(len(coef))

    def summarize(design: Design) -> Array:
        leverage = (inverse.of_scores(design)[:, first, second] * np.where(first == second, 1, 2)).T
        eta = design.offset_scores(coef)
        step = 1e-5 * (np.abs(eta[0]) + 1e-300 if relative else 1.0)
        slopes = []
        for axis in np.eye(len(coef))[:, :, None]:
            up, down = (
                derivatives(design.target, eta + s * axis, information) for s in (step, -step)
            )
            slopes.append(((up.second - down.second) * leverage).sum(axis=0))
        return design.project(design.weighted(np.array(slopes) / (2 * step)))

    with np.errstate(all="ignore"):
        return loss.coordinates.gradient(loss.designs.reduce(summarize))
