"""Which columns of a design are redundant, and a root of their Gram matrix that is good enough.

The Gram matrix serves where it is well conditioned, and QR factors elsewhere. A column is
redundant only if earlier ones reproduce it to within the rounding of the data.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Matrix
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.optimize.triangles import Triangle, cholesky, combination, invert, skipping_cholesky
from likelier.terms.design import Design

GRAM_INFLATION = 1e8
"""The variance inflation up to which a Gram matrix leaves eight digits in a standard error."""
_SUSPECT = 1e-9
"""The share of a column's squares left by earlier ones, below which a Gram matrix cannot judge."""
_ROUNDING = 1e-15
"""A few units in the last place of a stored value."""


class RankInfo(NamedTuple):
    root: Array
    """One row for each kept column, in which those form a triangle. Any target follows last."""
    kept: Index
    aliases: dict[int, Array]
    """Each redundant column, and the weights that make it of the others."""
    inflation: float
    """The largest factor by which collinearity multiplies a coefficient's variance."""


def of_columns(
    designs: Source[Design], columns: Index, centre: Array, gram: "Matrix | None" = None
) -> RankInfo:
    """From the rows' `gram` of every design column where that is sure, and otherwise by QR."""
    gram = designs.reduce(weighted_gram) if gram is None else gram
    measure = partial(residual_norms, designs, columns)
    found = from_gram(square(gram, columns), centre[columns], measure)
    return found or from_root(qr_root(designs, columns), centre[columns])


def square(gram: Matrix, columns: Index) -> Array:
    """The dense block on some columns."""
    if isinstance(gram, np.ndarray):
        return gram[columns[:, None], columns]
    return gram[columns][:, columns].toarray()


def weighted_gram(design: Design) -> Array:
    return design.grams(design.fit_weight[None])[0]


def _assemble(root: Array, kept: Index, combinations: dict[int, Array], norms: Array) -> RankInfo:
    if not len(kept):
        raise DataError("The model has nothing to estimate: every term is zero. Add an intercept.")
    inflation = ((invert(root[:, kept]) ** 2).sum(axis=1) * norms[kept] ** 2).max()
    aliases = {
        j: weights * (np.abs(weights) * norms > 1e-9 * norms[j])
        for j, weights in combinations.items()
    }
    return RankInfo(root, kept, aliases, float(inflation))


def _raw_norms(norms: Array, centre: Array) -> Array:
    """The size of the columns as the user stored them, which sets their rounding."""
    return np.hypot(norms, centre * norms[0] * (not centre[0]))


def _tolerance(j: int, weights: Array, norms: Array, raw: Array) -> float:
    return 1e-12 * norms[j] + _ROUNDING * (raw[j] + np.abs(weights) @ raw)


def from_gram(
    gram: Array, centre: Array, residual_norms: Callable[[Array], Array] | None
) -> RankInfo | None:
    """`None` unless the answer is certain. `residual_norms` measures combinations on the rows."""
    count = len(centre)
    norms = np.sqrt(gram.diagonal()[:count])
    raw = _raw_norms(norms, centre)
    least = np.maximum(_SUSPECT * norms**2, (8 * _ROUNDING * raw) ** 2)
    factor = cholesky(gram[:count, :count])
    if factor is not None and (factor.diagonal() ** 2 > least).all():
        if len(gram) > count:
            factor = np.column_stack([factor, gram[:count, count] @ invert(factor)])
        found = _assemble(factor, np.arange(count), {}, norms)
        return found if found.inflation <= GRAM_INFLATION else None
    if residual_norms is None:
        return None
    root, kept, combinations = skipping_cholesky(gram, least)
    found = _assemble(root, np.array(kept, int), combinations, norms)
    if found.inflation > GRAM_INFLATION or not combinations:
        return None
    misses = residual_norms(np.array([*combinations.values()]) - np.eye(count)[[*combinations]])
    limits = [_tolerance(j, weights, norms, raw) for j, weights in combinations.items()]
    return found if (misses <= limits).all() else None


def from_root(columns: Array, centre: Array) -> RankInfo:
    """From any matrix whose cross-products are the design's, by Gram-Schmidt done twice."""
    count = len(centre)
    norms = np.linalg.norm(columns[:, :count], axis=0)
    raw = _raw_norms(norms, centre)
    axes, root = np.zeros((count, len(columns))), np.zeros((count, columns.shape[1]))
    kept: list[int] = []
    combinations = {}
    for j, column in enumerate(columns.T):
        rank, rest = len(kept), column
        for _ in range(2):
            along = axes[:rank] @ rest
            root[:rank, j] += along
            rest = rest - along @ axes[:rank]
        if j == count:
            break
        length = np.linalg.norm(rest)
        if length <= 1e-5 * raw[j]:
            weights = combination(root, kept, j, count)
            if length <= _tolerance(j, weights, norms, raw):
                combinations[j] = weights
                continue
        axes[rank], root[rank, j] = rest / length, length
        kept.append(j)
    return _assemble(root[: len(kept)], np.array(kept, int), combinations, norms)


def residual_norms(designs: Source[Design], columns: Index, combinations: Array) -> Array:
    def squares(design: Design) -> Array:
        coef = np.zeros((len(combinations), design.width))
        coef[:, columns] = combinations
        return design.scores(coef) ** 2 @ design.fit_weight

    return np.sqrt(designs.reduce(squares))


def qr_root(
    designs: Source[Design],
    columns: Index,
    weight: Callable[[Design], Array] = lambda design: design.fit_weight,
    target: Callable[[Design], Array] | None = None,
) -> Array:
    def summarize(design: Design) -> Triangle:
        rows = design.matrix(columns)
        if target:
            rows = np.column_stack([rows, target(design)])
        return Triangle.of(rows * np.sqrt(weight(design))[:, None])

    return designs.reduce(summarize).upper
