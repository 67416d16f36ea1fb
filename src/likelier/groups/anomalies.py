"""How far a row lies from its own group, and in which column most."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from likelier.arrays import Array, Index
from likelier.data.block import Block, ones
from likelier.data.imputer import conditional_fill
from likelier.data.remarks import Remarks
from likelier.data.schema import Schema
from likelier.errors import DataError
from likelier.estimator.estimator import Estimator
from likelier.groups.family_part import FamilyPart
from likelier.groups.gaussians import Gaussians
from likelier.groups.parts import LevelPart, NormalPart, Product
from likelier.groups.products import frame_of
from likelier.inputs import TableLike
from likelier.outcomes.column_family import NEVER

if TYPE_CHECKING:
    from pandas import DataFrame

Deviances = tuple[Array, Array]
"""Rows × columns, numbers and then categories, with NaN for a cell that does not count; and each
row's total. A deviance is on the scale of a squared z-score."""


class FindsAnomalies(Estimator):
    def _unusual(self, block: Block) -> dict[str, Array]:
        raise NotImplementedError

    def anomalies(self, X: TableLike) -> "DataFrame":
        """A frame of how `unusual` each row is for its segment, and its `unusual_column`.

        About one row in 10 to the power `unusual` lies as far out, if the model is right. Rows
        can be compared whichever cells they lack.
        """
        with Remarks() as remarks:
            predictor, chunks = self._predictor(X, {}, remarks)
            # Far rows are what is sought here, and no sign of a broken feed.
            remarks.watches.clear()
            parts = list(chunks.map(lambda chunk: predictor(self._unusual, chunk)))
        parts = parts or [dict.fromkeys(("unusual", "unusual_column"), np.empty(0))]
        return frame_of({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def cell_deviances(product: Product, block: Block, groups: Index) -> Deviances:
    """Of each row, under the group that is listed for it."""
    X, p = block.numbers, block.numbers.shape[1]
    if not isinstance(X, np.ndarray):
        raise DataError("Anomalies need a dense table. For a sparse one, use score_samples.")
    cells, correlated = np.full((len(block), p + block.codes.shape[1]), np.nan), np.zeros(len(X))
    for part in product.parts:
        if isinstance(part, NormalPart):
            cells[:, part.columns], total = _normal(part.gaussians, X[:, part.columns], groups)
            correlated = total - np.nansum(cells[:, part.columns], axis=1)
        elif isinstance(part, FamilyPart):
            own = part.averages[:, groups]
            if part.family.joint:
                mean = variance = own[0] * np.nansum(X[:, part.columns], axis=1, keepdims=True)
            else:
                outcome = part.family.from_averages(own)
                mean, variance = outcome.mean(), outcome.var()
            cells[:, part.columns] = (X[:, part.columns] - mean) ** 2 / np.maximum(variance, NEVER)
        elif isinstance(part, LevelPart):
            for j, probs in enumerate(part.by_column()):
                if len(rows := np.flatnonzero(block.codes[:, j] >= 0)):
                    chance = np.maximum(probs[groups[rows], block.codes[rows, j]], NEVER)
                    cells[rows, p + j] = 2 * np.log(probs.max(axis=1)[groups[rows]] / chance)
    return cells, np.nansum(cells, axis=1) + correlated


def _normal(gaussians: Gaussians, X: Array, groups: Index) -> Deviances:
    """A cell is judged given the rest of its row, and the total is the squared distance."""
    precisions = gaussians.factors.precisions
    if gaussians.diagonal:
        cells = (X - gaussians.means[groups]) ** 2 * precisions[groups % len(precisions)]
        return cells, np.nansum(cells, axis=1)
    cells, total = np.empty(X.shape), np.empty(len(X))
    for k in np.unique(groups):
        rows, mean, precision = groups == k, gaussians.means[k], precisions[k % len(precisions)]
        gaps = conditional_fill(X[rows], ones(rows.sum()), mean, precision)[0] - mean
        pulls = gaps @ precision
        cells[rows], total[rows] = pulls**2 / precision.diagonal(), np.vecdot(gaps, pulls)
    return np.where(np.isnan(X), np.nan, cells), total


def unusual_rows(deviances: Deviances, schema: Schema) -> dict[str, Array]:
    cells, total = deviances
    count = np.count_nonzero(~np.isnan(cells), axis=1)
    # Wilson and Hilferty's normal form of the chi-squared tail does not underflow for a wild row.
    spread = 2 / (9 * np.maximum(count, 1))
    z = (np.cbrt(total / np.maximum(count, 1)) - 1 + spread) / np.sqrt(spread)
    names = np.array([*schema.numeric, *schema.categorical, ""])
    return {
        "unusual": np.where(count > 0, -special.log_ndtr(-z) / np.log(10), np.nan),
        "unusual_column": names[np.where(count > 0, np.nan_to_num(cells, nan=-1).argmax(1), -1)],
    }
