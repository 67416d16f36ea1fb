"""Least squares' one pass over the rows, and the refinement that recovers what rounding lost."""

import math
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compensated import add_residual_products
from likelier.linear import rank
from likelier.linear.squares import GramRows, ReducedRows
from likelier.linear.training_design import TrainingDesign
from likelier.optimize.triangles import any_root
from likelier.terms.design import Design, SparseGram

# Cells up to which QR factors, and a pass in double length, cost little beside a call's overhead.
_CHEAP_QR, _CHEAP_REFINEMENT = 2**20, 2**15
_NARROW = 32
"""With more columns, each cell of a QR factorisation costs more in proportion."""
NOTABLE_INFLATION = 1e3
"""A variance inflation that costs a Gram matrix three digits."""
_SLIGHT_NOISE = 1e-5
"""The unexplained share of the variance below which the deviance loses five digits."""


def response(design: Design, shift: float = 0.0) -> Array:
    return design.target - (design.roles.get("offset", 0.0) + shift)


def reduce_rows(
    rows: TrainingDesign, *, precise: bool, shift: float | None = None
) -> tuple[ReducedRows, rank.RankInfo | None]:
    """`precise` asks for a root that can tell nearly collinear terms from collinear ones."""
    terms, target, columns = rows.terms, rows.target, rows.candidates
    shift = _mean_response(rows) if shift is None else shift
    shifted, chosen = partial(response, shift=shift), np.append(columns, terms.width)
    whole = rows.designs.reduce(lambda d: d.gram_with(shifted(d), d.fit_weight))
    gram, info = whole[chosen[:, None], chosen], None
    if not precise:
        root = any_root(gram)
    else:
        if not rows.has_too_few_rows:
            measure = partial(rank.residual_norms, rows.designs, columns)
            info = rank.from_gram(gram, terms.centre[columns], measure)
        cheap = target.rows * terms.width * max(terms.width / _NARROW, 1) <= _CHEAP_QR
        if info is None or (cheap and info.inflation > NOTABLE_INFLATION):
            info, root = None, rank.qr_root(rows.designs, columns, target=shifted)
        else:
            root = np.vstack([info.root, np.zeros(len(gram))])
            root[-1, -1] = math.sqrt(max(gram[-1, -1] - root[:, -1] @ root[:, -1], 0))
    placed = np.zeros((len(root), terms.width + 1))
    placed[:, chosen] = root
    extremes = rows.extremes if rows.has_too_few_rows else None
    return ReducedRows(placed, shift, target, extremes), info


def reduce_to_gram(rows: TrainingDesign) -> GramRows:
    shift = _mean_response(rows)

    def summarize(design: Design) -> tuple[Array | SparseGram, Array]:
        weighted = design.weighted(y := response(design, shift))
        return rows.gram_of(design), np.append(design.project(weighted), weighted @ y)

    gram, products = rows.designs.reduce(summarize)
    gram = gram if isinstance(gram, np.ndarray) else gram.matrix()
    return GramRows(
        gram, products, shift, rows.target, rows.extremes if rows.has_too_few_rows else None
    )


def _mean_response(rows: TrainingDesign) -> float:
    target = rows.target
    return (target.total - target.offset) / target.weight if rows.terms.intercept else 0.0


class Refined(NamedTuple):
    coef: Array
    deviance: float
    intercept: float
    """At zero, and with the digits that subtracting the centre's score would cancel."""


def refined(rows: TrainingDesign, rough: Refined, root: Array | None, inflation: float) -> Refined:
    """Correct the coefficients by their residuals, which are summed in double length if need be.

    `root` is the covariance's. Under a prior it is `None`, and only the deviance is corrected.
    """
    assert rows.reduced
    # Rounding shows in the coefficients only where columns are alike, or the noise is slight.
    noise = rough.deviance / (rows.reduced.total_squares(rows.terms.intercept) or 1)
    cheap = rows.target.rows * rows.terms.width <= _CHEAP_REFINEMENT
    fragile = inflation > NOTABLE_INFLATION or (cheap and noise < 0.01 * inflation)
    if not (rows.is_whole and (fragile or noise < _SLIGHT_NOISE)):
        return rough
    measure = _compensated_residuals if fragile else _plain_residuals
    coef, previous = np.array([rough.coef, np.zeros_like(rough.coef)]), math.inf
    for _ in range(6):
        deviance, parts = rows.designs.reduce(partial(measure, coef.copy()))
        if root is None:
            return rough._replace(deviance=deviance)
        products = np.array([math.fsum(column) for column in np.vstack(parts).T.tolist()])
        whitened = root @ products
        step, decrement = whitened @ root, float(whitened @ whitened)
        if not decrement < previous:
            break
        low = coef[1] + step
        coef = np.array([high := coef[0] + low, low - (high - coef[0])])
        previous = decrement
        # One more step would shrink this one by the factor's error, which is under 1e-6.
        if decrement <= 1e-8 * deviance and (np.abs(step) <= 1e-11 * np.abs(high)).all():
            break
    return Refined(coef[0], deviance, _exact_intercept(coef, rows.terms.centre))


def _exact_intercept(coef: Array, centre: Array) -> float:
    rough = coef[0, 0] - coef[0] @ centre
    if abs(rough) * 100 >= np.abs(coef[0]) @ np.abs(centre):
        return float(rough)
    exact = [Fraction(high) + Fraction(low) for high, low in coef.T.tolist()]
    return float(exact[0] - sum(b * Fraction(c) for b, c in zip(exact, centre.tolist())))


def _plain_residuals(coef: Array, design: Design) -> tuple[float, list[Array]]:
    miss = response(design) - design.scores(coef[0])
    weighted = design.weighted(miss)
    return float(weighted @ miss), [design.project(weighted)]


def _compensated_residuals(coef: Array, design: Design) -> tuple[float, list[Array]]:
    y, w, products = response(design), design.fit_weight, np.zeros_like(coef)
    rows = design.dense, design.centre, *design.compressed_rows()
    squares = add_residual_products(*rows, y, w, coef, products)
    return squares, [products]
