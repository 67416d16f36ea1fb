"""Coordinate descent on a quadratic with an L1 penalty."""

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import kernel


@kernel
def sweep(hessian: Array, slope: Array, penalty: Array, point: Array, most: int) -> bool:
    """Update `point` and its gradient, `slope`, until a sweep changes no sign, or `most` times.

    Returns whether the first sweep changed no sign.
    """
    for done in range(most):
        changed = False
        for j in range(len(point)):
            unpenalised = hessian[j, j] * point[j] - slope[j]
            if abs(unpenalised) < penalty[j]:
                value = 0.0
            elif hessian[j, j] > 0:
                value = (unpenalised - np.sign(unpenalised) * penalty[j]) / hessian[j, j]
            else:
                continue
            if value != point[j]:
                changed |= penalty[j] > 0 and np.sign(value) != np.sign(point[j])
                move, point[j] = value - point[j], value
                for i in range(len(point)):
                    slope[i] += move * hessian[j, i]
        if not changed:
            return done == 0
    return False
