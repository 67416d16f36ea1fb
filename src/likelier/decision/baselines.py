"""What limits add to the cost of the rules that a policy is compared with.

A simple rule cannot rank the rows that want an action, so it gives the places by lot. The rows that
it refuses take the next cheapest action with room. Perfect knowledge allocates exactly.
"""

from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.decision.capacity import CapacityRequests, allocate


class Demand(NamedTuple):
    """What "likeliest class" and perfect knowledge ask of the limited actions."""

    weight: Array
    """Limited actions × states: the rows to which "likeliest class" would give each action."""
    costs: Array
    """Limited actions × actions × states: the total cost of each action on those rows."""
    perfect: list[tuple[Array, Array, Index]]
    """The savings, weights and states of the rows that perfect knowledge would give one."""

    @classmethod
    def of(
        cls, costs: Array, likeliest: Index, limited: Index, w: Array, states: Index, count: int
    ) -> Self:
        """`costs` is actions × rows, in the true `states`, of which there are `count`."""
        asking = [np.flatnonzero(likeliest == action) for action in limited]
        weight = [np.bincount(states[at], w[at], count) for at in asking]
        totals = [
            [np.bincount(states[at], each, count) for each in costs[:, at] * w[at]] for at in asking
        ]
        best = CapacityRequests.of(np.ascontiguousarray(costs), costs.argmin(axis=0), limited)
        return cls(np.array(weight), np.array(totals), [(best.saving, w[best.at], states[best.at])])

    def surcharges(
        self, always: Array, limited: Index, room: Array, factors: Array, size: float
    ) -> Array:
        """For one row: what limits add to each "always" rule, "likeliest class", and perfection.

        `always` is each action's mean cost. `factors` and `size` are as in `WeightTotals`.
        """
        places = np.full(len(always), np.inf)
        places[limited] = room
        extra = [_by_lot([(a, size, always * size)], places) for a in range(len(always))]
        groups = zip(limited, self.weight @ factors, self.costs @ factors)
        extra.append(_by_lot(list(groups), places))
        saving, w, states = (np.concatenate(parts, axis=-1) for parts in zip(*self.perfect))
        mass = w * factors[states]
        held = allocate(saving, room, len(always), mass).held
        assert held is not None
        extra.append(saving.max(axis=0) @ mass - np.vdot(saving, held[: len(saving)]))
        return np.array(extra) / size


def _by_lot(groups: list[tuple[int, float, Array]], places: Array) -> float:
    """Each group has the action that it wants, its rows, and each action's total cost on them."""
    left, extra = places.copy(), 0.0
    for wanted, rows, _ in groups:
        left[wanted] = max(left[wanted] - rows, 0)
    for wanted, rows, costs in groups:
        refused = rows - places[wanted]
        for other in costs.argsort() if refused > 0 else ():
            moved = min(refused, left[other])
            left[other] -= moved
            refused -= moved
            extra += moved / rows * (costs[other] - costs[wanted])
    return extra
