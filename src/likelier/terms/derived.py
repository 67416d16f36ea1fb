"""A category that is no column of the table: a date's weekday, numbers as codes, or a crossing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import MISSING, UNSEEN, Level, level_text
from likelier.engine.source import Source
from likelier.errors import DataError

_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
DATE_NAMES = {"weekday": dict(enumerate(_WEEKDAYS)), "month": dict(enumerate(_MONTHS, 1))}


class Component(NamedTuple):
    """One of the variables that are crossed."""

    read: Callable[[Block], Array]
    """Its numbers, or its levels' codes, with NaN for a missing cell."""
    label: Callable[[float], Level]


class _Totals(NamedTuple):
    values: NDArray[np.number]
    weights: Array

    @classmethod
    def of(cls, values: NDArray[np.number], weights: Array) -> Self:
        distinct, places = np.unique(values, return_inverse=True)
        return cls(distinct, np.asarray(np.bincount(places, weights, len(distinct)), float))

    def merge(self, other: Self) -> Self:
        return self.of(np.append(self.values, other.values), np.append(self.weights, other.weights))


@dataclass(frozen=True, eq=False)
class DerivedLevels:
    values: tuple[Array, ...]
    """Each component's distinct values, rising."""
    keys: Index
    """The combinations that training had, rising. Each digit is a place in `values`."""
    weights: Array
    """Each combination's, and last that of the rows that lack a component."""

    @classmethod
    def learn(cls, name: str, components: Sequence[Component], blocks: Source[Block]) -> Self:
        found = blocks.reduce(lambda b: tuple(_Totals.of(c.read(b), b.weight) for c in components))
        values = tuple(
            np.asarray(totals.values[~np.isnan(totals.values)], float) for totals in found
        )
        if not 0 < math.prod(map(len, values)) < 2**62:
            raise DataError(
                f"The formula's {name!r} has no value in any row, or far too many levels."
            )
        keys, weights = blocks.reduce(lambda b: _Totals.of(_keys(values, components, b), b.weight))
        return cls(
            values,
            keys[keys >= 0].astype(np.int64),
            np.append(weights[keys >= 0], weights[keys < 0].sum()),
        )

    def labels(self, components: Sequence[Component]) -> tuple[str, ...]:
        digits = np.unravel_index(self.keys, list(map(len, self.values)))
        parts = [
            np.array([level_text(component.label(value)) for value in values.tolist()], object)[at]
            for component, values, at in zip(components, self.values, digits)
        ]
        return tuple(map(":".join, zip(*parts)))

    def codes(self, components: Sequence[Component], block: Block) -> Index:
        keys = _keys(self.values, components, block)
        return np.where(keys < 0, keys, _places(self.keys, keys))


def _places(known: Array | Index, values: Array | Index) -> Index:
    at = np.minimum(known.searchsorted(values), len(known) - 1)
    return np.where(known[at] == values, at, UNSEEN)


def _keys(values: Sequence[Array], components: Sequence[Component], block: Block) -> Index:
    keys, (unseen, missing) = np.zeros(len(block), np.int64), np.zeros((2, len(block)), bool)
    for known, component in zip(values, components):
        at = _places(known, read := component.read(block))
        keys, unseen, missing = keys * len(known) + at, unseen | (at < 0), missing | np.isnan(read)
    return np.where(missing, MISSING, np.where(unseen, UNSEEN, keys))
