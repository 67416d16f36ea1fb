"""A GLM's outcomes, exposure and trials: checked against its family, and put as solvers want."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.linear.design import Design
from likelier.data.linear.terms import Terms
from likelier.data.training import LARGEST_SCALE, Training
from likelier.distributions.families import Binomial, Family, Gaussian
from likelier.errors import DataError, listing
from likelier.models.base import require_two_classes
from likelier.solvers.linear.task import Target, Task

_NEXT_TO_NOTHING = 1e-100
"""Stands for an exposure of zero, so that scores stay finite."""


def is_least_squares(family: Family, link: str) -> bool:
    return isinstance(family, Gaussian) and link == "identity"


def check_roles_apply(roles: Mapping[str, Any], family: Family, link: str) -> None:
    if roles.get("trials") is not None and not isinstance(family, Binomial):
        raise ValueError(f"trials belong to the binomial family, not the {family.name}.")
    if roles.get("exposure") is not None and link not in ("log", "cloglog"):
        raise ValueError(f"An exposure needs the log or cloglog link, not the {link}. Use offset=.")


def require_two_outcomes(training: Training) -> None:
    schema = training.schema
    require_two_classes(schema)
    if schema.classes is not None and len(schema.classes) > 2:
        raise DataError(
            f"The target {schema.title('y')!r} has the classes {listing(schema.classes)}, but the "
            "binomial family has two. Use LogisticRegression."
        )


def task_of(training: Training, terms: Terms, family: Family) -> Task:
    designs = training.blocks.derive(partial(prepared, terms, family)).kept()
    target = designs.reduce(Target.of)
    if not 1 / LARGEST_SCALE <= (max(-target.low, target.high) or 1) <= LARGEST_SCALE:
        raise DataError(
            f"The target {terms.schema.title('y')!r} has values beyond 1e100 or all within "
            "1e-100 of zero, whose squares cannot be computed. Rescale it."
        )
    return Task(designs, terms, target)


def prepared(terms: Terms, family: Family, block: Block) -> Design:
    """The design, with exposure moved into the offset, and trials and precision into the weight."""
    design = terms.design(block)
    roles = dict(design.roles)
    if "y" in roles and family.range.low > -np.inf:
        _check_target(design, family, terms.schema.title("y"))
    if "exposure" in roles:
        exposure = np.where(roles["exposure"] > 0, roles["exposure"], _NEXT_TO_NOTHING)
        roles["offset"] = np.log(exposure) + roles.get("offset", 0.0)
    if "trials" in roles and "y" in roles:
        roles["y"] = roles["y"] / roles["trials"]
    if "trials" in roles or "precision_weight" in roles:
        roles["fit_weight"] = (
            design.weight * roles.get("trials", 1) * roles.get("precision_weight", 1)
        )
    return design if len(roles) == len(design.roles) else replace(design, roles=roles)


def where_exposed(design: Design, mean: Array) -> Array:
    """The mean, which is exactly zero in a row that has no exposure."""
    return mean * (design.roles["exposure"] > 0) if "exposure" in design.roles else mean


def _check_target(design: Design, family: Family, column: str) -> None:
    y = design.target
    if "trials" in design.roles:
        problem = "successes must lie between 0 and the row's trials. Correct it, or the trials."
        design.refuse((y < 0) | (y > design.roles["trials"]), y, column, problem)
        return
    remedy = "Correct it, or leave it empty if it stands for a missing value."
    if isinstance(family, Binomial):
        remedy = "If it counts successes, pass trials=."
    elif not family.range.includes_low:
        remedy += " For amounts with true zeros, use lk.Tweedie(1.5)."
    problem = f"the {family.name} family needs values {family.range}. {remedy}"
    design.refuse(family.range.excludes(y), y, column, problem)
