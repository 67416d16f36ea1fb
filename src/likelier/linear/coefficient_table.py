"""The table of a linear model's coefficients, with tests and intervals as R gives them."""

import numpy as np

from likelier.arrays import Array
from likelier.distributions.continuous import Normal, StudentT
from likelier.estimator.summary import Grid
from likelier.linear.fit import Fit


def coefficient_grid(fit: Fit, errors: Array, outputs: list[int], level: float) -> Grid:
    """Of some outputs, which are the classes after the first if there are several."""
    terms, df = fit.terms, fit.statistics.df
    shown = slice(0 if terms.intercept else 1, None)
    names = ["Intercept", *terms.names][shown]
    coef = np.where(fit.estimated[:, terms.columns], fit.coefficients(), np.nan)
    coef, errors = coef[outputs, shown].ravel(), errors[outputs, shown].ravel()
    reference = StudentT(df) if 0 < df < np.inf else Normal()
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * reference.cdf(-np.abs(coef / errors))
    low, high = reference.interval(level)
    labels: dict[str, list] = {"term": names}
    if len(outputs) > 1:
        classes = (terms.schema.classes or ())[1:]
        labels = {"class": [c for c in classes for _ in names], "term": names * len(classes)}
    figures = {"estimate": coef, "std_error": errors, "p_value": p_value}
    bounds = {"lower": coef + low * errors, "upper": coef + high * errors}
    return Grid({**labels, **figures, **bounds}, len(labels))
