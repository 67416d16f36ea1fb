"""Training blocks in the schema's codes, which are worked out once however many passes follow."""

import threading
from functools import partial

import numpy as np

from likelier.arrays import Index
from likelier.data.block import Block
from likelier.data.dictionary import FEW_LEVELS
from likelier.data.schema import Schema
from likelier.engine.local import LocalSource
from likelier.engine.source import Source


def recoded_once(schema: Schema, blocks: Source[Block], complete: bool) -> Source[Block]:
    recode = partial(schema.recoded, complete=complete)
    if max(map(len, schema.levels), default=0) <= FEW_LEVELS:
        # A few levels cost less to look up again than their codes cost to hold.
        return blocks.derive(recode)
    if not isinstance(blocks, LocalSource):
        return blocks.derive(recode).cached()
    held: dict[int, Index] | _SpilledCodes = {} if blocks.in_memory else _SpilledCodes()

    def recode_or_recall(block: Block) -> Block:
        known = held.get(first := int(block.rows[0]))
        block = recode(block, known=known)
        if known is None:
            held[first] = block.codes
        return block

    return blocks.derive(recode_or_recall)


class _SpilledCodes:
    """Each block's codes by its first row, in a temporary file as the rows themselves are."""

    def __init__(self) -> None:
        from likelier.data.files.scratch import Scratch

        self._file, self._lock = Scratch(), threading.Lock()
        self._places: dict[int, tuple[range, tuple[int, ...]]] = {}

    def __setitem__(self, first: int, codes: Index) -> None:
        with self._lock:
            self._places[first] = self._file.put(codes.ravel("F").data), codes.shape

    def get(self, first: int) -> Index | None:
        if first not in self._places:
            return None
        span, shape = self._places[first]
        return np.frombuffer(self._file.view(span), np.int32).copy().reshape(shape, order="F")
