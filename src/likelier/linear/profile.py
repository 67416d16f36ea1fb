"""Intervals whose ends lie where the likelihood, at its best over the other coefficients, has
fallen by a set amount. They follow a skewed likelihood, as Wald's cannot."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from likelier.arrays import Array, Index
from likelier.errors import DataError, warn
from likelier.linear.driver import Solved
from likelier.optimize.curvature import MOST_DENSE, Curvature, factorise
from likelier.optimize.newton import Quadratic

_SHORT_STEP = 2e-4
"""In sds. What is then left of an end's error is about the square of this."""
_MOST_STEPS, _MOST_HALVINGS = 200, 40
_QUICK = 0.3
"""While each step is below this share of the last, the Hessian in hand is good enough."""


@dataclass(frozen=True, eq=False)
class Profile:
    """Of the likelihood, times any prior. Variances, and a family's shape, stay as estimated."""

    solved: Solved
    dispersion: float

    @cached_property
    def _mode(self) -> tuple[Quadratic, Curvature]:
        found = self.solved.problem.objective(self.solved.found.point, True)
        assert found.hessian is not None
        return found, factorise(found.hessian)

    def ends(
        self, outputs: Index, columns: Index, estimates: Array, errors: Array, level: float
    ) -> Array:
        """2 × outputs × columns, about the fit's own `estimates`."""
        if estimates.size > MOST_DENSE:
            raise DataError(
                f"Profile intervals refit the model for each coefficient, and {estimates.size:,} "
                "are too many. Leave `intervals` out."
            )
        problem, point = self.solved.problem, self.solved.found.point
        rise = self.dispersion * special.chdtri(1, 1 - level) / 2
        coef, ends = problem.own_coef(point), np.full((2, *estimates.shape), np.nan)
        for k, j in np.argwhere(np.isfinite(estimates + errors)):
            picker = np.zeros(coef.shape)
            picker[outputs[k], columns[j]] = 1
            # The intercept is reported at zero, and held at the numbers' means.
            picker[outputs[k]] -= problem.rows.terms.centre * (columns[j] == 0)
            if abs(np.vdot(picker, coef) - estimates[k, j]) > errors[k, j]:
                raise DataError("These rows give other coefficients. Pass the training table.")
            unmixing = problem.rows.unmixing
            axis = problem.coordinates.gradient(picker if unmixing is None else picker @ unmixing)
            reach = [-self._reach(-axis, rise), self._reach(axis, rise)]
            ends[:, k, j] = estimates[k, j] + np.array(reach)
            if np.isnan(reach).any():
                warn("Some ends of the profile intervals could not be found, and are left empty.")
        return ends

    def _reach(self, axis: Array, rise: float) -> float:
        """How far `axis @ point` can grow before the objective must rise by this much.

        Each step solves that problem for the objective's quadratic expansion, after Venzon and
        Moolgavkar (1988).
        """
        objective, start = self.solved.problem.objective, self.solved.found.point
        (here, curvature), point, before = self._mode, start, math.inf
        hessian, goal = here.hessian, here.loss + rise
        for _ in range(_MOST_STEPS):
            downhill, along = curvature.solve(-here.gradient), curvature.solve(axis)
            room = goal - (here.loss + float(downhill @ here.gradient) / 2)
            step = downhill + along * math.sqrt(2 * max(room, 0) / (along @ axis))
            assert hessian is not None
            size = math.sqrt(max(float(step @ (hessian @ step)), 0) / self.dispersion)
            if size < _SHORT_STEP and room > 0:
                return float(axis @ (point + step - start))
            exact = size > _QUICK * before
            for _ in range(_MOST_HALVINGS):
                there = objective(point + step, exact)
                if there.loss < max(here.loss, goal + rise):
                    break
                step, exact = step / 2, True
            else:
                break
            point, here, before = point + step, there, size
            if there.hessian is not None:
                hessian, curvature = there.hessian, factorise(there.hessian)
        return math.nan
