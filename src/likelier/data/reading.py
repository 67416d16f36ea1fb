"""`lk.read`."""

from typing import Any

from likelier.data.files import FileTable, open_file


def read(path: Any) -> FileTable:
    """A file as a table."""
    return open_file(path)
