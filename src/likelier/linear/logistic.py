"""Logistic regression, for two classes or many."""

from typing import TYPE_CHECKING, Self, cast

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.engine.pool import one_blas_thread
from likelier.estimator.explanation import class_contrasts, class_place
from likelier.inputs import ColumnChoice, ColumnLike, Missing, TableLike
from likelier.linear.class_model import ClassModel
from likelier.linear.priors import Prior
from likelier.linear.score_model import ScoreClassifier, require_classes
from likelier.linear.score_shares import ScoreShares
from likelier.linear.training_design import TrainingDesign
from likelier.linear.unknowns import UnsureDesign
from likelier.outcomes.softmax import ClassOutcome, log_softmax, mixed_log_softmax, softmax
from likelier.terms.design import Design

if TYPE_CHECKING:
    import pandas as pd


class LogisticRegression(ClassModel, ScoreClassifier):
    """Class probabilities from linear scores: the logistic model, or softmax over more classes.

    Parameters
    ----------
    prior : "auto", None, "jeffreys", "evidence", NormalPrior, LaplacePrior or ElasticNetPrior
        "auto" is maximum likelihood, with a weak prior and a `SeparationWarning` for any terms
        that have no finite estimate. `None` raises `SeparationError` there.
    formula : str, optional
        Such as ``"y ~ a + b:c"``. The default is one term for each column.
    fit_intercept : bool
    missing : {"indicator", "drop", "error"}
        What to do with a row that has missing cells.
    categorical : list of str or int, optional
        Numeric columns that hold codes.
    tol : float
        The fit ends when Newton's step would lower the deviance by less than this share of it.
    max_iter : int

    Attributes
    ----------
    coef_, coef_se_ : ndarray
        1 × terms for two classes. For more, classes × terms, where the first class is the baseline
        and its row is zero.
    intercept_, intercept_se_ : ndarray
    term_names_ : list of str

    Examples
    --------
    >>> table = {"dose": [0, 1, 2, 3, 4, 5], "cured": ["no", "no", "yes", "no", "yes", "yes"]}
    >>> model = LogisticRegression().fit(table, "cured")
    >>> model.predict_proba({"dose": [4]}).round(2)
    array([[0.14, 0.86]])
    >>> model.predict_dist({"dose": [4]}).probs.round(2)
    array([[0.23, 0.77]])
    """

    _given_scores = staticmethod(log_softmax)
    _over_scores = staticmethod(mixed_log_softmax)

    def __init__(
        self,
        prior: Prior = "auto",
        formula: str | None = None,
        *,
        fit_intercept: bool = True,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        tol: float = 1e-12,
        max_iter: int = 200,
    ) -> None:
        self.prior = prior
        self.formula = formula
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` and `sample_weight` are arrays or names of columns. A weight counts repeats."""
        with one_blas_thread:
            training, terms = self._read(X, {"y": y, "sample_weight": sample_weight}, "labels")
            require_classes(training.schema)
            assert training.class_weights is not None
            outcome = ClassOutcome(training.class_weights / training.class_weights.sum())
            self._fit_rows(training, TrainingDesign.of(training, terms, outcome), outcome)
        return self

    def explain(self, X: TableLike, label: Level | None = None) -> "pd.DataFrame":
        """Each row's score, as `baseline` plus a share for each column or pair of columns.

        `baseline` is the score's training average, and each share is measured from its own. With
        two classes the score is the log-odds of `label`, by default the second. With more it is
        the log probability of `label`, by default the row's likeliest, less the mean of them all.
        """
        classes = self._schema.classes or ()
        contrasts = class_contrasts(len(classes))
        if label is not None or len(classes) == 2:
            contrasts = contrasts[[1 if label is None else class_place(classes, label)]]
        return self._explained(ScoreShares(self.fit_, contrasts), X)

    @property
    def class_prior_(self) -> Array:
        """Each class's share of the training rows."""
        self._require_fit()
        return cast(ClassOutcome, self.fit_.outcome).shares

    @property
    def _coefficients(self) -> Array:
        return self.fit_.point_estimate

    def _scores(self, design: Design) -> Array:
        """Of a row with an empty cell, the log-odds of its average probabilities."""
        fit, filled = self.fit_, super()._scores
        if not isinstance(design, UnsureDesign):
            return filled(design)

        def scores(design: Design) -> Array:
            eta, unknowns = filled(design), fit.unknowns(design, new_levels=False)
            return (fit.outcome.averaged_scores(unknowns, eta) if unknowns else eta).T

        return fit.by_pieces(scores, design).T

    def _probabilities(self, design: Design) -> Array:
        return softmax(self._scores(design)).T

    def _log_probs(self, design: Design) -> Array:
        return log_softmax(self._scores(design)).T

    def _as_attribute(self, by_output: Array) -> tuple[Array, Array]:
        if len(by_output) > 1:
            by_output = np.vstack([np.zeros_like(by_output[:1]), by_output])
        return by_output[:, 0], by_output[:, 1:]

    def _title(self) -> str:
        first, *others = self.schema_.classes or ()
        which = repr(others[0]) if len(others) == 1 else "each class"
        target = self.schema_.title("y")
        return f"Logistic regression of {target}: log-odds of {which} against {first!r}"
