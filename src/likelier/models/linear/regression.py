"""Linear regression."""

from typing import Any, Self

import numpy as np

from likelier.arrays import Array
from likelier.data.training import read_more
from likelier.distributions.base import Distribution
from likelier.distributions.families import Gaussian
from likelier.distributions.priors import Prior
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError
from likelier.models.linear import incremental
from likelier.models.linear.mean import MeanModel
from likelier.models.linear.outcomes import task_of
from likelier.solvers.linear.estimate import MAX_HESSIAN, Request
from likelier.solvers.linear.least_squares import fit_least_squares, solve_reduced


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
        missing: str = "indicator",
        categorical: Any = None,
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
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        precision_weight: Any = None,
    ) -> Self:
        """Each argument after `X` is an array, or the name of a column.

        `sample_weight` counts repeats of a row, and `precision_weight` divides its variance.
        """
        roles = _roles(y, sample_weight, offset, precision_weight)
        self._fit(X, roles, Gaussian(), "identity", self._noise_request())
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        precision_weight: Any = None,
    ) -> Self:
        """Add rows. The result is that of one fit on all the rows so far, new levels included.

        What needs all the rows at once is refused: missing numbers (pass ``missing="drop"``), and
        splines whose knots and bounds are not given.
        """
        roles, request = _roles(y, sample_weight, offset, precision_weight), self._noise_request()
        earlier = self.terms_ if self.__sklearn_is_fitted__() else None
        with one_blas_thread:
            if earlier is None:
                training, terms = self._read(X, roles, "numbers", scale_weights=False)
            else:
                X = self.schema_.open(X)
                roles = self._roles(X, roles, ("y", "offset"))
                training = read_more(
                    self.schema_, earlier.level_weights, X, roles, type(self).__name__
                )
                terms = incremental.extended(earlier, training)
            incremental.require_mergeable(terms)
            if len(terms.columns) > MAX_HESSIAN:
                raise DataError(
                    f"partial_fit allows {MAX_HESSIAN:,} terms. Use fit on all the rows."
                )
            task = task_of(training, terms, Gaussian())
            if earlier is None:
                fit = fit_least_squares(task, request)
            else:
                reduced = incremental.merged(earlier, self.reduced_, task)
                fit = solve_reduced(reduced, terms, task.candidates, request)
        self._adopt_squares(training, terms, fit, request)
        return self

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The mean at the point estimate."""
        return self._predict(X, offset=offset)

    def predict_dist(
        self, X: Any, plug_in: bool = False, *, offset: Any = None, precision_weight: Any = None
    ) -> Distribution:
        """The distribution of a new outcome: Student's t, or normal if the noise is known."""
        return self._predict_dist(X, plug_in, offset=offset, precision_weight=precision_weight)

    def _noise_request(self) -> Request:
        if self.noise is not None and (isinstance(self.noise, str) or not 0 < self.noise < np.inf):
            raise ValueError(f"noise must be a positive standard deviation, not {self.noise!r}.")
        return self._request(None if self.noise is None else float(self.noise) ** 2)

    def _title(self) -> str:
        return f"Linear regression of {self._target_name()}"


def _roles(y: Any, sample_weight: Any, offset: Any, precision_weight: Any) -> dict[str, Any]:
    return {
        "y": y,
        "sample_weight": sample_weight,
        "offset": offset,
        "precision_weight": precision_weight,
    }
