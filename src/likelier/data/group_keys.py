"""Rows' groups as 64-bit keys, which need no list of the groups and agree between blocks.

A key is a hash of the label. Among a million groups, two share one with a chance of 3e-8.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from likelier.data.block import Block
from likelier.data.cells import MISSING, encode, level_text
from likelier.data.layout import Layout
from likelier.data.schema import Schema
from likelier.data.table import Chunk
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.inputs import ColumnLike, TableLike

MOST_GROUPINGS = 3


def as_groupings(groups: ColumnLike) -> dict[str, ColumnLike]:
    """One column or array, or a short list of columns' names, each under a role of its own."""
    several = isinstance(groups, list | tuple) and 0 < len(groups) <= MOST_GROUPINGS
    if several and isinstance(groups, list | tuple) and all(isinstance(g, str) for g in groups):
        return {f"groups[{at}]": name for at, name in enumerate(dict.fromkeys(map(str, groups)))}
    return {"groups": groups}


def grouped_blocks(
    schema: Schema,
    X: TableLike,
    model: str,
    roles: Mapping[str, ColumnLike],
    groupings: Mapping[str, ColumnLike],
) -> Source[Block]:
    """As `Schema.blocks`, with the role "groups": rows × groupings of keys."""
    table, whole, given = schema.locate(X, model, {**roles, **groupings})
    layout = replace(whole, roles={k: v for k, v in whole.roles.items() if k not in groupings})
    columns = {role: whole.roles[role] for role in groupings}
    others = dict.fromkeys([*layout.categorical, *filter(None, layout.roles.values())])
    others |= dict.fromkeys(n for n in columns.values() if n and n not in layout.numeric)
    chunks = table.chunks(layout.numeric, list(others), given)
    return chunks.derive(partial(_with_keys, schema, layout, columns))


def _with_keys(
    schema: Schema, layout: Layout, columns: Mapping[str, str | None], chunk: Chunk
) -> Block:
    from pandas.util import hash_array

    block = schema.conform(layout, None, layout.read(chunk))
    at, keys = np.asarray(block.rows) - chunk.rows.start, []
    for role, column in columns.items():
        codes, dictionary = chunk.encoded(column) if column else encode(chunk.given[role])
        if (absent := codes[at] == MISSING).any():
            raise DataError(
                f"Column {column or role!r} has no value in {block.where(int(absent.argmax()))}, "
                "but every row needs its group. Fill it in, or fit without the row."
            )
        used, places = np.unique(codes[at], return_inverse=True)
        labels = np.array(list(map(level_text, dictionary.take(used))), object)
        keys.append(hash_array(labels, categorize=False)[places])
    return replace(block, roles=block.roles | {"groups": np.column_stack(keys)})
