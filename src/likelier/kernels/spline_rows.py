"""The four cubic B-splines that are not zero in each row."""

from typing import TypeVar

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import inner_kernel, kernel
from likelier.kernels.small import unless_small

Share = TypeVar("Share", float, Array)


@inner_kernel
def _powers(share: Share, within: Share) -> tuple[Share, Share, Share]:
    """Those of the nearest share that is `within` the interval, continued along their tangents."""
    return share, within * (2 * share - within), within * within * (3 * share - 2 * within)


def _fill_few(
    x: Array, knots: Array, polynomials: Array, first: int, at: int, columns: Index, values: Array
) -> None:
    interval = knots[1:-1].searchsorted(x, "right")
    share = (x - knots[interval]) * (1 / (knots[1:] - knots[:-1]))[interval]
    powers = np.array([np.ones(len(x)), *_powers(share, share.clip(0, 1))])
    values[:, at : at + 4] = np.einsum("iap,pi->ia", polynomials[interval], powers)
    columns[:, at : at + 4] = first + interval[:, None] + np.arange(4)


@unless_small(_fill_few)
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
        linear, square, cube = _powers(share, min(max(share, 0.0), 1.0))
        for a in range(4):
            p, place = polynomials[piece, a], np.uint64(at + a)
            values[i, place] = p[0] + p[1] * linear + p[2] * square + p[3] * cube
            columns[i, place] = first + interval + a
