"""A line on standard error that says what long work is doing, and leaves no trace."""

import shutil
import sys
import threading
import time

from likelier.settings import current

QUIET_SECONDS = 1.0
"""Work that ends sooner shows nothing, since the line would only flicker."""
_REDRAW_SECONDS = 0.1
"""Nobody can read a line that changes more often."""
_drawing = threading.Lock()


class Progress:
    """Silent without `lk.config(progress=True)`, and for the first second of its life."""

    def __init__(self) -> None:
        self.passes = 0
        self._quiet_until = self._due = time.monotonic() + QUIET_SECONDS
        self._width = 0

    def show(self, text: str) -> None:
        if current().progress and time.monotonic() >= self._due:
            # A line that wraps cannot be erased.
            self._draw(text[: shutil.get_terminal_size().columns - 1])
            self._due = time.monotonic() + _REDRAW_SECONDS

    def erase(self) -> None:
        if self._width:
            self._draw("")
            self._due = self._quiet_until

    def _draw(self, text: str) -> None:
        with _drawing:
            print(f"\r{text:<{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = len(text)
