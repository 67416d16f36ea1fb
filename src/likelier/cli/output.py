"""Tables written in the format that their name asks for, and the checks on an output's name."""

import glob
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.data.files.opaque import spelled_out
from likelier.errors import DataError
from likelier.store.atomic import written_atomically

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
# A lone sign, or a signed number however it is grouped, is only ever data to a spreadsheet.
_NUMBER = r"^\s*[+\-]?(?:[\d.,' ]*\d[.,]?(?:[eE][+\-]?\d+)?%?)?\s*$"
_BEFORE_DIGITS = pa.array(["", "-"], pa.large_string())
_FORMATS = {
    **{"": "csv", ".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".tab": "tsv", ".xlsx": "xlsx"},
    **{".parquet": "parquet", ".parq": "parquet", ".pq": "parquet"},
}
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Higher levels take several times as long to save a tenth.
_QUICK_LEVEL = 3
_NOT_OF_MODELS = {
    *(*_FORMATS.keys() - {""}, *_COMPRESSIONS, ".xls", ".ods", ".html", ".pdf", ".json"),
    *(".pkl", ".pickle", ".joblib", ".onnx", ".pmml", ".rds"),
}


class Format(NamedTuple):
    name: str
    compression: str | None

    @classmethod
    def of(cls, path: str | None) -> "Format":
        """What a table's name asks for. Standard output, and a name with no suffix, get CSV."""
        given = Path((path or "").lower())
        compression = _COMPRESSIONS.get(given.suffix)
        name = _FORMATS.get(Path(given.stem).suffix if compression else given.suffix)
        if name is None or (compression and name not in _DELIMITERS):
            raise DataError(
                f"Cannot write {path!r} in the format that its name asks for. End the name in "
                ".csv, .tsv, .xlsx or .parquet. Text may add .gz, .bz2 or .zst."
            )
        return cls(name, compression)

    @property
    def is_typed(self) -> bool:
        return self.name not in _DELIMITERS

    def require_room(self, n_rows: int) -> None:
        if self.name == "xlsx":
            from likelier.cli.excel import require_room

            require_room(n_rows)


def check_suffixes(model: str | None, report: str | None) -> None:
    if Path(model or "").suffix.lower() in _NOT_OF_MODELS:
        raise DataError(
            f"Cannot write {model!r}: -o saves the model, in likelier's own format. End the name "
            "in .lk. For a table of results, run likelier predict with that file."
        )
    if Path(report or "").suffix.lower() not in ("", ".html", ".htm"):
        raise DataError(f"Cannot write {report!r}: a report is a web page. End the name in .html.")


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


def write_table(batches: Iterator[pa.RecordBatch], path: str | None) -> None:
    (name, compression), first = Format.of(path), next(batches)
    batches = chain([first], batches)
    with ExitStack() as stack:
        file = stack.enter_context(written_atomically(path)) if path else sys.stdout.buffer
        if name == "xlsx":
            from likelier.cli.excel import write_workbook

            write_workbook(first.schema.names, batches, file)
        elif name == "parquet":
            from pyarrow.parquet import ParquetWriter

            writer = stack.enter_context(ParquetWriter(file, first.schema))
            for batch in batches:
                writer.write_batch(batch.cast(first.schema))
        else:
            header = [pa.array([each]) for each in first.schema.names]
            for columns in chain([header], (batch.columns for batch in batches)):
                file.write(_compressed(_lines(columns, _DELIMITERS[name]), compression))


def _compressed(text: pa.Buffer, compression: str | None) -> pa.Buffer | bytes:
    """In each of these formats, compressed pieces that follow one another make one file."""
    if compression == "bz2":
        import bz2

        return bz2.compress(text)
    return pa.Codec(compression, _QUICK_LEVEL).compress(text) if compression else text


def _lines(columns: list[pa.Array], delimiter: str) -> pa.Buffer:
    cells = [_as_cell(column) for column in columns]
    mark, newline, nothing = (pa.scalar(text, pa.large_string()) for text in (delimiter, "\n", ""))
    cells[-1] = pc.binary_join_element_wise(cells[-1], newline, nothing)
    lines = pc.binary_join_element_wise(*cells, mark)
    _, offsets, text = lines.buffers()
    return text[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _as_cell(column: pa.Array) -> pa.Array:
    """Quoted if need be, with an apostrophe before what a spreadsheet would run."""
    column = spelled_out(column)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_nested(column.type) or pa.types.is_duration(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    text = column.cast(pa.large_string()).fill_null("")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    # Most columns have no byte that matters, which is far quicker to see than to match each cell.
    raw = b"" if (data := text.buffers()[2]) is None else data.to_pybytes()
    if not any(byte in raw for byte in b'=+-@",;\t\r\n'):
        return text
    # Nor does a minus before plain digits.
    odd = pc.invert(pc.is_in(pc.ascii_rtrim(text, "0123456789."), _BEFORE_DIGITS))
    return pc.replace_with_mask(text, odd, _escaped(text.filter(odd))) if odd.true_count else text


def _escaped(text: pa.Array) -> pa.Array:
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
