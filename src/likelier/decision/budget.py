"""A sum of money that actions share, and the rows that compete for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import Level
from likelier.decision.capacity import by_block, cheapest, chosen
from likelier.decision.cost_expression import Cost, CostExpression, UsedColumns, read_cost
from likelier.decision.loss import Label, by_name
from likelier.decision.programme import BUDGET_ROUNDING, Programme, relax
from likelier.decision.whole_rows import rounded
from likelier.errors import DataError

BUDGET = "budget"
"""Its name among prices, beside those of actions."""
Spending: TypeAlias = Mapping[Label, float | str]
"""What each action takes from the budget: a number, or arithmetic over columns."""


def read_spend(spend: Spending | None, actions: Sequence[Level]) -> tuple[Cost, ...]:
    """Each action's, or nothing if none is given."""
    given = by_name({} if spend is None else spend, actions, "The spend", "action")
    costs = {at: read_cost(cost, f"The spend of {actions[at]!r}") for at, cost in given.items()}
    for at, cost in costs.items():
        if isinstance(cost, float) and cost < 0:
            raise DataError(f"The spend of {actions[at]!r} is {cost:g}. It must be zero or more.")
    if costs and BUDGET in actions:
        raise DataError(f"Among prices, {BUDGET!r} names the budget. Rename that action.")
    return tuple(costs.get(at, 0.0) for at in range(len(actions))) if costs else ()


def read_budget(budget: object, spend: tuple[Cost, ...]) -> float | None:
    if budget is None:
        return None
    if isinstance(budget, bool) or not isinstance(budget, Real) or not budget >= 0:  # type: ignore[operator]
        raise DataError(f"The budget must be a number, zero or more, but it is {budget!r}.")
    if not spend:
        raise DataError(
            "A budget needs to know what each action takes from it, as in spend={'call': 25}."
        )
    return float(budget) if budget < 1e308 else np.inf


def spend_on(spend: tuple[Cost, ...], used: UsedColumns, block: Block) -> Array:
    """actions × rows"""
    values = np.array([used.values(cost, block) for cost in spend])
    for cost, own in zip(spend, values):
        if isinstance(cost, CostExpression) and own.min() < 0:
            at = int((own < 0).argmax())
            raise DataError(
                f"The spend {cost.text!r} comes to {own[at]:g} in {block.where(at)}, but it must "
                "be zero or more. Correct the row, or write max(0, ...)."
            )
    return values


class BudgetUse(NamedTuple):
    """In total, over the rows of one call."""

    total: float
    price: float
    """What one more unit of budget would save, in expectation."""
    gap: float
    """How far the expected cost lies above the linear programme's, which may divide rows."""


class BudgetRequests(NamedTuple):
    """The rows of a block whose best action spends or is limited. No other row is affected."""

    at: Index
    cost: Array
    """actions × requests"""
    spend: Array

    @classmethod
    def of(cls, cost: Array, choice: Index, limited: Index, spend: Array) -> Self:
        is_limited = np.isin(np.arange(len(cost)), limited)
        at = np.flatnonzero(is_limited[choice] | (chosen(spend, choice) > 0))
        return cls(at, cost.take(at, axis=1), spend.take(at, axis=1))


@dataclass(frozen=True, slots=True, eq=False)
class BudgetAllocation:
    prices: Array
    use: BudgetUse
    granted: dict[int, tuple[Index, Array | None]]
    """By a block's first row: each request's action, and the share of it that each action has."""

    @classmethod
    def solve(
        cls,
        requests: Mapping[int, BudgetRequests],
        limited: Index,
        room: Array,
        budget: float,
        mass: Array | None,
    ) -> Self:
        _, cost, spend = (np.concatenate(parts, axis=-1) for parts in zip(*requests.values()))
        programme = Programme(cost, spend, mass, limited, room, budget * (1 + BUDGET_ROUNDING))
        found = relax(programme)
        if mass is None:
            (action, gap), shares = rounded(programme, found), None
            gap = max(gap - 2 * found.price * BUDGET_ROUNDING * budget, 0.0) if gap else 0.0
        else:
            shares = programme.blend(found)
            action, gap = cheapest(-shares), 0.0
        use = BudgetUse(budget, found.price, gap)
        return cls(found.prices, use, by_block(requests, action, shares))

    def actions(self, first_row: int, _found: BudgetRequests) -> Index:
        return self.granted[first_row][0]

    def shares(self, first_row: int, _found: BudgetRequests, _actions: int) -> Array | None:
        return self.granted[first_row][1]
