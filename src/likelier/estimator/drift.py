"""How a new table's columns differ from those that a model was fitted on."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import UNSEEN
from likelier.data.column_moments import ColumnMoments
from likelier.data.names import Matcher
from likelier.estimator.feed_faults import (
    Fault,
    OddCells,
    exposure_faults,
    faults,
    has_risen,
    long_exposures,
    percent,
)
from likelier.estimator.training_profile import TrainingProfile
from likelier.inputs import TableLike

if TYPE_CHECKING:
    import pandas as pd

FIGURES = ("missing", "unseen", "outside", "shift")
_COMMON = 0.02
"""Levels rarer than this are pooled, since the shares of many small ones differ by chance."""
_COLLAPSED, _CLEAR_Z = 0.05, 5
"""A column has collapsed if its spread is this share of what it was, and its mean has moved by
this many standard errors."""


class Drift(NamedTuple):
    rows: int
    figures: dict[str, tuple[float, ...]]
    """Each column's `FIGURES`, in the training table's order."""
    faults: list[Fault]
    """What looks like a broken feed, and not like a change in the world."""


class _DriftTotals(NamedTuple):
    odd: OddCells
    outside: Array
    spread: ColumnMoments
    levels: tuple[Array, ...]
    """For each categorical column: its unseen cells, its empty ones, and then each level's."""
    long_exposures: int


def measure_drift(profile: TrainingProfile, X: TableLike, model: str) -> Drift:
    """One pass. Cells that a prediction would refuse are counted."""
    schema = replace(profile.schema, missing="keep")
    table, name = schema.open(X), schema.roles.get("exposure")
    roles = {"exposure": name} if name and Matcher(table.names).find(name) is not None else {}
    table, layout, given = schema.locate(table, model, roles)
    blocks = layout.blocks(table, given).derive(partial(schema.recoded, complete=False))
    odd, outside, spread, levels, long = blocks.reduce(partial(_totals, profile))
    rows, count = odd.rows, len(schema.numeric)
    outside = np.where(np.isnan(profile.ranges.low), np.nan, outside / rows)
    unseen = np.array([own[0] for own in levels]) / rows
    moved = _shifts(profile.spread, spread)
    figures = np.column_stack(
        [
            odd.missing / rows,
            np.append(np.zeros(count), unseen),
            np.append(outside, np.zeros(len(levels))),
            [*moved, *map(_moved_share, profile.level_weights, levels)],
        ]
    )
    by_name = dict(zip(profile.names, map(tuple, figures.tolist())))
    found = faults(profile, odd, rows) + _new_levels(profile, unseen, rows)
    found += exposure_faults(profile, layout.roles.get("exposure"), long, rows)
    named = {fault.column for fault in found}
    found += [fault for fault in _collapsed(profile, spread, moved) if fault.column not in named]
    return Drift(int(rows), {n: by_name[n] for n in schema.features if n in by_name}, found)


def drift_frame(parts: Iterable[Drift]) -> "pd.DataFrame":
    import pandas as pd

    figures = {name: own for part in parts for name, own in part.figures.items()}
    index = pd.Index(list(figures), name="column")
    return pd.DataFrame(list(figures.values()), index, list(FIGURES), dtype=float)


def _totals(profile: TrainingProfile, block: Block) -> _DriftTotals:
    numbers, ranges = block.numbers, profile.ranges
    outside = np.zeros(numbers.shape[1])
    if isinstance(numbers, np.ndarray):
        outside += ((numbers < ranges.low) | (numbers > ranges.high)).sum(axis=0)
        numbers = np.where(np.isinf(numbers), np.nan, numbers)
    levels = (
        np.bincount(codes - UNSEEN, None, len(known) + 1).astype(float)
        for codes, known in zip(block.codes.T, profile.level_weights)
    )
    spread = ColumnMoments.of(numbers, block.weight)
    long = long_exposures(profile, block)
    return _DriftTotals(OddCells.of(block, profile), outside, spread, tuple(levels), long)


def _shifts(before: ColumnMoments, now: ColumnMoments) -> Array:
    """How far each mean has moved, in training standard deviations."""
    gap = np.abs(now.mean - before.mean)
    with np.errstate(divide="ignore", invalid="ignore"):
        shifts = np.where(gap > 0, gap / before.sd, 0.0)
    return np.where((before.weight > 0) & (now.weight > 0), shifts, np.nan)


def _moved_share(weights: Array, counts: Array) -> float:
    """The share of the filled cells that must change level to give the training mix."""
    before, now = np.append(0, weights[:-1]), np.delete(counts, 1)
    if not (before.any() and now.any()):
        return np.nan
    gaps, common = now / now.sum() - before / before.sum(), before >= _COMMON * before.sum()
    common[0] = True
    return float(np.abs(gaps[common]).sum() + abs(gaps[~common].sum())) / 2


def _new_levels(profile: TrainingProfile, unseen: Array, rows: float) -> list[Fault]:
    # A further training row would have brought a new level at most about this often.
    usual = np.array([len(own) / max(profile.rows, 1) for own in profile.schema.levels]).clip(0, 1)
    return [
        Fault(
            name,
            f"Column {name!r} has labels that the model never saw in {percent(share)} of these "
            "rows. Check their spelling, or refit on such rows.",
        )
        for name, share, risen in zip(
            profile.schema.categorical, unseen, has_risen(unseen, usual, rows)
        )
        if risen
    ]


def _collapsed(profile: TrainingProfile, now: ColumnMoments, moved: Array) -> list[Fault]:
    """A column that is stuck at zero, or is in much larger units, may stay within its range."""
    before, ranges = profile.spread, profile.ranges
    shrunk = (now.sd < _COLLAPSED * before.sd) & (np.abs(now.mean) < _COLLAPSED * abs(before.mean))
    # A table of one segment may well have a flag that is always zero.
    is_flag = (ranges.low == 0) & (ranges.high == 1)
    with np.errstate(invalid="ignore"):
        clear = moved * np.sqrt(now.weight) > _CLEAR_Z
    return [
        Fault(
            profile.names[j],
            f"Column {profile.names[j]!r} has shrunk to an average of {now.mean[j]:,.3g}, from "
            f"{before.mean[j]:,.6g} in training. Check its units, and that it is filled.",
        )
        for j in np.flatnonzero(shrunk & clear & ~is_flag)
    ]
