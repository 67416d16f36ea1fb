"""Which terms of a regression mixture have an estimate, and which need a weak prior."""

from dataclasses import replace

import numpy as np

from likelier.arrays import Index, Mask
from likelier.data.training import Note, Training
from likelier.errors import DataError, DataWarning, SeparationWarning, listing
from likelier.groups import em
from likelier.linear import rank
from likelier.linear.training_design import TrainingDesign
from likelier.mixtures.regressions import RegressionMixing, Regressions
from likelier.mixtures.selection import Candidate, Selection
from likelier.outcomes.family import Family
from likelier.terms.terms import Terms

MAX_COEFFICIENTS = 2_000
"""In all the components together."""


def mixing_for(
    training: Training, rows: TrainingDesign, family: Family, k: int
) -> RegressionMixing:
    terms, columns, target = rows.terms, rows.candidates, rows.target
    if k * len(columns) > MAX_COEFFICIENTS:
        raise DataError(
            f"The components would have {k * len(columns):,} coefficients, and the limit is from 1 "
            f"to {MAX_COEFFICIENTS:,}. Change the terms, or group rare levels."
        )
    if training.weight <= len(columns):
        raise DataError(
            f"{training.weight:,.0f} sample(s) cannot support {len(columns):,} terms in each "
            "component. Use fewer terms."
        )
    info, null = rank.of_columns(rows.designs, columns, terms.centre), rows.null_model(family)
    columns, coef = columns[info.kept], np.zeros((1, terms.width))
    coef[0, 0] = null.scores[0] * terms.intercept
    spread = null.typical_loss if family.has_dispersion else float(not family.shape)
    rounding = 1e-13 * null.typical_loss
    if family.is_least_squares:
        spread = (target.high - target.low) ** 2
        rounding = (1e-14 * max(-target.low, target.high)) ** 2
    return RegressionMixing(
        Regressions(family, np.ones(1), coef, np.array([spread or float(family.has_dispersion)])),
        columns,
        info.root[:, info.kept] * (null.information / target.weight) ** 0.5,
        rows.weak_ridge[columns] if null.can_separate else np.zeros(len(columns)),
        training.weight,
        max(rounding, 1e-250),
    )


def released(selection: Selection, chosen: Candidate) -> tuple[Candidate, Mask]:
    """Where a component could separate, the search ran under a weak prior. Drop that prior, unless
    some terms need it: those are marked."""
    model = chosen.model
    assert isinstance(model, RegressionMixing) and chosen.run is not None
    if not model.ridge.any():
        return chosen, model.ridge > 0
    free, rows = replace(model, ridge=0 * model.ridge), selection.search.rows
    found, stop = chosen.run, selection.stop
    # Separation shows within a few steps, and would otherwise use up max_iter.
    for limit in sorted({min(50, stop.max_iter) if stop.tol else stop.max_iter, stop.max_iter}):
        found = em.run_em(free, rows, chosen.run.parameters, stop._replace(max_iter=limit))
        held = free.unidentified(free.expect(rows, found.parameters)[1], model.ridge)
        if held.any() or found.status is not em.EMStatus.OUT_OF_PASSES:
            break
    if held.any() or found.status is em.EMStatus.COLLAPSED:
        return chosen, held
    return selection.replace(chosen, replace(chosen, model=free, run=found)), held


def term_notes(terms: Terms, columns: Index, held: Mask) -> list[Note]:
    notes = []
    if unused := terms.names_of(np.setdiff1d(terms.columns[1:], columns)):
        text = f"No estimate for {listing(unused)}: it never varies, or repeats other terms."
        notes.append(Note(text, DataWarning))
    if held.any():
        text = (
            f"In some component, {listing(terms.names_of(columns[held]))} has no finite "
            "maximum-likelihood estimate. A weak normal prior keeps the slopes finite."
        )
        notes.append(Note(text, SeparationWarning))
    return notes
