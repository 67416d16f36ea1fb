"""The costs of the rules that a policy is compared with, under the policy's own limits.

A simple rule cannot rank the rows that want an action, so it gives places and money by lot. The
rows that it refuses, or for which the action is ruled out, take whatever is cheapest for them as a
group. Perfect knowledge allocates exactly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.decision.budget import BudgetRequests
from likelier.decision.capacity import InfeasibleError, cheapest
from likelier.decision.programme import Programme, relax

_SLACK = 1e-12
"""What a lot leaves of a limit may be short by this share of it, through rounding."""


class Limits(NamedTuple):
    limited: Index
    room: Array
    budget: float


@dataclass(frozen=True, slots=True, eq=False)
class Groups:
    """Rows that have the same actions open, and to which "likeliest class" gives the same one."""

    totals: dict[tuple[int, bytes], Array]
    """By that action and a flag for each that is open: the weight, and then each action's total
    cost and each one's total spending, × states."""

    @classmethod
    def of(
        cls, costs: Array, spend: Array, likeliest: Index, w: Array, states: Index, count: int
    ) -> Self:
        """`costs` is actions × rows, in the true `states`, of which there are `count`."""
        is_open, group = costs < np.inf, likeliest.astype(np.intp)
        for flags in is_open[~is_open.all(axis=1)]:
            group = np.unique(2 * group + flags, return_inverse=True)[1]
        size = int(group.max()) + 1
        member, cell = np.full(size, -1), group * count + states
        member[group] = np.arange(len(group))
        figures = (1.0, *np.where(is_open, costs, 0.0), *spend)
        sums: Array = np.array(
            [np.bincount(cell, w * each, size * count) for each in figures], float
        )
        sums = sums.reshape(len(figures), size, count)
        found = ((g, row) for g, row in enumerate(member) if row >= 0)
        return cls({(int(likeliest[r]), is_open[:, r].tobytes()): sums[:, g] for g, r in found})

    def merge(self, other: Self) -> Self:
        both = {key: self.totals.get(key, 0) + sums for key, sums in other.totals.items()}
        return type(self)(self.totals | both)

    def cost(self, always: int | None, factors: Array, limits: Limits) -> float:
        """The total of the rule that always wants one action, or else of "likeliest class"."""
        merged: dict[tuple[int, bytes], Array] = {}
        for (likeliest, flags), sums in sorted(self.totals.items()):
            key = likeliest if always is None else always, flags
            merged[key] = merged.get(key, 0) + sums @ factors
        merged = {key: sums for key, sums in merged.items() if sums[0] > 0}
        sums = np.array(list(merged.values())).T
        is_open = np.array([np.frombuffer(flags, bool) for _, flags in merged]).T
        cost, spend = np.split(sums[1:] / sums[0], 2)
        cost = np.ascontiguousarray(np.where(is_open, cost, np.inf))
        wanted = np.array([action for action, _ in merged])
        return _by_lot(Programme(cost, spend, sums[0], *limits), wanted)


def _by_lot(groups: Programme, wanted: Index) -> float:
    assert groups.mass is not None
    each, actions = np.arange(len(groups)), len(groups.cost)
    cost, spend = groups.finite_cost[wanted, each], groups.spend[wanted, each]
    served = np.where(groups.cost[wanted, each] < np.inf, groups.mass, 0.0)
    for action, room in zip(groups.limited, groups.room):
        if (asking := served[wanted == action].sum()) > room:
            served[wanted == action] *= room / asking
    # Money is set aside for the least that each row must spend.
    least = np.where(groups.cost < np.inf, groups.spend, np.inf).min(axis=0)
    free, extra = max(groups.budget - least @ groups.mass, 0), (spend - least) @ served
    if extra > free:
        served[spend > least] *= free / extra
    room = groups.room * (1 + _SLACK) - np.bincount(wanted, served, actions)[groups.limited]
    budget = groups.budget * (1 + _SLACK) - float(spend @ served)
    rest = replace(groups, mass=groups.mass - served, room=room, budget=budget)
    return float(cost @ served) + _least_total(rest)


def _least_total(programme: Programme) -> float:
    try:
        return programme.total(programme.finite_cost, programme.blend(relax(programme)))
    except InfeasibleError:
        return np.inf


class Foresight(NamedTuple):
    """What perfect knowledge would do."""

    unaffected: Array
    """By state: the total cost of the rows whose best action needs no place and no money."""
    requests: list[tuple[Array, Array, Array, Index]]
    """The other rows' costs, spending, weights and states."""

    @classmethod
    def of(
        cls, costs: Array, spend: Array, limited: Index, w: Array, states: Index, count: int
    ) -> Self:
        at, *asked = BudgetRequests.of(costs, cheapest(costs), limited, spend)
        paid = w * costs.min(axis=0)
        paid[at] = 0
        return cls(
            np.bincount(states, paid, count).astype(float),
            [(asked[0], asked[1], w[at], states[at])],
        )

    def cost(self, factors: Array, limits: Limits) -> float:
        cost, spend, w, states = (np.concatenate(parts, axis=-1) for parts in zip(*self.requests))
        slack = limits._replace(
            room=limits.room * (1 + _SLACK), budget=limits.budget * (1 + _SLACK)
        )
        asked = _least_total(Programme(cost, spend, w * factors[states], *slack)) if len(w) else 0
        return float(self.unaffected @ factors + asked)
