"""How far a row's missing numbers could move its scores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.distributions.quadrature import hermite_rule, in_pieces
from likelier.terms.smooth import smooth_matrix
from likelier.terms.terms import Terms

_CURVE_NODES = 15
"""Values at which a smooth is tried for a missing number."""


class NumberSpread(NamedTuple):
    shift: Array
    """outputs × rows: a curve's mean, less its value at the mean."""
    covariance: Array
    """rows × outputs × outputs"""
    shares: Array
    """rows × numbers: each missing number's part in it."""


def number_spread(terms: Terms, coef: Array, block: Block, numbers: Array) -> NumberSpread:
    """`numbers` are those that the terms use, and each row lacks at least one."""
    absent = np.isnan(numbers)
    slopes, outputs = score_slopes(terms, coef, block), len(coef)
    shift, covariance = np.zeros((outputs, len(block))), np.zeros((len(block), outputs, outputs))
    parts = 1e-300 * absent
    if terms.formula and terms.plan.smooths:
        sd, filled = np.zeros(absent.shape), terms.filled(block, numbers)
        for rows, columns, conditional in _conditionals(terms, absent):
            sd[rows[:, None], columns] = np.sqrt(np.einsum("ikk->ik", conditional))
        for j in np.flatnonzero(absent.any(axis=0)).tolist():
            rows = np.flatnonzero(absent[:, j])
            if along := _along_curves(terms, coef, block.take(rows), filled[rows], j, sd[rows, j]):
                shift[:, rows] += along.shift
                slopes[rows, j] += along.slopes
                covariance[rows] += along.bends
                parts[rows, j] += along.bends[:, 0, 0]
    for rows, columns, conditional in _conditionals(terms, absent):
        own = slopes[rows[:, None], columns]
        covariance[rows] += own.transpose(0, 2, 1) @ conditional @ own
        parts[rows[:, None], columns] += own[..., 0] ** 2 * np.einsum("ikk->ik", conditional)
    parts /= (parts @ np.ones(parts.shape[1]))[:, None]
    return NumberSpread(shift, covariance, parts)


def _conditionals(terms: Terms, absent: Mask) -> Iterator[tuple[Index, Index, Array]]:
    """Rows that lack equally many numbers, which those are, and their conditional covariance."""
    imputer, counts = terms.imputer, absent.sum(axis=1)
    assert imputer
    for count in np.unique(counts).tolist():
        for rows in in_pieces(np.flatnonzero(counts == count), count**2):
            columns = absent[rows].nonzero()[1].reshape(-1, count)
            if imputer.covariance is None:
                yield rows, columns, terms.spread.sd[columns, None] ** 2 * np.eye(count)
                continue
            own = imputer.precision[columns[:, :, None], columns[:, None]]
            yield rows, columns, np.asarray(1 / own if count == 1 else np.linalg.inv(own), float)


def score_slopes(terms: Terms, coef: Array, block: Block) -> Array:
    """rows × numbers × outputs, from all but the smooths."""
    slopes, first = np.zeros((len(block), len(terms.spread.mean), len(coef))), 1 + terms.n_numbers
    slopes[:, : terms.n_numbers] = coef[:, 1:first].T
    for term in terms.plan.coded if terms.formula else ():
        if term.times is not None:
            slots = term.slots(block, first)
            slopes[:, term.times] += coef.T[slots] * (slots >= 0)[:, None]
        first += term.width
    return slopes


class _AlongCurves(NamedTuple):
    shift: Array
    slopes: Array
    """Of the straight line that comes nearest."""
    bends: Array
    """The covariance of what that line leaves."""


def _along_curves(
    terms: Terms, coef: Array, block: Block, numbers: Array, j: int, sd: Array
) -> _AlongCurves | None:
    """What the smooths of number `j` make of its normal distribution, if there are any."""
    smooths = [smooth for smooth in terms.plan.smooths if j in (*smooth.products, smooth.times)]
    if not smooths:
        return None
    nodes, weights = hermite_rule(_CURVE_NODES)
    values, scores = numbers[:, j] + sd * nodes, np.zeros((len(nodes) + 1, len(block), len(coef)))
    for smooth in smooths:
        own, tried = coef[:, smooth.first : smooth.first + smooth.width].T, values
        if j in smooth.products and not (spline := smooth.splines[smooth.products.index(j)]).cyclic:
            # A skewed column's normal stand-in reaches where the column never does.
            tried = values.clip(spline.knots[0], spline.knots[-1])
        moved = numbers.copy()
        for found, column in zip(scores, [numbers[:, j], *tried]):
            moved[:, j] = column
            found += smooth_matrix((smooth,), block, moved) @ own
    mean = np.tensordot(weights, scores[1:], 1)
    line = np.tensordot(weights * nodes[:, 0], scores[1:], 1)
    rest = scores[1:] - mean - nodes[..., None] * line
    bends = np.einsum("q,qia,qib->iab", weights, rest, rest)
    return _AlongCurves((mean - scores[0]).T, line / np.maximum(sd, 1e-300)[:, None], bends)
