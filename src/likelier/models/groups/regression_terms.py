"""Which terms of a regression mixture have an estimate, and which need a weak prior."""

from dataclasses import replace

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.training import Note, Training
from likelier.distributions.families import Family, NegativeBinomial
from likelier.errors import DataError, DataWarning, SeparationWarning, listing
from likelier.models.linear import measures, outcomes
from likelier.solvers.linear import rank
from likelier.solvers.linear.task import Task
from likelier.solvers.mixtures import em
from likelier.solvers.mixtures.regressions import RegressionMixing, Regressions
from likelier.solvers.mixtures.selection import Candidate, Selection

MAX_COEFFICIENTS = 2_000
"""In all the components together."""


def mixing_for(
    training: Training, task: Task, family: Family, link: str, k: int
) -> tuple[RegressionMixing, Mask]:
    """With the terms that have an estimate."""
    terms, active = task.terms, task.candidates.copy()
    if not 0 < k * active.sum() <= MAX_COEFFICIENTS:
        raise DataError(
            f"The components would have {k * active.sum():,} coefficients, and the limit is from 1 "
            f"to {MAX_COEFFICIENTS:,}. Change the terms, or group rare levels."
        )
    if training.weight <= active.sum():
        raise DataError(
            f"{training.weight:,.0f} sample(s) cannot support {active.sum():,} terms in each "
            "component. Use fewer terms."
        )
    columns, centre = terms.columns[active], terms.centre[active]
    gram = task.designs.reduce(lambda design: design.grams(design.fit_weight[None])[0])
    geometry = rank.from_gram(gram[columns[:, None], columns], centre, None)
    geometry = geometry or rank.from_root(rank.qr_root(task.designs, columns), centre)
    active[np.flatnonzero(active)[list(geometry.aliases)]] = False
    baseline, coef = measures.baseline(task, family, link), np.zeros((1, terms.width))
    coef[0, 0] = baseline.scores[0] * terms.intercept
    squares = outcomes.is_least_squares(family, link)
    rounding = (
        (1e-14 * max(-task.target.low, task.target.high)) ** 2 if squares else 1e-13 * baseline.size
    )
    spread = (
        baseline.size if family.has_dispersion else float(not isinstance(family, NegativeBinomial))
    )
    if squares:
        spread = (task.target.high - task.target.low) ** 2
    model = RegressionMixing(
        Regressions(
            family, link, np.ones(1), coef, np.array([spread or float(family.has_dispersion)])
        ),
        terms.columns[active],
        geometry.root[:, geometry.kept] * (baseline.information / task.target.weight) ** 0.5,
        task.weak_ridge[active] if baseline.can_separate else np.zeros(active.sum()),
        training.weight,
        max(rounding, 1e-250),
    )
    return model, active


def released(selection: Selection, chosen: Candidate) -> tuple[Candidate, Mask]:
    """Where a component could separate, the search ran under a weak prior. Drop that prior, unless
    some terms need it: those are marked."""
    model = chosen.model
    assert isinstance(model, RegressionMixing) and chosen.climb is not None
    if not model.ridge.any():
        return chosen, model.ridge > 0
    free, rows = replace(model, ridge=0 * model.ridge), selection.search.rows
    found, stop = chosen.climb, selection.stop
    # Separation shows within a few steps, and would otherwise use up them all.
    for limit in sorted({min(50, stop.max_iter) if stop.tol else stop.max_iter, stop.max_iter}):
        found = em.climb(free, rows, chosen.climb.parameters, stop._replace(max_iter=limit))
        held = free.unidentified(free.expect(rows, found.parameters)[1], model.ridge)
        if held.any() or found.outcome is not em.Outcome.OUT_OF_PASSES:
            break
    if held.any() or found.outcome is em.Outcome.COLLAPSED:
        final = replace(chosen, log_prior=-model.penalty(chosen.climb.parameters))
    else:
        final = replace(chosen, climb=found)
    return selection.replace(chosen, final), held


def term_notes(names: Array, active: Mask, held: Mask) -> list[Note]:
    notes = []
    if len(unused := names[1:][~active[1:]].tolist()):
        text = f"No estimate for {listing(unused)}: it never varies, or repeats other terms."
        notes.append(Note(text, DataWarning))
    if held.any():
        text = (
            f"In some component, {listing(names[active][held].tolist())} has no finite "
            "maximum-likelihood estimate. A weak normal prior keeps the slopes finite."
        )
        notes.append(Note(text, SeparationWarning))
    return notes
