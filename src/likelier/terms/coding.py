"""Categorical terms: which column of the design each row's levels select."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol, Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Sparse
from likelier.data.block import Block
from likelier.data.cells import MISSING, Level, level_text
from likelier.data.names import Matcher
from likelier.errors import DataError, listing
from likelier.kernels.sparse_design import pack_rows

Key = tuple[tuple[str, str | None], ...]
"""A term, as the variables that it multiplies, each with its level if it has one."""


_FLAG = "observed", "missing"
_MANY_FLAGS = 4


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
    derive: Callable[[Block], Index] | None = None
    """Gives the codes, where they are not a column's."""
    is_random: bool = False
    """If so, an unknown level's effect is zero, and not the average."""
    levels: tuple[Level, ...] = ()
    """The states as the table holds them."""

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
        return cls(
            name,
            tuple(texts[at] for at in order),
            shares,
            column,
            state_of_code,
            levels=tuple(map((*levels, texts[-1]).__getitem__, order)),
        )

    @classmethod
    def of_gaps(cls, name: str, column: int, share: float) -> Self:
        return cls(name, _FLAG, np.array([1 - share, share]), column, None)

    @property
    def is_flag(self) -> bool:
        """Whether it only marks a column's missing cells."""
        return self.states == _FLAG

    @property
    def has_missing_level(self) -> bool:
        """Whether training had empty cells, which then form a level."""
        return self.state_of_code is not None and self.state_of_code[MISSING] < len(self.states)

    def state(self, block: Block) -> Index:
        if self.state_of_code is None:
            return np.isnan(block.numbers[:, self.column]).astype(np.int32)
        return self.state_of_code.take(self.codes(block))

    def codes(self, block: Block) -> Index:
        return self.derive(block) if self.derive else block.codes[:, self.column]


class Coded(NamedTuple):
    factor: Factor
    skipped: int
    """1 if the baseline has no column, and otherwise 0."""

    @property
    def size(self) -> int:
        return len(self.factor.states) + 1 - self.skipped

    @property
    def weights(self) -> Array:
        """Each named column's part in the last."""
        return self.factor.shares[self.skipped :] * (not self.factor.is_random)

    def averages(self) -> Sparse:
        """Fills in the last of its columns from the others."""
        named = scipy.sparse.eye_array(self.size - 1, self.size)
        return scipy.sparse.vstack(
            [named, scipy.sparse.csr_array(np.append(self.weights, 0)[None])], "csr"
        )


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

    @property
    def flags(self) -> int | None:
        """The numeric column whose gaps this marks, if that is all that it does."""
        only, *others = self.parts
        if others or isinstance(only, str) or only.factor.state_of_code is not None:
            return None
        return only.factor.column if only.skipped else None

    def averages(self) -> Sparse:
        return reduce(scipy.sparse.kron, (coded.averages() for coded in self.coded))

    def fill_averages(self, values: Array) -> None:
        """Along the last axis, set each averaged state's value from the named states'."""
        grid = values.reshape(*values.shape[:-1], *(coded.size for coded in self.coded))
        for axis, coded in enumerate(self.coded, values.ndim - 1):
            states = np.moveaxis(grid, axis, -1)
            states[..., -1] = states[..., :-1] @ coded.weights
        values[...] = grid.reshape(values.shape)

    def slots(self, block: Block, first: int) -> Index:
        """Each row's column, counted from `first`, or a negative number if it has none."""
        slot: Index | int = 0
        present: Mask | bool = True
        for coded in self.coded:
            state = coded.factor.state(block) - coded.skipped
            slot, present = slot * coded.size + state, present & (state >= 0)
        return np.where(present, slot + first, -1)


class Piece(NamedTuple):
    """Design columns that are one product of numbers, times a grid of indicators if it has one."""

    parts: tuple[Coded | str, ...]
    """Factors and the names of numbers, as the formula orders them."""
    first: int
    product: int | None
    """The place of that product among the numbers that the terms use."""

    @property
    def numbers(self) -> tuple[str, ...]:
        return tuple(part for part in self.parts if isinstance(part, str))

    @property
    def coded(self) -> tuple[Coded, ...]:
        return tuple(part for part in self.parts if isinstance(part, Coded))

    def keys(self) -> Iterator[Key]:
        return itertools.product(*map(_choices, self.parts))

    @property
    def columns(self) -> Index:
        """Those that have a coefficient of their own, since none of their states is an average."""
        sizes = [coded.size for coded in self.coded]
        grid = np.arange(self.first, self.first + math.prod(sizes)).reshape(sizes)
        return np.ravel(grid[(slice(-1),) * grid.ndim])

    @property
    def is_flag(self) -> bool:
        return any(coded.factor.is_flag for coded in self.coded)


def _choices(part: Coded | str) -> list[tuple[str, str | None]]:
    if isinstance(part, str):
        return [(part, None)]
    return [(part.factor.name, state) for state in part.factor.states[part.skipped :]]


class Averaging(Protocol):
    @property
    def width(self) -> int: ...

    def fill_averages(self, values: Array) -> None: ...


def with_averages(terms: Sequence[Averaging], values: Array) -> Array:
    """`values` ends, along its last axis, with one for each column of these terms."""
    values, first = values.copy(), values.shape[-1] - sum(term.width for term in terms)
    for term in terms:
        term.fill_averages(values[..., first : first + term.width])
        first += term.width
    return values


def indicator_matrix(terms: tuple[CodedTerm, ...], block: Block, numbers: Array) -> Sparse:
    # Flags of gaps come last. They are many and mostly zero, so they are found together.
    flags = list(itertools.takewhile(lambda term: term.flags is not None, reversed(terms)))[::-1]
    if len(flags) < _MANY_FLAGS:
        return _slotted(terms, block, numbers)
    gaps, others = _gap_matrix(flags, block), terms[: -len(flags)]
    if not others:
        return gaps
    return scipy.sparse.hstack([_slotted(others, block, numbers), gaps], format="csr")


def _gap_matrix(flags: list[CodedTerm], block: Block) -> Sparse:
    absent = np.isnan(block.numbers).take([term.flags or 0 for term in flags], axis=1)
    cells = np.flatnonzero(absent)
    rows = cells // len(flags)
    starts = np.zeros(len(block) + 1, np.int32)
    np.cumsum(np.bincount(rows, minlength=len(block)), out=starts[1:])
    # Each flag's second column is for its average.
    columns = 2 * (cells - rows * len(flags)).astype(np.int32)
    return scipy.sparse.csr_array(
        (np.ones(len(cells)), columns, starts), (len(block), 2 * len(flags))
    )


def _slotted(terms: tuple[CodedTerm, ...], block: Block, numbers: Array) -> Sparse:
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
