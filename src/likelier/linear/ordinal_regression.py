"""Regression for ordered classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from sklearn.utils import Tags

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import Cells, Kind, Level, to_cells
from likelier.data.names import Matcher
from likelier.data.opening import open_table
from likelier.data.table import Chunk
from likelier.data.training import Training
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError, listing
from likelier.estimator.estimator import Classifier, require_two_classes
from likelier.estimator.explanation import class_place
from likelier.estimator.summary import Grid
from likelier.inputs import ColumnChoice, ColumnLike, Missing, TableLike
from likelier.linear.class_model import ClassModel
from likelier.linear.coefficient_table import Inference, coefficient_grid
from likelier.linear.covariance import Covariance
from likelier.linear.fit import Fit
from likelier.linear.priors import Prior
from likelier.linear.score_model import finite_scores
from likelier.linear.score_shares import ScoreShares
from likelier.linear.training_design import TrainingDesign
from likelier.outcomes.ordinal import (
    OrdinalOutcome,
    log_odds_above,
    mixed_ordinal_log_probs,
    ordinal_log_probs,
    threshold_slopes,
)
from likelier.terms.design import Design

if TYPE_CHECKING:
    import pandas as pd

_MOST_CLASSES = 100
"""Each row's work grows with the square of this."""


class OrdinalRegression(Classifier, ClassModel):
    """Ordered classes, by the cumulative logit: `logit P(y ≤ j) = thresholds_[j] − X @ coef_`.

    Parameters
    ----------
    formula : str, optional
        Such as ``"rating ~ price"``. The thresholds take the intercept's place.
    order : list, optional
        The classes from lowest to highest. The default is an ordered category's own order, or
        else sorted.
    prior, missing, categorical, tol, max_iter
        As in `LogisticRegression`.

    Attributes
    ----------
    classes_ : ndarray
        From lowest to highest, which is also the order of the columns of `predict_proba`.
    coef_, coef_se_ : ndarray
        One for each of `term_names_`. A positive coefficient favours the higher classes.
    thresholds_, thresholds_se_ : ndarray
        One between each two neighbouring classes.

    Examples
    --------
    >>> table = {"price": [1, 2, 3, 4, 5, 6], "rating": "good fair good poor fair poor".split()}
    >>> model = OrdinalRegression("rating ~ price", ["poor", "fair", "good"]).fit(table)
    >>> model.predict({"price": [1, 6]}).tolist()
    ['good', 'poor']
    """

    fit_intercept = True
    _given_scores = staticmethod(ordinal_log_probs)
    _over_scores = staticmethod(mixed_ordinal_log_probs)

    def __init__(
        self,
        formula: str | None = None,
        order: Sequence[Level] | None = None,
        prior: Prior = "auto",
        *,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        tol: float = 1e-12,
        max_iter: int = 200,
    ) -> None:
        self.formula = formula
        self.order = order
        self.prior = prior
        self.missing = missing
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # One score cannot part the classes of scikit-learn's checks, which have no order.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` and `sample_weight` are arrays or names of columns. A weight counts repeats."""
        with one_blas_thread:
            training, terms = self._read(X, {"y": y, "sample_weight": sample_weight}, "labels")
            require_two_classes(schema := training.schema)
            if not terms.intercept:
                raise DataError("The thresholds are an intercept, so the formula cannot remove it.")
            if (count := len(schema.classes or ())) > _MOST_CLASSES:
                raise DataError(
                    f"The target {schema.title('y')!r} has {count:,} classes, and the limit is "
                    f"{_MOST_CLASSES}. Group them, or use a regression."
                )
            order = _own_order(X, y, schema.roles["y"]) if self.order is None else self.order
            training = training if order is None else _in_order(training, order)
            assert training.class_weights is not None
            outcome = OrdinalOutcome(training.class_weights / training.class_weights.sum())
            terms = replace(terms, schema=training.schema)
            self._fit_rows(training, TrainingDesign.of(training, terms, outcome), outcome)
        return self

    def _adopt(self, fit: Fit) -> None:
        super()._adopt(fit)
        del self.intercept_, self.intercept_se_
        self.thresholds_, self.thresholds_se_ = _thresholds(fit, fit.mode.covariance)

    def explain(self, X: TableLike, label: Level | None = None) -> "pd.DataFrame":
        """Each row's score, as `baseline` plus a share for each column or pair of columns.

        The score is ``X @ coef_``, which `thresholds_` cut into classes. Given a `label`, it is the
        log-odds of that class or a higher one, or for the lowest class, of that class alone.
        """
        at = None if label is None else class_place(self._schema.classes or (), label)
        self._require_fit()
        sign, origin = -1.0 if at == 0 else 1.0, self.fit_.intercepts[0]
        origin += 0.0 if at is None else self.thresholds_[max(at - 1, 0)]
        contrasts = sign * np.eye(1, self.fit_.outcome.outputs)
        return self._explained(ScoreShares(self.fit_, contrasts, sign * origin), X)

    @property
    def class_prior_(self) -> Array:
        """Each class's share of the training rows."""
        self._require_fit()
        return cast(OrdinalOutcome, self.fit_.outcome).shares

    def _log_probs(self, design: Design) -> Array:
        def log_probs(design: Design) -> Array:
            eta, unknowns = (
                finite_scores(design, fit.point_estimate),
                fit.unknowns(design, new_levels=False),
            )
            return (
                unknowns.log_average(ordinal_log_probs, eta) if unknowns else ordinal_log_probs(eta)
            ).T

        return (fit := self.fit_).by_pieces(log_probs, design)

    def _class_scores(self, design: Design) -> Array:
        return self._log_probs(design).T

    def _probabilities(self, design: Design) -> Array:
        return np.exp(self._log_probs(design))

    def _title(self) -> str:
        order = " < ".join(map(repr, self.schema_.classes or ()))
        return f"Ordinal regression of {self.schema_.title('y')}: {order}"

    def _grids(self, inference: Inference) -> list[Grid]:
        terms = coefficient_grid(self.fit_, inference, intercept=False)
        classes = self.schema_.classes or ()
        values, errors = _thresholds(self.fit_, inference.robust or self.fit_.mode.covariance)
        names = [f"{low}|{high}" for low, high in pairwise(classes)]
        thresholds = {"threshold": names, "estimate": values, "std_error": errors}
        return [terms, Grid(thresholds, caption="thresholds")]


def _thresholds(fit: Fit, covariance: Covariance | None) -> tuple[Array, Array]:
    """With their standard errors."""
    values = -log_odds_above(fit.intercepts)
    if covariance is None:
        return values, np.full(len(values), np.nan)
    slopes = threshold_slopes(fit.intercepts)
    of_intercepts = covariance.of_intercepts(fit.terms)
    return values, np.sqrt(np.einsum("ja,ab,jb->j", slopes, of_intercepts, slopes))


def _in_order(training: Training, order: Sequence[Level]) -> Training:
    """With the classes in this order, which may also list some that no row has."""
    schema, classes = training.schema, training.schema.classes or ()
    if isinstance(order, str):
        raise ValueError(f"order must be a list of the classes, not the text {order!r}.")
    listed = [level.item() if isinstance(level, np.generic) else level for level in order]
    places = [place for place in map(Matcher(classes).find, listed) if place is not None]
    if len(set(places)) < len(places):
        raise ValueError(f"order names a class more than once: {listing(listed, 20)}.")
    if absent := [level for place, level in enumerate(classes) if place not in places]:
        raise DataError(
            f"The target {schema.title('y')!r} has {listing(absent)}, which `order` lacks. Add "
            "each to it, or correct the column."
        )
    assert training.class_weights is not None
    return replace(
        training,
        schema=replace(schema, classes=tuple(classes[place] for place in places)),
        blocks=training.blocks.derive(partial(_recoded, np.argsort(places))),
        class_weights=training.class_weights[places],
    )


def _recoded(codes: Index, block: Block) -> Block:
    target = codes.astype(block.target.dtype)[block.target.astype(np.intp)]
    return replace(block, roles=block.roles | {"y": target})


def _own_order(X: TableLike, y: ColumnLike, column: str | None) -> list[Level] | None:
    """That of an ordered category, from pandas, Polars or Arrow."""
    table = open_table(X)
    if column not in table.names or not (y is None or isinstance(y, str)):
        plain = isinstance(y, np.ndarray | list | tuple) or len(getattr(y, "shape", (0,))) != 1
        if hasattr(y, "dask"):
            return list(y.dtype.categories) if getattr(y.dtype, "ordered", False) else None  # type: ignore[union-attr]
        return None if plain or not hasattr(y, "__len__") else _declared(to_cells(y, "y"))
    if table.kind(column) is not Kind.CATEGORY:
        return None

    def declared(chunk: Chunk) -> list[list[Level]]:
        return [order] if (order := _declared(chunk.cells(column))) else []

    return max(table.chunks((), [column], {}).reduce(declared), key=len, default=None)


def _declared(cells: Cells) -> list[Level] | None:
    if isinstance(cells, np.ndarray) or not getattr(cells.type, "ordered", False):
        return None
    whole = cells.combine_chunks() if hasattr(cells, "combine_chunks") else cells
    return whole.dictionary.to_pylist()
