"""The Bayes rule: each row takes the action with the least expected cost that the limits allow."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.cells import Level
from likelier.decision.budget import (
    BUDGET,
    BudgetAllocation,
    BudgetRequests,
    BudgetUse,
    Spending,
    read_budget,
    read_spend,
    spend_on,
)
from likelier.decision.capacity import (
    Allocation,
    CapacityRequests,
    as_shares,
    cheapest,
    read_limits,
    room_for,
)
from likelier.decision.cases import Cases, held, known_cases
from likelier.decision.cost_expression import Cost, UsedColumns
from likelier.decision.loss import CostTable, LossTable, Shares, by_name
from likelier.decision.reweighting import WeightTotals, true_states
from likelier.engine.source import Source
from likelier.errors import DataError, listing
from likelier.inputs import TableLike, Values
from likelier.kernels.risk import choose

_PRICE_MARGIN = 1 + 1e-9
"""A shadow price equals the saving of the best row that was refused. Charging slightly more breaks
that tie, so that the priced policy refuses the row too."""

Requests = CapacityRequests | BudgetRequests


@dataclass(frozen=True, slots=True, eq=False)
class Decisions:
    cases: Cases
    choice: Index
    risk: Array
    """Actions × rows. It is infinite where an action is ruled out."""
    varying: Array
    """The costs that depend on the row."""
    spend: Array | None = None
    """Actions × rows: what each would take from the budget."""
    requests: Requests | None = None
    portions: Array | None = None
    """Actions × rows. A reweighted row stands for many, which a limit may split among actions."""

    def __len__(self) -> int:
        return len(self.choice)

    @property
    def first_row(self) -> int:
        return int(self.cases.block.rows[0])

    @property
    def expected_cost(self) -> Array:
        return self.risk[self.choice, np.arange(len(self))]

    def pieces(self) -> tuple[Index, Index, Array]:
        """The action, row and weight of each row, or of each part of one that is divided."""
        w = self.cases.block.weight
        if self.portions is None:
            return self.choice, np.arange(len(self)), w
        at, action = np.nonzero(self.portions.T)
        return action, at, w[at] * self.portions[action, at]


class SolvedLimits(NamedTuple):
    decisions: Source[Decisions]
    prices: dict[Level, float]
    """Each limit's shadow price, by the action's name or as "budget"."""
    budget: BudgetUse | None = None


class _Requested(NamedTuple):
    rows: int
    requests: list[tuple[int, Requests]]
    """With each block's first row."""
    totals: WeightTotals | None = None
    weights: list[tuple[Array, Index]] | None = None
    """Each request's weight and stratum."""


@dataclass(frozen=True, eq=False)
class BayesRule:
    loss: LossTable
    limits: dict[int, int | float]
    prices: Array
    """A surcharge on each action, which steers the choice and is no part of its cost."""
    spend: tuple[Cost, ...] = ()
    """What each action takes from the budget, if any takes something."""
    budget: float | None = None
    budget_price: float = 0.0
    """A surcharge on each unit that is spent."""

    @classmethod
    def read(
        cls,
        loss: LossTable,
        capacity: Shares | None = None,
        prices: Shares | None = None,
        spend: Spending | None = None,
        budget: float | None = None,
    ) -> Self:
        spending = read_spend(spend, loss.actions)
        names, charges = (
            (*loss.actions, *[BUDGET] * bool(spending)),
            np.zeros(len(loss.actions) + 1),
        )
        for at, price in by_name(prices or {}, names, "The prices", "action").items():
            charges[at] = price
        if not np.isfinite(charges).all():
            raise DataError(
                f"The prices must be finite numbers, but they are {dict(prices or {})}."
            )
        if prices and (capacity or budget is not None):
            raise DataError("Prices stand in for a capacity or a budget. Give one or the other.")
        limits, total = read_limits(capacity, loss), read_budget(budget, spending)
        return cls(loss, limits, charges[:-1], spending, total, float(charges[-1]))

    @cached_property
    def used(self) -> UsedColumns:
        return UsedColumns.of([*self.loss.expressions, *self.spend])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.used.names

    @property
    def is_limited(self) -> bool:
        """Whether one row's action can depend on the other rows."""
        return bool(self.limits) or self.budget is not None

    def terms(self, block: Block) -> tuple[Array, Array | None, Mask | None]:
        """The costs that vary by row, each action's spending, and where actions are ruled out."""
        varying = self.loss.varying(self.used, block)
        spend = spend_on(self.spend, self.used, block) if self.spend else None
        barred = self.loss.ruled_out(varying)
        if spend is not None and spend.max() == np.inf:
            barred = (spend == np.inf) | (False if barred is None else barred)
            spend[barred] = 0
        if barred is not None and (stuck := barred.all(axis=0)).any():
            raise DataError(
                f"Every action has an infinite cost in {block.where(int(stuck.argmax()))}, so all "
                "are ruled out. Add an action that any row may take, such as doing nothing."
            )
        return varying, spend, barred

    def require_costs(self, block: Block) -> None:
        self.terms(block)

    def surcharges(self, spend: Array | None) -> Array:
        """Actions × rows, or × 1 where they are the same on every row."""
        fixed = self.prices[:, None]
        return (
            fixed + self.budget_price * spend if spend is not None and self.budget_price else fixed
        )

    def unlimited(self, cases: Cases) -> Decisions:
        loss, probs, (varying, spend, barred) = self.loss, cases.belief, self.terms(cases.block)
        risk = np.empty((len(loss.actions), len(cases)))
        choice: Index = np.empty(len(cases), "i1" if len(risk) < 128 else "i4")
        prices = self.prices * _PRICE_MARGIN
        bad = choose(probs, loss.constants, loss.slots, varying, prices, risk, choice)
        if bad >= 0:
            raise DataError(
                f"The probabilities in {cases.block.where(bad)} are "
                f"{listing(probs[bad].tolist())}. They must be zero or more, and sum to 1."
            )
        if barred is not None:
            risk[barred] = np.inf
        if barred is not None or self.budget_price:
            choice = cheapest(risk + self.surcharges(spend) * _PRICE_MARGIN)
        return Decisions(cases, choice, risk, varying, spend)

    def decide(
        self, cases: Source[Cases], base_rate: Array | None = None, *, lean: bool = False
    ) -> SolvedLimits:
        """The decisions, and each limit's shadow price. With `lean`, only the choices are kept.

        Limits are on rows as reweighted by their weights, and by their target to `base_rate`.
        """
        if not self.is_limited:
            return SolvedLimits(cases.derive(self.unlimited), {})
        limited = np.array(list(self.limits), dtype=np.intp)
        requested = held(cases).derive(partial(self._request, limited, lean)).cached()
        found = requested.reduce(partial(_collect, None if base_rate is None else self.loss.states))
        if found is None:
            return SolvedLimits(requested, {})
        totals, mass = found.totals, None
        if totals is None or (base_rate is None and totals.counts_once):
            room = room_for(self.limits, self.loss, found.rows)
        else:
            factors = totals.factors(base_rate, self.loss.states)
            room = self.room(totals, base_rate)
            mass = np.concatenate([w * factors[strata] for w, strata in found.weights or ()])
        actions, requests = self.loss.actions, dict[int, Any](found.requests)
        allocation: Allocation | BudgetAllocation
        if self.budget is None:
            allocation, use = Allocation.solve(requests, limited, room, len(actions), mass), None
        else:
            allocation = BudgetAllocation.solve(requests, limited, room, self.budget, mass)
            use = allocation.use
        prices = {actions[at]: float(price) for at, price in zip(limited, allocation.prices)}
        prices |= {BUDGET: use.price} if use else {}
        return SolvedLimits(requested.derive(partial(_allocated, allocation)), prices, use)

    def room(self, totals: WeightTotals, base_rate: Array | None) -> Array:
        """The places for each limited action, among the rows that a table stands for."""
        if base_rate is None and (totals.counts_once or not totals.fractional):
            return room_for(self.limits, self.loss, round(totals.size))
        return room_for(self.limits, self.loss, totals.size, whole=False)

    def _request(self, limited: Index, lean: bool, cases: Cases) -> Decisions:
        free = self.unlimited(cases)
        requests: Requests
        if self.budget is None or free.spend is None:
            requests = CapacityRequests.of(free.risk, free.choice, limited)
        else:
            requests = BudgetRequests.of(free.risk, free.choice, limited, free.spend)
        if lean:
            return Decisions(cases, free.choice, np.empty(0), np.empty(0), requests=requests)
        return replace(free, requests=requests)

    def actions(self, cases: Source[Cases]) -> Array:
        labels = self.loss.labels
        return self.decide(cases, lean=True)[0].gather(lambda decided: labels.take(decided.choice))


def _collect(states: tuple[Level, ...] | None, decisions: Decisions) -> _Requested:
    """`states` are given where the rows are to be reweighted to a base rate."""
    block, requests = decisions.cases.block, decisions.requests
    assert requests is not None
    own = [(decisions.first_row, requests)]
    if states is None and "sample_weight" not in block.roles:
        return _Requested(len(block), own)
    strata = np.zeros(len(block), np.int8) if states is None else true_states(block, states)
    totals = WeightTotals.of(block.weight, strata, 1 if states is None else len(states))
    return _Requested(len(block), own, totals, [(block.weight[requests.at], strata[requests.at])])


def _allocated(allocation: Allocation | BudgetAllocation, free: Decisions) -> Decisions:
    found: Any = free.requests
    choice, portions, actions = free.choice.copy(), None, len(free.risk)
    choice[found.at] = allocation.actions(free.first_row, found)
    if actions and (shares := allocation.shares(free.first_row, found, actions)) is not None:
        portions = as_shares(choice, actions)
        portions[:, found.at] = shares
    return replace(free, choice=choice, portions=portions)


def decide(
    probs: TableLike,
    loss: CostTable | None = None,
    classes: Values | None = None,
    data: TableLike | None = None,
    capacity: Shares | None = None,
    *,
    abstain: float | str | None = None,
    spend: Spending | None = None,
    budget: float | None = None,
) -> Array:
    """The action with the least expected cost for each row, from bare probabilities.

    Parameters
    ----------
    probs : array or frame
        Rows × classes.
    loss, capacity, abstain, spend, budget
        As in `Policy`.
    classes : sequence
        The name of each column of `probs`, such as a classifier's `classes_`. A frame's own column
        names are the default.
    data : table, optional
        The columns that the costs use, with a row for each row of `probs`.

    Examples
    --------
    >>> loss = {"umbrella": 1, "none": {"rain": 5, "dry": 0}}
    >>> decide([[0.9, 0.1], [0.7, 0.3]], loss, classes=["dry", "rain"]).tolist()
    ['none', 'umbrella']
    """
    names = list(
        getattr(probs, "column_names" if hasattr(probs, "column_names") else "columns", ())
    )
    states = names if classes is None else np.asarray(classes, dtype=object).tolist()
    if len(names) == len(states) and set(names) == set(states):
        states = names
    table = np.asarray(probs)
    table = table if table.dtype.char in "fd" else table.astype(float)
    if table.ndim != 2 or not len(table) or not table.shape[1] == len(states) == len(set(states)):
        raise DataError(
            f"probs has shape {table.shape}, and `classes` is {states}. Give a row for each case "
            "and a column for each class, and name the columns in order with classes=[...]."
        )
    rule = BayesRule.read(LossTable.read(loss, states, abstain), capacity, None, spend, budget)
    return rule.actions(known_cases(table, len(table), data, rule.used, {}, labelled=True))
