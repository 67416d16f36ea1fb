"""A source whose blocks stay on Dask's workers. Only functions and summaries travel."""

import io
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple, Protocol, cast
from uuid import uuid4

import cloudpickle
import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from likelier.arrays import Array
from likelier.engine.local import LocalSource
from likelier.engine.memory_budget import arrays_within
from likelier.engine.merge import MergeTree, Summary, merge_summaries
from likelier.engine.pool import one_blas_thread
from likelier.engine.progress import Progress
from likelier.engine.source import B, C, Result, Source, State
from likelier.errors import DataError, DataWarning
from likelier.settings import config

# A power of two, so that the tasks together merge in the one binary tree.
_FAN_IN = 16
_PARTITIONS_AT_ONCE = 8
_SMALL_BYTES = 2**16


class Partitions(Protocol):
    """Lazy values, each of which is a `LocalSource` on some worker."""

    def lengths(self, *, count: bool) -> Sequence[int] | None:
        """Each one's rows. Without `count`, they are `None` if finding them takes a pass."""

    def inputs(self, *, count: bool) -> Sequence[tuple[Any, ...]]:
        """For each one, a function and then its arguments, which may be lazy."""


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A lazy call. It is named at random, since hashing its arguments would read them all."""
    name = f"likelier{function.__name__.replace('_', '-')}-{uuid4().hex}"
    return dask.delayed(function, name=name, traverse=False)(*arguments, dask_key_name=name)


class _Failure(NamedTuple):
    """An error that is returned, not raised, so that Dask logs nothing and the first row's wins."""

    error: DataError


class _CachedBlocks:
    """Blocks under a lock, since Dask may copy them while a pass updates their scratch."""

    def __init__(self, blocks: list[Any]) -> None:
        self.blocks, self.in_use = blocks, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        with self.in_use:
            return _restored, (cloudpickle.dumps(self.blocks),)

    def __sizeof__(self) -> int:
        """Dask moves and spills a value by its size."""
        return sum(array.nbytes for array in arrays_within(self.blocks))


def _restored(blocks: bytes) -> _CachedBlocks:
    return _CachedBlocks(pickle.loads(blocks))


@dataclass(frozen=True, slots=True)
class _CachedPartitions:
    origin: Partitions
    held: Sequence[Delayed]

    def lengths(self, *, count: bool) -> Sequence[int] | None:
        return self.origin.lengths(count=count)

    def inputs(self, *, count: bool) -> Sequence[tuple[Any, ...]]:
        return [(_reopen, held) for held in self.held]


@dataclass(frozen=True, eq=False)
class ClusterSource(Source[B]):
    partitions: Partitions
    progress: Progress
    conversions: tuple[Callable[[Any], Any], ...] = ()
    remarks: Callable[[], list[str]] = list
    in_memory = False

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return sum(self.partitions.lengths(count=True) or ())

    @property
    def n_blocks(self) -> int:  # type: ignore[override]
        return len(self.partitions.lengths(count=True) or ())

    def _tasks(self, work: Callable[[LocalSource[B]], Any], *, count: bool = True) -> list[Delayed]:
        job = _pickled((self.conversions, work, self.remarks))
        # A large one goes to each worker once, and not with each task.
        shared = job if len(job) < _SMALL_BYTES else task(bytes, job)
        return [task(_work, shared, *each) for each in self.partitions.inputs(count=count)]

    def reduce(
        self,
        summarize: Callable[[B], Summary],
        merge: Callable[[Summary, Summary], Summary] = merge_summaries,
    ) -> Summary:
        level, merging = self._tasks(methodcaller("reduce", summarize, merge)), _pickled(merge)
        while len(level) > 1:
            groups = (level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN))
            level = [task(_merge, merging, *group) for group in groups]
        self.progress.passes += 1
        self.progress.show(f"Pass {self.progress.passes:,} over the cluster's rows")
        try:
            return cast(Summary, _computed(level)[0])
        finally:
            self.progress.erase()

    def map(self, function: Callable[[B], Result]) -> Iterator[Result]:
        tasks = self._tasks(partial(_results, function))
        for at in range(0, len(tasks), _PARTITIONS_AT_ONCE):
            for results in _computed(tasks[at : at + _PARTITIONS_AT_ONCE]):
                yield from results

    def gather(self, function: Callable[[B], NDArray[Any]]) -> NDArray[Any]:
        """A lazy Dask array. The first block is computed now, to learn the results' shape."""
        probes = replace(self, remarks=list)._tasks(partial(_empty_result, function), count=False)
        like = next(
            (found for probe in probes if (found := _computed([probe])[0]) is not None), None
        )
        if like is None:
            raise DataError("The table has no rows. Check the filter that made it.")
        tasks = self._tasks(partial(_results, function), count=False)
        lengths: Sequence[float] = self.partitions.lengths(count=False) or [np.nan] * len(tasks)
        parts = [
            dask.array.from_delayed(task(_join, each, like), (n, *like.shape[1:]), meta=like)
            for each, n in zip(tasks, lengths)
        ]
        return cast(Array, dask.array.concatenate(parts, allow_unknown_chunksizes=True))

    def fold(
        self, step: Callable[[State, B], State], state: State, order: Iterable[int] | None = None
    ) -> State:
        raise DataError(
            "This method depends on the order of the rows, so it cannot run on Dask, whose workers "
            "take them in parallel. Choose a batch method, or pass the files themselves."
        )

    def derive(self, convert: Callable[[B], C]) -> "ClusterSource[C]":
        return cast(ClusterSource[C], replace(self, conversions=(*self.conversions, convert)))

    def cached(self) -> "ClusterSource[B]":
        held = dask.persist(*self._tasks(_hold), optimize_graph=False)
        return ClusterSource(_CachedPartitions(self.partitions, held), self.progress)

    def remarking(self, remarks: Callable[[], list[str]]) -> "ClusterSource[B]":
        return replace(self, remarks=remarks)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A solver's method would bring along the solver's source, which no worker needs.
        if isinstance(value, Source):
            return object, ()
        return super().reducer_override(value)


def _pickled(value: Any) -> bytes:
    """Pickled at once, since a solver may change the value before the tasks run."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()


def _computed(tasks: Sequence[Delayed]) -> Sequence[Any]:
    return [_unless_failed(result) for result in dask.compute(*tasks, optimize_graph=False)]


def _unless_failed(result: Result | _Failure) -> Result:
    if isinstance(result, _Failure):
        raise result.error
    return result


def _work(job: bytes, opener: Callable[..., LocalSource[Any]], *inputs: Any) -> Any:
    conversions, work, remarks = pickle.loads(job)
    in_use = inputs[0].in_use if isinstance(inputs[0], _CachedBlocks) else nullcontext()
    try:
        # Dask decides how many tasks share a machine.
        with in_use, config(threads=1, progress=False), one_blas_thread:
            source = opener(*inputs)
            for convert in conversions:
                source = source.derive(convert)
            result = work(source)
    except DataError as error:
        return _Failure(error.with_traceback(None))
    for remark in remarks():
        from distributed import warn

        warn(remark, DataWarning)
    return result


def _results(function: Callable[[Any], Any], source: LocalSource[Any]) -> list[Any]:
    return list(source.map(function))


def _empty_result(function: Callable[[Any], Any], source: LocalSource[Any]) -> Array | None:
    first = next(source.map(function), None)
    return None if first is None else first[:0].copy()


def _hold(source: LocalSource[Any]) -> _CachedBlocks:
    return _CachedBlocks(_results(lambda block: block, source))


def _reopen(held: _CachedBlocks | _Failure) -> LocalSource[Any]:
    return LocalSource.over(_unless_failed(held).blocks)


def _join(results: list[Array] | _Failure, like: Array) -> Array:
    return np.concatenate([like, *_unless_failed(results)])


def _merge(merging: bytes, *summaries: Any) -> Any:
    tree: MergeTree[Any] = MergeTree(len(summaries), pickle.loads(merging))
    with one_blas_thread:
        for number, summary in enumerate(summaries):
            if isinstance(summary, _Failure):
                return summary
            tree.add(number, summary)
    return tree.root
