"""The threads that work on blocks, and the limit that keeps BLAS from competing with them."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

# numba calls SciPy's copy of BLAS, and a limit only reaches the copies that are already loaded.
import scipy.linalg  # noqa: F401
from threadpoolctl import LibController, ThreadpoolController

from likelier.settings import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_AHEAD = 8
"""Threads for `in_order`. Each holds an item in memory, and one reader cannot keep more busy."""
_WORK_BETWEEN_CHECKS = 2**30
"""Multiplications between checks for Ctrl-C, which a kernel cannot see: under a second's work."""
_INTERRUPT = -1
"""Stands for an interrupt among task numbers. It is the lowest, so it is the error to be raised."""
_errors: ContextVar[tuple[dict[int, BaseException], ...]] = ContextVar(
    "likelier_errors", default=()
)
"""For each nested `run_tasks` that this thread is working for, its errors by task number."""


@cache
def _blas_libraries() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(counts: list[int]) -> None:
    for library, threads in zip(_blas_libraries(), counts):
        # From 3.8, threadpoolctl ignores other threads until the one that set a limit releases it.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(threads)
        release(force=True)


class _BlasLimit:
    """Holds BLAS to one thread. The limit is process-wide, so the last to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [library.get_num_threads() for library in _blas_libraries()]
                _set_blas_threads([1] * len(self._before))
            self._users += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                _set_blas_threads(self._before)

    def forget_threads(self) -> None:
        self._lock = threading.Lock()


one_blas_thread = _BlasLimit()


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="likelier")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(after_in_child=one_blas_thread.forget_threads)


def stop_if_interrupted() -> None:
    """Only the main thread receives Ctrl-C, so a long task must check from time to time."""
    for errors in _errors.get():
        if _INTERRUPT in errors:
            raise KeyboardInterrupt


def interruptible_slices(count: int, work: float) -> Iterator[slice]:
    """Slices of `count` steps of `work` multiplications, with a check for Ctrl-C before each."""
    size = max(int(_WORK_BETWEEN_CHECKS / max(work, 1)), 1)
    for start in range(0, count, size):
        stop_if_interrupted()
        yield slice(start, min(start + size, count))


def run_tasks(task: Callable[[int], object], count: int) -> None:
    """Call `task` on each number below `count`, in parallel. The lowest task's error is raised.

    The calling thread works too, so a task may itself run tasks, and Ctrl-C arrives promptly.
    """
    if count == 1:
        task(0)
        return
    numbers = itertools.count()
    errors: dict[int, BaseException] = {}

    def work() -> None:
        number, outer = _INTERRUPT, _errors.set((*_errors.get(), errors))
        try:
            while not errors and (number := next(numbers)) < count:
                task(number)
        except BaseException as error:
            errors[number if isinstance(error, Exception) else _INTERRUPT] = error
        finally:
            _errors.reset(outer)

    threads = thread_count()
    with one_blas_thread:
        extra = range(min(threads, count) - 1)
        helping = [_helpers(threads - 1).submit(copy_context().run, work) for _ in extra]
        work()
        for helper in helping:
            try:
                if not helper.cancel():
                    helper.result()
            except KeyboardInterrupt as interrupt:
                errors[_INTERRUPT] = interrupt
                helper.result()
    if errors:
        raise errors[min(errors)]


def results_of(task: Callable[[int], Result], count: int) -> list[Result]:
    """`run_tasks`, with what each returned."""
    results: dict[int, Result] = {}
    run_tasks(lambda number: results.__setitem__(number, task(number)), count)
    return [results[number] for number in range(count)]


def in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, with threads working a few items ahead of the caller."""
    threads = min(thread_count(), _MOST_AHEAD)
    first = list(itertools.islice(items := iter(items), 2))
    # Only an iterator keeps the first items, so that their memory is freed once they are used.
    few, items = len(first) < 2, itertools.chain(iter(first), items)
    del first
    if threads == 1 or few:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="likelier") as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
