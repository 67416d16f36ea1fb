"""The Bayes rule: each row takes the action with the least expected cost that the limits allow."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.cells import Level
from likelier.decision.capacity import Allocation, CapacityRequests, read_limits, room_for
from likelier.decision.cases import Cases, held, known_cases
from likelier.decision.loss import CostTable, LossTable, Shares, by_name
from likelier.decision.reweighting import WeightTotals, true_states
from likelier.engine.source import Source
from likelier.errors import DataError, listing
from likelier.inputs import TableLike, Values
from likelier.kernels.risk import choose

_PRICE_MARGIN = 1 + 1e-9
"""A shadow price equals the saving of the best row that was refused. Charging slightly more breaks
that tie, so that the priced policy refuses the row too."""


@dataclass(frozen=True, slots=True, eq=False)
class Decisions:
    cases: Cases
    choice: Index
    risk: Array
    """actions × rows"""
    varying: Array
    """The costs that depend on the row."""
    requests: CapacityRequests | None = None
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


class _Requested(NamedTuple):
    rows: int
    savings: list[tuple[int, Array]]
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

    @classmethod
    def read(
        cls, loss: LossTable, capacity: Shares | None = None, prices: Shares | None = None
    ) -> Self:
        charges = np.zeros(len(loss.actions))
        for at, price in by_name(prices or {}, loss.actions, "The prices", "action").items():
            charges[at] = price
        if not np.isfinite(charges).all():
            raise DataError(
                f"The prices must be finite numbers, but they are {dict(prices or {})}."
            )
        if capacity and prices:
            raise DataError("Prices stand in for a capacity. Give one or the other.")
        return cls(loss, read_limits(capacity, loss), charges)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.loss.columns

    def unlimited(self, cases: Cases) -> Decisions:
        loss, probs, varying = self.loss, cases.belief, self.loss.varying(cases.block)
        risk = np.empty((len(loss.actions), len(cases)))
        choice: Index = np.empty(len(cases), "i1" if len(risk) < 128 else "i4")
        prices = self.prices * _PRICE_MARGIN
        bad = choose(probs, loss.constants, loss.slots, varying, prices, risk, choice)
        if bad >= 0:
            raise DataError(
                f"The probabilities in {cases.block.where(bad)} are "
                f"{listing(probs[bad].tolist())}. They must be zero or more, and sum to 1."
            )
        return Decisions(cases, choice, risk, varying)

    def decide(
        self, cases: Source[Cases], base_rate: Array | None = None, *, lean: bool = False
    ) -> tuple[Source[Decisions], dict[Level, float]]:
        """The decisions, and each limit's shadow price. With `lean`, only the choices are kept.

        Limits are on rows as reweighted by their weights, and by their target to `base_rate`.
        """
        if not self.limits:
            return cases.derive(self.unlimited), {}
        limited = np.array(list(self.limits))
        requested = held(cases).derive(partial(self._request, limited, lean)).cached()
        found = requested.reduce(partial(_savings, None if base_rate is None else self.loss.states))
        if found is None:
            return requested, {}
        totals, mass = found.totals, None
        if totals is None or (base_rate is None and totals.counts_once):
            room = room_for(self.limits, self.loss, found.rows)
        else:
            factors, room = (
                totals.factors(base_rate, self.loss.states),
                self.room(totals, base_rate),
            )
            mass = np.concatenate([w * factors[strata] for w, strata in found.weights or ()])
        actions = self.loss.actions
        allocation = Allocation.solve(dict(found.savings), limited, room, len(actions), mass)
        prices = {actions[at]: float(price) for at, price in zip(limited, allocation.prices)}
        return requested.derive(partial(_allocated, allocation)), prices

    def room(self, totals: WeightTotals, base_rate: Array | None) -> Array:
        """The places for each limited action, among the rows that a table stands for."""
        if base_rate is None and (totals.counts_once or not totals.fractional):
            return room_for(self.limits, self.loss, round(totals.size))
        return room_for(self.limits, self.loss, totals.size, whole=False)

    def _request(self, limited: Index, lean: bool, cases: Cases) -> Decisions:
        free = self.unlimited(cases)
        requested = replace(free, requests=CapacityRequests.of(free.risk, free.choice, limited))
        return replace(requested, risk=np.empty(0), varying=np.empty(0)) if lean else requested

    def actions(self, cases: Source[Cases]) -> Array:
        labels = self.loss.labels
        return self.decide(cases, lean=True)[0].gather(lambda decided: labels.take(decided.choice))


def _savings(states: tuple[Level, ...] | None, decisions: Decisions) -> _Requested:
    """`states` are given where the rows are to be reweighted to a base rate."""
    block, requests = decisions.cases.block, decisions.requests
    assert requests is not None
    savings = [(decisions.first_row, requests.saving)]
    if states is None and "sample_weight" not in block.roles:
        return _Requested(len(block), savings)
    strata = np.zeros(len(block), np.int8) if states is None else true_states(block, states)
    totals = WeightTotals.of(block.weight, strata, 1 if states is None else len(states))
    return _Requested(
        len(block), savings, totals, [(block.weight[requests.at], strata[requests.at])]
    )


def _allocated(allocation: Allocation, decisions: Decisions) -> Decisions:
    assert decisions.requests is not None
    free = decisions.first_row, decisions.choice, decisions.requests
    portions = allocation.portions(*free, len(decisions.risk)) if decisions.risk.size else None
    return replace(decisions, choice=allocation.applied(*free), portions=portions)


def decide(
    probs: TableLike,
    loss: CostTable | None = None,
    classes: Values | None = None,
    data: TableLike | None = None,
    capacity: Shares | None = None,
    *,
    abstain: float | str | None = None,
) -> Array:
    """The action with the least expected cost for each row, from bare probabilities.

    Parameters
    ----------
    probs : array or frame
        Rows × classes.
    loss, capacity, abstain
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
    rule = BayesRule.read(LossTable.read(loss, states, abstain), capacity)
    return rule.actions(known_cases(table, len(table), data, rule.loss.columns, {}, labelled=True))
