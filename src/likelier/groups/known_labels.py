"""Labels that fix some rows' components. They become the role "labels": a code, or -1."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import Level, as_labels, to_cells
from likelier.data.layout import missing_cells
from likelier.data.training import Training
from likelier.errors import DataError


def from_array(labels: Any) -> tuple[Array, list[Level]]:
    """Each row's code, and the labels, sorted."""
    if np.ndim(labels) != 1 or not len(labels):
        raise DataError("labels must be the name of a column, or one value for each row.")
    codes, levels = as_labels(to_cells(labels, "labels"))
    names, places = _places(levels, np.bincount(codes + 1, minlength=len(levels) + 1)[1:])
    return places[codes], names


def from_column(training: Training, column: str) -> tuple[Training, list[Level]]:
    """Turn a column that was read as a categorical feature into the role."""
    schema = training.schema
    j = schema.categorical.index(column)
    names, places = _places(schema.levels[j], training.level_weights[j])
    blocks = training.blocks.derive(partial(_moved, j, places))

    def without(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return values[:j] + values[j + 1 :]

    schema = replace(
        schema,
        features=tuple(name for name in schema.features if name != column),
        categorical=without(schema.categorical),
        levels=without(schema.levels),
    )
    holes = blocks.reduce(lambda block: int(missing_cells(block).any(axis=1).sum()))
    training = replace(training, schema=schema, blocks=blocks, incomplete_rows=holes)
    return replace(training, level_weights=without(training.level_weights)), names


def _places(levels: Sequence[Level], used: Array | Index) -> tuple[list[Level], Array]:
    """The sorted labels, and each level's place among them. Last is that of a missing cell."""
    known = [level for level, weight in zip(levels, used) if weight and level not in (-1, "-1")]
    known.sort(key=lambda level: (isinstance(level, str), level))
    place = {level: at for at, level in enumerate(known)}
    return known, np.array([*(place.get(level, -1) for level in levels), -1], float)


def _moved(j: int, places: Array, block: Block) -> Block:
    roles = block.roles | {"labels": places[block.codes[:, j]]}
    return replace(block, roles=roles, codes=np.delete(block.codes, j, axis=1))
