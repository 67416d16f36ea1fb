"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def written_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the `with` block ends well."""
    given = Path(path)
    if given.exists() and not given.is_file():
        # A device or a pipe, such as /dev/null, must be written to and never replaced.
        with given.open("wb") as stream:
            yield stream
        return
    final = given.resolve()
    draft = final.with_name(f".{final.name[:200]}.{secrets.token_hex(4)}.part")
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
