"""What some terms add to a score, beyond what they add on average, with its standard error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Sparse
from likelier.linear.covariance import Covariance, DenseCovariance
from likelier.linear.fit import Fit
from likelier.optimize.arrowhead import row_quadratics, row_squares
from likelier.terms.coding import CodedTerm
from likelier.terms.smooth import SmoothTerm
from likelier.terms.term import Term


class Effect(NamedTuple):
    estimate: Array
    """outputs × rows"""
    std_error: Array
    """The same, or NaN where the fit has no covariance."""


def term_effect(fit: Fit, chosen: Sequence[Term | SmoothTerm], rows: Sparse) -> Effect:
    """`rows` are rows × design columns, of which only the chosen terms' are read.

    A number counts from its mean, and a level from the average of its category's. A smooth needs
    no such origin, since it sums to zero over the training rows.
    """
    terms = fit.terms
    own, origin = np.zeros((2, terms.width))
    for term in chosen:
        if isinstance(term, SmoothTerm):
            own[term.first : term.first + term.width] = 1
            continue
        for piece in term.pieces:
            # A piece's last column is the one in which every category is at its average.
            last = piece.first + CodedTerm(piece.parts).width - 1
            mean = 1.0 if piece.product is None else terms.spread.mean[piece.product]
            own[piece.first : last + 1], origin[last] = 1, mean - terms.centre[last]
    return _contrasts(fit, rows @ scipy.sparse.diags_array(own), origin)


def coefficient_effect(fit: Fit, columns: Index) -> Effect:
    """Of coefficients that are effects as they stand, as random ones are."""
    entries = np.ones(len(columns)), columns, np.arange(len(columns) + 1)
    rows = scipy.sparse.csr_array(entries, (len(columns), fit.terms.width))
    return _contrasts(fit, rows, np.zeros(fit.terms.width))


def _contrasts(fit: Fit, rows: Sparse, origin: Array) -> Effect:
    """Of (rows - origin) @ coefficients. That difference is dense, so it is never formed."""
    mean, covariance = fit.mode.mean, fit.mode.covariance
    if fit.unidentified:
        mean, covariance = fit.unidentified.settle(mean, covariance)
    averages = fit.terms.averages()
    rows, origin = (rows @ averages).tocsr(), origin @ averages
    estimate = (rows @ mean.T - mean @ origin).T
    if covariance is None:
        return Effect(estimate, np.full_like(estimate, np.nan))
    variances = [_variances(covariance, output, rows, origin) for output in range(len(mean))]
    return Effect(estimate, np.sqrt(np.maximum(variances, 0) * fit.statistics.dispersion))


def _variances(covariance: Covariance, output: int, rows: Sparse, origin: Array) -> Array:
    if isinstance(covariance, DenseCovariance):
        root = covariance.root[:, output]
        return np.square(rows @ root.T - root @ origin).sum(axis=1)
    first = output * len(origin)
    local, loading, root = covariance.factors.rows(slice(first, first + len(origin)))
    core = root.T @ root
    with_origin = local @ (origin @ local) + loading @ (core @ (origin @ loading))
    own = row_squares(rows @ local) + row_quadratics(rows @ loading, core)
    return own - 2 * (rows @ with_origin) + origin @ with_origin
