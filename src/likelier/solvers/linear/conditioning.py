"""Mixed columns, for a fit in which the rows that matter make the terms nearly collinear."""

from functools import partial

import numpy as np

from likelier.arrays import Array
from likelier.solvers.linear.problem import Problem
from likelier.solvers.linear.rank import GRAM_INFLATION, qr_root
from likelier.solvers.triangles import Triangle, cholesky, invert


def is_sound(hessian: Array) -> bool:
    factor = cholesky(hessian)
    return factor is not None and all(factor.diagonal() ** 2 * GRAM_INFLATION > hessian.diagonal())


def reconditioned(problem: Problem, coef: Array, ridge: Array) -> Problem | None:
    """With a sound Hessian at `coef`, or `None` if no mixing could make it so."""
    root = qr_root(
        problem.designs, problem.columns, partial(problem.mean_curvature, problem.placed(coef))
    )
    root = Triangle.of(np.vstack([root, np.diag(np.sqrt(ridge))])).upper
    if not (np.abs(root.diagonal()) > 1e-14 * np.linalg.norm(root, axis=0)).all():
        return None
    return problem.conditioned(invert(root))
