"""How far a score may have wandered past the end of a regression spline.

There the spline holds its last value. The truth is taken to go on changing as much as the fitted
curve did over like distances, and past half its range, as a random walk.
"""

from functools import lru_cache

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.linear.missing_numbers import score_slopes
from likelier.terms.bases import Spline
from likelier.terms.terms import Terms
from likelier.terms.variable import Variable

_STEPS = 64
"""The curve is compared with itself on a grid of this many steps."""


def overshoots(terms: Terms, block: Block) -> list[tuple[Variable, Spline, Array]]:
    """Each spline that some row passes, with each row's distance in widths of its range."""
    found = []
    for variable in terms.based_variables:
        if isinstance(spline := variable.basis, Spline):
            distance = spline.overshoot(variable.argument(block, terms._columns))
            found += [(variable, spline, distance)] * bool(distance.any())
    return found


def add_wandering(terms: Terms, coef: Array, block: Block, covariance: Array) -> None:
    """`covariance` is rows × outputs × outputs."""
    for variable, spline, distance in overshoots(terms, block):
        rows = np.flatnonzero(distance)
        loadings, steps = (
            _loadings(terms, coef, block.take(rows), variable),
            _STEPS * distance[rows],
        )
        lags = np.minimum(np.ceil(steps), _STEPS // 2).astype(int)
        for lag in np.unique(lags):
            own = loadings[at := lags == lag]
            moves = own.transpose(0, 2, 1) @ _variogram(spline)[lag - 1] @ own
            covariance[rows[at]] += moves * (steps[at] / lag)[:, None, None]


@lru_cache(maxsize=8)
def _variogram(spline: Spline) -> Array:
    """Lags × functions × functions: the mean products of the functions' changes over each lag."""
    values = spline.columns(np.linspace(*spline.bounds, _STEPS + 1))
    lags = np.arange(1, _STEPS // 2 + 1)
    changes = (values[:, lag:] - values[:, :-lag] for lag in lags)
    each = np.array([change @ change.T / change.shape[1] for change in changes])
    # A curve that repeats comes back to itself at some lags, which cannot be relied on. So each
    # lag takes twice the mean of those up to it, which for a random walk is its own.
    return 2 * each.cumsum(axis=0) / (lags + 1)[:, None, None]


def _loadings(terms: Terms, coef: Array, block: Block, variable: Variable) -> Array:
    """Rows × functions × outputs: what each of a basis's functions adds to the scores."""
    slopes = score_slopes(terms, coef, block)
    loadings = np.zeros((len(block), len(variable.labels), len(coef)))
    for at, product in enumerate(terms.plan.products):
        for j in (j for each, j in product if each == variable):
            others = [v.columns(block, terms._columns)[k] for v, k in product if v != variable]
            loadings[:, j] += slopes[:, at] * np.nan_to_num(np.prod(others, axis=0))[..., None]
    return loadings
