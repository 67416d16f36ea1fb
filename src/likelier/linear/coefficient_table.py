"""The table of a linear model's coefficients, with tests and intervals as R gives them."""

import numpy as np

from likelier.arrays import Array
from likelier.distributions.continuous import Normal, StudentT
from likelier.estimator.summary import Grid
from likelier.linear.covariance import Covariance
from likelier.linear.fit import Fit
from likelier.terms.coding import name_of


def coefficient_grid(fit: Fit, errors: Array, outputs: list[int], level: float) -> Grid:
    """Of some outputs, which are the classes after the first if there are several."""
    terms = fit.terms
    shown = slice(0 if terms.intercept else 1, None)
    names = ["Intercept", *terms.names][shown]
    coef = np.where(fit.estimated[:, terms.columns], fit.coefficients(), np.nan)
    labels: dict[str, list] = {"term": names}
    if len(outputs) > 1:
        classes = (terms.schema.classes or ())[1:]
        labels = {"class": [c for c in classes for _ in names], "term": names * len(classes)}
    figures = _figures(fit, coef[outputs, shown].ravel(), errors[outputs, shown].ravel(), level)
    return Grid({**labels, **figures}, len(labels))


def parameter_grid(fit: Fit, robust: Covariance | None, name: str, level: float) -> Grid:
    """Of one of the outcome's further parameters, such as the dispersion."""
    output, own = fit.outcome.parameters.index(name), fit.terms.predictor_of(name)
    columns = own.columns
    coef = np.where(fit.estimated[:, columns], fit.coefficients(columns), np.nan)[output]
    figures = _figures(fit, coef, fit.standard_errors(robust, columns)[output], level)
    return Grid({"term": ["Intercept", *map(name_of, own.keys)], **figures}, 1, caption=name)


def _figures(fit: Fit, coef: Array, errors: Array, level: float) -> dict[str, Array]:
    reference = StudentT(df) if 0 < (df := fit.statistics.df) < np.inf else Normal()
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * reference.cdf(-np.abs(coef / errors))
    low, high = reference.interval(level)
    figures = {"estimate": coef, "std_error": errors, "p_value": p_value}
    return figures | {"lower": coef + low * errors, "upper": coef + high * errors}
