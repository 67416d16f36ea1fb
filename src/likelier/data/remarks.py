"""What a pass notices about new rows, which is said once when the pass ends."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, Self

from likelier.arrays import Mask
from likelier.data.block import Observations
from likelier.errors import counted, warn


class Finding(NamedTuple):
    """The rows that one remark is about, in the words of a message."""

    subject: str
    rows: str
    first: str
    values: list[str]


Wording = Callable[[Finding], str]


class Watch(Protocol):
    """Judges all the rows of a pass together."""

    def texts(self) -> list[str]: ...


class Remarks:
    """Warns at the end of a `with`. Dask's workers send their own; see `Source.remarking`."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, Wording], dict[int, tuple[int, str, set[str]]]] = {}
        self.watches: list[Watch] = []

    def add(
        self,
        wording: Wording,
        subject: str,
        block: Observations,
        rows: Mask,
        values: Iterable[object] = (),
    ) -> None:
        if rows.any():
            found = int(rows.sum()), block.where(int(rows.argmax())), set(map(str, values))
            # Each block has one entry, so a block that is read again is not counted again.
            self._found.setdefault((subject, wording), {})[int(block.rows[0])] = found

    def texts(self) -> list[str]:
        texts = [text for watch in self.watches for text in watch.texts()]
        for (subject, wording), blocks in self._found.items():
            counts, places, values = zip(*map(blocks.get, sorted(blocks)))
            rows, every = counted(sum(counts), "row"), sorted(set().union(*values))
            texts.append(wording(Finding(subject, rows, places[0], every)))
        return sorted(texts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            for text in self.texts():
                warn(text)
