"""Where a table's bytes come from: a path, a glob, a folder or a stream."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from likelier.data.files.scratch import Scratch
from likelier.errors import DataError

_SIGNATURES = {
    rb"PAR1": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
}
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".parq", ".pq", ".xlsx", ".xls", ".ods"}


class Origin:
    """One file, which can be read any number of times. Its first bytes tell its format."""

    def __init__(self, name: str, copy: Scratch | None = None, root: Path | None = None) -> None:
        self.name, self._copy, self._path = name, copy, Path(name).absolute()
        self.folders = Path(name).parent.relative_to(root).parts if root else ()
        """Those between the folder that the user named and the file."""
        self._shared = pa.PythonFile(copy.file, "r") if copy else None
        self._stamp: tuple[int, int] | None = None
        with self.opened() as file:
            start = file.read_at(8, 0)
        self.format = next((f for mark, f in _SIGNATURES.items() if re.match(mark, start)), "text")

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


def find_origins(where: Any) -> list[Origin]:
    if hasattr(where, "read"):
        return [_copied(where, str(getattr(where, "name", "<stream>")))]
    if isinstance(where, list | tuple) and where:
        return [origin for each in where for origin in find_origins(each)]
    name = os.path.expanduser(os.fsdecode(where))  # noqa: PTH111
    # A file that really has a bracket or a star in its name comes before any pattern.
    matches = [name] if os.path.exists(name) else glob.glob(name, recursive=True)  # noqa: PTH110, PTH207
    if not matches:
        raise DataError(f"There is no file {name[:300]!r}. Check the path.")
    found: dict[str, Origin] = {}
    for match in sorted(matches, key=_naturally):
        for origin in _within(Path(match)) if Path(match).is_dir() else [_single(match)]:
            found.setdefault(os.path.normpath(origin.name), origin)
    if not found:
        raise DataError(
            f"{name!r} holds no CSV, Parquet or Excel file. Name the files with a glob."
        )
    return list(found.values())


def _single(name: str) -> Origin:
    if Path(name).is_file():
        return Origin(name)
    try:
        with Path(name).open("rb") as pipe:
            return _copied(pipe, name)
    except OSError as error:
        raise DataError(f"Cannot read {name!r}: {error.strerror}. Check the path.") from None


def _copied(stream: IO[Any], name: str) -> Origin:
    copy = Scratch()
    while data := stream.read(2**20):
        copy.write(data.encode() if isinstance(data, str) else data)
    return Origin(name, copy)


def _within(folder: Path) -> list[Origin]:
    """The tables below a folder, less the hidden, lock and bookkeeping files that tools leave."""
    paths = [
        str(path)
        for path in folder.rglob("*")
        if _TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]}
        and not any(part[0] in "._~" for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    return [Origin(path, root=folder) for path in sorted(paths, key=_naturally)]


def _naturally(name: str) -> list[Any]:
    """Puts part-2 before part-10."""
    return [int(run) if at % 2 else run for at, run in enumerate(re.split("([0-9]+)", name))]
