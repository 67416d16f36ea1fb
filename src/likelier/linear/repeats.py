"""Rows that repeat, as in a table of categories and small counts, become one row with a weight.

A weight counts repeats, so the fit is the same, and every later pass is over the distinct rows.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.engine.local import LocalSource
from likelier.kernels.distinct import number_distinct
from likelier.linear.training_design import TrainingDesign
from likelier.terms.design import Design

_LEAST_ROWS = 2**15
_LEAST_REPEATS = 4
"""Of the average row within a block. With fewer, merging would cost as much as it saves."""
_MOST_DISTINCT, _BLOCK_ROWS = 2**16, 2**13
_GLANCE = 512
_WEIGHTS = ("sample_weight", "fit_weight", "whole_weight")


class _Distinct(NamedTuple):
    design: Design
    counts: Array

    @classmethod
    def of(cls, design: Design, most: int, counts: Array | None = None) -> Self | None:
        """`None` if more than `most` rows differ."""
        keys = np.vstack([design.dense.T, *(role.T for role in design.roles.values())]).T
        firsts, numbers = np.empty(most, np.intp), np.empty(len(design), np.intp)
        table = np.full(2 << most.bit_length(), -1, np.int32)
        found = number_distinct(keys, *design.compressed_rows(), table, firsts, numbers)
        if found < 0:
            return None
        return cls(design.take(firsts[:found]), np.bincount(numbers, counts).astype(float))


def _merged(left: list[_Distinct | None], right: list[_Distinct | None]) -> list[_Distinct | None]:
    """The parts are joined only once they are long, which keeps both memory and calls few."""
    parts = left + right
    if any(part is None for part in parts):
        return [None]
    long = sum(len(part.design) for part in parts if part) > 2 * _MOST_DISTINCT
    return [_joined(parts)] if long else parts


def _joined(parts: list[_Distinct | None]) -> _Distinct | None:
    if len(found := [part for part in parts if part]) < len(parts):
        return None
    designs, counts = zip(*found)
    return _Distinct.of(Design.join(designs), _MOST_DISTINCT, np.concatenate(counts))


def _repeats_often(_so_far: bool, design: Design) -> bool:
    # Most tables have a column that is measured finely, which a few rows of it show at once.
    head = design.dense[:_GLANCE]
    if (np.diff(np.sort(head, axis=0), axis=0) != 0).all(axis=0).any():
        return False
    return _Distinct.of(design, len(design) // _LEAST_REPEATS) is not None


def with_repeats_merged(rows: TrainingDesign) -> TrainingDesign:
    """Unchanged unless the first block shows that rows repeat often."""
    designs = rows.designs
    # A cluster's workers cannot take one block alone.
    if rows.target.rows < _LEAST_ROWS or not isinstance(designs, LocalSource):
        return rows
    if not designs.fold(_repeats_often, False, [0]):
        return rows
    if not (distinct := _joined(designs.reduce(lambda d: [_Distinct.of(d, len(d))], _merged))):
        return rows
    design, counts = distinct
    roles = {"sample_weight": design.weight} | design.roles
    roles |= {name: roles[name] * counts for name in _WEIGHTS if name in roles}
    merged = replace(design, rows=range(len(design)), roles=roles, name_row=design.where)
    return replace(rows, designs=LocalSource.of(merged, _BLOCK_ROWS), unmerged=designs)
