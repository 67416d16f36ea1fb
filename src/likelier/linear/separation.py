"""Whether a likelihood has a finite maximum, decided from the rows.

It has none exactly when some direction worsens no row and improves one (Albert and Anderson, 1984).
A row is improved by raising its margins, which its outcome defines.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.engine.source import Source
from likelier.linear.coordinates import Coordinates
from likelier.linear.identification import Baselines
from likelier.linear.training_design import TrainingDesign
from likelier.outcomes.outcome import Information, Outcome, output_pairs
from likelier.terms.design import Design

_NEGLIGIBLE = 1e-7
"""A margin of unit-length rows that is within a linear programme's own tolerance."""
_STOPPED = 1e-3
"""A part of Newton's step that is this small beside the largest belongs to a finite estimate."""
_CUTS_A_PASS = 200
_CLEARLY_MORE = 1e4
"""A row whose gradient is this many times the decrement is sure not to be separated."""


def moves_a_row_far(rows: TrainingDesign, outcome: Outcome, step: Array) -> bool:
    """Newton's step moves a separated row's score by about 1, however small the decrement is."""
    far, step = outcome.separated_step, step[outcome.receding_outputs]
    # A bound on each column's size usually spares the pass.
    with np.errstate(invalid="ignore"):
        if np.nansum(np.abs(step) * rows.extent) < far / 2:
            return False
    return rows.designs.reduce(lambda d: float(np.abs(d.scores(step)).max()), max) >= far


def separates_every_row(rows: TrainingDesign, outcome: Outcome, coef: Array) -> bool:
    return not rows.designs.reduce(partial(_unseparated_rows, outcome, coef))


def _pulls(outcome: Outcome, coef: Array, design: Design) -> Array:
    """Margins × rows: how fast a row's loss falls with each."""
    with np.errstate(all="ignore"):
        eta = design.offset_scores(coef)
        first = outcome.derivatives(design.target, eta, Information.NONE).first
        return design.weighted(outcome.margins(design.target).pulls(eta, first))


def separated_terms(
    rows: TrainingDesign,
    outcome: Outcome,
    coef: Array,
    decrement: float,
    free: Index,
    baselines: Baselines,
) -> Mask:
    """Which of the `free` columns have no finite estimate, given coefficients near the best.

    No separating direction moves a row whose gradient is still large, so the search is confined
    to directions that leave those rows alone: usually none, and otherwise a few.
    """
    involved, designs = np.zeros(rows.terms.width, bool), rows.designs
    every = not np.delete(baselines.swapped(coef), free, axis=1).any()
    if every and separates_every_row(rows, outcome, coef):
        return rows.terms.mask(free)
    width, basis = rows.terms.width, baselines.basis(free, rows.terms.width)
    tied = partial(_tied_pairs, outcome, coef, _CLEARLY_MORE * decrement)
    cells = outcome.has_terms()[:, None] | (free == 0)
    columns = free if basis is None else np.arange(width)
    within = Coordinates(len(coef), width, columns, basis, free=None if cells.all() else cells)
    directions = _free_directions(rows, tied, within)
    if not len(directions):
        return involved
    margins = designs.derive(partial(_margins, outcome, directions)).cached()
    found = _separating_directions(margins, np.empty((0, len(directions))))
    if len(found):
        # The directions that separate span all that the rows they miss cannot see.
        spread, axes = np.linalg.eigh(margins.reduce(lambda A: _gram(_missed(A, found))))
        unseen = np.einsum("qd,qmk->dmk", axes[:, spread <= 1e-10 * max(spread[-1], 1)], directions)
        size = np.abs(baselines.swapped(unseen) * rows.scales.unit).max(axis=1)
        involved = (size > 1e-5 * size.max(axis=1, keepdims=True)).any(axis=0)
    return involved


def receding_terms(
    rows: TrainingDesign, outcome: Outcome, step: Array, baselines: Baselines, endless: bool
) -> Mask:
    """The same, for too many columns to search among. Near the best, Newton's `step` has all but
    stopped in every direction that does not separate, so it need only be checked on the rows.

    A step may worsen rows that are already fitted perfectly, so an `endless` search needs no check.
    """

    def extremes(design: Design) -> Array:
        margins = outcome.margins(design.target).constraints(design.scores(step)[None])
        return np.array([-margins.min(), margins.max()])

    worsening, improving = rows.designs.reduce(extremes, lambda a, b: np.maximum(a, b))
    sizes = np.abs(
        baselines.swapped(step) * np.where(rows.terms.indicators, 1, rows.scales.unit)
    ).max(axis=0)
    return (sizes > _STOPPED * sizes.max()) & (endless or worsening < _STOPPED * improving)


def _gram(rows: Array) -> Array:
    return rows.T @ rows


def _unseparated_rows(outcome: Outcome, coef: Array, design: Design) -> int:
    return outcome.margins(design.target).unseparated(design.scores(coef))


def _tied_pairs(outcome: Outcome, coef: Array, least_pull: float, design: Design) -> Array:
    return outcome.margins(design.target).tied_pairs(_pulls(outcome, coef, design) > least_pull)


def _free_directions(
    rows: TrainingDesign, tied: "partial[Array]", coordinates: Coordinates
) -> Array:
    """Directions × outputs × columns, along which no tied margin moves."""
    designs, columns, shift = rows.designs, coordinates.columns, np.zeros(coordinates.width)
    if not coordinates.size:
        return np.empty(0)
    if rows.terms.intercept and columns[0] == 0:
        # A far outlier drags the mean with it, which would make the tied rows look constant.
        diagonal, dense = np.equal(*output_pairs(coordinates.outputs)), 1 + rows.terms.n_dense
        sums = designs.reduce(lambda d: d.project(tied(d)[diagonal].sum(axis=0))[:dense])
        shift[1:dense] = sums[1:] / max(sums[0], 1)

    def grams(design: Design) -> Array:
        centre = design.centre + shift[1 : 1 + len(design.centre)]
        return replace(design, centre=centre).grams(tied(design))

    gram, root_rows = coordinates.hessian(designs.reduce(grams)), np.sqrt(designs.n_rows)
    # A term's own sd scales it where the tied rows give it no more than rounding.
    whole = (
        coordinates.flat(
            np.abs(coordinates.of_columns(rows.scales.unit))
            if coordinates.basis is None
            else np.sqrt(rows.scales.unit**2 @ coordinates.basis**2)
        )
        * root_rows
    )
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    norms = np.where(norms > 1e-12 * whole, norms, whole)
    spread, axes = np.linalg.eigh(gram / np.outer(norms, norms))
    directions = coordinates.coef(axes[:, spread < 1e-12].T / norms * root_rows)
    directions[..., 0] -= directions @ shift
    return directions


def _margins(outcome: Outcome, directions: Array, design: Design) -> Array:
    """Constraints × directions, each of unit length. Those that no direction moves are left out."""
    eta = design.scores(directions.reshape(-1, design.width)).reshape(*directions.shape[:2], -1)
    rows = outcome.margins(design.target).constraints(eta).T
    lengths = np.linalg.norm(rows, axis=1)
    return rows[lengths > _NEGLIGIBLE] / lengths[lengths > _NEGLIGIBLE, None]


def _missed(constraints: Array, found: Array) -> Array:
    return constraints[~(constraints @ found.T > 10 * _NEGLIGIBLE).any(axis=1)]


class _Violated(NamedTuple):
    margins: Array
    rows: Array

    @classmethod
    def worst(cls, margins: Array, rows: Array) -> "_Violated":
        bad = np.flatnonzero(margins < -_NEGLIGIBLE)
        bad = bad[np.unique(margins[bad], return_index=True)[1][:_CUTS_A_PASS]]
        return cls(margins[bad], rows[bad])

    @classmethod
    def by(cls, direction: Array, constraints: Array) -> "_Violated":
        return cls.worst(constraints @ direction, constraints)

    def merge(self, other: "_Violated") -> "_Violated":
        return self.worst(*(np.concatenate(both) for both in zip(self, other)))


def _separating_directions(margins: Source[Array], found: Array) -> Array:
    """Find separating directions until none separates a further row.

    Each is the answer to a linear programme that gains its violated constraints pass by pass.
    """
    from scipy.optimize import linprog

    cuts = found
    while True:
        aim = margins.reduce(partial(_aim, found))
        if aim is None or not aim.any():
            return found
        direction = np.sign(aim)
        while True:
            if len(cuts):
                options = {"primal_feasibility_tolerance": 1e-9, "presolve": False}
                scaled = -aim / np.abs(aim).max()
                best = linprog(scaled, -cuts, np.zeros(len(cuts)), bounds=(-1, 1), options=options)
                if best.x is None:
                    return found
                direction = best.x
            violated = margins.reduce(partial(_Violated.by, direction)).rows
            if not len(violated) or (len(cuts) and (cuts @ direction).min() < -_NEGLIGIBLE):
                break
            cuts = np.vstack([cuts, violated])
        widened = np.vstack([found, direction])
        if len(violated) or not margins.reduce(partial(_newly_separated, found, widened)):
            return found
        found = widened


def _aim(found: Array, constraints: Array) -> Array:
    return _missed(constraints, found).sum(axis=0)


def _newly_separated(before: Array, after: Array, constraints: Array) -> int:
    return len(_missed(constraints, before)) - len(_missed(constraints, after))
