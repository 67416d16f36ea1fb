"""The linear programme of a budget: the least total cost, if rows may be divided among actions.

Each unit of spending is charged a price, and `cheapest_within` then keeps the capacities exactly.
The least total is concave in that price. Two assignments, one over the budget and one within it,
each bound it by a line, and the next price is where the lines cross (Kelley's cutting planes).
When no assignment does better at that price, a blend of the two is the programme's answer.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.decision.capacity import InfeasibleError, as_shares, cheapest, cheapest_within, chosen

BUDGET_ROUNDING = 1e-14
"""A sum may pass the budget by this share, as three times 0.1 passes 0.3."""
_COST_ROUNDING = 1e-12
"""A gain below this share of the costs that changed is rounding."""
_ROWS_WORTH_A_SAMPLE, _SAMPLE_STRIDE = 10_000, 11
_DOUBTFUL_SDS = 6
"""Rows this many of the sample's standard errors from changing their action are solved for."""
_GROWTH = 4


class Relaxation(NamedTuple):
    """Two assignments that are both best at the prices, as each row's shares: actions × rows."""

    within: Array
    over: Array
    """It is `within` itself if the budget is not reached."""
    price: float
    """What one more unit of budget would save."""
    prices: Array
    """What one more place would save, for each limited action."""


@dataclass(frozen=True, slots=True, eq=False)
class Programme:
    cost: Array
    """Actions × rows. It is infinite where an action is ruled out."""
    spend: Array
    """Actions × rows, and finite."""
    mass: Array | None
    """The rows that each row stands for, or `None` if each is one and stays whole."""
    limited: Index
    room: Array
    budget: float

    def __len__(self) -> int:
        return self.cost.shape[1]

    def take(self, rows: Index | slice) -> Self:
        cost, spend = (np.ascontiguousarray(each[:, rows]) for each in (self.cost, self.spend))
        mass = None if self.mass is None else self.mass[rows]
        return replace(self, cost=cost, spend=spend, mass=mass)

    def total(self, values: Array, shares: Array) -> float:
        """The sum of finite `values`, actions × rows, under an assignment."""
        each = np.einsum("an,an->n", values, shares)
        return float((each if self.mass is None else each * self.mass).sum())

    @property
    def finite_cost(self) -> Array:
        """With zero where an action is ruled out, which no assignment gives a share."""
        return np.where(self.cost < np.inf, self.cost, 0.0)

    def priced(self, price: float, prices: Array) -> Array:
        costs = self.cost + price * self.spend
        costs[self.limited] += prices[:, None]
        return costs

    def blend(self, found: Relaxation) -> Array:
        """The programme's answer, which spends the whole budget if it has a price."""
        if not found.price:
            return found.within
        step = found.over - found.within
        left = self.budget - self.total(self.spend, found.within)
        return found.within + max(left, 0) / self.total(self.spend, step) * step


def relax(programme: Programme) -> Relaxation:
    """Prices from a sample settle most rows, so that only the doubtful ones are solved for.

    The answer stands if every settled row is still at its best under the answer's own prices.
    """
    n = len(programme)
    if n <= _ROWS_WORTH_A_SAMPLE or (guess := _from_sample(programme)) is None:
        return _by_cutting_planes(programme)
    priced = programme.priced(guess.price, guess.prices)
    choice = cheapest(priced)
    margin, shares = _margins(programme, priced, choice), as_shares(choice, len(priced))
    size = int(_DOUBTFUL_SDS * np.sqrt(_SAMPLE_STRIDE * n))
    while size < n // 2:
        doubtful = np.flatnonzero(margin <= np.partition(margin, size)[size] * (1 + 1e-9))
        if (size := _GROWTH * len(doubtful)) > 3 * n:
            break
        try:
            found = _by_cutting_planes(_remainder(programme, shares, doubtful))
        except InfeasibleError:
            continue
        priced = programme.priced(found.price, found.prices)
        worse = chosen(priced, choice) > priced.min(axis=0)
        worse[doubtful] = False
        if not worse.any():
            within, over = shares, shares.copy()
            within[:, doubtful], over[:, doubtful] = found.within, found.over
            return found._replace(within=within, over=over)
        margin[worse] = 0
    return _by_cutting_planes(programme)


def _from_sample(programme: Programme) -> Relaxation | None:
    sample = programme.take(slice(0, None, _SAMPLE_STRIDE))
    room, budget = np.ceil(programme.room / _SAMPLE_STRIDE), programme.budget / _SAMPLE_STRIDE
    try:
        return relax(replace(sample, room=room, budget=budget))
    except InfeasibleError:
        return None


def _margins(programme: Programme, priced: Array, choice: Index) -> Array:
    """How far the prices are from changing each row's action. Large spending is more sensitive."""
    least, spent = priced.min(axis=0), chosen(programme.spend, choice)
    usual = programme.spend.mean() or 1.0
    margin = np.full(len(choice), np.inf)
    for action, (costs, spend) in enumerate(zip(priced, programme.spend)):
        distance = (costs - least) / (usual + np.abs(spend - spent))
        np.minimum(margin, np.where(choice == action, np.inf, distance), out=margin)
    return margin


def _remainder(programme: Programme, shares: Array, rows: Index) -> Programme:
    """Some of the rows, with the limits that the others leave them."""
    part, own = programme.take(rows), shares[:, rows]
    mass = np.ones(len(programme)) if programme.mass is None else programme.mass.copy()
    mass[rows] = 0
    room = programme.room - shares[programme.limited] @ mass
    if (room < 0).any():
        raise InfeasibleError
    spent = programme.total(programme.spend, shares) - part.total(part.spend, own)
    return replace(part, room=room, budget=programme.budget - spent)


def _by_cutting_planes(programme: Programme) -> Relaxation:
    spend, cost, total = programme.spend, programme.finite_cost, programme.total

    def best(costs: Array) -> tuple[Array, Array]:
        return cheapest_within(costs, programme.limited, programme.room, programme.mass)

    over, prices = best(programme.cost)
    if total(spend, over) <= programme.budget:
        return Relaxation(over, over, 0.0, prices)
    within = best(np.where(programme.cost < np.inf, spend, np.inf))[0]
    if (least := total(spend, within)) > programme.budget:
        raise InfeasibleError(
            f"The budget is {programme.budget:,.6g}, but the least that these rows can spend is "
            f"{least:,.6g}. Raise it, or allow every row an action that spends nothing."
        )
    while True:
        # Differences are taken row by row, since the totals of many rows would cancel.
        step = over - within
        price = max(-total(cost, step) / total(spend, step), 0.0)
        trial, prices = best(programme.cost + price * spend)
        priced, change = cost + price * spend, trial - within
        scale = total(np.abs(cost) + price * spend, np.abs(change) + np.abs(step))
        if not -total(priced, change) > _COST_ROUNDING * scale:
            return Relaxation(within, over, price, prices)
        if total(spend, trial) <= programme.budget:
            within = trial
        else:
            over = trial
