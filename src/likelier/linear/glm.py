"""Generalised linear models."""

from typing import Self

from sklearn.utils import Tags

from likelier.arrays import Array
from likelier.distributions.base import Distribution
from likelier.engine.pool import one_blas_thread
from likelier.estimator.summary import Grid
from likelier.inputs import ColumnChoice, ColumnLike, Missing, TableLike
from likelier.linear.coefficient_table import Inference, parameter_grid
from likelier.linear.mean_model import MeanModel, read_amounts
from likelier.linear.priors import Prior
from likelier.linear.training_design import TrainingDesign
from likelier.outcomes.links import LinkName
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.registry import FamilyLike, as_outcome


class GLM(MeanModel):
    """A family of outcomes whose mean is a link of a linear score.

    Parameters
    ----------
    family : str, Tweedie or object
        "gaussian", "binomial", "poisson", "negative_binomial" (its shape `theta_` is estimated),
        "quasi_poisson", "gamma", "inverse_gaussian", "lognormal", "student_t" (`scale_` and `df_`
        are estimated), ``Tweedie()`` (`power_` is estimated), ``Tweedie(power)``, or any object
        with `variance(mu)` and `deviance(y, mu)`.
    link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_squared" or "sqrt".
        Positive families default to "log".
    dispersion : str, optional
        A formula for the log of the dispersion, which for "negative_binomial" is 1 / theta.
    zeros : str, optional
        A formula for the log-odds of an extra zero. For a positive family, that is a hurdle.
    prior, formula, fit_intercept, missing, categorical, tol, max_iter
        As in `LogisticRegression`.

    Examples
    --------
    >>> table = {"urban": [0, 0, 1, 1], "years": [100, 300, 200, 50], "claims": [3, 9, 14, 6]}
    >>> model = GLM("poisson").fit(table, "claims", exposure="years")
    >>> model.predict({"urban": [1], "years": [100]})
    array([8.])
    >>> model.predict_dist({"urban": [1], "years": [100]}).interval(0.9)
    (array([3.]), array([14.]))
    """

    def __init__(
        self,
        family: FamilyLike = "gaussian",
        link: LinkName | None = None,
        prior: Prior = "auto",
        formula: str | None = None,
        *,
        dispersion: str | None = None,
        zeros: str | None = None,
        fit_intercept: bool = True,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        tol: float = 1e-12,
        max_iter: int = 200,
    ) -> None:
        self.family = family
        self.link = link
        self.prior = prior
        self.formula = formula
        self.dispersion = dispersion
        self.zeros = zeros
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family not in ("gaussian", "student_t")
        return tags

    def fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        exposure: ColumnLike = None,
        offset: ColumnLike = None,
        trials: ColumnLike = None,
        precision_weight: ColumnLike = None,
    ) -> Self:
        """Each argument after `X` is an array, or the name of a column.

        `sample_weight` counts repeats of a row, and `precision_weight` divides its variance. An
        `exposure` multiplies the mean, and an `offset` adds to the score. With `trials`, `y`
        counts successes.
        """
        outcome = self._outcome()
        self._options(outcome)
        roles = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        roles |= {"trials": trials, "precision_weight": precision_weight}
        with one_blas_thread:
            training, terms = read_amounts(self, X, roles, outcome)
            self._fit_rows(training, TrainingDesign.of(training, terms, outcome), outcome)
        return self

    @property
    def _other_formulas(self) -> dict[str, str]:
        given = {"dispersion": self.dispersion, "zeros": self.zeros}
        return {
            name: text
            for name, text in given.items()
            if text is not None and "".join(text.split()) != "~1"
        }

    def _grids(self, inference: Inference) -> list[Grid]:
        given = {"dispersion": self.dispersion, "zeros": self.zeros}
        named = [name for name in self.fit_.outcome.parameters if given.get(name) is not None]
        further = [parameter_grid(self.fit_, inference, name) for name in named]
        return [*super()._grids(inference), *further]

    def _outcome(self) -> Outcome:
        outcome = as_outcome(self.family, self.link)
        for name, formula in (("dispersion", self.dispersion), ("zeros", self.zeros)):
            if not (formula is None or isinstance(formula, str)):
                raise ValueError(f'{name} must be a formula, such as "~ 1", not {formula!r}.')
        outcome = outcome if self.dispersion is None else outcome.with_dispersion()
        return outcome if self.zeros is None else outcome.with_zeros()

    def predict(
        self,
        X: TableLike,
        *,
        exposure: ColumnLike = None,
        offset: ColumnLike = None,
        trials: ColumnLike = None,
    ) -> Array:
        """The mean at the point estimate. A binomial's is a chance, whatever the `trials`.

        An exposure or offset that the fit used is needed here too: as an argument, or as the same
        column of `X`. ``exposure=1`` gives rates.
        """
        return self._predict(X, exposure=exposure, offset=offset, trials=trials)

    def predict_dist(
        self,
        X: TableLike,
        plug_in: bool = False,
        *,
        exposure: ColumnLike = None,
        offset: ColumnLike = None,
        trials: ColumnLike = None,
        precision_weight: ColumnLike = None,
    ) -> Distribution:
        """The distribution of a new outcome, mixed over the coefficients and the dispersion.

        `plug_in` takes them as known. With `trials`, the outcome counts successes.
        """
        roles = {"exposure": exposure, "offset": offset, "trials": trials}
        return self._distribution(X, plug_in, **roles, precision_weight=precision_weight)

    def _title(self) -> str:
        schema = self.schema_
        success = f" = {schema.classes[1]!r}" if schema.classes else ""
        return f"GLM of {self._target_name()}{success}: {self.fit_.outcome.title}"
