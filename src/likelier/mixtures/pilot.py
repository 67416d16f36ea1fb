"""A sample that stands for a table while starts are raced."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.engine.local import LocalSource, MemoryBudget
from likelier.engine.source import Source

_OUTLIERS = 128
"""The most outlying rows that join a sample: enough to fit a few small, far clusters."""


@dataclass(frozen=True, eq=False)
class PilotSample:
    block: Any
    """Its weights sum to the table's."""
    whole: bool
    unit: float
    """The rows of the table that a row stands for."""

    @classmethod
    def draw(
        cls,
        source: Source[Any],
        n_rows: int,
        weight: float,
        size: int,
        seed: int,
        outlyingness: Callable[[Any], Callable[[Any], Array]] | None = None,
    ) -> "PilotSample":
        """About `size` of the `n_rows` that count, or all of them if they are not many more.

        A sample would miss a small group that lies far out. So `outlyingness` makes a score from
        the sample, and the table's rows that score highest join it with their own weights.
        """
        if (block := source.subsample(size, seed, n_rows)) is None:
            blocks = source.reduce(lambda block: [block])
            return cls(type(blocks[0]).join(blocks), True, 1.0)
        odd = []
        if outlyingness is not None:
            odd = [source.reduce(partial(_most_outlying, outlyingness(block)), _more_outlying)[1]]
            block = block.take(np.flatnonzero(~np.isin(block.rows, odd[0].rows)))
            weight -= odd[0].weight.sum()
        unit = max(weight / block.weight.sum(), 1.0)
        parts = [_weighted(block, unit), *(_weighted(part, 1.0) for part in odd)]
        return cls(type(block).join(parts), False, unit)

    def source(self, cost: int) -> Source[Any]:
        """In blocks that are worth a thread each, at `cost` multiplications a row."""
        parts = 2 * (len(self.block) * cost // 8_000_000) or 1
        size = min(max(-(-len(self.block) // parts), 512), 16_384)
        bounds = [*range(0, len(self.block), size), len(self.block)]
        views = [self.block.take(slice(*ends)) for ends in pairwise(bounds)]
        return LocalSource(views.__getitem__, bounds, MemoryBudget())


def _weighted(block: Any, factor: float) -> Any:
    roles = block.roles | {"sample_weight": factor * block.weight}
    if "fit_weight" in roles:
        roles["fit_weight"] = factor * roles["fit_weight"]
    return replace(block, roles=roles)


def _highest(scores: Array, block: Any) -> tuple[Array, Any]:
    cut = np.partition(scores, -_OUTLIERS)[-_OUTLIERS] if len(scores) > _OUTLIERS else -np.inf
    rows = np.flatnonzero(scores >= cut)
    rows = np.sort(rows[np.argsort(-scores[rows], kind="stable")[:_OUTLIERS]])
    return scores[rows], block.take(rows)


def _most_outlying(score: Callable[[Any], Array], block: Any) -> tuple[Array, Any]:
    return _highest(score(block), block)


def _more_outlying(left: tuple[Array, Any], right: tuple[Array, Any]) -> tuple[Array, Any]:
    return _highest(np.concatenate([left[0], right[0]]), type(left[1]).join([left[1], right[1]]))
