"""A prior's part in the objective, which is half the deviance plus a penalty."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.distributions.likelihoods import Curvature
from likelier.solvers.linear.problem import Surface
from likelier.solvers.newton import Quadratic
from likelier.solvers.triangles import cholesky


class Penalty(NamedTuple):
    """ridge b² / 2 + lasso |b|, with one weight of each kind for each term."""

    ridge: Array
    lasso: Array

    def as_normal(self, dispersion: float) -> Self:
        """With each Laplace prior replaced by the normal that has its variance."""
        return type(self)(self.ridge + self.lasso**2 / (2 * dispersion), np.zeros_like(self.lasso))


def class_coupling(outputs: int) -> Array:
    """The precision of contrasts between classes that each have the same independent prior.

    It makes a softmax's fit the same whichever class is the baseline.
    """
    return np.eye(outputs) - (outputs > 1) / (outputs + 1)


@dataclass(frozen=True, eq=False)
class Penalised:
    """What Newton's method minimises. Its points are flat."""

    surface: Surface
    penalty: Penalty

    @cached_property
    def lasso(self) -> Array | None:
        weights = self.penalty.lasso
        return np.tile(weights, self._rows) if weights.any() else None

    @cached_property
    def _lift(self) -> Array | None:
        """An L1 penalty treats classes alike only if each has coefficients, the baseline too."""
        outputs = self.surface.outputs
        if outputs == 1 or not self.penalty.lasso.any():
            return None
        return np.column_stack([-np.ones(outputs), np.eye(outputs)])

    @cached_property
    def _rows(self) -> int:
        return self.surface.outputs + (self._lift is not None)

    @cached_property
    def _coupling(self) -> Array:
        return class_coupling(self._rows) if self._lift is None else np.eye(self._rows)

    @cached_property
    def _shrinks(self) -> bool:
        return bool(self.penalty.ridge.any())

    @cached_property
    def precision(self) -> Array:
        ridge, basis = self.penalty.ridge, self.surface.basis
        each = np.diag(ridge) if basis is None else basis.T * ridge @ basis
        return each if self._rows == 1 else np.kron(self._coupling, each)

    def point_of(self, coef: Array) -> Array:
        """From the terms' coefficients, outputs × terms."""
        if self.surface.basis is not None:
            coef = np.linalg.solve(self.surface.basis, coef.T).T
        if self._lift is not None:
            coef = np.vstack([np.zeros_like(coef[:1]), coef])
            coef = coef - np.median(coef, axis=0)
        return coef.ravel()

    def surface_coef(self, point: Array) -> Array:
        rows = point.reshape(self._rows, -1)
        return rows if self._lift is None else self._lift @ rows

    def coef_of(self, point: Array) -> Array:
        coef, basis = self.surface_coef(point), self.surface.basis
        return coef if basis is None else coef @ basis.T

    def pull(self, point: Array) -> Array:
        """The ridge's gradient."""
        if self.surface.basis is not None:
            return self.precision @ point
        return (self._coupling @ point.reshape(self._rows, -1) * self.penalty.ridge).ravel()

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        found = self.evaluate(point, Curvature.OBSERVED if hessian else Curvature.NONE)
        if found.hessian is None or self.surface.canonical or not np.isfinite(found.loss):
            return found
        # Far from the optimum the observed curvature may be negative, but the expected never is.
        convex = cholesky(found.hessian) is not None
        return found if convex else self.evaluate(point, Curvature.EXPECTED)

    def evaluate(self, point: Array, curvature: Curvature) -> Quadratic:
        loss, gradient, hessian = self.surface.evaluate(self.surface_coef(point), curvature)
        if (lift := self._lift) is not None:
            gradient = lift.T @ gradient
            if hessian is not None:
                flat = np.kron(lift, np.eye(len(self.penalty.ridge)))
                hessian = flat.T @ hessian @ flat
                # Adding one number to every class's coefficient changes nothing; this fixes it.
                hessian[np.diag_indices_from(hessian)] *= 1 + 1e-9
        if not self._shrinks:
            return Quadratic(loss, gradient.ravel(), hessian)
        pull = self.pull(point)
        hessian = None if hessian is None else hessian + self.precision
        return Quadratic(loss + 0.5 * float(pull @ point), gradient.ravel() + pull, hessian)

    def point_root(self, root: Array, dispersion: float) -> Array:
        """A root of the points' covariance, from the coefficients', outputs × terms × rank."""
        if self._lift is None:
            return root.reshape(-1, root.shape[-1])
        lifted = np.tensordot(np.linalg.pinv(self._lift), root, 1).reshape(-1, root.shape[-1])
        # The data say nothing of a shift common to all classes, so it spreads as its prior does.
        ridge = self.penalty.as_normal(dispersion).ridge * self._rows
        common = np.diag(np.sqrt(dispersion / np.where(ridge > 0, ridge, np.inf)))
        return np.hstack([lifted, np.tile(common, (self._rows, 1))])
