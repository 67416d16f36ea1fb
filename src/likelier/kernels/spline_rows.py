"""The four cubic B-splines that are not zero in each row."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel


@kernel
def fill_spline(
    x: Array, knots: Array, polynomials: Array, first: int, at: int, columns: Index, values: Array
) -> None:
    """Outside the knots, each function follows its tangent at the nearer end."""
    last, scales = len(knots) - 2, 1 / (knots[1:] - knots[:-1])
    density = (last + 1) / (knots[-1] - knots[0])
    for i in range(len(x)):
        # Among even knots this guess is right, so that the search never mispredicts a branch.
        guess = (x[i] - knots[0]) * density
        interval = int(min(guess, last)) if guess > 0 else 0
        while x[i] < knots[np.uint64(interval)] and interval > 0:
            interval -= 1
        while x[i] >= knots[np.uint64(interval + 1)] and interval < last:
            interval += 1
        piece = np.uint64(interval)
        share = (x[i] - knots[piece]) * scales[piece]
        t = min(max(share, 0.0), 1.0)
        linear, square, cube = share, t * (2 * share - t), t * t * (3 * share - 2 * t)
        for a in range(4):
            p, place = polynomials[piece, a], np.uint64(at + a)
            values[i, place] = p[0] + p[1] * linear + p[2] * square + p[3] * cube
            columns[i, place] = first + interval + a
