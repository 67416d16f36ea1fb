"""Generalised linear models."""

from typing import Any, Self

from likelier.arrays import Array
from likelier.distributions.base import Distribution
from likelier.distributions.families import as_family
from likelier.distributions.links import LINKS
from likelier.distributions.priors import Prior
from likelier.models.linear.mean import MeanModel
from likelier.models.parameters import require_choice


class GLM(MeanModel):
    """A family of outcomes whose mean is a link of a linear score.

    Parameters
    ----------
    family : str, Tweedie or object
        "gaussian", "binomial", "poisson", "negative_binomial" (its shape `theta_` is estimated),
        "gamma", "inverse_gaussian", ``Tweedie(power)``, or any object with `variance(mu)` and
        `deviance(y, mu)`.
    link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_squared" or "sqrt".
        Positive families default to "log".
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
        family: Any = "gaussian",
        link: str | None = None,
        prior: Prior = "auto",
        formula: str | None = None,
        *,
        fit_intercept: bool = True,
        missing: str = "indicator",
        categorical: Any = None,
        tol: float = 1e-12,
        max_iter: int = 200,
    ) -> None:
        self.family = family
        self.link = link
        self.prior = prior
        self.formula = formula
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        trials: Any = None,
        precision_weight: Any = None,
    ) -> Self:
        """Each argument after `X` is an array, or the name of a column.

        `sample_weight` counts repeats of a row, and `precision_weight` divides its variance. An
        `exposure` multiplies the mean, and an `offset` adds to the score. With `trials`, `y`
        counts successes.
        """
        family = as_family(self.family)
        link = self.link or family.default_link
        require_choice("link", link, LINKS)
        roles = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        roles |= {"trials": trials, "precision_weight": precision_weight}
        self._fit(X, roles, family, link, self._request(None if family.has_dispersion else 1.0))
        return self

    def predict(
        self, X: Any, *, exposure: Any = None, offset: Any = None, trials: Any = None
    ) -> Array:
        """The mean at the point estimate. A binomial's is a chance, whatever the `trials`.

        An exposure or offset that the fit used is needed here too: as an argument, or as the same
        column of `X`. ``exposure=1`` gives rates.
        """
        return self._predict(X, exposure=exposure, offset=offset, trials=trials)

    def predict_dist(
        self,
        X: Any,
        plug_in: bool = False,
        *,
        exposure: Any = None,
        offset: Any = None,
        trials: Any = None,
        precision_weight: Any = None,
    ) -> Distribution:
        """The distribution of a new outcome, mixed over the posterior of the coefficients.

        The dispersion or shape stays at its estimate. With `trials`, the outcome counts successes.
        """
        roles = {"exposure": exposure, "offset": offset, "trials": trials}
        return self._predict_dist(X, plug_in, **roles, precision_weight=precision_weight)

    def _title(self) -> str:
        schema, family = self.schema_, self.family_.name.replace("_", " ")
        success = f" = {schema.classes[1]!r}" if schema.classes else ""
        return f"GLM of {self._target_name()}{success}: {family} family, {self.link_} link"
