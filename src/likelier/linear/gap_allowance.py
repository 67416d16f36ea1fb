"""Training rows with empty cells, which say less than complete ones do.

What a gap hides is noise in that row alone. So the row gets a precision by which it has the noise
of a complete row, and an offset by which it has the mean of all that it might have been.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from likelier.arrays import Array
from likelier.data.block import Block, Observations
from likelier.data.pieces import by_pieces
from likelier.data.training import Note, Training
from likelier.engine.local import LocalSource
from likelier.engine.source import Source
from likelier.kernels.gram import weighted_grams
from likelier.linear.conclusion import conclude
from likelier.linear.driver import Solved, solve, solve_reweighted
from likelier.linear.fit import Fit, FitStatistics
from likelier.linear.problem import FitOptions
from likelier.linear.training_design import TrainingDesign, outcome_design
from likelier.linear.unknowns import UnknownCells, Unknowns, UnsureDesign
from likelier.outcomes.outcome import Information, Outcome
from likelier.outcomes.target import TargetSummary
from likelier.terms.design import Design
from likelier.terms.terms import Terms

_SLIGHT = 0.01
"""A share of the noise, or a change in it, that is not worth another fit."""
_SCALE_SD, _LARGEST_SCALE = 0.5, 4.0
"""Of the prior on a column's scale, which is centred on 1."""
_JUDGED_ROWS = 16_384
"""The sample from which a large table learns what its gaps hide."""
_MOST_LEVERAGE = 0.95
_SCORING_STEPS, _MOST_FITS = 8, 10
_FLATTENING = 0.346
"""A variance v of log-odds flattens their slopes by the root of 1 + this × v (Zeger, 1988)."""
_LEAST_NOISE = 1e-9
"""As a share of the mean squared residual. It keeps the precisions finite in a perfect fit."""


@dataclass(frozen=True, slots=True, eq=False)
class _Residuals(Observations):
    squares: Array
    """Pearson's."""
    hidden: Array
    """rows × columns with gaps: what each could add to the mean of that square."""


class GapAllowance(NamedTuple):
    cells: UnknownCells
    dispersion: float
    """That of complete rows."""
    inflation: float
    """What gaps add to it in the average row, as a share."""

    @classmethod
    def of(cls, fit: Fit, judged: Source[UnsureDesign], options: FitOptions) -> Self:
        cells, names, known = fit.unknown_cells, fit.terms.gap_names, options.dispersion
        assert cells
        rows = judged.derive(partial(_residuals, cells, names)).cached()
        total, squares, hidden = rows.reduce(
            lambda r: (r.weight.sum(), r.weight @ r.squares, r.weight @ r.hidden)
        )
        scales, noise = np.ones(len(names)), known or squares / total
        if cells.shows_spread and fit.outcome.has_residuals and squares > 0:
            spent = total * (1 - fit.statistics.df_residual / fit.statistics.rows)
            noise, scales = _scales(rows, total, squares / total, spent, len(names))
        elif not cells.shows_spread:
            scales = np.isin(names, fit.terms.number_names).astype(float)
        cells, noise = replace(cells, scales=dict(zip(names, scales.tolist()))), known or noise
        return cls(cells, noise, float(hidden @ scales / total / noise) if noise > 0 else 0.0)

    def is_like(self, earlier: "GapAllowance | None") -> bool:
        """Whether a fit under the `earlier` one, or under none, will do."""
        before = earlier.inflation if earlier else 0.0
        return abs(self.inflation - before) <= _SLIGHT * (1 + before)

    def rows(self, unsure: Source[UnsureDesign]) -> TrainingDesign:
        # The designs may be too big to keep, but their changes are small and slow to work out.
        designs = unsure.derive(partial(self._design, {} if unsure.in_memory else None)).cached()
        return TrainingDesign(designs, self.cells.terms, designs.reduce(TargetSummary.of))

    def _design(self, kept: dict[int, Array] | None, design: UnsureDesign) -> Design:
        outcome, first = self.cells.outcome, int(design.rows[0]) if len(design) else -1
        kept = {} if kept is None else kept
        if first not in kept:
            kept[first] = by_pieces(self._changes, self.cells.scratch, design)
        roles, added, offset = dict(design.roles), kept[first][:, 0], kept[first][:, 1:].copy()
        if not self.cells.shows_spread:
            # A class has no precision, so the row counts as part of a row.
            roles["sample_weight"] = design.weight / (1 + added)
            roles["whole_weight"] = np.array(design.weight)
        elif outcome.precision_score:
            offset[:, outcome.precision_score] += np.log1p(added)
        else:
            roles["fit_weight"] = design.fit_weight / (1 + added)
        roles["offset"] = roles.get("offset", 0.0) + (
            offset if outcome.outputs > 1 else offset[:, 0]
        )
        numbers = design.dense, design.sparse, design.centre, design.runs
        return Design(design.rows, roles, design.name_row, *numbers)

    def _changes(self, design: UnsureDesign) -> Array:
        """For each row: the share that its gaps add to its noise, and then its offsets."""
        cells, eta = self.cells, design.offset_scores(self.cells.coef)
        if (unknowns := cells.of(design, new_levels=False)) is None:
            return np.zeros((len(design), 1 + len(eta)))
        offsets = _offsets(cells.outcome, eta, unknowns)
        information = _noise(cells, design, eta + offsets, offsets - unknowns.shift)[1]
        added = information * cells.size(unknowns.covariance) / self.dispersion
        return np.vstack([added, offsets]).T


def unsure_designs(
    fit: Fit, blocks: Source[Block]
) -> tuple[Source[UnsureDesign], Source[UnsureDesign]]:
    """Of the rows from which an allowance is judged, and of every row."""
    convert = partial(_unsure_design, fit.terms, fit.outcome)
    if sample := blocks.subsample(_JUDGED_ROWS):
        return LocalSource.of(sample).derive(convert).cached(), blocks.derive(convert)
    return (every := blocks.derive(convert).cached()), every


def fit_allowing_for_gaps(
    training: Training, rows: TrainingDesign, outcome: Outcome, options: FitOptions
) -> tuple[Solved, Fit, list[Note]]:
    """The allowance depends on the coefficients, so the two are revised in turn."""
    fit, notes = conclude(solved := solve(rows, outcome, options), training)
    if not (training.incomplete_rows and rows.is_whole and rows.terms.gap_names):
        return solved, fit, notes
    used, (judged, every) = None, unsure_designs(fit, training.blocks)
    for _ in range(_MOST_FITS):
        allowance = GapAllowance.of(fit, judged, options)
        # A perfect fit has no noise for gaps to add to.
        if allowance.is_like(used) or not allowance.dispersion or not fit.convergence.converged:
            break
        used, solved = allowance, solve_reweighted(solved, allowance.rows(every), outcome)
        fit, notes = conclude(solved, training)
    if used and not used.cells.shows_spread:
        fit = replace(fit, statistics=_of_whole_rows(solved, fit.statistics))
    return solved, replace(fit, gap_scales=allowance.cells.scales), notes


def _of_whole_rows(solved: Solved, statistics: FitStatistics) -> FitStatistics:
    """With every row counted in full, so that gaps do not flatter the likelihood."""
    loss, coef = solved.problem.row_loss, solved.problem.coordinates.coef(solved.found.point)

    def left_out(design: Design) -> tuple[float, float]:
        rest = design.roles["whole_weight"] - design.weight
        return float(rest.sum()), float(
            rest @ loss.derivatives(design, coef, Information.NONE).loss
        )

    rows, lost = solved.problem.rows.designs.reduce(left_out)
    return replace(
        statistics,
        rows=statistics.rows + rows,
        df_residual=statistics.df_residual + rows,
        deviance=statistics.deviance + 2 * lost,
        log_likelihood=statistics.log_likelihood - lost,
        marginal=statistics.marginal - lost,
    )


def _offsets(outcome: Outcome, eta: Array, unknowns: Unknowns) -> Array:
    with np.errstate(all="ignore"):
        offsets = outcome.averaged_scores(unknowns, eta) - eta
    return np.where(np.isfinite(offsets) & unknowns.variances.any(axis=0), offsets, 0.0)


def _noise(cells: UnknownCells, design: Design, eta: Array, bend: Array) -> tuple[Array, Array]:
    """Each row's Pearson square, and what a variance of its score adds to that.

    `bend` is the part of its offsets that comes from averaging over a curved link.
    """
    if not cells.shows_spread:
        return np.ones(len(design)), np.full(len(design), _FLATTENING)
    with np.errstate(all="ignore"):
        # Under a log link the mean is lognormal, so its variance outgrows the score's.
        growth = special.exprel(2 * bend[0])
        if "trials" in design.roles:
            # Only the trials after a row's first can show that its chance was unusual.
            growth = 1 - 1 / design.roles["trials"]
        _, first, second = cells.outcome.derivatives(design.target, eta, Information.EXPECTED)
        found = np.array([first[0] ** 2 / second[0], second[0] * growth])
    squares, information = (
        np.where(np.isfinite(found), found, 0) * design.fit_weight / design.weight
    )
    return squares, information


def _unsure_design(terms: Terms, outcome: Outcome, block: Block) -> UnsureDesign:
    return UnsureDesign.of(outcome_design(terms, outcome, block), block)


def _residuals(cells: UnknownCells, names: list[str], design: UnsureDesign) -> _Residuals:
    def figures(design: UnsureDesign) -> Array:
        eta, unknowns = design.offset_scores(cells.coef), cells.of(design, new_levels=False)
        bend = np.zeros(eta.shape)
        if unknowns and cells.shows_spread:
            offsets = _offsets(cells.outcome, eta, unknowns)
            eta, bend = eta + offsets, offsets - unknowns.shift
        squares, information = _noise(cells, design, eta, bend)
        parts = unknowns.parts if unknowns else {}
        return np.array([squares, *(information * parts.get(name, 0.0) for name in names)]).T

    found, block = by_pieces(figures, cells.scratch, design), design.cells
    roles = {"sample_weight": np.array(block.weight)}
    return _Residuals(block.rows, roles, block.name_row, found[:, 0], found[:, 1:])


def _scales(
    rows: Source[_Residuals], total: float, mean: float, coefficients: float, columns: int
) -> tuple[float, Array]:
    """Fisher scoring for the mean of the squares: the noise, plus each column's scaled part."""

    def normal_equations(
        point: Array, counted: float, block: _Residuals
    ) -> tuple[Array, Array, float, float]:
        hidden = block.hidden / mean
        precision = point[0] / (expected := point[0] + hidden @ point[1:])
        # The fit clings to its most precise rows, whose residuals then understate their noise.
        leverage = np.minimum(coefficients * precision / counted, _MOST_LEVERAGE)
        squares, w = block.squares / mean / (1 - leverage), block.weight
        sums = weighted_grams(hidden, np.zeros(columns), (w / expected**2)[None], squares)[0]
        scatter, count = np.array([(squares / expected - 1) ** 2, precision]) @ w
        return sums[:-1, :-1], sums[:-1, -1], scatter, count

    point, counted = np.ones(1 + columns), total
    least, most = np.transpose([(_LEAST_NOISE, np.inf), *[(0, _LARGEST_SCALE)] * columns])
    for _ in range(_SCORING_STEPS):
        gram, right, scatter, counted = rows.reduce(partial(normal_equations, point, counted))
        # Heavy tails make the squares less telling than a normal noise's, whose variance is 2.
        prior = np.append(0.0, np.full(columns, max(scatter / total, 2) / _SCALE_SD**2))
        found, before = np.linalg.solve(gram + np.diag(prior), right + prior), point
        point = np.append(max(found[0], point[0] / 100), found[1:]).clip(least, most)
        if np.allclose(point, before, _SLIGHT, _SLIGHT * least[0]):
            break
    return float(point[0] * mean), point[1:]
