"""The contract between models and rows: a model says what to do to a block, a source where."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from likelier.engine.blocks import Rows
from likelier.engine.merge import Summary, merge_summaries

B = TypeVar("B", bound=Sized)
C = TypeVar("C", bound=Sized)
R = TypeVar("R", bound=Rows)
Result = TypeVar("Result")
State = TypeVar("State")


class Source(ABC, Generic[B]):
    """Numbered blocks of rows.

    Functions given to a source may run in other threads or processes, and more than once, so they
    must have no side effects. They never see an empty block.
    """

    n_rows: int
    """Rows in the user's table, of which the blocks may have left some out."""
    n_blocks: int
    """The number of blocks, including empty ones."""
    in_memory: bool
    """Whether all the rows are in this process's memory, so that a value for each is affordable."""

    @abstractmethod
    def reduce(
        self,
        summarize: Callable[[B], Summary],
        merge: Callable[[Summary, Summary], Summary] = merge_summaries,
    ) -> Summary:
        """One pass: summarize each block, and merge the summaries in the fixed tree."""

    @abstractmethod
    def map(self, function: Callable[[B], Result]) -> Iterator[Result]:
        """Each block's result, in order and a few at a time."""

    @abstractmethod
    def gather(self, function: Callable[[B], NDArray[Any]]) -> NDArray[Any]:
        """One array of the results, each of which has an entry for every row of its block."""

    @abstractmethod
    def fold(
        self, step: Callable[[State, B], State], state: State, order: Iterable[int] | None = None
    ) -> State:
        """`state = step(state, block)`, one block at a time, by rising number or in `order`."""

    @abstractmethod
    def derive(self, convert: Callable[[B], C]) -> "Source[C]":
        """A source of converted blocks. They are converted afresh on each pass, unless `cached`."""

    @abstractmethod
    def cached(self) -> "Source[B]":
        """The same blocks, held between passes as far as memory allows.

        A held block may carry scratch that a pass updates, provided that losing it costs only time.
        """

    def remarking(self, remarks: Callable[[], list[str]]) -> "Source[B]":
        """The same blocks, for a conversion that collects warnings as it runs.

        Warnings collected in another process would be lost. So a source that runs tasks elsewhere
        ends each task by sending what `remarks` returns to the user.
        """
        return self

    def sample(
        self: "Source[R]", size: int, seed: int | Sequence[int] | np.random.Generator | None = 0
    ) -> R | None:
        """One block of at most `size` rows, chosen by seed and row number alone.

        It has fewer where rows were left out, and is `None` if all that were chosen were.
        """
        rng = np.random.default_rng(seed)
        # With shuffle=False, NumPy draws up to a twentieth of the rows without listing them all.
        wanted = np.sort(rng.choice(self.n_rows, min(size, self.n_rows), False, shuffle=False))
        parts = self.reduce(lambda block: [block.take_numbered(wanted)])
        joined = type(parts[0]).join(parts)
        return joined if len(joined) else None

    def subsample(
        self: "Source[R]", size: int, seed: int = 0, counted: int | None = None, saving: int = 2
    ) -> R | None:
        """About `size` rows to stand for the table, or `None` if it is better to use them all.

        That is so unless the table has over `saving` times as many. `counted` is the number of its
        rows that were not left out.
        """
        counted = counted or self.n_rows
        return self.sample(size * self.n_rows // counted, seed) if counted > saving * size else None
