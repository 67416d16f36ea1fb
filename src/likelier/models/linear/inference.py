"""Standard errors, tests and measures of fit for linear models. The conventions are R's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.terms import Terms
from likelier.distributions.continuous import LOG_2PI, Normal, StudentT
from likelier.models.summary import Grid
from likelier.solvers.linear.estimate import Estimate


@dataclass(frozen=True)
class Quality:
    rows: float
    """Counted by `sample_weight`."""
    dispersion: float
    df_residual: float
    df: float
    """Of Student's t where the dispersion was estimated, and otherwise infinite."""
    log_likelihood: float
    n_parameters: float
    marginal: float = math.nan
    """The log evidence, where the prior is proper and normal."""

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.rows) * self.n_parameters - 2 * self.log_likelihood

    @property
    def log_evidence(self) -> float:
        """A flat prior has no evidence of its own; one worth a single row gives -BIC / 2."""
        return -self.bic / 2 if math.isnan(self.marginal) else self.marginal


def flat_count(estimate: Estimate) -> int:
    """The coefficients that have no prior."""
    return len(estimate.mode.mean) * int((estimate.active & (estimate.ridge == 0)).sum())


def laplace_evidence(estimate: Estimate, log_likelihood: float, dispersion: float) -> float:
    """Exact for a Gaussian with known noise. The intercept's flat prior has density 1."""
    if not dispersion > 0 or flat_count(estimate) > len(estimate.mode.mean):
        return math.nan
    flat = flat_count(estimate) * (LOG_2PI + math.log(dispersion))
    return log_likelihood + estimate.log_volume + (flat - estimate.shrinkage / dispersion) / 2


def raw_coefficients(values: Array, terms: Terms) -> Array:
    """Move the intercept from the terms' centre to zero. Terms are the second axis."""
    raw = values.copy()
    raw[:, 0] -= terms.centre @ (values if values.ndim == 3 else values.T)
    return raw


def standard_errors(
    estimate: Estimate, terms: Terms, root: Array | None, dispersion: float
) -> Array:
    if root is None:
        return np.full(estimate.mode.mean.shape, np.nan)
    root = raw_coefficients(root, terms)
    errors = np.sqrt(np.einsum("mkr,mkr->mk", root, root) * dispersion)
    errors[:, 1:][:, ~estimate.active[1:]] = np.nan
    return errors


def coefficient_grid(
    coef: Array, errors: Array, estimate: Estimate, terms: Terms, df: float, level: float
) -> Grid:
    shown = slice(0 if terms.intercept else 1, None)
    names = ["Intercept", *terms.names][shown]
    coef, errors = (
        np.where(estimate.active, coef, np.nan)[:, shown].ravel(),
        errors[:, shown].ravel(),
    )
    reference = StudentT(df) if 0 < df < np.inf else Normal()
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * reference.cdf(-np.abs(coef / errors))
    low, high = reference.interval(level)
    labels: dict[str, Any] = {"term": names}
    if len(estimate.mode.mean) > 1:
        classes = (terms.schema.classes or ())[1:]
        labels = {"class": [c for c in classes for _ in names], "term": names * len(classes)}
    figures = {"estimate": coef, "std_error": errors, "p_value": p_value}
    return Grid(
        labels | figures | {"lower": coef + low * errors, "upper": coef + high * errors},
        len(labels),
    )
