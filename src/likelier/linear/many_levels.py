"""Which categories of a wide design are eliminated level by level, so that the rest is small."""

import math

import numpy as np

from likelier.arrays import Index, Sparse
from likelier.terms.coding import Coded, Factor
from likelier.terms.terms import Terms

_MOST_A_LEVEL = 64
"""Coefficients in one level's block, each of which is factorised by loops over its columns."""
_WORTH_A_STAGE = 200
"""Fewer columns than this are quicker in the dense part."""


def _key(factor: Factor) -> tuple[str, str]:
    return factor.name, factor.states[0]


def level_labels(terms: Terms, outputs: int) -> list[Index]:
    """For each category, or crossing of them: each design column's level, or -1. Largest first."""
    if terms.is_plain or terms.schema.sparse:
        return []
    grids: list[tuple[int, tuple[Coded, ...], int]] = []
    first = 1 + terms.n_numbers
    for term in terms.plan.coded:
        grids.append((first, tuple(term.coded), 1))
        first += term.width
    grids += [(s.first, (s.levels,), s.size) for s in terms.plan.smooths if s.levels]
    large = [
        coded
        for _, coded, size in grids
        if math.prod(c.size for c in coded) * size * outputs >= _WORTH_A_STAGE
    ]
    keys = dict.fromkeys(tuple(sorted(_key(c.factor) for c in coded)) for coded in large)
    keys |= dict.fromkeys((_key(c.factor),) for coded in large for c in coded)
    found = []
    for key in keys:
        labels = np.full(terms.width, -1)
        for first, coded, size in grids:
            axes = {_key(c.factor): axis for axis, c in enumerate(coded)}
            if axes.keys() >= set(key):
                shape, label = [*(c.size for c in coded), size], np.zeros(1, int)
                for axis in map(axes.__getitem__, key):
                    states = np.arange(coded[axis].skipped, len(coded[axis].factor.states) + 1)
                    label = label * (states[-1] + 1) + states.reshape(
                        [-1 if a == axis else 1 for a in range(len(shape))]
                    )
                labels[first : first + math.prod(shape)] = np.broadcast_to(label, shape).ravel()
        labels[~terms.mask(terms.named_columns)] = -1
        if (labels >= 0).sum() * outputs >= _WORTH_A_STAGE and np.bincount(
            labels[labels >= 0]
        ).max() * outputs <= _MOST_A_LEVEL:
            found.append(labels)
    return sorted(found, key=lambda labels: -(labels >= 0).sum())


def nested(candidates: list[Index], gram: Sparse) -> tuple[Index, ...]:
    """The first, and then each other that holds all the earlier ones' levels whole.

    Eliminating a level joins every column that it shares rows with, so only such a category is
    still block diagonal afterwards.
    """
    chosen = [candidates[0]]
    for labels in candidates[1:]:
        earlier = np.max(chosen, axis=0) >= 0
        labels = np.where(earlier, -1, labels)
        if (labels >= 0).sum() >= _WORTH_A_STAGE and all(
            _holds(labels, inner, gram) for inner in chosen
        ):
            chosen.append(labels)
    return tuple(chosen)


def _holds(outer: Index, inner: Index, gram: Sparse) -> bool:
    rows, columns = np.flatnonzero(outer >= 0), np.flatnonzero(inner >= 0)
    met = gram[rows][:, columns].tocoo()
    parents, children = outer[rows[met.row]], inner[columns[met.col]]
    parent_of = np.full(inner.max() + 1, -1)
    parent_of[children] = parents
    return bool((parent_of[children] == parents).all())
