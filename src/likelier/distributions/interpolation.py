"""A dear, smooth function of a few numbers a row, for very many rows.

The rows are halved until, in each part, a polynomial reproduces the function at several times as
many rows as it has coefficients. Those rows include the part's extremes.
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.engine.pool import one_blas_thread

FEWEST_ROWS = 20_000
"""Below this, computing every row costs too little to be worth avoiding."""
_TERMS, _SPREAD_ROWS, _BUCKETS = 20, 96, 24
_SMALLEST_PART = 600
_MARGIN = 4.0
"""The error in any row is taken to be within this many times the largest that was seen."""
_MOST_LEVERAGE = 4.0
_ROWS_AT_ONCE = 2048


class _Part(NamedTuple):
    rows: Index
    x: Array
    """features × rows"""

    def where(self, kept: Mask) -> "_Part":
        at = np.flatnonzero(kept)
        return _Part(self.rows.take(at), self.x.take(at, axis=1))

    def probes(self) -> Index:
        """Positions that are spread over the rows, and over the range of each feature."""
        every = np.arange(len(self.rows))
        chosen = [np.linspace(0, len(every) - 1, _SPREAD_ROWS).astype(np.intp)]
        for feature in self.x:
            ends = np.array([feature.argmin(), feature.argmax()])
            low, high = feature[ends]
            found = np.full(_BUCKETS + 1, ends[0])
            found[((feature - low) * (_BUCKETS / ((high - low) or 1))).astype(np.intp)] = every
            chosen += [found, ends]
        return np.unique(np.concatenate(chosen))


def interpolated(
    exact: Callable[[Index], Array], features: Array, suffices: Callable[[Array, Array], Mask]
) -> tuple[Array, Index]:
    """Each row's value, and the rows that still need one.

    A change of 1 in a feature should bend the function noticeably. `suffices(values, error)` says
    which values will do if they may be off by that much.
    """
    values, ranges = np.empty(features.shape[1]), np.ptp(features, axis=1)
    if not np.isfinite(ranges).all():
        return values, np.arange(len(values))
    # A wide range mostly means that the function is nearly linear, so it earns no more terms.
    varies = ranges > 1e-12
    x = features[varies] * np.minimum(1, 2 / ranges[varies, None])
    parts = [_Part(np.arange(len(values)), x)]
    left: list[Index] = [np.empty(0, np.intp)]
    while parts:
        probes = [part.probes() for part in parts]
        known = exact(np.concatenate([part.rows[at] for part, at in zip(parts, probes)]))
        halves = []
        for part, at, y in zip(parts, probes, np.split(known, np.cumsum(list(map(len, probes))))):
            with one_blas_thread:
                settled = _settle(part, at, y, values, suffices)
            halves += _halves(part if settled is None else part.where(~settled))
        left += [half.rows for half in halves if len(half.rows) < _SMALLEST_PART]
        parts = [half for half in halves if len(half.rows) >= _SMALLEST_PART]
    return values, np.concatenate(left)


def _settle(
    part: _Part, at: Index, y: Array, values: Array, suffices: Callable[[Array, Array], Mask]
) -> Mask | None:
    """Fill in the part's values, and say which of them will do; `None` if hardly any would."""
    if not np.isfinite(y).all():
        return None
    low, high = part.x[:, at].min(axis=1, keepdims=True), part.x[:, at].max(axis=1, keepdims=True)
    middle, half, recipe = (low + high) / 2, (high - low) / 2, _monomials((high - low)[:, 0] / 2)

    def basis(x: Array) -> Array:
        x, terms = (
            (x - middle) / np.where(half > 0, half, 1),
            np.ones((len(recipe) + 1, x.shape[1])),
        )
        for term, (parent, feature) in zip(terms[1:], recipe):
            np.multiply(terms[parent], x[feature], out=term)
        return terms

    left, sizes, right = np.linalg.svd(basis(part.x[:, at]).T, full_matrices=False)
    left, right = left[:, (kept := sizes > 1e-9 * sizes[0])], right[kept]
    fitted = left.T @ y
    # A row that alone settles a coefficient has no residual, so each is judged as if left out.
    free = np.maximum(1 - np.einsum("ij,ij->i", left, left), 1e-4)
    error = _MARGIN * float(np.abs((y - left @ fitted) / np.sqrt(free)).max())
    if suffices(y, np.full(len(y), error)).mean() < 0.3:
        return None
    whitening, settled = right / sizes[kept, None], np.empty(len(part.rows), bool)
    for start in range(0, len(settled), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        terms = whitening @ basis(part.x[:, some])
        values[part.rows[some]] = found = fitted @ terms
        # A row that is unlike the probes has a leverage above 1, and is trusted that much less.
        leverage = np.einsum("ji,ji->i", terms, terms)
        settled[some] = suffices(found, error * (1 + leverage)) & (leverage < _MOST_LEVERAGE)
    return settled


def _monomials(sizes: Array) -> list[tuple[int, int]]:
    """Those that matter most in a Taylor series, each as an earlier one times a feature."""
    recipe: list[tuple[int, int]] = []
    waiting = [(-size, 0, j, 1) for j, size in enumerate(sizes.tolist()) if size]
    heapq.heapify(waiting)
    while waiting and len(recipe) < _TERMS:
        weight, parent, last, power = heapq.heappop(waiting)
        recipe.append((parent, last))
        for j in np.flatnonzero(sizes[: last + 1]).tolist():
            raised = power + 1 if j == last else 1
            heapq.heappush(waiting, (weight * sizes[j] / raised, len(recipe), j, raised))
    return recipe


def _halves(part: _Part) -> list[_Part]:
    if len(part.rows) < _SMALLEST_PART:
        return [part]
    ranges = np.ptp(part.x, axis=1)
    if not ranges.any():
        # The rows are all alike, and on the edge of what will do.
        pieces = np.array_split(part.rows, 2 * len(part.rows) // _SMALLEST_PART)
        return [_Part(rows, part.x[:, :0]) for rows in pieces]
    widest = part.x[ranges.argmax()]
    lower = widest <= widest.min() + ranges.max() / 2.000001
    return [part.where(lower), part.where(~lower)]
