"""The path from a chunk of a new table to a model's answer, for every kind of prediction.

A chunk is coded as a block, the block becomes the model's design, and a function of the design
gives the answer. Whatever the coding or the model notices on the way is added to the remarks.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.layout import Layout
from likelier.data.remarks import Remarks
from likelier.data.schema import Schema
from likelier.data.table import Chunk
from likelier.errors import DataError
from likelier.estimator.feed_faults import FeedWatch

ModelInput: TypeAlias = Any
"""What a model's own `_design` makes of a block: a `Design`, or else the block itself."""
Answer = TypeVar("Answer")


class PredictiveSteps(NamedTuple, Generic[Answer]):
    """A predictive distribution in two steps, so that the parameters of blocks can be joined."""

    parameters: Callable[[ModelInput], Array]
    """Rows × parameters."""
    distribution: Callable[[Array], Answer]

    def __call__(self, design: ModelInput) -> Answer:
        return self.distribution(self.parameters(design))


class BlockModel(Protocol):
    schema_: Schema

    def _design(self, block: Block) -> ModelInput: ...

    def _remark(self, block: Block, design: ModelInput, remarks: Remarks) -> None: ...


@dataclass(slots=True)
class ChunkPredictor:
    """A model that has been matched to the columns of a new table."""

    model: BlockModel
    layout: Layout
    remarks: Remarks
    unchecked: bool
    """Whether to assume that every number is finite, and check only if the model then fails."""
    watch: FeedWatch

    def __call__(self, function: Callable[[ModelInput], Answer], chunk: Chunk) -> Answer:
        block = self.layout.read(chunk)
        block = self.model.schema_.conform(self.layout, self.remarks, block, self.unchecked)
        self.watch.look(block)
        if self.unchecked:
            with suppress(DataError), np.errstate(all="ignore"):
                return self._answer(function, block)
            block = replace(block, complete=self.layout.check_numbers(block))
        return self._answer(function, block)

    def _answer(self, function: Callable[[ModelInput], Answer], block: Block) -> Answer:
        answer = function(design := self.model._design(block))
        self.model._remark(block, design, self.remarks)
        return answer
