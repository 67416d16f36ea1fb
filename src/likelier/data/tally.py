"""The weight of each level of a column, in time and memory that are linear in rows and levels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array, Index
from likelier.data.cell_types import Level, level_text
from likelier.data.dictionary import Dictionary, Values, listed
from likelier.data.names import Matcher, plain
from likelier.errors import DataError, listing
from likelier.kernels.column_sums import total_by_code

MAX_LEVELS = 2_000_000
_DENSE_LEVELS = 2**17
"""Up to this, a total for every level of a dictionary costs no more than a block's rows do."""
_WAITING_PARTS, _WAITING_WEIGHTS = 64, 2**16
"""Parts wait to be added up, since adding each as it came would cost levels × blocks."""
_SELDOM_REPEATED = 0.95
"""With this many levels to a cell so far, a column is likely to be left out as an identifier."""


class LevelWeights(NamedTuple):
    levels: tuple[Level, ...]
    """Sorted."""
    weights: Array
    """Each level's, and last that of the missing cells."""

    @classmethod
    def of(cls, weights: dict[Level, float], absent: float) -> Self:
        try:
            levels = sorted(weights)
        except TypeError:
            levels = sorted(weights, key=lambda level: (isinstance(level, str), level))
        return cls(tuple(levels), np.array([*map(weights.get, levels), absent]))

    def after(self, levels: tuple[Level, ...], weights: Array) -> Self:
        """Add an earlier batch's weights, and keep that batch's spelling of each level."""
        total, earlier = dict(zip(levels, weights.tolist())), Matcher(levels)
        textual = bool(levels) and isinstance(levels[0], str)
        for level, weight in zip(self.levels, self.weights.tolist()):
            at = earlier.find(level)
            level = levels[at] if at is not None else level_text(level) if textual else level
            total[level] = total.get(level, 0.0) + weight
        return self.of(total, self.weights[-1] + weights[len(levels) :].sum())

    def in_one_case(self, column: str, *, merge: bool) -> Self:
        """Levels that differ only by case take their commonest spelling, or else are refused."""
        keys = [plain(level) if isinstance(level, str) else level for level in self.levels]
        if len(set(keys)) == len(keys):
            return self
        weights, key_of = (
            dict(zip(self.levels, self.weights.tolist())),
            dict(zip(self.levels, keys)),
        )
        alike: dict[object, list[Level]] = {}
        for level in sorted(weights, key=lambda level: (-weights[level], str(level))):
            alike.setdefault(key_of[level], []).append(level)
        if not merge:
            spellings = next(same for same in alike.values() if len(same) > 1)
            raise DataError(
                f"Column {column!r} has {listing(spellings)}, which differ only by letter case or "
                "the like. If they are one level, give lk.read(..., case='merge') or "
                "--case merge. If they are different, as genotypes are, give 'keep'."
            )
        merged = {same[0]: sum(weights[level] for level in same) for same in alike.values()}
        return self.of(merged, self.weights[-1])


class _Counted(NamedTuple):
    """Weights for some of a dictionary's levels. A level may occur more than once."""

    dictionary: Dictionary
    codes: Index
    weights: Array


class Tally(NamedTuple):
    parts: tuple[_Counted, ...]
    """There are none past `MAX_LEVELS`, or where there are `hashes`, so that memory is bounded."""
    distinct: int
    """An upper bound on the count of levels. Once `settled`, it is exact up to `MAX_LEVELS`."""
    absent: float
    cells: int
    """Counted only where the labels may give way to hashes, and otherwise zero."""
    hashes: NDArray[np.uint64] | None = None
    """These count the levels of a likely identifier, in far less memory than its labels."""

    @classmethod
    def of(cls, codes: Index, dictionary: Dictionary, w: Array, may_hash: bool = False) -> Self:
        if len(dictionary) > _DENSE_LEVELS:
            filled = codes >= 0
            part, absent = _Counted(dictionary, codes[filled], w[filled]), w[~filled].sum()
        else:
            total_by_code(codes, w, totals := np.zeros(len(dictionary) + 1))
            absent, totals = totals[0], totals[1:]
            used = totals.astype(bool).nonzero()[0]
            part = _Counted(dictionary, used, totals[used])
        cells = int(np.count_nonzero(codes >= 0)) if may_hash else 0
        return cls((part,), len(part.codes), float(absent), cells)

    def merge(self, other: "Tally") -> "Tally":
        parts, absent = self.parts + other.parts, self.absent + other.absent
        merged = Tally(parts, self.distinct + other.distinct, absent, self.cells + other.cells)
        if not all(each.parts or each.hashes is not None for each in (self, other)):
            return merged._replace(parts=())
        if not (self.parts and other.parts):
            return merged._hashed(*(t.hashes for t in (self, other) if t.hashes is not None))
        room = max(_WAITING_WEIGHTS, 2 * max(len(part.dictionary) for part in parts))
        if len(parts) <= _WAITING_PARTS and merged.distinct <= min(room, MAX_LEVELS):
            return merged
        merged = merged.settled()
        # The labels of a dictionary that the blocks share are in memory anyway.
        shared = parts[0].dictionary is parts[-1].dictionary
        unique = 0 < _SELDOM_REPEATED * merged.cells <= merged.distinct
        return merged._hashed() if merged.parts and unique and not shared else merged

    def _hashed(self, *others: NDArray[np.uint64]) -> "Tally":
        from likelier.data.arrow import hashes

        own = [hashes(dictionary.subset(codes)) for dictionary, codes, _ in self.parts]
        every = np.concatenate([*own, *others])
        every.sort()
        every = every[np.append(True, every[1:] != every[:-1])[: len(every)]]
        kept = every if len(every) <= MAX_LEVELS else None
        return self._replace(parts=(), distinct=len(every), hashes=kept)

    def settled(self) -> "Tally":
        """With one part, in which each level occurs once."""
        if not self.parts or (len(self.parts) == 1 and len(self.parts[0][0]) <= _DENSE_LEVELS):
            return self
        shared = defaultdict(list)
        for part in self.parts:
            shared[part.dictionary].append(part)
        parts = [_summed(same) for same in shared.values()]
        part = parts[0] if len(parts) == 1 else _united(parts)
        distinct = len(part.codes)
        return self._replace(parts=(part,) if distinct <= MAX_LEVELS else (), distinct=distinct)

    def levels(self) -> list[Level]:
        """Those of a settled tally, in no order, unless it has too many to name."""
        return self.parts[0].dictionary.take(self.parts[0].codes) if self.parts else []

    def sorted(self, column: str) -> LevelWeights:
        """Those of a settled tally."""
        if not self.parts:
            raise DataError(
                f"Column {column!r} has more than {MAX_LEVELS:,} levels. Group rare ones, or drop "
                "it."
            )
        dictionary, codes, weights = self.parts[0]
        if isinstance(values := dictionary.subset(codes), list):
            return LevelWeights.of(_totals(values, weights), self.absent)
        from likelier.data.arrow import sorted_levels

        levels, places = sorted_levels(values)
        return LevelWeights(levels, np.append(np.bincount(places, weights), self.absent))


def _summed(parts: Sequence[_Counted]) -> _Counted:
    """Parts that share a dictionary, as one."""
    if len(parts) == 1 and len(parts[0].dictionary) <= _DENSE_LEVELS:
        return parts[0]
    dictionaries, codes, weights = zip(*parts)
    totals: np.ndarray = np.bincount(np.concatenate(codes), np.concatenate(weights))
    used = (totals != 0).nonzero()[0]
    return _Counted(dictionaries[0], used, totals[used])


def _united(parts: Sequence[_Counted]) -> _Counted:
    """Parts that have dictionaries of their own, as one."""
    each = [own.values if len(own) == len(codes) else own.subset(codes) for own, codes, _ in parts]
    weights = np.concatenate([part.weights for part in parts])
    values: Values
    if not all(isinstance(own, list) for own in each):
        from likelier.data.arrow import united

        if found := united(each):
            values, places = found
            sums: np.ndarray = np.bincount(places, weights)
            return _Counted(Dictionary(values), np.arange(len(values)), sums)
    totals = _totals([level for own in each for level in listed(own)], weights)
    return _Counted(Dictionary(list(totals)), np.arange(len(totals)), np.array([*totals.values()]))


def _totals(levels: list[Level], weights: Array) -> dict[Level, float]:
    totals: dict[Level, float] = {}
    for level, weight in zip(levels, weights.tolist()):
        totals[level] = totals.get(level, 0.0) + weight
    return totals
