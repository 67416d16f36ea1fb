"""Logistic regression, for two classes or many."""

from functools import partial
from typing import Self, cast

import numpy as np

from likelier.arrays import Array
from likelier.data.pieces import by_pieces
from likelier.distributions.categorical import Categorical
from likelier.engine.pool import one_blas_thread
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.inputs import ColumnChoice, ColumnLike, Missing, TableLike
from likelier.linear.bayesian import BayesianLinearModel
from likelier.linear.priors import Prior
from likelier.linear.score_model import ScoreClassifier, finite_scores, require_classes
from likelier.linear.training_design import TrainingDesign
from likelier.outcomes.softmax import ClassOutcome, log_softmax, mixed_log_softmax, softmax
from likelier.terms.design import Design


class LogisticRegression(ScoreClassifier, BayesianLinearModel):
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

    @property
    def class_prior_(self) -> Array:
        """Each class's share of the training rows."""
        self._require_fit()
        return cast(ClassOutcome, self.fit_.outcome).shares

    @property
    def _coefficients(self) -> Array:
        return self.fit_.point_estimate

    def predict_proba(self, X: TableLike) -> Array:
        """Rows × `classes_`, at the point estimate."""
        return self._apply(self._probabilities, X)

    def predict_log_proba(self, X: TableLike) -> Array:
        """Finite however far into a tail a row lies."""
        return self._apply(partial(self._log_probs, plug_in=True), X)

    def predict_dist(self, X: TableLike, plug_in: bool = False) -> Categorical:
        """Class probabilities averaged over the posterior, in `probs`."""
        return self._distribution(X, plug_in)

    def _probabilities(self, design: Design) -> Array:
        return softmax(self._scores(design)).T

    def _predictive(self, plug_in: bool) -> PredictiveSteps[Categorical]:
        return PredictiveSteps(
            partial(self._log_probs, plug_in=plug_in or not self._reports_uncertainty()),
            lambda log_probs: Categorical(classes=self.classes_, log_probs=log_probs),
        )

    def _log_probs(self, design: Design, plug_in: bool) -> Array:
        if plug_in:
            return log_softmax(self._scores(design)).T
        posterior = self.fit_.predictive

        def averaged(design: Design) -> Array:
            assert posterior.covariance
            eta = finite_scores(design, posterior.mean)
            return mixed_log_softmax(eta, posterior.covariance.of_scores(design)).T

        # Each row has a covariance between every two classes.
        return by_pieces(averaged, len(posterior.mean) ** 2 // 4 + 1, design)

    def _as_attribute(self, by_output: Array) -> tuple[Array, Array]:
        if len(by_output) > 1:
            by_output = np.vstack([np.zeros_like(by_output[:1]), by_output])
        return by_output[:, 0], by_output[:, 1:]

    def _title(self) -> str:
        first, *others = self.schema_.classes or ()
        which = repr(others[0]) if len(others) == 1 else "each class"
        target = self.schema_.title("y")
        return f"Logistic regression of {target}: log-odds of {which} against {first!r}"
