"""The evidence for each variance that a term's prior might have, and the variance that follows.

As in `auto/term_variances.py`, `x` is a prior variance times the information about a coefficient.
"""

import math

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, inlined_kernel

USUAL_SMOOTHNESS, _SMOOTHNESS_SD = 0.2, 0.3


@inlined_kernel
def _log_factor(x: Array, squared_z: Array, start: int, stop: int, variance: float) -> float:
    total, product = 0.0, 1.0
    for c in range(np.uint64(start), np.uint64(stop)):
        total += squared_z[c] * variance * x[c] / (1 + variance * x[c])
        # One log serves for many columns, as long as their product does not overflow.
        product *= 1 + variance * x[c]
        if product > 1e200:
            total, product = total - math.log(product), 1.0
    return (total - math.log(product)) / 2


@bare_kernel
def fill_log_factors(x: Array, squared_z: Array, starts: Index, grid: Array, out: Array) -> None:
    """Fill `out`, terms × grid, with log Bayes factors against a variance of zero.

    Each term has a stretch of unrelated columns, whose `x` is for a variance of 1.
    """
    for k in range(len(out)):
        for g in range(len(grid)):
            out[k, g] = _log_factor(x, squared_z, starts[k], starts[k + 1], grid[g])


@bare_kernel
def average_variance(
    information: Array, squared_z: Array, grid: Array, prior: Array, likelihood: Array
) -> float:
    """The one variance that shrinks a term as its whole posterior on the `grid` would.

    It fills the `likelihood`, with a largest of 1.
    """
    top = weighted = total = 0.0
    for g in range(len(grid)):
        likelihood[g] = _log_factor(information, squared_z, 0, len(information), grid[g])
        top = max(top, likelihood[g])
    for g in range(len(grid)):
        likelihood[g] = math.exp(max(likelihood[g] - top, -600.0))
        for own in information:
            weight = likelihood[g] * prior[g] * own / (1 + grid[g] * own)
            weighted, total = weighted + weight * grid[g], total + weight
    return weighted / total


@bare_kernel
def revise_smoothness(
    shrinkage: Array, squares: Array, log_decay: Array, smoothness: float
) -> tuple[float, float]:
    """One step towards a term's likeliest smoothness, and the factor on its variance that keeps
    its degrees of freedom. `squares` are its coefficients', over their prior variances."""
    pivot = total = 0.0
    for c in range(len(shrinkage)):
        pivot, total = pivot + log_decay[c] * shrinkage[c] ** 2, total + shrinkage[c] ** 2
    pivot /= max(total, 1e-300)
    curvature = 1 / _SMOOTHNESS_SD**2
    slope = (USUAL_SMOOTHNESS - smoothness) * curvature
    for c in range(len(shrinkage)):
        lever = log_decay[c] - pivot
        slope += lever * (squares[c] - shrinkage[c]) / 2
        curvature += lever * lever * shrinkage[c] * (shrinkage[c] + squares[c]) / 4
    moved = min(max(smoothness + min(max(slope / curvature, -0.4), 0.4), -0.6), 1.5)
    return moved, math.exp((smoothness - moved) * pivot)
