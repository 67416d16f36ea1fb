"""The exact minimum of a quadratic plus an L1 penalty."""

import numpy as np

from likelier.arrays import Array
from likelier.kernels.descent import sweep
from likelier.optimize.triangles import damped_cholesky, solve_with


def lasso_step(hessian: Array, gradient: Array, penalty: Array, point: Array) -> Array:
    """The step d that minimises gradient'd + d' hessian d / 2 + penalty' |point + d|.

    Coordinate descent finds the signs, and is slow only to finish; a linear solve on the non-zero
    coordinates finishes exactly. Each checks the other.
    """
    hessian = np.ascontiguousarray(hessian)
    moved, slope, shrunk = point.copy(), gradient.copy(), penalty > 0
    # From zero, easing the penalty in keeps the support small, and so its Hessian invertible.
    excess = 1.0 if point[shrunk].any() else max(np.abs(slope[shrunk] / penalty[shrunk]).max(), 1)
    for factor in np.geomspace(excess, 1, 2 + int(np.log2(excess)))[1:]:
        solved = False
        for _ in range(100 + 2 * len(point)):
            if sweep(hessian, slope, factor * penalty, moved, 10) and solved:
                break
            solved = False
            while not solved:
                solved = _solve_on_support(hessian, slope, factor * penalty, moved)
                changed = np.flatnonzero(moved != point)
                slope = gradient + (moved - point)[changed] @ hessian[changed]
    return moved - point


def _solve_on_support(hessian: Array, slope: Array, penalty: Array, point: Array) -> bool:
    """Move toward the minimum for these signs, and say whether none changed on the way."""
    support = np.flatnonzero((point != 0) | (penalty == 0))
    if not support.size:
        return True
    start = point[support]
    factor = damped_cholesky(hessian[support[:, None], support])
    step = -solve_with(factor, slope[support] + penalty[support] * np.sign(start))
    crossing = np.flatnonzero((penalty[support] > 0) & (start * (start + step) < 0))
    if not crossing.size:
        point[support] += step
        return True
    reach = -start[crossing] / step[crossing]
    point[support] += reach.min() * step
    point[support[crossing[reach.argmin()]]] = 0
    return False
