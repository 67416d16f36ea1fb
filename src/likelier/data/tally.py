"""The weight of each level of a column, in time and memory that are linear in rows and levels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.cell_types import Level, level_text
from likelier.data.dictionary import Dictionary, Values, listed
from likelier.data.names import Matcher, plain
from likelier.errors import DataError, listing

MAX_LEVELS = 2_000_000
_DENSE_LEVELS = 2**17
"""Up to this, a total for every level of a dictionary costs no more than a block's rows do."""
_WAITING_PARTS, _WAITING_BYTES = 64, 2**24
"""Parts wait to be added up, since adding each as it came would cost levels × blocks."""
_TEXT_BYTES = 2**25
"""Past this, the labels of what may be a streamed column of identifiers give way to hashes."""


class LevelWeights(NamedTuple):
    levels: tuple[Level, ...]
    """Sorted."""
    weights: Array
    """Each level's, and last that of the missing cells."""

    @classmethod
    def of(cls, weights: dict[Level, float], absent: float) -> Self:
        levels = sorted(level for level in weights if not isinstance(level, str))
        levels += sorted(level for level in weights if isinstance(level, str))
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
        weights, key_of = dict(zip(self.levels, self.weights.tolist())), dict(zip(self.levels, keys))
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


class _Part(NamedTuple):
    """Weights for some of a dictionary's levels. A level may occur more than once."""

    dictionary: Dictionary
    codes: Index
    weights: Array

    @property
    def nbytes(self) -> float:
        """With its share of the dictionary."""
        each = getattr(self.dictionary.values, "nbytes", 0) / max(len(self.dictionary), 1)
        return self.codes.nbytes + self.weights.nbytes + each * len(self.codes)


@dataclass(frozen=True, slots=True, eq=False)
class Tally:
    parts: tuple[_Part, ...]
    """There are none past `MAX_LEVELS`, so that a column of identifiers takes bounded memory."""
    distinct: int
    """An upper bound on the count of levels. Once `settled`, it is exact up to `MAX_LEVELS`."""
    absent: float
    may_hash: bool = False
    hashed: bool = False
    """Whether the parts hold hashes, which count the levels but cannot name them."""

    @classmethod
    def of(cls, codes: Index, dictionary: Dictionary, w: Array, may_hash: bool = False) -> Self:
        if len(dictionary) > _DENSE_LEVELS:
            filled = codes >= 0
            part, absent = _Part(dictionary, codes[filled], w[filled]), w[~filled].sum()
        else:
            totals = np.bincount(codes + 1, w, len(dictionary) + 1)
            used = (totals[1:] != 0).nonzero()[0]
            part, absent = _Part(dictionary, used, totals[1:][used]), totals[0]
        return cls((part,), len(part.codes), float(absent), may_hash)

    def merge(self, other: Self) -> Self:
        hashed = self.hashed or other.hashed
        parts = self._parts_as(hashed) + other._parts_as(hashed)
        distinct, absent = self.distinct + other.distinct, self.absent + other.absent
        if not (self.parts and other.parts):
            return type(self)((), distinct, absent)
        merged = type(self)(parts, distinct, absent, self.may_hash, hashed)
        sizes = [part.nbytes for part in parts]
        waits = len(parts) <= _WAITING_PARTS and sum(sizes) <= _WAITING_BYTES
        return merged if waits else merged.settled()

    def settled(self) -> Self:
        """With one part, in which each level occurs once."""
        if not self.parts:
            return self
        shared = defaultdict(list)
        for part in self.parts:
            shared[part.dictionary].append(part)
        parts = [_summed(same) for same in shared.values()]
        part = parts[0] if len(parts) == 1 else _united(parts)
        if (distinct := len(part.codes)) > MAX_LEVELS:
            return type(self)((), distinct, self.absent)
        tally = replace(self, parts=(part,), distinct=distinct)
        if self.may_hash and getattr(part.dictionary.values, "nbytes", 0) > _TEXT_BYTES:
            return replace(tally, parts=tally._parts_as(hashed=True), hashed=True)
        return tally

    def _parts_as(self, hashed: bool) -> tuple[_Part, ...]:
        if self.hashed or not hashed:
            return self.parts
        from likelier.data.arrow import hashes

        return tuple(
            _Part(Dictionary(hashes(own.subset(codes))), np.arange(len(codes)), weights)
            for own, codes, weights in self.parts
        )

    def levels(self) -> list[Level]:
        """Those of a settled tally, in no order, unless it has too many to name."""
        return [] if self.hashed or not self.parts else self.parts[0][0].take(self.parts[0].codes)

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


def _summed(parts: Sequence[_Part]) -> _Part:
    """Parts that share a dictionary, as one."""
    dictionaries, codes, weights = zip(*parts)
    totals = np.bincount(np.concatenate(codes), np.concatenate(weights))
    used = (totals != 0).nonzero()[0]
    return _Part(dictionaries[0], used, totals[used])


def _united(parts: Sequence[_Part]) -> _Part:
    """Parts that have dictionaries of their own, as one."""
    each = [own.values if len(own) == len(codes) else own.subset(codes) for own, codes, _ in parts]
    weights = np.concatenate([part.weights for part in parts])
    values: Values
    if not all(isinstance(own, list) for own in each):
        from likelier.data.arrow import united

        if found := united(each):
            values, places = found
            return _Part(Dictionary(values), np.arange(len(values)), np.bincount(places, weights))
    totals = _totals([level for own in each for level in listed(own)], weights)
    return _Part(Dictionary(list(totals)), np.arange(len(totals)), np.array([*totals.values()]))


def _totals(levels: list[Level], weights: Array) -> dict[Level, float]:
    totals: dict[Level, float] = {}
    for level, weight in zip(levels, weights.tolist()):
        totals[level] = totals.get(level, 0.0) + weight
    return totals
