"""Invert the distribution functions of many rows at once."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from likelier.arrays import Array, Index

_SECANT_STEPS = 7
_TOLERANCE = 1e-10
_LONGEST_STEP = 2.0
"""In sds. A row that asks for more is too far from normal for secants."""


def standard_quantiles(cdf: Callable[[Array, Index], Array], q: Array) -> Array:
    """The z at which `cdf(z, rows)` reaches `q`, for distributions of about mean 0 and sd 1.

    On the probit scale such a function is nearly the identity, so a few secant steps settle most
    rows. The others get a search that keeps a bracket.
    """
    aim, found, rows = ndtri(q), np.full(len(q), np.nan), np.arange(len(q))
    z, step, before = aim, None, aim
    for _ in range(_SECANT_STEPS):
        if not len(rows):
            break
        miss = ndtri(cdf(z, rows)) - aim[rows]
        with np.errstate(all="ignore"):
            slope = 1.0 if step is None else (miss - before) / step
            step = -miss / slope
        done = np.maximum(np.abs(step), np.abs(miss)) <= _TOLERANCE
        found[rows[done]] = (z + step)[done]
        going = ~done & (slope > 0) & (np.abs(step) < _LONGEST_STEP)
        rows, z, step, before = rows[going], (z + step)[going], step[going], miss[going]
    if len(left := np.flatnonzero(np.isnan(found))):
        from scipy.optimize.elementwise import bracket_root, find_root

        def excess(z: Array, at: Array) -> Array:
            own = at.astype(np.intp)
            return cdf(z, own) - q[own]

        bracket = bracket_root(excess, aim[left] - 0.2, aim[left] + 0.2, args=(left,)).bracket
        found[left] = find_root(excess, bracket, args=(left,), tolerances={"xatol": _TOLERANCE}).x
    return found
