"""Tables written as CSV or Parquet, and the check that no output replaces an input."""

import glob
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.errors import DataError
from likelier.store.atomic import written_atomically

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
# A lone sign, or a signed number however it is grouped, is only ever data to a spreadsheet.
_NUMBER = r"^\s*[+\-]?(?:[\d.,' ]*\d[.,]?(?:[eE][+\-]?\d+)?%?)?\s*$"


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, an output that has no folder or would replace another file."""
    taken = {}
    for given in filter(None, inputs):
        for name in [given] if Path(given).exists() else glob.glob(given, recursive=True):  # noqa: PTH207
            taken[Path(name).resolve()] = given
    for given in filter(None, outputs):
        path = Path(given).resolve()
        if not path.parent.is_dir() or path.is_dir():
            raise DataError(f"Cannot write {given!r}: name a file in a folder that exists.")
        for other, name in taken.items():
            same = path == other or (path.exists() and other.exists() and path.samefile(other))
            if same or (other in path.parents and path.exists()):
                raise DataError(f"Writing {given!r} would replace {name!r}. Choose another name.")
        taken[path] = given


def is_parquet(path: str | None) -> bool:
    return path is not None and path.lower().endswith((".parquet", ".pq"))


def write_table(batches: Iterator[pa.RecordBatch], path: str | None) -> None:
    first = next(batches)
    with ExitStack() as stack:
        file = stack.enter_context(written_atomically(path)) if path else sys.stdout.buffer
        if is_parquet(path):
            from pyarrow.parquet import ParquetWriter

            writer = stack.enter_context(ParquetWriter(file, first.schema))
            for batch in chain([first], batches):
                writer.write_batch(batch.cast(first.schema))
            return
        if path and path.lower().endswith(".gz"):
            import gzip

            file = stack.enter_context(gzip.GzipFile(path, "wb", 3, file))
        _write_rows([pa.array([name]) for name in first.schema.names], file)
        for batch in chain([first], batches):
            _write_rows(batch.columns, file)


def _write_rows(columns: list[pa.Array], file: BinaryIO) -> None:
    cells = [_as_cell(column) for column in columns]
    comma, newline, nothing = (pa.scalar(text, pa.large_string()) for text in (",", "\n", ""))
    cells[-1] = pc.binary_join_element_wise(cells[-1], newline, nothing)
    lines = pc.binary_join_element_wise(*cells, comma)
    _, offsets, text = lines.buffers()
    file.write(text[: np.frombuffer(offsets, np.int64)[len(lines)]])


def _as_cell(column: pa.Array) -> pa.Array:
    """Quoted if need be, with an apostrophe before what a spreadsheet would run."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_nested(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    text = column.cast(pa.large_string()).fill_null("")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    risky = pc.match_substring_regex(text, _FORMULA)
    if pc.any(risky).as_py():
        risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    # Semicolons and tabs separate cells in some spreadsheets' languages.
    special = pc.match_substring_regex(text, '[",;\t\r\n]')
    if not pc.any(special).as_py():
        return text
    quoted = pc.replace_substring_regex(
        pc.replace_substring(text, '"', '""'), "(?s)^(.*)$", r'"\1"'
    )
    return pc.if_else(special, quoted, text)
