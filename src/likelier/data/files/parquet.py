"""Parquet files. Only the columns that are used are decoded."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from likelier.data import arrow
from likelier.data.cells import Kind
from likelier.data.files.file_table import LONG, Column, Contents, expectations
from likelier.data.files.input_files import InputFile
from likelier.data.files.opaque import is_opaque, register_pandas_types, spelled_out
from likelier.data.files.options import Options
from likelier.data.files.row_store import ParsedRows, RowStore
from likelier.data.files.scratch import Scratch
from likelier.data.names import check_names, find_columns, same_columns
from likelier.data.table import Expected, name_by_position
from likelier.data.wall_clock import Clock
from likelier.engine.blocks import rows_per_block
from likelier.engine.pool import in_order
from likelier.errors import DataError

# A row group that exceeds both limits is decoded in strips of columns, to bound the memory.
_COLUMNS_AT_ONCE, _SMALL_GROUP_BYTES = 32, 2**25
_FIT_IN_FLOAT32 = {pa.float32(), pa.int8(), pa.int16(), pa.uint8(), pa.uint16()}
# In nanoseconds, the timestamps of Spark and Hive wrap round outside the years 1677 to 2262.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us")


class _File(NamedTuple):
    origin: InputFile
    n_rows: int
    types: dict[str, pa.DataType]
    row_labels: list[object]
    """The columns in which pandas saved its row labels."""
    categories: set[str]
    """The columns that pandas held as categories. Parquet itself keeps that only for text."""
    long: set[str]
    """The columns that may hold integers too long for a float."""
    keys: dict[str, str | None]

    @classmethod
    def of(cls, origin: InputFile) -> "_File":
        with origin.opened() as stream:
            file = _open(stream)
            if register_pandas_types(file.schema_arrow):
                file = _open(stream)
            schema, n_rows = file.schema_arrow, file.metadata.num_rows
            check_names(schema.names, origin.name)
            long = _long_columns(file.metadata, schema)
        try:
            notes = schema.pandas_metadata
            index = list(notes["index_columns"])
            coded = {c["field_name"] for c in notes["columns"] if c["pandas_type"] == "categorical"}
        except (TypeError, KeyError, ValueError):
            index, coded = [], set()
        keys = {key: value for key, value in origin.keys.items() if key not in schema.names}
        types = dict(zip(schema.names, schema.types)) | dict.fromkeys(keys, pa.string())
        long |= {key for key, value in keys.items() if len(value or "") >= len(str(LONG))}
        return cls(origin, n_rows, types, index, coded, long, keys)


class ParquetReader:
    def __init__(self, origins: Sequence[InputFile], options: Options) -> None:
        self.name = origins[0].name
        self.case: str | None = options.case or "keep"
        self._files = [_File.of(origin) for origin in origins]
        first = self._files[0]
        self._names = [name for name in first.types if name not in first.row_labels]
        self._spellings = [self._spelling(file) for file in self._files]
        self._types = {name: self._common_type(name) for name in self._names}
        self._long = {
            name
            for file, spelling in zip(self._files, self._spellings)
            for name in self._names
            if spelling[name] in file.long
        }
        self._text = find_columns(options.text, tuple(self._names), "was given as text")
        self._stored: tuple[dict[str, Column], RowStore] | None = None

    def _spelling(self, file: _File) -> dict[str, str]:
        own = [name for name in file.types if name not in file.row_labels]
        places = same_columns(self._names, own, (self.name, file.origin.name))
        return {name: own[at] for name, at in zip(self._names, places)}

    def _common_type(self, name: str) -> pa.DataType:
        if name in self._files[0].keys:
            return _key_type({file.keys.get(name) for file in self._files})
        common = self._files[0].types[name]
        for file, spelling in zip(self._files, self._spellings):
            if (own := file.types[spelling[name]]) != common:
                both = [pa.schema({name: getattr(t, "value_type", t)}) for t in (common, own)]
                try:
                    common = pa.unify_schemas(both, promote_options="permissive").types[0]
                except pa.ArrowException:
                    raise DataError(
                        f"The files differ: column {name!r} holds {common} in {self.name!r}, but "
                        f"{own} in {file.origin.name!r}. Store it as one type."
                    ) from None
        return common

    def contents(self, expected: Expected) -> Contents:
        expected = expectations(expected, self._names)
        columns = {}
        for name, stored in self._types.items():
            kind = Kind.TEXT if is_opaque(stored) else arrow.kind_of(stored)
            if name in self._text or name in self._files[0].categories:
                kind = Kind.CATEGORY
            # Floats cannot tell long codes apart.
            wanted = expected.get(name, kind)
            coded = wanted not in (Kind.NUMBER, Kind.DATE) and not isinstance(wanted, Clock)
            if coded or kind in (Kind.TEXT, Kind.CATEGORY):
                columns[name] = Column(kind)
            else:
                whole = pa.types.is_integer(stored)
                long = whole and name in self._long
                column = Column(kind, "stored", whole=whole, long=long)
                columns[name] = column.with_zones(arrow.clock_of_type(stored), wanted)
        starts = [0, *accumulate(file.n_rows for file in self._files)]
        files = [file.origin.name for file in self._files]
        return Contents(columns, starts[-1], partial(_name_row, files, starts))

    def store(self, columns: Mapping[str, Column], wanted: Sequence[str]) -> RowStore:
        if self._stored and all(self._stored[0].get(name) == columns[name] for name in wanted):
            return self._stored[1]
        names = list(dict.fromkeys([*wanted, *(self._stored[0] if self._stored else ())]))
        self._stored = None
        numeric = [name for name in names if columns[name].notation]
        labelled = [name for name in names if not columns[name].notation]

        def convert(batch: pa.RecordBatch) -> ParsedRows:
            numbers = [
                arrow.as_numbers(batch[n], n, name_by_position, date=columns[n].clock)
                for n in numeric
            ]
            labels = [_encoded(batch[name], columns[name].kind) for name in labelled]
            return ParsedRows(len(batch), numbers, labels)

        n_rows = sum(file.n_rows for file in self._files)
        narrow = all(self._types[name] in _FIT_IN_FLOAT32 for name in numeric)
        store = RowStore(numeric, labelled, np.float32 if narrow else np.float64)
        store.fill(in_order(convert, self._batches(names)), self.name, n_rows)
        self._stored = {name: columns[name] for name in names}, store
        return store

    def records(self) -> Iterator[pa.RecordBatch]:
        first = self._files[0]
        shared = all(file.row_labels == first.row_labels for file in self._files)
        index = [name for name in first.types if shared and name in first.row_labels]
        return self._batches([*index, *self._names])

    def _batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        types = self._files[0].types | self._types
        for file, spelling in zip(self._files, self._spellings):
            own = {name: spelling.get(name, name) for name in names}
            left = file.n_rows
            with file.origin.opened() as stream:
                stored = [name for name in own.values() if name not in file.keys]
                for batch in _decoded(stream, stored):
                    columns = [_column(batch, own[name], file, types[name]) for name in names]
                    left -= len(batch)
                    yield pa.record_batch(columns, names=list(names)) if names else batch
            if left:
                raise DataError(
                    f"{file.origin.name!r} is damaged: it does not have the rows that its footer "
                    "counts. Export it again."
                )


def _long_columns(metadata: pq.FileMetaData, schema: pa.Schema) -> set[str]:
    """By the least and greatest values that the footer gives for each row group."""
    wide = {field.name for field in schema if field.type in (pa.int64(), pa.uint64())}
    if not wide:
        return wide
    places = [at for at, column in enumerate(metadata.schema) if column.path in wide]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return {
        part.path_in_schema
        for group in groups
        for part in map(group.column, places)
        if (seen := part.statistics) is None
        or (max(-seen.min, seen.max) >= LONG if seen.has_min_max else seen.num_values)
    }


def _key_type(keys: set[str | None]) -> pa.DataType:
    """Numbers or dates, if that is how every folder's key would be written. 007 is text."""
    written = [key for key in keys if key is not None]
    for candidate in pa.int64(), pa.float64(), pa.date32():
        with suppress(pa.ArrowInvalid):
            values = pa.array(written, pa.string()).cast(candidate).to_pylist()
            if list(map(str, values)) == written:
                return candidate
    return pa.string()


def _decoded(stream: pa.NativeFile, names: list[str]) -> Iterator[pa.RecordBatch]:
    # By default a whole row group is read ahead, and that may be the whole file.
    buffer = 2**18 if stream.size() > _SMALL_GROUP_BYTES else 0
    file = _open(stream, pre_buffer=False, buffer_size=buffer)
    size = rows_per_block(len(names))
    read = partial(file.iter_batches, size, use_threads=arrow.may_use_threads())
    if len(names) <= _COLUMNS_AT_ONCE:
        yield from read(columns=names)
        return
    strips = [names[at : at + _COLUMNS_AT_ONCE] for at in range(0, len(names), _COLUMNS_AT_ONCE)]
    for group in range(file.num_row_groups):
        if file.metadata.row_group(group).total_byte_size <= _SMALL_GROUP_BYTES:
            yield from read([group], names)
            continue
        staged = Scratch()
        spans = [[staged.put_table(batch) for batch in read([group], strip)] for strip in strips]
        for across in zip(*spans, strict=True):
            tables = list(map(staged.table, across))
            # Copies, since a view would keep its part of the file mapped.
            copies = {n: pa.concat_arrays(t[n].chunks) for t in tables for n in t.column_names}
            yield pa.record_batch(copies)


def _column(batch: pa.RecordBatch, name: str, file: _File, common: pa.DataType) -> pa.Array:
    if name in file.keys:
        return pa.repeat(pa.scalar(file.keys[name], pa.string()).cast(common), len(batch))
    cells = batch[name]
    if not pa.types.is_floating(cells.type):
        # Damage can leave codes that point outside their dictionary, or text that is not UTF-8.
        cells.validate(full=True)
    return cells if cells.type == common else cells.cast(common, safe=False)


def _encoded(cells: pa.Array, kind: Kind) -> pa.Array:
    cells = spelled_out(cells)
    if pa.types.is_dictionary(cells.type):
        return cells.cast(pa.dictionary(pa.int32(), cells.type.value_type, cells.type.ordered))
    textual = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    coded = kind is Kind.CATEGORY and arrow.kind_of(cells.type) in (Kind.NUMBER, Kind.DATE)
    return cells.dictionary_encode() if textual or coded else cells


def _name_row(files: list[str], starts: list[int], row: int) -> str:
    at = bisect_right(starts, row) - 1
    return f"{name_by_position(row - starts[at])} of {files[at]}"
