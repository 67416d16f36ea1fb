"""What each action costs in each state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypeAlias, final

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.cells import Level
from likelier.data.names import Matcher
from likelier.decision.cost_expression import CostExpression, UsedColumns, read_cost
from likelier.errors import DataError, listing
from likelier.estimator.summary import Grid

ABSTAIN = "abstain"
Label: TypeAlias = Any
"""The name of an action or a state. A mapping's key type is invariant, so it cannot be narrower."""
CostTable: TypeAlias = Mapping[Label, float | str | Mapping[Label, float | str]]
"""Each action's cost, or its cost in each state: a number, or arithmetic over columns."""
Shares: TypeAlias = Mapping[Label, float]


@final
@dataclass(frozen=True)
class AsymmetricLoss:
    """The cost of each unit by which an amount falls short of the outcome, or exceeds it.

    The best amount is the quantile ``under / (under + over)`` of the predictive distribution.
    Each cost is a positive number, or arithmetic over columns.

    Examples
    --------
    >>> import likelier as lk
    >>> sales = {"sold": [3, 5, 4, 6, 2, 4]}
    >>> model = lk.GLM("poisson", formula="sold ~ 1")
    >>> lk.Policy(model, AsymmetricLoss(under=9, over=1)).fit(sales).predict(sales)[0]
    np.float64(7.0)
    """

    under: float | str = 1.0
    over: float | str = 1.0


def by_name(given: Any, names: Sequence[Level], title: str, kind: str) -> dict[int, Any]:
    """The values of a mapping, by their key's position among `names`."""
    if not hasattr(given, "items"):
        raise DataError(f"{title} must map each {kind}'s name to a value, as a dict does.")
    matcher, found = Matcher(names), {}
    for name, value in given.items():
        if (at := matcher.find(name)) is None:
            raise DataError(
                f"{title} names the {kind} {name!r}, which is not among {listing(names, 20)}."
            )
        if at in found:
            raise DataError(f"{title} names the {kind} {names[at]!r} twice. Keep one.")
        found[at] = value
    return found


def for_every_state(given: Any, states: Sequence[Level], title: str) -> list[Any]:
    found = by_name(given, states, title, "state")
    if absent := [state for at, state in enumerate(states) if at not in found]:
        raise DataError(
            f"{title} has no value for the state {listing(absent)}. Give one, if only 0."
        )
    return [found[at] for at in range(len(states))]


@dataclass(frozen=True, eq=False)
class LossTable:
    """Tables are actions × (states + 1). The last column is a cost that holds in every state."""

    actions: tuple[Level, ...]
    states: tuple[Level, ...]
    constants: Array
    slots: Index
    """The position of a cell's expression, or -1 where it is constant."""
    expressions: tuple[CostExpression, ...]

    @classmethod
    def read(
        cls, loss: object, states: Sequence[Level], abstain: float | str | None = None
    ) -> Self:
        """`None` is zero-one loss. `abstain` is the cost of a further action of that name."""
        if loss is None:
            loss = {action: {state: int(state != action) for state in states} for action in states}
        if not isinstance(loss, Mapping) or not loss:
            raise DataError(
                "The loss must map each action to its cost, or to a cost for each state by name: "
                f"{{'act': {{{states[0]!r}: 0, ...}}, 'wait': 5}}."
            )
        if abstain is not None:
            if ABSTAIN in loss:
                raise DataError(f"The loss already has the action {ABSTAIN!r}. Give its cost once.")
            loss = {**loss, ABSTAIN: abstain}
        shape = len(loss), len(states) + 1
        constants, slots = np.zeros(shape), np.full(shape, -1)
        expressions: list[CostExpression] = []
        for a, (action, costs) in enumerate(loss.items()):
            title = f"The cost of {action!r}"
            if isinstance(costs, str | Real):
                cells = {len(states): costs}
            else:
                cells = dict(enumerate(for_every_state(costs, states, title)))
            for k, given in cells.items():
                cost = read_cost(given, f"{title} in {states[k]!r}" if k < len(states) else title)
                if isinstance(cost, CostExpression):
                    slots[a, k] = len(expressions)
                    expressions.append(cost)
                else:
                    constants[a, k] = cost
        return cls(tuple(loss), tuple(states), constants, slots, tuple(expressions))

    @property
    def labels(self) -> Array:
        """The actions as an array, in which numbers do not turn into text."""
        mixed = len({isinstance(action, str) for action in self.actions}) > 1
        return np.array(self.actions, dtype=object if mixed else None)

    def grid(self) -> Grid:
        def cell(a: int, k: int) -> Any:
            slot = max(self.slots[a, [k, -1]])
            return self.expressions[slot].text if slot >= 0 else self.constants[a, [k, -1]].sum()

        actions = range(len(self.actions))
        return self.by_action([[cell(a, k) for a in actions] for k in range(len(self.states))])

    def by_action(self, for_each_state: Any, caption: str = "") -> Grid:
        columns: dict[Any, Any] = {
            "(action)" if "action" in self.states else "action": self.actions
        }
        return Grid(columns | dict(zip(self.states, for_each_state)), caption=caption)

    def varying(self, used: UsedColumns, block: Block) -> Array:
        """expressions × rows"""
        values = [used.values(expression, block) for expression in self.expressions]
        return np.array(values) if values else np.empty((0, len(block)))

    def ruled_out(self, varying: Array) -> Mask | None:
        """Actions × rows: where the cost is infinite in some state. `None` if it is nowhere."""
        always = (self.constants == np.inf).any(axis=1)
        if not always.any() and varying.max(initial=0) < np.inf:
            return None
        barred = always[:, None].repeat(varying.shape[1], axis=1)
        for a, k in np.argwhere(self.slots >= 0):
            barred[a] |= varying[self.slots[a, k]] == np.inf
        return barred

    def in_states(self, states: Index, varying: Array) -> Array:
        """Actions × rows: each action's cost if each row is in the state given for it."""
        costs = self.constants[:, states] + self.constants[:, -1:]
        for a, k in np.argwhere(self.slots >= 0):
            own = varying[self.slots[a, k]]
            costs[a] += own if k == len(self.states) else np.where(states == k, own, 0.0)
        return costs
