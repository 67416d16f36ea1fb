"""CSV and Parquet files, read whole."""

import glob
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from likelier.data.memory import FrameTable
from likelier.data.names import fold
from likelier.data.table import RowNamer, name_by_position
from likelier.errors import DataError


class FileTable(FrameTable):
    def __init__(self, table: pa.Table, name_row: RowNamer) -> None:
        super().__init__(table.column_names, table.num_rows, table.column, name_row)
        self._table = table

    def records(self) -> Iterator[pa.RecordBatch]:
        """Every column, in row order."""
        return iter(self._table.to_batches())


def open_file(path: str | os.PathLike[str], *, text: Collection[str] = ()) -> FileTable:
    name = os.fspath(path)
    paths = [name] if Path(name).exists() else sorted(glob.glob(name))  # noqa: PTH207
    if not paths:
        raise DataError(f"There is no file {name!r}. Check the path.")
    parquet = paths[0].lower().endswith((".parquet", ".pq"))
    try:
        parts = [pyarrow.parquet.read_table(p) if parquet else _read_csv(p, text) for p in paths]
        table = pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"Cannot read {name!r}: {error}") from None

    def name_by_line(row: int) -> str:
        return f"row {row + 2:,} of {name} (the header is row 1)"

    namer = name_by_position if parquet or len(paths) > 1 else name_by_line
    return FileTable(table, namer)


def _read_csv(path: str, text: Collection[str]) -> pa.Table:
    with pyarrow.csv.open_csv(path) as head:
        known = set(map(fold, text))
        types = {name: pa.string() for name in head.schema.names if fold(name) in known}
    options = pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True)
    return pyarrow.csv.read_csv(path, convert_options=options)
