"""Plots. Each takes `ax=`, draws on a new figure without one, and returns the axes.

Large tables are sampled. Where a model was fitted with `y` as a column, it is found by that name.
"""

from likelier.reporting.plot.classes import calibration, losses, regions
from likelier.reporting.plot.decisions import capacity, risk
from likelier.reporting.plot.effects import effect
from likelier.reporting.plot.linear import coefficients, posterior, regression, residuals
from likelier.reporting.plot.ranked import lift
from likelier.reporting.plot.segments import clusters, em, selection, steps

__all__ = [
    "calibration",
    "capacity",
    "clusters",
    "coefficients",
    "effect",
    "em",
    "lift",
    "losses",
    "posterior",
    "regions",
    "regression",
    "residuals",
    "risk",
    "selection",
    "steps",
]
