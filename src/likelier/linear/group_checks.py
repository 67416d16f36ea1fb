"""Random effects that no table could estimate are refused."""

import numpy as np

from likelier.arrays import Array
from likelier.errors import DataError
from likelier.linear.training_design import TrainingDesign
from likelier.outcomes.outcome import Outcome
from likelier.terms.design import Design
from likelier.terms.term import RandomTerm

_ROUNDING = 1e-12
"""The share of a slope's squares that may be left within the groups by rounding alone."""


def require_estimable(term: RandomTerm, rows: TrainingDesign, outcome: Outcome) -> None:
    groups, target = term.groups, rows.target
    if len(groups.states) < 2:
        raise DataError(
            f"The grouping column {groups.name!r} has one level, so nothing can vary between its "
            "groups. Remove the random effect."
        )
    # A count's own variance follows from its mean, so there a row's effect is overdispersion.
    one_trial = (
        outcome.takes_trials or not outcome.has_amounts
    ) and target.weight == target.repeats
    own_spread = outcome.has_dispersion or outcome.shape or len(outcome.parameters) > 1
    if len(groups.states) >= max(target.rows, target.repeats) and (own_spread or one_trial):
        raise DataError(
            f"The grouping column {groups.name!r} has one row for each level, so its effects "
            "cannot be told from the noise. Remove the random effect, or group by a coarser column."
        )
    if term.effects == ["Intercept"]:
        return

    def by_group(design: Design) -> tuple[Array, Array]:
        return design.project(design.weight)[term.grid], design.squares(design.weight)[term.grid]

    (sums, squares), weights = (
        rows.designs.reduce(by_group),
        groups.shares[:, None] * target.repeats,
    )
    within = (squares - sums**2 / weights).sum(axis=0) > _ROUNDING * squares.sum(axis=0)
    for effect in np.array(term.effects)[~within].tolist():
        if effect != "Intercept":
            raise DataError(
                f"{effect!r} never varies within a level of {groups.name!r}, so it has no slope "
                f"for each. Keep it as a plain term, beside (1 | {groups.name})."
            )
