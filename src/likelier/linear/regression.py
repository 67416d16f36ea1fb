"""Linear regression."""

from typing import Self

import numpy as np

from likelier.arrays import Array
from likelier.data.training import Training, read_more
from likelier.distributions.base import Distribution
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError
from likelier.inputs import ColumnChoice, ColumnLike, Missing, TableLike
from likelier.linear import incremental
from likelier.linear.mean_model import MeanModel
from likelier.linear.priors import Prior
from likelier.linear.problem import FitOptions
from likelier.linear.training_design import TrainingDesign
from likelier.optimize.curvature import MOST_DENSE
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.real import GaussianOutcome

_GAUSSIAN = GaussianOutcome()


class LinearRegression(MeanModel):
    """Least squares, ridge, the lasso and Bayesian linear regression.

    Parameters
    ----------
    prior : "auto", None, "evidence", NormalPrior, LaplacePrior or ElasticNetPrior
        "auto" is least squares, with a weak prior if there are more terms than rows.
    noise : float, optional
        The noise's standard deviation, if it is known. ``NormalPrior(a, standardize=False)`` is
        then ridge with a penalty of noise² / a², and otherwise of 1 / a².
    formula, fit_intercept, missing, categorical, tol, max_iter
        As in `LogisticRegression`.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]}
    >>> model = LinearRegression(formula="y ~ x").fit(table)
    >>> model.coef_.round(2)
    array([1.99])
    >>> np.round(model.predict_dist({"x": [6]}).interval(0.9), 1).ravel()
    array([11.3, 12.6])
    """

    def __init__(
        self,
        prior: Prior = "auto",
        noise: float | None = None,
        formula: str | None = None,
        *,
        fit_intercept: bool = True,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        tol: float = 1e-12,
        max_iter: int = 200,
    ) -> None:
        self.prior = prior
        self.noise = noise
        self.formula = formula
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        offset: ColumnLike = None,
        precision_weight: ColumnLike = None,
    ) -> Self:
        """Each argument after `X` is an array, or the name of a column.

        `sample_weight` counts repeats of a row, and `precision_weight` divides its variance.
        """
        roles = _roles(y, sample_weight, offset, precision_weight)
        self._options(_GAUSSIAN)
        with one_blas_thread:
            training, terms = self._read(X, roles, "numbers")
            self._fit_batches(training, TrainingDesign.of(training, terms, _GAUSSIAN))
        return self

    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        offset: ColumnLike = None,
        precision_weight: ColumnLike = None,
    ) -> Self:
        """Add rows. The result is that of one fit on all the rows so far, new levels included.

        What needs all the rows at once is refused: missing numbers (pass ``missing="drop"``), and
        splines whose knots and bounds are not given.
        """
        roles = _roles(y, sample_weight, offset, precision_weight)
        self._options(_GAUSSIAN)
        with one_blas_thread:
            if not self.__sklearn_is_fitted__():
                training, terms = self._read(X, roles, "numbers")
                incremental.require_mergeable(terms)
                self._fit_batches(training, TrainingDesign.of(training, terms, _GAUSSIAN))
                return self
            incremental.require_mergeable(earlier := self.terms_)
            if self.batches_ is None:
                raise DataError(
                    "This fit's numbers are too nearly collinear to add to. Use fit, or poly()."
                )
            X = self.schema_.open(X)
            roles = self._roles(X, roles, ("y", "offset"))
            known = [weights / self.batches_.weight_scale for weights in earlier.level_weights]
            training = read_more(self.schema_, known, X, roles, type(self).__name__)
            self._fit_batches(*self.batches_.joined(earlier, training, _GAUSSIAN))
        return self

    def _fit_batches(self, training: Training, rows: TrainingDesign) -> None:
        rows = self._fit_rows(training, rows, _GAUSSIAN).problem.rows
        resumable = len(rows.terms.columns) <= MOST_DENSE and not rows.terms.is_penalised
        reduced = rows.reduced if resumable and rows.unmixing is None else None
        self.batches_ = incremental.Batches.of(reduced, training) if reduced else None

    def predict(self, X: TableLike, *, offset: ColumnLike = None) -> Array:
        """The mean at the point estimate."""
        return self._predict(X, offset=offset)

    def predict_dist(
        self,
        X: TableLike,
        plug_in: bool = False,
        *,
        offset: ColumnLike = None,
        precision_weight: ColumnLike = None,
    ) -> Distribution:
        """The distribution of a new outcome: Student's t, or normal if the noise is known."""
        return self._distribution(X, plug_in, offset=offset, precision_weight=precision_weight)

    def _options(self, outcome: Outcome) -> FitOptions:
        if self.noise is not None and (isinstance(self.noise, str) or not 0 < self.noise < np.inf):
            raise ValueError(f"noise must be a positive standard deviation, not {self.noise!r}.")
        options = super()._options(outcome)
        return (
            options if self.noise is None else options._replace(dispersion=float(self.noise) ** 2)
        )

    def _cluster_factor(self) -> float:
        statistics = self.fit_.statistics
        return (statistics.rows - 1) / statistics.df_residual if statistics.df_residual else np.nan

    def _title(self) -> str:
        return f"Linear regression of {self._target_name()}"


def _roles(
    y: ColumnLike, sample_weight: ColumnLike, offset: ColumnLike, precision_weight: ColumnLike
) -> dict[str, ColumnLike]:
    return {
        "y": y,
        "sample_weight": sample_weight,
        "offset": offset,
        "precision_weight": precision_weight,
    }
