"""The table of a linear model's coefficients, with tests and intervals as R gives them."""

from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index
from likelier.distributions.continuous import Normal, StudentT
from likelier.errors import DataError
from likelier.estimator.summary import Grid
from likelier.linear.covariance import Covariance
from likelier.linear.fit import Fit
from likelier.linear.profile import Profile
from likelier.terms.coding import name_of

_RATIOS = {"logit": "odds ratios", "cloglog": "hazard ratios", "log": "ratios of means"}


class Inference(NamedTuple):
    """How errors and intervals are to be found and shown."""

    level: float
    df: float
    """Of Student's t, or infinite for the normal."""
    robust: Covariance | None = None
    profile: Profile | None = None
    exponentiate: bool = False
    notes: tuple[str, ...] = ()

    def figures(self, estimate: Array, errors: Array) -> dict[str, Array]:
        """Wald's."""
        reference = StudentT(self.df) if 0 < self.df < np.inf else Normal()
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = 2 * reference.cdf(-np.abs(estimate / errors))
        low, high = reference.interval(self.level)
        figures = {"estimate": estimate, "std_error": errors, "p_value": p_value}
        return figures | {"lower": estimate + low * errors, "upper": estimate + high * errors}


def coefficient_grid(fit: Fit, inference: Inference, *, intercept: bool) -> Grid:
    """Of the outputs that have the terms: the classes after the first, if there are several."""
    terms, outputs = fit.terms, np.flatnonzero(fit.outcome.has_terms())
    shown = slice(0 if intercept else 1, None)
    names = ["Intercept", *terms.names][shown]
    labels: dict[str, list] = {"term": names}
    if len(outputs) > 1:
        classes = (terms.schema.classes or ())[1:]
        labels = {"class": [c for c in classes for _ in names], "term": names * len(classes)}
    return Grid(labels | _figures(fit, inference, outputs, terms.columns, shown), len(labels))


def parameter_grid(fit: Fit, inference: Inference, name: str) -> Grid:
    """Of one of the outcome's further parameters, such as the dispersion."""
    outputs, own = np.array([fit.outcome.parameters.index(name)]), fit.terms.predictor_of(name)
    figures = _figures(fit, inference, outputs, own.columns, slice(None))
    return Grid({"term": ["Intercept", *map(name_of, own.keys)], **figures}, 1, caption=name)


def _figures(
    fit: Fit, inference: Inference, outputs: Index, columns: Index, shown: slice
) -> dict[str, Array]:
    coef = np.where(fit.estimated[:, columns], fit.coefficients(columns), np.nan)[outputs, shown]
    errors = fit.standard_errors(inference.robust, columns)[outputs, shown]
    figures = inference.figures(coef.ravel(), errors.ravel())
    if inference.profile:
        ends = inference.profile.ends(outputs, columns[shown], coef, errors, inference.level)
        figures["lower"], figures["upper"] = ends.reshape(2, -1)
    if inference.exponentiate:
        with np.errstate(over="ignore", invalid="ignore"):
            figures |= {name: np.exp(figures[name]) for name in ("estimate", "lower", "upper")}
            figures["std_error"] = figures["std_error"] * figures["estimate"]
    return figures


def ratio_name(fit: Fit) -> str:
    """What the exponentials of the coefficients are."""
    outcome, formula = fit.outcome, fit.terms.formula
    link = outcome.link_name if outcome.has_amounts else "logit"
    if link == "log" and "exposure" in fit.terms.schema.roles:
        return "rate ratios"
    if link == "log" and outcome.takes_trials:
        return "risk ratios"
    if link in _RATIOS:
        return _RATIOS[link]
    response = formula.response.text.replace(" ", "") if formula and formula.response else ""
    if link == "identity" and response.removeprefix("np.").startswith(("log(", "log1p(")):
        return "ratios of geometric means"
    raise DataError(
        f"The coefficients of the {outcome.title} are not logs, so their exponentials are no "
        "ratios. Leave `exponentiate` out, or use the log or logit link."
    )
