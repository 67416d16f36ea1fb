"""Each row's part in a primal-dual Newton step on the hinge loss.

With u = 1 - margin, the loss max(0, u) is smoothed to (u + √(u² + width²)) / 2. Its slope lies
between 0 and 1, and is the row's dual as a share of C.
"""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import inner_kernel, kernel


@inner_kernel
def _smoothed(u: float, width: float) -> tuple[float, float, float, float]:
    """The loss, its slope, one minus its slope, and 1 / √(u² + width²). Neither tail cancels."""
    root = np.sqrt(u * u + width * width)
    tail, inverse = 0.5 * width * width / (root + abs(u)), 1 / root
    loss = (u if u > 0 else 0.0) + tail
    return loss, loss * inverse, ((0.0 if u > 0 else -u) + tail) * inverse, inverse


@inner_kernel
def _clipped(value: float) -> float:
    return 0.0 if value < 0 else 1.0 if value > 1 else value


@kernel
def hinge_terms(
    scores: Array, widths: Array, y: Index, positive: int, w: Array, out: Array
) -> tuple[float, float, float, float]:
    """Fill `out` with each row's slope, curvature, and dual if positive and if negative.

    `scores` holds those of some earlier points and their steps in turn, and last the current ones;
    `widths` has one entry a point. Replaying the steps gives the duals that a primal-dual method
    would have stored (Chan, Golub and Mulet, 1999). They put curvature on rows that are about to
    cross the kink, without which Newton's method crawls.

    Returns four totals: the loss under the last step's width and under the current one, the hinge
    loss, and the duality gap that is due to the smoothing.
    """
    n, steps = len(y), len(widths) - 1
    signs, duals = np.empty(n), np.zeros(n)
    for i in range(n):
        signs[i] = 1.0 if y[i] == positive else -1.0
    for k in range(steps):
        width = widths[k]
        for i in range(n):
            _, slope, rest, inverse = _smoothed(1 - signs[i] * scores[2 * k, i], width)
            dual = duals[i] if k else slope
            curvature = (dual * rest + (1 - dual) * slope) * inverse
            duals[i] = _clipped(slope - curvature * signs[i] * scores[2 * k + 1, i])
    before = now = hinge = gap = 0.0
    last, width = widths[max(steps - 1, 0)], widths[steps]
    slopes, curvatures, ups, downs = out[0], out[1], out[2], out[3]
    for i in range(n):
        ups[i] = w[i] * duals[i] if signs[i] > 0 else 0.0
        downs[i] = w[i] * duals[i] - ups[i]
    for i in range(n):
        u = 1 - signs[i] * scores[2 * steps, i]
        loss, slope, rest, inverse = _smoothed(u, width)
        dual = duals[i] if steps else slope
        slopes[i] = -w[i] * signs[i] * slope
        curvatures[i] = w[i] * (dual * rest + (1 - dual) * slope) * inverse
        before += w[i] * _smoothed(u, last)[0]
        now += w[i] * loss
        hinge += w[i] * (u if u > 0 else 0.0)
        gap += w[i] * (u * rest if u > 0 else -u * slope)
    return before, now, hinge, gap
