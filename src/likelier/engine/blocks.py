"""What every kind of block has in common: numbered rows that can be picked and joined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from likelier.arrays import Array, Index

SHARED = {"shared": True}
"""Field metadata for a value that belongs to the whole block, and has no entry for each row."""

_CACHED_CELLS = 2**20
"""8 MB of float64, which a processor's last cache can hold."""
_WIDE_ROWS, _MOST_CELLS = 2048, 8 * _CACHED_CELLS
"""A wide block's summary is costly to merge, so it covers this many rows, up to 64 MB of them."""
_LEAST_ROWS = 16
"""With fewer rows, a pass would be mostly the overhead of calls."""
_MOST_ROWS = 32_768
"""More rows would save no overhead, and leave fewer blocks for threads to share."""


def rows_per_block(columns: int) -> int:
    """Enough rows to dwarf a call's overhead, and few enough to stay in the processor's cache."""
    columns = max(columns, 1)
    rows = max(_CACHED_CELLS // columns, min(_WIDE_ROWS, _MOST_CELLS // columns), _LEAST_ROWS)
    return min(1 << (rows.bit_length() - 1), _MOST_ROWS)


def row_uniforms(rows: range | Index, seed: int) -> Array:
    """A random number for each row's position, however the table is cut: SplitMix64's mixing."""
    at = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows.astype(np.int64)
    z: NDArray[np.uint64] = (at + seed).view(np.uint64)
    for factor, shift in (
        (0x9E3779B97F4A7C15, 30),
        (0xBF58476D1CE4E5B9, 27),
        (0x94D049BB133111EB, 31),
    ):
        z *= np.uint64(factor)
        z ^= z >> np.uint64(shift)
    return (z >> np.uint64(11)).view(np.int64).astype(np.float64) * 2.0**-53


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """Base of blocks. A field is an array or sparse matrix by row, a dict of those, or `None`."""

    rows: range | Index
    """Each row's position in the user's table, in rising order. It is the same on every source."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def places(self) -> slice | Index:
        """What picks these rows out of an array that has an entry for each of the table's."""
        return slice(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else self.rows

    def take(self, picked: Index | slice) -> Self:
        return replace(self, **{name: _take(part, picked) for name, part in self._by_row()})

    def take_numbered(self, wanted: Index) -> Self:
        """The rows whose position in the table is among the sorted `wanted`."""
        first, stop = np.searchsorted(wanted, [self.rows[0], self.rows[-1] + 1])
        if isinstance(self.rows, range):
            return self.take(wanted[first:stop] - self.rows.start)
        return self.take(np.flatnonzero(np.isin(self.rows, wanted[first:stop])))

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        names = [name for name, _ in blocks[0]._by_row()]
        parts = {name: _join([getattr(block, name) for block in blocks]) for name in names}
        return replace(blocks[0], **parts)

    def _by_row(self) -> Iterator[tuple[str, Any]]:
        for field in fields(self):
            if field.metadata != SHARED:
                yield field.name, getattr(self, field.name)


def _take(part: Any, picked: Index | slice) -> Any:
    if isinstance(part, range):
        return part[picked] if isinstance(picked, slice) else picked + part.start
    if isinstance(part, dict):
        return {name: values[picked] for name, values in part.items()}
    if isinstance(part, Rows):
        return part.take(picked)
    return None if part is None else part[picked]


def _join(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _join([part[name] for part in parts]) for name in parts[0]}
    # NumPy would read a range one number at a time.
    parts = [np.arange(p.start, p.stop, p.step) if isinstance(p, range) else p for p in parts]
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.vstack(parts, format="csr")
    return None if parts[0] is None else np.concatenate(parts)
