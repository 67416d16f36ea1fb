"""Where a table's bytes come from: a path, a glob, a folder or a stream."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from likelier.data.files.scratch import Scratch
from likelier.errors import DataError

Location: TypeAlias = "str | os.PathLike[str] | IO[str] | IO[bytes] | Sequence[Location]"
"""A file, a glob, a folder, an open file, or a list of those."""

_SIGNATURES = {
    rb"PAR1": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
}
# What each format is called, and the call that loads it as a frame.
_OTHER_FORMATS = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00": ("a Stata", "pandas.read_stata"),
    rb"\$FL[23]@": ("an SPSS", "pandas.read_spss"),
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": ("a SAS", "pandas.read_sas"),
    rb"(RD[AX]\d\n)?X\n\x00\x00": ("an R data", "pyreadr.read_r"),
    rb"ARROW1\x00|FEA1\x00": ("a Feather", "pandas.read_feather"),
    rb"ORC[\x00-\x1f]": ("an ORC", "pandas.read_orc"),
    rb"SQLite format 3\x00": ("an SQLite", "pandas.read_sql"),
    rb"\x89HDF": ("an HDF5", "pandas.read_hdf"),
}
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".parq", ".pq", ".xlsx", ".xls", ".ods"}
# Hive and Hadoop write 000000_0 and part-00000.gz. A README or a Makefile is no part.
_BARE_PART = re.compile(
    r"(?![A-Z]+$|(?i:readme|licen[cs]e|\w+file$))[^.]+(\.\d+)?(\.(gz|bz2|zst))?"
)
# These formats keep the files of deleted and rewritten rows, and list the live ones in a log.
_LOGS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class InputFile:
    """One file, which can be read any number of times. Its first bytes tell its format."""

    def __init__(self, name: str, copy: Scratch | None = None) -> None:
        self.name, self._copy, self._path = name, copy, Path(name).absolute()
        self.keys: dict[str, str | None] = {}
        """The columns that a partitioned folder holds in the file's path, as in year=2024/."""
        self.encoding = ""
        """Detected once, by the first reading that needs it, so that every reading agrees."""
        self._shared = pa.PythonFile(copy.file, "r") if copy else None
        self._stamp: tuple[int, int] | None = None
        with self.opened() as file:
            start = file.read_at(32, 0)
        self.format = next((f for mark, f in _SIGNATURES.items() if re.match(mark, start)), "text")
        if self.format in ("gzip", "bz2", "zstd"):
            with self.stream() as stream:
                start = stream.read(32)
        for mark, (what, loader) in _OTHER_FORMATS.items():
            if re.match(mark, start):
                raise other_format(name, what, loader)

    @contextmanager
    def opened(self) -> Iterator[pa.NativeFile]:
        """The file for random access. What goes wrong while it is read becomes a `DataError`."""
        try:
            if self._shared is not None:
                yield self._shared
                return
            status = self._path.stat()
            stamp = status.st_size, status.st_mtime_ns
            self._stamp = self._stamp or stamp
            if stamp != self._stamp:
                raise DataError(f"{self.name!r} has changed since it was opened. Read it again.")
            with pa.OSFile(os.fsencode(self._path)) as file:
                yield file
        except (OSError, pa.ArrowException, UnicodeError) as error:
            raise DataError(
                f"Cannot read {self.name!r}: {str(error).strip()[:300]} Check that the file is "
                "whole, and that you may read it."
            ) from None

    @contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        """The bytes from the start, decompressed."""
        with self.opened() as file:
            raw = file.get_stream(0, file.size())
            yield raw if self.format == "text" else pa.CompressedInputStream(raw, self.format)


def other_format(name: str, what: str, loader: str) -> DataError:
    return DataError(
        f"{name!r} is {what} file, and not a table in CSV, Parquet or Excel format. Save it as one "
        f"of those, or load it with {loader} and pass the frame."
    )


def find_inputs(where: Location) -> list[InputFile]:
    """The files in order, with the keys of the folders below the one that holds them all."""
    found = list(_with_roots(where))
    roots = [root.absolute().parts for _, root in found if root]
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*roots))))
    for origin, root in found:
        folders = Path(origin.name).absolute().parent.parts[depth:] if root else ()
        pairs = [map(unquote, name.split("=", 1)) for name in folders if "=" in name[1:]]
        origin.keys = {key: None if value in ("", _NO_KEY) else value for key, value in pairs}
    return [origin for origin, _ in found]


def _with_roots(where: Any) -> Iterator[tuple[InputFile, Path | None]]:
    """Each file, and the deepest folder that the user spelled out on the way to it."""
    if hasattr(where, "read"):
        yield _copied(where, str(getattr(where, "name", "<stream>"))), None
        return
    if isinstance(where, list | tuple) and where:
        for each in where:
            yield from _with_roots(each)
        return
    name = os.path.expanduser(os.fsdecode(where))  # noqa: PTH111
    # A file that really has a bracket or a star in its name comes before any pattern.
    if not os.path.exists(name):  # noqa: PTH110
        matches = glob.glob(name, recursive=True)  # noqa: PTH207
        root = Path(*takewhile(lambda part: not re.search(r"[*?[]", part), Path(name).parts))
    elif Path(name).is_dir():
        matches, root = [name], Path(name)
    else:
        yield _single(name), Path(name).parent
        return
    if not matches:
        raise DataError(f"There is no file {name[:300]!r}. Check the path.")
    paths = [p for m in map(Path, matches) for p in (_within(m, ()) if m.is_dir() else [m])]
    if not paths:
        raise DataError(
            f"{name!r} holds no CSV, Parquet or Excel file. Name the files with a glob."
        )
    _refuse_logged(paths)
    # A file is read once however many links lead to it, and by its own path if that was found.
    base, by_target = root.resolve(), dict[Path, Path]()
    for path in sorted(paths):
        target = path.resolve()
        if target not in by_target or target == base / path.relative_to(root):
            by_target[target] = path
    for each in sorted(map(str, by_target.values()), key=_naturally):
        yield _single(each), root


def _refuse_logged(paths: list[Path]) -> None:
    folders = {path.parent for path in paths}
    for folder in sorted({f for each in folders for f in (each.resolve() / "_").parents}):
        for log, what in _LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207
                raise DataError(
                    f"{str(folder)!r} is {what} table, whose files include rows that were since "
                    "changed or deleted. Export it as plain Parquet, or load it with its own "
                    "library and pass the frame or the list of its current files."
                )


def _single(name: str) -> InputFile:
    if Path(name).is_file():
        return InputFile(name)
    try:
        with Path(name).open("rb") as pipe:
            return _copied(pipe, name)
    except OSError as error:
        raise DataError(f"Cannot read {name!r}: {error.strerror}. Check the path.") from None


def _copied(stream: IO[str] | IO[bytes], name: str) -> InputFile:
    copy = Scratch()
    while data := stream.read(2**20):
        copy.write(data.encode() if isinstance(data, str) else data)
    return InputFile(name, copy)


def _within(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """The tables below a folder, less the hidden, lock and bookkeeping files that tools leave."""
    target = folder.resolve()
    # A link that leads back up would never end.
    if any(each.is_relative_to(target) for each in above):
        return
    try:
        for path in folder.iterdir():
            if path.name[0] in ".~" or (path.name[0] == "_" and "=" not in path.name):
                continue
            if path.is_dir():
                yield from _within(path, (*above, target))
            elif _is_part(path):
                yield path
    except OSError as error:
        raise DataError(f"Cannot read {error.filename!r}: {error.strerror}.") from None


def _is_part(path: Path) -> bool:
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    bare = _BARE_PART.fullmatch(path.name)
    # A broken link is kept, so that its rows are not left out in silence.
    if not path.is_file():
        return not path.exists() and bool(bare or _TABLE_SUFFIXES.intersection(suffixes))
    if _TABLE_SUFFIXES.intersection(suffixes):
        return True
    with path.open("rb") as file:
        start = file.read(4)
    return start == b"PAR1" or bool(start and bare)


def _naturally(name: str) -> list[int | str]:
    """Puts part-2 before part-10."""
    return [int(run) if at % 2 else run for at, run in enumerate(re.split("([0-9]+)", name))]
