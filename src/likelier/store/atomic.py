"""Files that appear whole or not at all."""

import io
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NoReturn

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# Linux follows no more links than this in one path.
_MAX_LINKS = 40


@contextmanager
def written_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the `with` block ends well."""
    given = Path(path)
    if (descriptor := _descriptor(given)) is not None:
        # What was printed comes first.
        for printed in filter(None, (sys.stdout, sys.stderr)):
            printed.flush()
        with io.BufferedWriter(_Onward(descriptor)) as stream:
            yield stream
        return
    if given.exists() and not given.is_file():
        # A device or a pipe, such as /dev/null, must be written to and never replaced.
        with given.open("wb") as stream:
            yield stream
        return
    final = given.resolve()
    draft = final.with_name(f".{final.name[:200]}.{secrets.token_hex(4)}.part")
    with _unwinding_on_termination():
        try:
            try:
                file = draft.open("xb")
            except OSError as error:
                raise type(error)(error.errno, error.strerror, str(path)) from None
            with file:
                if final.exists():
                    shutil.copymode(final, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


def _descriptor(path: Path) -> int | None:
    """The open file that a path such as /dev/stdout stands for.

    Opening it anew would empty a log that the shell had opened for appending.
    """
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


class _Onward(io.RawIOBase):
    """A borrowed descriptor that cannot seek, since one that appends would ignore a step back."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        return os.write(self._descriptor, data)


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """A signal that would end the process on the spot ends it through its `finally` blocks."""

    def leave(number: int, _frame: object) -> NoReturn:
        raise SystemExit(128 + number)

    fatal = []
    if threading.current_thread() is threading.main_thread():
        endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
        fatal = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, leave)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
