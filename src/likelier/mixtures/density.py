"""What a fitted mixture of a table's rows can say about new rows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import DensityMixin

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.pieces import by_pieces, piecewise
from likelier.data.remarks import Remarks
from likelier.data.weights import kish_factor
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.groups import products
from likelier.groups.anomalies import FindsAnomalies
from likelier.inputs import ColumnLike, TableLike
from likelier.kernels.responsibilities import largest
from likelier.mixtures.hidden_components import HiddenComponents

if TYPE_CHECKING:
    from pandas import DataFrame


class MixtureDensity(DensityMixin, FindsAnomalies, HiddenComponents):
    weights_: Array
    _per_row = ("labels_",)

    def _posterior(self, block: Block) -> tuple[Array, Array]:
        """Components × rows of memberships, and each row's log density less its base measure."""
        raise NotImplementedError

    def _log_density(self, block: Block, evidence: Array) -> Array:
        """With the base measure, and NaN for a row that has no cell."""
        raise NotImplementedError

    def _filled(self, block: Block) -> tuple[Array, Index]:
        """Numbers and codes, with a guess in each missing cell."""
        raise NotImplementedError

    def _training_labels(self, rows: Source[Block], label: Callable[[Block], Index]) -> Index:
        """-1 for a row that the fit left out."""
        labels, width = np.full(rows.n_rows, -1, np.int32), 4 * len(self.weights_)
        for at, found in rows.map(lambda block: (block.places, by_pieces(label, width, block))):
            labels[at] = found
        return labels

    def fit_predict(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        **labels: ColumnLike,
    ) -> Index:
        return self.fit(X, y, sample_weight, **labels).predict(X)

    def _in_pieces(self, function: Callable[[Block], Array], X: TableLike) -> Array:
        """For scoring and filling odd rows, which are then no sign of a broken feed."""
        with Remarks() as remarks:
            predictor, chunks = self._predictor(X, {}, remarks)
            remarks.watches.clear()
            pieces = partial(by_pieces, function, len(self.weights_))
            return chunks.gather(partial(predictor, pieces))

    def predict(self, X: TableLike) -> Index:
        """Each row's likeliest component."""
        return self._apply(self._predictions, X)

    def predict_proba(self, X: TableLike) -> Array:
        """Rows × components: the memberships, given each row's observed cells."""
        return self._apply(self._probabilities, X)

    def _predictions(self, block: Block) -> Index:
        return by_pieces(lambda b: largest(self._posterior(b)[0]), len(self.weights_), block)

    def _probabilities(self, block: Block) -> Array:
        return by_pieces(lambda b: self._posterior(b)[0].T, len(self.weights_), block)

    def score_samples(self, X: TableLike) -> Array:
        """The log density of each row's observed cells, and NaN for a row that has none.

        Low scores are anomalies. Compare only rows that have the same cells.
        """
        return self._in_pieces(lambda b: self._log_density(b, self._posterior(b)[1]), X)

    def _totals(self, X: TableLike, sample_weight: ColumnLike) -> Array:
        """The log-likelihood, the memberships' entropy, all rows' weight, and scored rows'.

        The weights are scaled as a fit's are.
        """

        def summarize(block: Block) -> Array:
            w, (responsibilities, evidence) = block.weight, self._posterior(block)
            density = self._log_density(block, evidence)
            entropy = -(responsibilities * np.log(np.maximum(responsibilities, 1e-300))).sum(axis=0)
            return np.array([np.nan_to_num(density), entropy, w * 0 + 1, density == density, w]) @ w

        X = self._schema.open(X)
        roles = self._roles(X, {"sample_weight": sample_weight})
        with Remarks() as remarks:
            blocks = self.schema_.blocks(X, type(self).__name__, roles, remarks)
            totals = blocks.reduce(partial(piecewise, summarize, 4 * len(self.weights_)))
        if not totals[3]:
            raise DataError("No row has both a weight and a value, so there is nothing to score.")
        return totals[:4] * kish_factor(totals[2], totals[4])

    def score(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> float:
        """The mean of `score_samples`, over the rows that have one."""
        total, _, _, scored = self._totals(X, sample_weight)
        return float(total / scored)

    def bic(self, X: TableLike, sample_weight: ColumnLike = None) -> float:
        """-2 log-likelihood + parameters × log rows. Lower is better. `bic_` is the fit's own."""
        total, _, weight, _ = self._totals(X, sample_weight)
        return self._criterion_of(total, weight)

    def aic(self, X: TableLike, sample_weight: ColumnLike = None) -> float:
        total, _, weight, _ = self._totals(X, sample_weight)
        return self._criterion_of(total, weight, bic=False)

    def icl(self, X: TableLike, sample_weight: ColumnLike = None) -> float:
        """BIC plus twice the entropy of the memberships, which favours clusters that lie apart."""
        total, entropy, weight, _ = self._totals(X, sample_weight)
        return self._criterion_of(total - entropy, weight)

    def impute(self, X: TableLike) -> "DataFrame | Array":
        """The table with each missing number at its mean given its row, and each missing category
        at its likeliest level. A pandas frame keeps its other columns; any other table comes back
        as the model's columns, in an array if they are unnamed numbers."""

        def cells(block: Block) -> Array:
            numbers, codes = self._filled(block)
            numbers = np.where(np.isnan(block.numbers), numbers, block.numbers)
            return np.hstack([numbers, np.where(block.codes == -1, codes, block.codes)])

        schema = self._schema
        if schema.sparse:
            raise DataError("A sparse matrix has no missing cells to impute.")
        filled, d = np.asarray(self._in_pieces(cells, X)), len(schema.numeric)
        table = products.as_table(schema, filled[:, :d], filled[:, d:].astype(np.intp))
        return products.filled_from(X, table) if schema.named and hasattr(X, "isetitem") else table
