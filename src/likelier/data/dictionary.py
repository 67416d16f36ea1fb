"""A column's own codes and the levels that they refer to, and how they become a schema's codes."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count, repeat
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from likelier.arrays import Index
from likelier.data.cell_types import MISSING, UNSEEN, Level
from likelier.data.names import Matcher

if TYPE_CHECKING:
    import pyarrow as pa

Values: TypeAlias = "list[Level] | pa.Array"
"""Levels. Arrow holds text or numbers, where there are more than `FEW_LEVELS`."""

FEW_LEVELS = 256
"""Up to this, a loop in Python costs less than the calls to Arrow that would replace it."""
_BULK_SHARE = 1 / 8
"""Arrow hashes all the known levels on each call, which pays if this share of them is sought."""
_INEXACT = UNSEEN - 1
"""The place of a level that has no exact match, until some cell needs a forgiving one."""


def listed(values: Values) -> list[Level]:
    return values if isinstance(values, list) else values.to_pylist()


class LevelIndex:
    """Finds levels among a schema's sorted ones, as a `Matcher` does, but many at once."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._levels = levels
        self._stored: dict[pa.DataType, pa.Array | None] = {}

    @cached_property
    def _exact(self) -> dict[Level, int]:
        levels = self._levels
        # Among both numbers and text, only a Matcher knows that 1 and "1" are one level.
        mixed = bool(levels) and isinstance(levels[0], str) != isinstance(levels[-1], str)
        return {} if mixed else dict(zip(levels, count()))

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self._levels)

    def exact_places(self, values: Values) -> Index:
        """Each level's place, and last `MISSING`, so that a missing cell's code picks itself."""
        if not isinstance(values, list) and len(values) >= _BULK_SHARE * len(self._levels):
            from likelier.data import arrow

            if values.type not in self._stored:
                self._stored[values.type] = arrow.of_one_type(self._levels, values.type)
            if (known := self._stored[values.type]) is not None:
                return np.append(arrow.places_among(values, known, _INEXACT), np.int32(MISSING))
        places = map(self._exact.get, listed(values), repeat(_INEXACT))
        return np.array([*places, MISSING], np.int32)


class Dictionary:
    """Levels in no order, of which some may have no cell. Many blocks can share one."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self._index: LevelIndex | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Dictionary"], tuple[Values]]:
        return Dictionary, (self.values,)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Level]:
        return iter(listed(self.values))

    def __getitem__(self, code: int) -> Level:
        return self.take(np.array([code]))[0]

    def take(self, codes: Index) -> list[Level]:
        return listed(self.subset(codes))

    def subset(self, codes: Index) -> Values:
        if isinstance(self.values, list):
            return list(map(self.values.__getitem__, codes.tolist()))
        return self.values.take(codes)

    def recode(self, codes: Index, index: LevelIndex) -> tuple[Index, bool]:
        """The index's codes, and whether any is `UNSEEN`. Each level is looked up once."""
        with self._lock:
            if self._index is not index:
                self._places, self._index = index.exact_places(self.values), index
                few = len(self) <= FEW_LEVELS
                self._same = few and self._places.tolist() == [*range(len(self)), MISSING]
            if self._same:
                return codes, False
            found = self._places.take(codes)
            if (least := found.min()) > UNSEEN:
                return found, False
            if least == _INEXACT:
                inexact = np.unique(codes[found == _INEXACT])
                self._places[inexact] = index.matcher.places(self.take(inexact), UNSEEN)
                found = self._places.take(codes)
            return found, bool(found.min() == UNSEEN)


class Encoded(NamedTuple):
    codes: Index
    """Each cell's position in `dictionary`, or `MISSING`."""
    dictionary: Dictionary
