"""Limits on actions: the assignment with the least total expected cost, and its shadow prices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import NamedTuple, Protocol, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.decision.loss import LossTable, Shares, by_name
from likelier.errors import DataError, counted, listing
from likelier.kernels.risk import claims
from likelier.kernels.transport import assign

_ROWS_WORTH_A_SAMPLE, _SAMPLE_STRIDE = 10_000, 11
"""Past this many requests, starting prices come from every eleventh. A prime stride is unlikely to
fall in step with a pattern in the rows."""
_SPARE_SDS = 6
"""The sample gets this many standard deviations of extra room, so that its prices are too low."""
_ROUNDING = 1e-15
"""A share times a count can fall short by this share: 0.29 × 100 is just under 29."""
_EXCESS = 1e-9
"""The solver leaves no more than this share of the rows over a limit, by rounding."""


class InfeasibleError(DataError):
    """No assignment keeps every limit."""


def read_limits(capacity: Shares | None, loss: LossTable) -> dict[int, int | float]:
    """By action: a count, or a share of the rows."""
    limits = by_name({} if capacity is None else capacity, loss.actions, "The capacity", "action")
    for at, limit in limits.items():
        whole = isinstance(limit, Integral)
        if isinstance(limit, bool) or not (
            isinstance(limit, Real) and not limit < 0 and (whole or limit <= 1)
        ):
            raise DataError(
                f"The capacity of {loss.actions[at]!r} is {limit!r}. Give a share of the rows as a "
                "float from 0 to 1, or a count as an int."
            )
    return {at: int(v) if isinstance(v, Integral) else float(v) for at, v in sorted(limits.items())}


def room_for(
    limits: dict[int, int | float], loss: LossTable, rows: float, *, whole: bool = True
) -> Array:
    """The places for each limited action. Among `whole` rows, a share is rounded down."""
    room: list[float] = []
    for at, limit in limits.items():
        places = min(limit, rows) if isinstance(limit, int) else limit * rows
        room.append(math.floor(places * (1 + _ROUNDING)) if whole else places)
        if limit and not room[-1]:
            raise DataError(
                f"The capacity of {loss.actions[at]!r}, a share of {limit:g}, rounds down to none "
                f"of {counted(rows, 'row')}. To decide a few rows at a time, use "
                "policy.at_prices(reference_table)."
            )
    if len(room) == len(loss.actions) and sum(room) < rows * (1 - _ROUNDING * len(room)):
        raise DataError(
            f"The capacities of {listing(loss.actions)} add up to {sum(room):,.0f}, which leaves "
            f"some of the {rows:,.0f} rows with no action. Raise one, or leave an action unlimited."
        )
    return np.array(room, dtype=float)


class CapacityRequests(NamedTuple):
    """The rows of a block whose best action is limited. No other row can be affected by a limit."""

    at: Index
    fallback: Index
    """The best unlimited action."""
    saving: Array
    """Limited actions × rows: how much less each costs than the fallback."""
    must: Mask
    """Where every unlimited action is ruled out. The savings are then from a cost of zero."""

    @classmethod
    def of(cls, risk: Array, choice: Index, limited: Index) -> Self:
        place, n = np.full(len(risk), -1), len(choice)
        place[limited] = np.arange(len(limited))
        at, fallback = np.empty(n + 1, np.int32), np.zeros(n, choice.dtype)
        saving = np.empty((len(limited), n))
        count = claims(risk, choice, place, at, fallback, saving)
        at, saving = at[:count], saving[:, :count]
        if (must := ~(saving[0] < np.inf)).any():
            saving[:, must] = -risk[np.ix_(limited, at[must])]
        return cls(at, fallback[:count], saving, must)


class Assignment(NamedTuple):
    option: Index
    """For each request, its limited action's place, or else their count."""
    prices: Array
    """What one more place would save, for each limited action."""
    held: Array | None = None
    """Options × requests: how the requests' masses are divided, if they have any."""


def allocate(
    saving: Array, must: Mask, room: Array, actions: int, mass: Array | None
) -> Assignment:
    """The greatest total saving. A request takes one place, or else `mass` that may be divided."""
    count, rows = saving.shape
    if count == 1 < actions and not must.any():
        if mass is None:
            return Assignment(*_keep_largest(saving[0], int(room[0])))
        return _fill_largest(saving[0], room[0], mass)
    if count < actions:
        saving, room = np.vstack([saving, np.where(must, -np.inf, 0)]), np.append(room, np.inf)
    option, prices, held = _settle(saving, room, np.ones(rows) if mass is None else mass)
    assert held is not None
    if (held.sum(axis=1) > room + _EXCESS * held.sum()).any():
        raise InfeasibleError(
            "The capacity has too few places for the rows whose other actions are ruled out. "
            "Raise it, or allow those rows an action that has no limit."
        )
    return Assignment(option, prices[:count], None if mass is None else held)


@dataclass(frozen=True, slots=True, eq=False)
class Allocation:
    limited: Index
    prices: Array
    granted: dict[int, tuple[Index, Array | None]]
    """By a block's first row: each request's option, and the share of it that each option has."""

    @classmethod
    def solve(
        cls,
        requests: Mapping[int, CapacityRequests],
        limited: Index,
        room: Array,
        actions: int,
        mass: Array | None,
    ) -> Self:
        saving = np.concatenate([each.saving for each in requests.values()], axis=1)
        must = np.concatenate([each.must for each in requests.values()])
        option, prices, held = allocate(saving, must, room, actions, mass)
        if held is not None:
            # A row of a state that the world lacks has no mass, and stays whole.
            weightless = np.flatnonzero(mass == 0)
            held[option[weightless], weightless] = 1
            held /= held.sum(axis=0)
        return cls(limited, prices, by_block(requests, option, held))

    def actions(self, first_row: int, found: CapacityRequests) -> Index:
        """The action of each request of a block."""
        option = self.granted[first_row][0]
        awarded = self.limited.astype(found.fallback.dtype).take(option, mode="clip")
        return np.where(option == len(self.limited), found.fallback, awarded)

    def shares(self, first_row: int, found: CapacityRequests, actions: int) -> Array | None:
        """Actions × requests: the share of each that takes each action, if rows have masses."""
        if (held := self.granted[first_row][1]) is None:
            return None
        shares, every = np.zeros((actions, len(found.at))), np.arange(len(found.at))
        for action, share in zip([*self.limited, found.fallback], held):
            shares[action, every] += share
        return shares


class _Requests(Protocol):
    @property
    def at(self) -> Index: ...


def by_block(
    requests: Mapping[int, _Requests], option: Index, held: Array | None
) -> dict[int, tuple[Index, Array | None]]:
    """An answer for all the requests together, cut back into their blocks."""
    ends = pairwise([0, *accumulate(len(part.at) for part in requests.values())])
    return {
        first: (option[start:stop], None if held is None else held[:, start:stop])
        for first, (start, stop) in zip(requests, ends)
    }


def cheapest(costs: Array) -> Index:
    """The first least of each column. NumPy's `argmin` is slow down a few long rows."""
    choice = np.zeros(costs.shape[1], "i1" if len(costs) < 128 else "i4")
    least = costs.min(axis=0)
    later = np.ones(len(least), bool)
    for own in costs[:-1]:
        later &= own != least
        choice += later
    return choice


def chosen(values: Array, choice: Index) -> Array:
    """Each row's value for its action, from actions × rows."""
    return values.take(choice.astype(np.intp) * len(choice) + np.arange(len(choice)))


def as_shares(choice: Index, actions: int) -> Array:
    return (choice == np.arange(actions)[:, None]).astype(float)


def cheapest_within(
    costs: Array, limited: Index, room: Array, mass: Array | None
) -> tuple[Array, Array]:
    """Each row's share in each action (actions × rows) at the least total, and the prices."""
    choice = cheapest(costs)
    if not len(limited):
        return as_shares(choice, len(costs)), np.empty(0)
    found = CapacityRequests.of(costs, choice, limited)
    own = None if mass is None else mass[found.at]
    allocation = Allocation.solve({0: found}, limited, room, len(costs), own)
    choice[found.at] = allocation.actions(0, found)
    shares = as_shares(choice, len(costs))
    if mass is not None:
        shares[:, found.at] = allocation.shares(0, found, len(costs))
    return shares, allocation.prices


def _keep_largest(saving: Array, room: int) -> tuple[Index, Array]:
    """One limit needs only a selection. Of equal rows, the first are kept."""
    if len(saving) <= room:
        return np.zeros(len(saving), np.int8), np.zeros(1)
    price = np.partition(saving, len(saving) - room - 1)[len(saving) - room - 1]
    refused = saving <= price
    if spare := room - (len(saving) - np.count_nonzero(refused)):
        refused[np.flatnonzero(saving == price)[:spare]] = False
    return refused.view(np.int8), np.array([price])


def _fill_largest(saving: Array, room: float, mass: Array) -> Assignment:
    """Rows are served in order of saving, and the one at the limit is divided."""
    order, served = np.argsort(-saving, kind="stable"), np.empty(len(mass))
    reached = np.cumsum(mass[order])
    served[order] = np.where(reached <= room, mass[order], (room - reached + mass[order]).clip(0))
    short = order[reached > room]
    refused = np.zeros(len(mass), np.int8)
    refused[short] = 1
    price = saving[short[:1]] if len(short) else np.zeros(1)
    return Assignment(refused, price, np.array([served, mass - served]))


def _settle(saving: Array, room: Array, mass: Array) -> Assignment:
    """The solver only raises prices, so a start just below the answer saves most of its work."""
    prices, option = np.zeros(len(room)), None
    if len(mass) > _ROWS_WORTH_A_SAMPLE:
        share, heaviest, some = room / _SAMPLE_STRIDE, mass.max(), slice(0, None, _SAMPLE_STRIDE)
        generous = np.floor(share + _SPARE_SDS * np.sqrt(share * heaviest) + 2 * heaviest)
        guess = _settle(saving[:, some].copy(), generous, mass[some].copy()).prices
        best = cheapest(guess[:, None] - saving).astype(np.intp)
        # If every priced option is still over its limit, no price is too high.
        if (np.bincount(best, mass, len(room)) > room)[guess > 0].all():
            prices, option = guess, best
    option = cheapest(-saving).astype(np.intp) if option is None else option
    held = np.zeros(saving.shape)
    assign(saving, mass, room, option, prices, held)
    return Assignment(option, prices, held)
