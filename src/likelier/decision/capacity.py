"""Limits on actions: the assignment with the least total expected cost, and its shadow prices."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.decision.loss import LossTable, by_name
from likelier.errors import DataError, counted, listing
from likelier.kernels.risk import claims
from likelier.kernels.transport import assign

_ROWS_WORTH_A_SAMPLE, _SAMPLE_STRIDE = 10_000, 11


def read_limits(capacity: Any, loss: LossTable) -> dict[int, int | float]:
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


def room_for(limits: dict[int, int | float], loss: LossTable, rows: int) -> Index:
    room = []
    for at, limit in limits.items():
        # 0.29 × 100 is a hair under 29.
        room.append(
            min(limit, rows) if isinstance(limit, int) else math.floor(limit * rows * (1 + 1e-15))
        )
        if limit and not room[-1]:
            raise DataError(
                f"The capacity of {loss.actions[at]!r}, a share of {limit:g}, rounds down to none "
                f"of {counted(rows, 'row')}. To decide a few rows at a time, use "
                "policy.at_prices(reference_table)."
            )
    if len(room) == len(loss.actions) and sum(room) < rows:
        raise DataError(
            f"The capacities of {listing(loss.actions)} add up to {sum(room):,}, which leaves some "
            f"of the {rows:,} rows with no action. Raise one, or leave an action unlimited."
        )
    return np.array(room)


class Claims(NamedTuple):
    """The rows of a block whose best action is limited. No other row can be affected by a limit."""

    at: Index
    fallback: Index
    """The best unlimited action."""
    saving: Array
    """Limited actions × rows: how much less each costs than the fallback."""

    @classmethod
    def of(cls, risk: Array, choice: Index, limited: Index) -> Self:
        place, n = np.full(len(risk), -1), len(choice)
        place[limited] = np.arange(len(limited))
        at, fallback, saving = (
            np.empty(n + 1, np.int32),
            np.zeros(n, choice.dtype),
            np.empty((len(limited), n)),
        )
        count = claims(risk, choice, place, at, fallback, saving)
        return cls(at[:count], fallback[:count], saving[:, :count])


@dataclass(frozen=True, slots=True, eq=False)
class Allocation:
    limited: Index
    prices: Array
    """What one more place would save, for each limited action."""
    granted: dict[int, Index]
    """By a block's first row: for each claim, its limited action's place, or else their count."""

    @classmethod
    def solve(
        cls, savings: list[tuple[int, Array]], limited: Index, room: Index, actions: int
    ) -> Self:
        saving = np.concatenate([part for _, part in savings], axis=1)
        if len(limited) == 1 < actions:
            option, prices = _keep_largest(saving[0], room[0])
        else:
            option, prices = _transport(saving, room, with_fallback=len(limited) < actions)
        parts = np.split(option, np.cumsum([part.shape[1] for _, part in savings[:-1]], dtype=int))
        return cls(limited, prices, {first: part for (first, _), part in zip(savings, parts)})

    def applied(self, first_row: int, choice: Index, found: Claims) -> Index:
        option, final = self.granted[first_row], choice.copy()
        awarded = self.limited.astype(choice.dtype).take(option, mode="clip")
        final[found.at] = np.where(option == len(self.limited), found.fallback, awarded)
        return final


def _keep_largest(saving: Array, room: int) -> tuple[Index, Array]:
    """One limit needs only a selection. Of equal rows, the first are kept."""
    if len(saving) <= room:
        return np.zeros(len(saving), np.int8), np.zeros(1)
    price = np.partition(saving, len(saving) - room - 1)[len(saving) - room - 1]
    refused = saving <= price
    if spare := room - (len(saving) - np.count_nonzero(refused)):
        refused[np.flatnonzero(saving == price)[:spare]] = False
    return refused.view(np.int8), np.array([price])


def _transport(saving: Array, room: Index, *, with_fallback: bool) -> tuple[Index, Array]:
    count, rows = saving.shape
    if with_fallback:
        saving, room = np.vstack([saving, np.zeros(rows)]), np.append(room, rows + 1)
    option, prices = _settle(saving, room)
    return option, prices[:count]


def _settle(saving: Array, room: Index) -> tuple[Index, Array]:
    """Prices only rise, so a start from a sample's, with room to spare, skips most of the moves."""
    prices, option = np.zeros(len(room)), None
    if saving.shape[1] > _ROWS_WORTH_A_SAMPLE:
        share = room / _SAMPLE_STRIDE
        generous = (share + 6 * np.sqrt(share) + 2).astype(room.dtype)
        guess = _settle(saving[:, ::_SAMPLE_STRIDE].copy(), generous)[1]
        chosen = (saving - guess[:, None]).argmax(axis=0)
        # If every priced option is still over its limit, no price is too high.
        if (np.bincount(chosen, minlength=len(room)) > room)[guess > 0].all():
            prices, option = guess, chosen
    option = saving.argmax(axis=0) if option is None else option
    assign(saving, room, option, prices)
    return option, prices
