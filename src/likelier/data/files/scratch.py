"""A temporary file that only this process can reach."""

import mmap
import tempfile
import weakref
from contextlib import suppress
from typing import IO

import pyarrow as pa

from likelier.errors import DataError

_ALIGNMENT = 64


class Scratch:
    """It has no name, so the system reclaims it however the process ends."""

    def __init__(self) -> None:
        try:
            self.file = tempfile.TemporaryFile(prefix="likelier-")  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        self.close = weakref.finalize(self, _discard, self.file)

    def write(self, data: bytes | memoryview | pa.Buffer) -> None:
        try:
            self.file.write(data)
            self.file.flush()
        except OSError as error:
            self.close()
            raise _no_room(error) from None

    def put(self, data: bytes | memoryview | pa.Buffer) -> range:
        """Append a buffer, aligned for any type of number, and say where it lies."""
        self.write(bytes(-self.file.tell() % _ALIGNMENT))
        start = self.file.tell()
        self.write(data)
        return range(start, self.file.tell())

    def put_table(self, table: pa.Table | pa.RecordBatch) -> range:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
        return self.put(sink.getvalue())

    def table(self, span: range) -> pa.Table:
        return pa.ipc.open_stream(pa.py_buffer(self.view(span))).read_all()

    def view(self, span: range) -> memoryview:
        """The bytes, mapped for as long as something refers to them."""
        if not span:
            return memoryview(b"")
        lead = span.start % mmap.ALLOCATIONGRANULARITY
        window = mmap.mmap(
            self.file.fileno(), lead + len(span), access=mmap.ACCESS_READ, offset=span.start - lead
        )
        return memoryview(window)[lead:]


def _discard(file: IO[bytes]) -> None:
    # Closing tries once more to write what a full disk refused.
    with suppress(OSError):
        file.close()


def _no_room(error: OSError) -> DataError:
    return DataError(
        f"Cannot keep the table's rows in a temporary file in {tempfile.tempdir!r}: "
        f"{error.strerror}. Free some disk space, point TMPDIR at a larger disk, or let the rows "
        "stay in memory with lk.config(memory=...)."
    )
