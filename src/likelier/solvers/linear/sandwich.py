"""Covariances that hold whatever the true variance is (MacKinnon and White, 1985)."""

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.design import Design
from likelier.distributions.likelihoods import Curvature, output_pairs
from likelier.errors import DataError
from likelier.solvers.linear.problem import Problem, ScoreCovariance, pair_matrices


def sandwich(problem: Problem, coef: Array, root: Array, *, jackknife: bool) -> Array:
    """The M for which root M root' is HC0, or with `jackknife` HC3.

    `root` root' is the inverse information at dispersion 1.
    """
    placed, covariance = problem.placed(coef), ScoreCovariance.of(problem, root)
    first, second = output_pairs(problem.outputs)

    def meat(design: Design) -> Array:
        _, slope, curvature = problem.row_terms(design, placed, Curvature.EXPECTED)
        # A repeated row is several observations; a precise one is a single, stronger one.
        strength = design.fit_weight / design.weight
        slope = slope * strength
        if jackknife:
            leverage = pair_matrices(curvature * strength, problem.outputs) @ covariance(design)
            rest = np.eye(problem.outputs) - leverage
            if (alone := np.linalg.det(rest) < 1e-10).any():
                row = design.where(int(alone.argmax()))
                raise DataError(f"HC3 is not defined: {row} alone settles a coefficient. Use HC0.")
            slope = np.linalg.solve(rest, slope.T[..., None])[..., 0].T
        return design.grams(slope[first] * slope[second] * design.weight)

    return root.T @ problem.assemble(problem.designs.reduce(meat)) @ root
