"""Newton's method for a few logs or angles, whose loss need not be convex."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likelier.arrays import Array
from likelier.optimize.arrowhead import in_full
from likelier.optimize.newton import Quadratic, Solution, newton


@dataclass(frozen=True)
class _Convexified:
    loss: Callable[[Array], Quadratic]
    lasso = None

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        with np.errstate(all="ignore"):
            value, gradient, curvature = self.loss(point)
        if curvature is None or not np.isfinite(value + in_full(curvature).sum()):
            return Quadratic(np.inf, gradient, np.eye(len(point)))
        sizes, axes = np.linalg.eigh(in_full(curvature))
        # No step then goes further than 2 along an axis.
        sizes = np.maximum(np.abs(sizes), np.abs(gradient @ axes) / 2 + 1e-300)
        return Quadratic(value, gradient, (axes * sizes) @ axes.T)


def minimise_few(loss: Callable[[Array], Quadratic], start: Array, tolerance: float) -> Solution:
    return newton(_Convexified(loss), start, tolerance=lambda _: tolerance, max_iter=100)
