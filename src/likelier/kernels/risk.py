"""Expected costs, and the action that has the least."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel

_TILE = 512
_SUM_TOLERANCE = 1e-3
"""How far from 1 a row's probabilities may sum, as they do once they are rounded for a file."""


@kernel
def choose(
    probs: Array,
    table: Array,
    slots: Index,
    varying: Array,
    prices: Array,
    risk: Array,
    choice: Index,
) -> int:
    """Fill `risk` (actions × rows) and `choice`. Of equal actions, the first is chosen.

    `table` is actions × (states + 1): each state's cost, and last a cost that holds in every state.
    Where `slots` is not negative, that row of `varying` has each row's cost instead. Returns the
    first row whose probabilities are not a distribution, or -1.
    """
    (n, states), actions = probs.shape, len(table)
    p, least = np.ones((states + 1, _TILE)), np.empty(_TILE)
    for start in range(0, n, _TILE):
        m = min(_TILE, n - start)
        rows, chosen = probs[start : start + m], choice[start : start + m]
        for i in range(m):
            total, lowest = 0.0, 0.0
            for k in range(states):
                p[k, i] = rows[i, k]
                total += p[k, i]
                lowest = min(lowest, p[k, i])
            if not (abs(total - 1) <= _SUM_TOLERANCE and lowest >= 0):
                return start + i
        for a in range(actions):
            out = risk[a, start : start + m]
            for i in range(m):
                out[i] = 0.0
            for k in range(states + 1):
                if slots[a, k] >= 0:
                    costs = varying[slots[a, k], start : start + m]
                    for i in range(m):
                        out[i] += p[k, i] * costs[i]
                elif table[a, k] != 0:
                    cost = table[a, k]
                    for i in range(m):
                        out[i] += p[k, i] * cost
            price = prices[a]
            for i in range(m):
                better = (a == 0) | (out[i] + price < least[i])
                held, best = least[i], np.int64(chosen[i])
                least[i] = out[i] + price if better else held
                chosen[i] = a if better else best
    return -1


@kernel
def claims(
    risk: Array, choice: Index, place: Index, at: Index, fallback: Index, extra: Array
) -> int:
    """List the rows whose best action is limited, and return their count.

    `place` is each action's position among the limited ones, or -1. For each row listed, this sets
    its position, its best unlimited action, and how much less than that each limited one costs.
    """
    count = 0
    for i in range(len(choice)):
        at[count] = i
        count += place[choice[i]] >= 0
    least = np.full(count, np.inf if place.min() < 0 else 0.0)
    for a in np.flatnonzero(place < 0):
        for j in range(count):
            value = risk[a, at[j]]
            fallback[j] = a if value < least[j] else fallback[j]
            least[j] = min(least[j], value)
    for a in np.flatnonzero(place >= 0):
        for j in range(count):
            extra[place[a], j] = least[j] - risk[a, at[j]]
    return count
