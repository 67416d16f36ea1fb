"""Summaries are merged in a tree fixed by block number, so threads never change a result."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Summary = TypeVar("Summary")


def merge_summaries(left: Any, right: Any) -> Any:
    """Call a summary's own `merge`; merge tuples field by field; add anything else."""
    if hasattr(left, "merge"):
        return left.merge(right)
    if isinstance(left, tuple):
        merged = map(merge_summaries, left, right)
        return left._make(merged) if hasattr(left, "_make") else tuple(merged)
    return None if left is None else left + right


class MergeTree(Generic[Summary]):
    """Takes `count` summaries in any order, and merges neighbours as soon as both have come.

    `None` stands for an empty block.
    """

    def __init__(self, count: int, merge: Callable[[Summary, Summary], Summary]) -> None:
        self.root: Summary | None = None
        self._count = count
        self._merge = merge
        self._waiting: dict[tuple[int, int], Summary | None] = {}
        self._lock = threading.Lock()

    def add(self, number: int, summary: Summary | None) -> None:
        width = self._count
        while width > 1:
            if number ^ 1 < width:
                with self._lock:
                    if (width, number ^ 1) not in self._waiting:
                        self._waiting[width, number] = summary
                        return
                    other = self._waiting.pop((width, number ^ 1))
                if summary is None or other is None:
                    summary = other if summary is None else summary
                elif number % 2:
                    summary = self._merge(other, summary)
                else:
                    summary = self._merge(summary, other)
            number, width = number // 2, (width + 1) // 2
        self.root = summary
