"""Whether a likelihood has a finite maximum, decided from the rows.

It has none exactly when some direction worsens no row and improves one (Albert and Anderson, 1984).
A row's margin over a rival class is how fast a direction raises its own score above the rival's.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.linear.design import Design
from likelier.distributions.likelihoods import Curvature, TailLikelihood, output_pairs
from likelier.engine.source import Source
from likelier.solvers.linear.problem import Problem

_NEGLIGIBLE = 1e-7
_CUTS_A_PASS = 200


def moves_a_row_far(problem: Problem, step: Array, extent: Array) -> bool:
    """Newton's step moves a separated row's score by about 1, however small its gain has become.

    In the thinner tails of the probit and cloglog it moves far less. `extent` bounds each term's
    size, and usually spares the pass.
    """
    far = 0.005 if isinstance(problem.likelihood, TailLikelihood) else 0.2
    with np.errstate(invalid="ignore"):
        if np.nansum(np.abs(step) * extent) < far / 2:
            return False
    placed = problem.placed(step)
    return problem.designs.reduce(lambda d: float(np.abs(d.scores(placed)).max()), max) >= far


def rules_out_separation(problem: Problem, coef: Array, gain: float) -> bool:
    """A test with no Hessian: under separation, some row pulls no harder than the gain left."""
    placed = problem.placed(coef)

    def least_pull(design: Design) -> float:
        one_sided = problem.likelihood.favoured(design.target) >= 0
        return float(_pulls(problem, placed, design)[:, one_sided].min(initial=np.inf))

    return problem.designs.reduce(least_pull, min) >= 10 * gain


def _pulls(problem: Problem, placed: Array, design: Design) -> Array:
    """Classes × rows: how fast a row's loss changes with each class's score."""
    slope = design.weighted(problem.row_terms(design, placed, Curvature.NONE).slope)
    return np.abs(np.vstack([slope.sum(axis=0), slope]))


def separated_terms(problem: Problem, coef: Array, gain: float, free: Mask, sd: Array) -> Mask:
    """Which of the `free` terms have no finite estimate, given a point near the best and its gain.

    No direction can move a row that still pulls far harder than the gain, so the search is
    confined to directions that leave those rows alone: usually none, and otherwise a few.
    """
    placed, involved = problem.placed(coef), np.zeros(len(free), bool)
    if free.all() and not problem.designs.reduce(partial(_unseparated_rows, problem, placed)):
        return free
    directions = _free_directions(problem, placed, 1e4 * gain, free, sd)
    if not len(directions):
        return involved
    margins = problem.designs.derive(partial(_margins, problem, problem.placed(directions))).kept()
    found = _widen(margins, np.empty((0, len(directions))))
    if len(found):
        # The directions that separate span all that the rows they miss cannot see.
        spread, axes = np.linalg.eigh(margins.reduce(lambda A: _gram(_missed(A, found))))
        unseen = np.einsum("qd,qmk->dmk", axes[:, spread <= 1e-10 * max(spread[-1], 1)], directions)
        size = np.abs(unseen * sd).max(axis=1)
        involved = (size > 1e-5 * size.max(axis=1, keepdims=True)).any(axis=0)
    return involved


def _gram(rows: Array) -> Array:
    return rows.T @ rows


def _over_rivals(favoured: Index, eta: Array) -> Array:
    """Margins as (..., classes, rows), from scores as (..., outputs, rows)."""
    scores = np.concatenate([np.zeros_like(eta[..., :1, :]), eta], axis=-2)
    return scores[..., np.maximum(favoured, 0), np.arange(len(favoured))][..., None, :] - scores


def _unseparated_rows(problem: Problem, placed: Array, design: Design) -> int:
    favoured = problem.likelihood.favoured(design.target)
    beaten = (_over_rivals(favoured, design.scores(placed)) > 0).sum(axis=0)
    return int(((favoured < 0) | (beaten < problem.outputs)).sum())


def _tied_pairs(problem: Problem, placed: Array, least_pull: float, design: Design) -> Array:
    """Weights, by pair of outputs, whose Gram matrices sum the squares of the tied margins."""
    favoured, pulls = problem.likelihood.favoured(design.target), _pulls(problem, placed, design)
    own = np.arange(len(pulls))[:, None] == np.maximum(favoured, 0)
    tied = (((pulls > least_pull) | (favoured < 0)) & ~own) * 1.0
    a, b = (side + 1 for side in output_pairs(problem.outputs))
    together = tied[a] + own[a] * tied.sum(axis=0)
    return np.where((a == b)[:, None], together, -(own[a] * tied[b] + own[b] * tied[a]))


def _free_directions(
    problem: Problem, placed: Array, least_pull: float, free: Mask, sd: Array
) -> Array:
    """Directions × outputs × terms, along which no tied margin moves."""
    weights, diagonal = (
        partial(_tied_pairs, problem, placed, least_pull),
        np.equal(*output_pairs(problem.outputs)),
    )
    shift = np.zeros(problem.width)
    if problem.columns[0] == 0 and free[0]:
        # A far outlier drags the mean with it, which would make the tied rows look constant.
        sums = problem.designs.reduce(lambda d: _dense_sums(d, weights(d)[diagonal].sum(axis=0)))
        shift[1 : len(sums)] = sums[1:] / max(sums[0], 1)

    def grams(design: Design) -> Array:
        centre = design.centre + shift[1 : 1 + len(design.centre)]
        return replace(design, centre=centre).grams(weights(design))

    allowed = np.flatnonzero(np.tile(free, problem.outputs))
    gram = problem.assemble(problem.designs.reduce(grams))[allowed[:, None], allowed]
    # A term's own sd scales it where the tied rows give it no more than rounding.
    whole = np.tile(sd, problem.outputs)[allowed] * np.sqrt(problem.designs.n_rows)
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    norms = np.where(norms > 1e-12 * whole, norms, whole)
    spread, axes = np.linalg.eigh(gram / np.outer(norms, norms))
    null = axes[:, spread < 1e-12].T
    flat = np.zeros((len(null), problem.outputs * len(free)))
    flat[:, allowed] = null / norms * np.sqrt(problem.designs.n_rows)
    directions = flat.reshape(len(null), problem.outputs, len(free))
    directions[..., 0] -= directions @ shift[problem.columns]
    return directions


def _dense_sums(design: Design, w: Array) -> Array:
    return design.project(w)[: 1 + len(design.centre)]


def _margins(problem: Problem, directions: Array, design: Design) -> Array:
    """Constraints × directions, each of unit length. Those that no direction moves are left out."""
    favoured = problem.likelihood.favoured(design.target)
    eta = design.scores(directions.reshape(-1, problem.width)).reshape(*directions.shape[:2], -1)
    rows = _over_rivals(favoured, eta).reshape(len(directions), -1).T
    if (favoured < 0).any():
        rows = np.vstack([rows, eta[:, 0, favoured < 0].T])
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


def _widen(margins: Source[Array], found: Array) -> Array:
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
