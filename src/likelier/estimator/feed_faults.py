"""Signs that new rows are not what a model was fitted on: a column gone empty, or far out of range.

Any table has a few gaps and a few extreme values. So a fault is a share of the rows that the
training table makes implausible, or else a single value that is wildly out.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.special import rel_entr

from likelier.arrays import Array, Mask
from likelier.data.block import Block
from likelier.data.cells import MISSING
from likelier.data.layout import missing_cells
from likelier.estimator.training_profile import TrainingProfile

_CHECKED_CELLS, _CHECKED_ROWS = 2**17, 64
"""A prediction checks every cell of a table this small, and else about this many rows a block."""
_JOINED = 64
_RISE = 0.5
"""A share of empty cells or new levels is a fault once it has risen by this much."""
_LEAST_CHANCE, _SURPRISE = 0.01, 13
"""Any cell is allowed this chance of being odd, and chance is ruled out at odds of e ** -13."""
_FAR_SHARE, _FAR_ROWS, _ORDINARY = 0.02, 3, 10
"""Far values are a fault in this share and count of the rows, if the share is also over this many
times that of one training row. An ordinary row leaves the range about as often as two are."""
_LONG_EXPOSURE = 3
"""An exposure is in smaller units if most rows have this many times the greatest in training."""


@dataclass(frozen=True, slots=True, eq=False)
class OddCells:
    """Counts by column. A row of a sample counts for all the rows that it stands for."""

    rows: float
    missing: Array
    far: Array
    """For each numeric column."""
    farthest: Array
    """Each numeric column's value that lies farthest out, or NaN if none is far."""
    distance: Array
    """How far that is past the fence."""
    places: tuple[str, ...]

    @classmethod
    def of(cls, block: Block, profile: TrainingProfile, stride: int = 1) -> Self:
        some, fences = block.take(slice(None, None, stride)), profile.fences
        each, count = len(block) / len(some), len(fences.low)
        missing = each * missing_cells(some).sum(axis=0)
        if not isinstance(some.numbers, np.ndarray):
            nothing = np.zeros(count)
            return cls(
                len(block), np.append(nothing, missing), nothing, nothing, nothing, ("",) * count
            )
        with np.errstate(invalid="ignore"):
            low = np.where(some.numbers > 0, fences.low, fences.floor)
            past = np.fmax(np.fmax(low - some.numbers, some.numbers - fences.high), 0)
        at, columns = past.argmax(axis=0), np.arange(count)
        distance = past[at, columns]
        places = tuple(some.where(row) if far else "" for row, far in zip(at, distance))
        farthest = np.where(distance > 0, some.numbers[at, columns], np.nan)
        return cls(len(block), missing, each * (past > 0).sum(axis=0), farthest, distance, places)

    def merge(self, other: Self) -> Self:
        later = other.distance > self.distance
        return type(self)(
            self.rows + other.rows,
            self.missing + other.missing,
            self.far + other.far,
            np.where(later, other.farthest, self.farthest),
            np.maximum(self.distance, other.distance),
            tuple(b if new else a for a, b, new in zip(self.places, other.places, later)),
        )


class Fault(NamedTuple):
    column: str
    text: str


def has_risen(share: Array, before: Array, rows: float) -> Mask:
    """Whether a share has grown a great deal, or to every row, and beyond chance."""
    usual = np.maximum(before, _LEAST_CHANCE)
    surprise = rows * (rel_entr(share, usual) + rel_entr(1 - share, 1 - usual))
    return ((share - before >= _RISE) | (share == 1)) & (share > usual) & (surprise > _SURPRISE)


def faults(profile: TrainingProfile, odd: OddCells, rows: float) -> list[Fault]:
    """`rows` counts those of `odd`, and any others that had no odd cell."""
    found, fences, share = [], profile.fences, (odd.missing / rows).round(12)
    for j in np.flatnonzero(has_risen(share, profile.missing, rows)):
        name, before = profile.names[j], percent(profile.missing[j])
        text = (
            f"Column {name!r} is empty in {percent(share[j])} of these rows, against {before} in "
            "training. Their predictions go without it, so check that the feed still fills it."
        )
        found.append(Fault(name, text))
    usual = np.clip(_ORDINARY / max(profile.rows, 1), _FAR_SHARE, 0.5)
    filled = np.maximum(rows - odd.missing[: len(odd.far)], 1)
    many = odd.far >= np.maximum(usual * filled, min(_FAR_ROWS, rows))
    wild = (odd.farthest < fences.wild_low) | (odd.farthest > fences.wild_high)
    for j in np.flatnonzero((many | wild) & (odd.far > 0)):
        name, is_date = profile.names[j], profile.names[j] in profile.schema.dates
        low, high, value = (
            _shown(each[j], is_date)
            for each in (profile.ranges.low, profile.ranges.high, odd.farthest)
        )
        extent = f" in {percent(odd.far[j] / rows)} of these rows" if many[j] else ""
        remedy = "Refit on recent rows" if is_date else "Check its units, or refit on such rows"
        text = (
            f"Column {name!r} lies far outside its training range of {low} to {high}{extent}: it "
            f"has {value} in {odd.places[j]}. Predictions there are guesses. {remedy}."
        )
        found.append(Fault(name, text))
    return found


def long_exposures(profile: TrainingProfile, block: Block) -> int:
    exposure = block.roles.get("exposure", np.empty(0))
    return int((exposure > _LONG_EXPOSURE * profile.most_exposure).sum())


def exposure_faults(
    profile: TrainingProfile, column: str | None, long: int, rows: float
) -> list[Fault]:
    """Only a column can break: an exposure that is passed as a value was chosen on purpose."""
    if column is None or 2 * long <= rows:
        return []
    text = (
        f"Column {column!r} is far above its greatest training value of "
        f"{profile.most_exposure:,.6g} in {percent(long / rows)} of these rows. Predictions grow "
        "in proportion to it, so check its units."
    )
    return [Fault(column, text)]


def percent(share: float) -> str:
    return f"{100 * share:.0f} %" if share >= 0.1 else f"{100 * share:.2g} %"


def _shown(value: float, is_date: bool) -> str:
    if is_date and abs(value) < 1e7:
        return str(np.datetime64(int(np.floor(value)), "D"))
    return f"{value:,.6g}"


def _between(numbers: Array, low: Array, high: Array) -> bool:
    """False if any cell is NaN."""
    if len(numbers) >= 8 * _JOINED and numbers.flags.c_contiguous and numbers.size:
        # NumPy is slow along short rows, so they are joined end to end.
        whole = len(numbers) - len(numbers) % _JOINED
        runs = numbers[:whole].reshape(whole // _JOINED, -1)
        numbers = np.vstack(
            [runs.min(0).reshape(_JOINED, -1), runs.max(0).reshape(_JOINED, -1), numbers[whole:]]
        )
    return bool(((numbers >= low) & (numbers <= high)).all())


@dataclass(slots=True, eq=False)
class FeedWatch:
    """Looks at the blocks of one prediction. A fault fills a column, so a sample shows it."""

    profile: TrainingProfile
    exposure: str | None = None
    """The column that holds it."""
    _long: dict[int, int] = field(default_factory=dict)
    _blocks: dict[int, OddCells | int] = field(default_factory=dict)
    """By first row, so that a block counts once however often it is read: what is odd, or else
    its count of rows."""

    def look(self, block: Block) -> None:
        numbers, codes, first = block.numbers, block.codes, int(block.rows[0])
        if not isinstance(numbers, np.ndarray):
            return
        if self.exposure:
            self._long[first] = long_exposures(self.profile, block)
        stride, fences = 1, self.profile.fences
        if first or numbers.size + codes.size > _CHECKED_CELLS:
            # An odd stride cannot fall in step with rows that alternate.
            stride = len(block) // _CHECKED_ROWS | 1
            numbers, codes = numbers[::stride], codes[::stride]
        plain = _between(numbers, fences.low, fences.high) and not (
            codes.size and (codes == MISSING).any()
        )
        self._blocks[first] = len(block) if plain else OddCells.of(block, self.profile, stride)

    def texts(self) -> list[str]:
        rows, odd = 0.0, None
        for _, each in sorted(self._blocks.items()):
            if isinstance(each, int):
                rows += each
            else:
                rows, odd = rows + each.rows, each if odd is None else odd.merge(each)
        found = [] if odd is None else faults(self.profile, odd, rows)
        found += exposure_faults(self.profile, self.exposure, sum(self._long.values()), rows)
        return [fault.text for fault in found]
