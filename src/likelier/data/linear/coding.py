"""Categorical terms: which column of the design each row's levels select."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import Level, level_text
from likelier.data.names import Matcher
from likelier.errors import DataError, listing
from likelier.kernels.coded import pack_rows

Key = tuple[tuple[str, str | None], ...]
"""A term, as the variables that it multiplies, each with its level if it has one."""


def name_of(key: Key) -> str:
    return ":".join(name if level is None else f"{name}[{level}]" for name, level in key)


@dataclass(frozen=True, slots=True, eq=False)
class Factor:
    """A categorical variable. After its named states comes one more, their weighted average."""

    name: str
    states: tuple[str, ...]
    """The baseline is first."""
    shares: Array
    column: int
    state_of_code: Index | None
    """`UNSEEN` and `MISSING` index it from the end. `None` for the flag of a missing number."""

    @classmethod
    def of_levels(
        cls, name: str, column: int, levels: tuple[Level, ...], weights: Array, baseline: str | None
    ) -> Self:
        order = list(range(len(levels) + bool(weights[-1])))
        if baseline is not None:
            if (first := Matcher(levels).find(baseline)) is None:
                raise DataError(f"Column {name!r} has no level {baseline!r}: {listing(levels)}.")
            order.insert(0, order.pop(first))
        texts = [*map(level_text, levels)]
        texts.append("(missing)" if "missing" in texts else "missing")
        place = np.full(len(levels) + 1, len(order), np.int32)
        place[order] = np.arange(len(order))
        state_of_code = np.insert(place, len(levels), len(order))
        shares = weights[order] / weights.sum()
        return cls(name, tuple(texts[at] for at in order), shares, column, state_of_code)

    @classmethod
    def of_gaps(cls, name: str, column: int, share: float) -> Self:
        return cls(name, ("observed", "missing"), np.array([1 - share, share]), column, None)

    def state(self, block: Block) -> Index:
        if self.state_of_code is None:
            return np.isnan(block.numbers[:, self.column]).astype(np.int32)
        return self.state_of_code.take(block.codes[:, self.column])


class Coded(NamedTuple):
    factor: Factor
    skipped: int
    """1 if the baseline has no column, and otherwise 0."""

    @property
    def size(self) -> int:
        return len(self.factor.states) + 1 - self.skipped


@dataclass(frozen=True, slots=True, eq=False)
class CodedTerm:
    """A grid of indicator columns, one for each combination of states, times an optional number."""

    parts: tuple[Coded | str, ...]
    """Factors and the names of numbers, as the formula orders them."""
    times: int | None = None

    @property
    def coded(self) -> list[Coded]:
        return [part for part in self.parts if isinstance(part, Coded)]

    @property
    def width(self) -> int:
        return math.prod(coded.size for coded in self.coded)

    def keys(self) -> Iterator[Key]:
        return itertools.product(*map(_choices, self.parts))

    def named_columns(self) -> Index:
        """The columns of `keys`: those with no averaged state."""
        grid = np.arange(self.width).reshape([coded.size for coded in self.coded])
        return grid[(slice(-1),) * grid.ndim].ravel()

    def expansion(self) -> Any:
        """The sparse matrix that turns the coefficients of `keys` into those of every column."""
        each = [
            scipy.sparse.vstack(
                [scipy.sparse.eye_array(c.size - 1), [c.factor.shares[c.skipped :]]]
            )
            for c in self.coded
        ]
        return reduce(scipy.sparse.kron, each)

    def slots(self, block: Block, first: int) -> Index:
        """Each row's column, counted from `first`, or a negative number if it has none."""
        slot: Any = 0
        present: Any = True
        for coded in self.coded:
            state = coded.factor.state(block) - coded.skipped
            slot, present = slot * coded.size + state, present & (state >= 0)
        return np.where(present, slot + first, -1)


def _choices(part: Coded | str) -> list[tuple[str, str | None]]:
    if isinstance(part, str):
        return [(part, None)]
    return [(part.factor.name, state) for state in part.factor.states[part.skipped :]]


def indicator_matrix(terms: tuple[CodedTerm, ...], block: Block, numbers: Array) -> Any:
    slots, width = np.empty((len(block), len(terms)), np.int32, order="F"), 0
    for j, term in enumerate(terms):
        slots[:, j] = term.slots(block, width)
        width += term.width
    starts, columns = np.zeros(len(block) + 1, np.int32), np.empty(slots.size + 1, np.int32)
    pack_rows(slots, starts, columns)
    if all(term.times is None for term in terms):
        values = np.ones(starts[-1])
    else:
        each = [np.ones(len(block)) if t.times is None else numbers[:, t.times] for t in terms]
        values = np.column_stack(each)[slots >= 0]
    return scipy.sparse.csr_array((values, columns[: starts[-1]], starts), (len(block), width))
