"""Rules that learn from one row at a time: the perceptron's, and the hinge loss's dual ascent.

A row is [1, dense - centre, sparse], where `sparse` is a CSR matrix's three arrays or `None`.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import bare_kernel, inlined_kernel
from likelier.kernels.simd import CACHE_LINE, WIDTH, prefetch

Csr: TypeAlias = tuple[Index, Index, Array]
"""Where each row starts, and each entry's column and value."""

MOST_REPEATS = 10_000
"""Updates that one visit to a row may make, so that a huge weight cannot stall a pass."""
_MOST_BYTES_AHEAD, _MOST_ENTRIES_AHEAD = 1024, 128
"""How much of a dense or sparse row is prefetched. The processor fetches the rest by itself."""
_PERCEPTRON_ROWS_AHEAD, _ASCENT_ROWS_AHEAD = 8, 4
"""Shuffled rows are prefetched this early, so that they arrive from memory before their turn."""


class UpdateRule(NamedTuple):
    """A mistake adds each column's value, times its rate, to its weight.

    Centring a sparse column would fill it in. So the weights carry one more entry, the running
    product of the updates with `scaled_mean`, from which the centred score follows.
    """

    rates: Array
    scaled_mean: Array
    """1 × columns: a sparse column's mean times its rate, and otherwise zero."""
    mean_norm: float
    """The product of `scaled_mean` with those means."""
    threshold: float
    """A margin that is no larger is a mistake."""

    def to_coef(self, weights: Array) -> Array:
        """The coefficients of the row as it is stored."""
        coef = weights[..., :-1] - weights[..., :1] * self.scaled_mean[0]
        coef[..., 0] += weights[..., 0] * self.mean_norm - weights[..., -1]
        return coef


class PerceptronState(NamedTuple):
    """What the perceptron carries from row to row. The kernel updates it in place."""

    weights: Array
    """Outputs × (columns + 1)"""
    lagged: Array
    """The sum of each update times the rows seen before it, from which the average follows."""
    snapshots: Array
    """Room for snapshots of the weights. This and `lagged` are empty where they are not wanted."""
    counters: Array
    """The rows' weight so far; updates until the next snapshot; snapshots made; updates between."""


@inlined_kernel
def _sparse_dot(sparse: Csr, i: np.uint32, first: int, weights: Array, k: int) -> float:
    starts, columns, values = sparse
    total = 0.0
    for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        total += values[at] * weights[k, np.uint32(first + columns[at])]
    return total


@inlined_kernel
def _dot(
    dense: Array, centre: Array, sparse: Csr | None, i: np.uint32, weights: Array, k: int
) -> float:
    """Row i's product with output k's weights, without the intercept."""
    total = 0.0
    for j in range(dense.shape[1]):
        total += (dense[i, j] - centre[j]) * weights[k, 1 + j]
    if sparse is not None:
        total += _sparse_dot(sparse, i, 1 + dense.shape[1], weights, k)
    return total


@inlined_kernel
def _bump(
    weights: Array, lagged: Array, now: float, k: int, j: int | np.uint32, change: float
) -> None:
    weights[k, j] += change
    if len(lagged):
        lagged[k, j] += change * now


@inlined_kernel
def _add(
    dense: Array,
    centre: Array,
    sparse: Csr | None,
    i: np.uint32,
    step: float,
    mean_dot: float,
    now: float,
    rates: Array,
    weights: Array,
    lagged: Array,
    k: int,
) -> None:
    _bump(weights, lagged, now, k, 0, step * rates[0])
    for j in range(dense.shape[1]):
        _bump(weights, lagged, now, k, 1 + j, (dense[i, j] - centre[j]) * rates[1 + j] * step)
    if sparse is not None:
        starts, columns, values = sparse
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            column = np.uint32(1 + dense.shape[1] + columns[at])
            _bump(weights, lagged, now, k, column, values[at] * rates[column] * step)
        _bump(weights, lagged, now, k, -1, step * mean_dot)


@inlined_kernel
def _fetch(dense: Array, sparse: Csr | None, i: int) -> None:
    if dense.strides[0] >= dense.strides[1]:
        row = np.int64(dense.ctypes.data) + i * dense.strides[0]
        for line in range(0, min(dense.shape[1] * dense.itemsize, _MOST_BYTES_AHEAD), CACHE_LINE):
            prefetch(row + line)
    if sparse is not None:
        starts, columns, values = sparse
        for at in range(starts[i], min(starts[i + 1], starts[i] + _MOST_ENTRIES_AHEAD), WIDTH):
            prefetch(np.int64(values.ctypes.data) + at * values.itemsize)
            prefetch(np.int64(columns.ctypes.data) + at * columns.itemsize)


@inlined_kernel
def _shuffle(order: Index, state: np.uint64) -> np.uint64:
    """Fisher and Yates's shuffle, with Knuth's 64-bit congruential generator."""
    for at in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(at + 1)) >> np.uint64(32)
        order[at], order[other] = order[other], order[at]
    return state


@inlined_kernel
def _score(
    dense: Array,
    centre: Array,
    sparse: Csr | None,
    i: np.uint32,
    offset: float,
    weights: Array,
    k: int,
) -> float:
    """`offset` is the row's product with the rule's `scaled_mean`, less the rule's `mean_norm`."""
    intercept = weights[k, 0] if sparse is None else weights[k, 0] * (1 - offset) - weights[k, -1]
    return intercept + _dot(dense, centre, sparse, i, weights, k)


@inlined_kernel
def _margin(
    dense: Array,
    centre: Array,
    sparse: Csr | None,
    i: np.uint32,
    offset: float,
    weights: Array,
    own: int,
    classes: int | None,
) -> tuple[float, int]:
    """How far the row's own class leads, and its closest rival."""
    if classes is None:
        return (2.0 * own - 1) * _score(dense, centre, sparse, i, offset, weights, 0), 0
    mine, best, rival = 0.0, -np.inf, 0
    for k in range(classes):
        score = _score(dense, centre, sparse, i, offset, weights, k)
        mine = score if k == own else mine
        better = (k != own) & (score > best)
        best, rival = score if better else best, k if better else rival
    return mine - best, rival


@inlined_kernel
def _pass(
    dense: Array,
    centre: Array,
    sparse: Csr | None,
    y: Index,
    w: Array,
    mean_dots: Array,
    order: Index,
    rule: UpdateRule,
    classes: int | None,
    state: PerceptronState,
) -> float:
    """Returns the weight of the mistakes. A row of weight w is visited w times in a row.

    `mean_dots` has each row's product with the rule's `scaled_mean`, unless that is zero.
    `order` is empty for rows as they come. For two `classes` give `None`, which compiles a much
    faster loop.
    """
    weights, lagged, snapshots, counters = state
    (rates, _, mean_norm, threshold), n, time, missed = rule, len(y), counters[0], 0.0
    for at in range(n):
        i, mean_dot = np.uint32(at), 0.0
        if len(order):
            i = np.uint32(order[at])
            _fetch(dense, sparse, order[min(at + _PERCEPTRON_ROWS_AHEAD, n - 1)])
        if sparse is not None and mean_norm:
            mean_dot = mean_dots[i]
        own, shown, offset = int(y[i]), 0.0, mean_dot - mean_norm
        while True:
            margin, rival = _margin(dense, centre, sparse, i, offset, weights, own, classes)
            if margin > threshold:
                break
            step, now = min(w[i] - shown, 1.0), time + shown
            if classes is None:
                signed = (2.0 * own - 1) * step
                _add(dense, centre, sparse, i, signed, mean_dot, now, rates, weights, lagged, 0)
            else:
                _add(dense, centre, sparse, i, step, mean_dot, now, rates, weights, lagged, own)
                _add(dense, centre, sparse, i, -step, mean_dot, now, rates, weights, lagged, rival)
            if len(snapshots):
                _snapshot(weights, counters, snapshots)
            missed, shown = missed + step, shown + 1
            if shown >= min(w[i], MOST_REPEATS):
                break
        time += w[i]
    counters[0] = time
    return missed


@bare_kernel
def perceptron_passes(
    dense: Array,
    centre: Array,
    sparse: Csr | None,
    y: Index,
    w: Array,
    mean_dots: Array,
    order: Index,
    rule: UpdateRule,
    classes: int | None,
    state: PerceptronState,
    seed: int,
    mistakes: Array,
) -> int:
    """A pass for each entry of `mistakes`, or until one is clean. Returns the passes made."""
    generator = np.uint64(seed)
    for done in range(len(mistakes)):
        if len(order):
            generator = _shuffle(order, generator)
        mistakes[done] = _pass(dense, centre, sparse, y, w, mean_dots, order, rule, classes, state)
        if not mistakes[done]:
            return done + 1
    return len(mistakes)


@inlined_kernel
def _snapshot(weights: Array, counters: Array, snapshots: Array) -> None:
    counters[1] -= 1
    if counters[1] <= 0 and counters[2] < len(snapshots):
        for k in range(len(weights)):
            for j in range(weights.shape[1]):
                snapshots[int(counters[2]), k, j] = weights[k, j]
        counters[1], counters[2] = counters[3], counters[2] + 1


class Duals(NamedTuple):
    """What the dual ascent holds for each row of a block."""

    values: Array
    caps: Array
    signs: Array
    norms: Array
    """The row's product with itself, under the rule's rates."""
    mean_dot: Array
    """Its product with the rule's `scaled_mean`."""


@bare_kernel
def dual_ascent(
    dense: Array,
    centre: Array,
    sparse: Csr | None,
    duals: Duals,
    rule: UpdateRule,
    weights: Array,
    bias: float,
    rho: float,
    order: Index,
    seed: int,
) -> tuple[int, float]:
    """Set each dual in `order` to its best value, given the others (Hsieh and others, 2008).

    The intercept is `bias`, plus the augmented Lagrangian's `rho` times the signed total of the
    duals. A row is dropped from `order` if its dual is at a bound, and its gradient points outward
    by more than the rule's `threshold`. Returns the rows left, and the largest projected gradient.
    """
    (values, caps, signs, norms, mean_dot), (rates, _, mean_norm, slack) = duals, rule
    _shuffle(order, np.uint64(seed))
    left, worst = 0, 0.0
    for at in range(len(order)):
        _fetch(dense, sparse, order[min(at + _ASCENT_ROWS_AHEAD, len(order) - 1)])
        i = np.uint32(order[at])
        score = _score(dense, centre, sparse, i, mean_dot[i] - mean_norm, weights, 0)
        gradient = 1 - signs[i] * (score + bias + (rho - 1) * weights[0, 0])
        at_bound = (gradient < 0 and values[i] == 0) or (gradient > 0 and values[i] == caps[i])
        if not at_bound:
            new = min(max(values[i] + gradient / (norms[i] + rho), 0.0), caps[i])
            step = signs[i] * (new - values[i])
            _add(dense, centre, sparse, i, step, mean_dot[i], 0.0, rates, weights, weights[:0], 0)
            values[i], worst = new, max(worst, abs(gradient))
        if not at_bound or abs(gradient) <= slack:
            order[left], left = i, left + 1
    return left, worst
