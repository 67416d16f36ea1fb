"""Step one of a fit, `prepare`: what to estimate, on which axes, under which penalty."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Mask
from likelier.errors import DataError
from likelier.linear import rank
from likelier.linear.coordinates import Coordinates
from likelier.linear.firth import Firth
from likelier.linear.group_checks import require_estimable
from likelier.linear.identification import (
    SEPARATION,
    TOO_FEW_ROWS,
    Identification,
    has_one_sided_column,
)
from likelier.linear.least_squares import reduce_rows, reduce_to_gram
from likelier.linear.many_levels import level_labels, nested
from likelier.linear.objective import DataLoss, Objective, RowLoss
from likelier.linear.penalty import Penalty
from likelier.linear.prior_axes import PriorCompiler
from likelier.linear.priors import ElasticNetPrior, LaplacePrior, Prior, is_flat
from likelier.linear.squares import ReducedRows
from likelier.linear.training_design import TrainingDesign
from likelier.linear.warm_start import Pilot, Start, shared_out
from likelier.optimize.curvature import MOST_DENSE
from likelier.optimize.triangles import Triangle, invert
from likelier.outcomes.outcome import Information, Outcome
from likelier.outcomes.target import NullModel

_MANY_LEVELS, _MANY_TUNED_LEVELS = 500, 200
"""Coefficients of one category, past which eliminating them beats a dense factorisation. A search
for variances factorises more often, and so gains sooner."""
_MOST_UNELIMINATED = 6_000
"""Coefficients beside those of the eliminated categories. Their dense block takes 300 MB."""
_ROWS_A_COLUMN = 3
"""In a block of a wide design. With fewer, merging the blocks' sums costs more than making them."""


class FitOptions(NamedTuple):
    prior: Prior
    dispersion: float | None
    """`None` if it is to be estimated."""
    tol: float
    max_iter: int


@dataclass(frozen=True, eq=False)
class Problem:
    """One minimisation. Tuning never changes a problem: it makes the next one."""

    rows: TrainingDesign
    outcome: Outcome
    options: FitOptions
    null: NullModel
    identified: Identification
    coordinates: Coordinates
    penalty: Penalty
    noise: float = 1.0
    """The variance that a prior in the noise's units assumes."""
    pilot: Pilot | None = None
    premultiplied: RowLoss | None = None
    tuned: bool = False
    """Whether the penalty's variances have been chosen."""
    settled: bool = True
    """False if that search ran out of steps."""

    @property
    def has_groups(self) -> bool:
        return any(block.owner for block in self.penalty.blocks)

    @property
    def is_matrix_free(self) -> bool:
        return self.pilot is None and self.rows.reduced is None

    @cached_property
    def row_loss(self) -> RowLoss:
        if self.premultiplied:
            return replace(self.premultiplied, likelihood=self.outcome)
        return RowLoss(self.rows.designs, self.outcome, self.coordinates)

    @cached_property
    def loss(self) -> DataLoss:
        return self.rows.reduced.loss(self.coordinates) if self.rows.reduced else self.row_loss

    @cached_property
    def objective(self) -> Objective:
        # For least squares the information is constant, so Jeffreys's prior is flat.
        if self.options.prior == "jeffreys" and not self.rows.reduced:
            firth = Firth(self.row_loss, self.noise, self.null.scores_have_units)
            return Objective(firth, self.penalty)
        return Objective(self.loss, self.penalty)

    def coef(self, point: Array) -> Array:
        coef = self.coordinates.coef(point)
        if self.rows.reduced:
            coef = coef + self.rows.reduced.shift * (np.arange(coef.shape[-1]) == 0)
        return coef

    def own_coef(self, points: Array) -> Array:
        """Of the terms themselves, where `coef` gives those of mixed numbers."""
        coef, unmixing = self.coef(points), self.rows.unmixing
        return (
            coef
            if unmixing is None
            else (coef.reshape(-1, coef.shape[-1]) @ unmixing.T).reshape(coef.shape)
        )

    def null_point(self) -> Array:
        rows, coordinates, scores = self.rows, self.coordinates, self.null.scores
        if rows.reduced:
            return np.zeros(coordinates.size)
        if rows.terms.intercept:
            return coordinates.with_intercepts(scores)
        if not self.null.scores_have_units or self.is_matrix_free or rows.is_sparse:
            return np.zeros(coordinates.size)
        # With no intercept, zero may be outside the model: come as near the null scores as can be.
        every = np.arange(coordinates.width)
        root = rank.qr_root(rows.designs, every, target=lambda d: np.ones(len(d)))
        nearest = np.linalg.lstsq(coordinates.of_columns(root[:, :-1]), root[:, -1])[0]
        return coordinates.flat(nearest * scores[:, None])

    def mean_deviance(self, point: Array) -> float:
        deviance = 2 * self.loss(point, Information.NONE).loss
        return max(deviance / self.rows.target.repeats, 1e-30 * self.null.typical_loss, 1e-300)

    def holding(self, identified: Identification, involved: Mask, reason: str) -> Self:
        """With a weak prior on more terms."""
        terms, prior = self.rows.terms, self.options.prior
        return self.recompiled(identified.holding(terms, prior, involved, reason))

    def recompiled(self, identified: Identification) -> Self:
        coordinates, penalty = _compiled(
            self.rows, self.outcome, self.options, self.null, identified
        )
        return replace(
            self,
            identified=identified,
            coordinates=coordinates,
            penalty=penalty,
            premultiplied=None,
            tuned=False,
        )

    def reweighted(self, rows: TrainingDesign) -> Self | None:
        """For the same rows under other weights and offsets, which leave the same terms redundant
        or separated. `None` if this problem's rows or penalty were worked out from the old ones."""
        own = self.rows
        recast = own.unmerged or own.unmixing is not None or own.is_sparse or self.premultiplied
        if recast or not (self.pilot and is_flat(self.options.prior)) or own.terms.is_penalised:
            return None
        rows = shared_out(rows, self.outcome.outputs)
        moved = replace(self, rows=rows, null=rows.null_model(self.outcome))
        return moved.recompiled(self.identified)

    def preconditioned(self, root: Array) -> Self:
        """On axes along which a Hessian of root' root would be the identity."""
        mixing = invert(root)
        coordinates, penalty = self.coordinates.mixed(mixing), self.penalty
        if penalty.shrinks:
            penalty = replace(
                penalty, mixing=np.asarray(np.kron(np.eye(coordinates.grid[0]), mixing), float)
            )
        loss = RowLoss(self.rows.designs, self.outcome, coordinates)
        premultiplied = None if self.rows.reduced else loss.premultiplied()
        return replace(self, coordinates=coordinates, penalty=penalty, premultiplied=premultiplied)

    def hessian_root(self, point: Array) -> Array | None:
        """An output's average Hessian as a triangle, found by QR; `None` if that is singular."""
        coordinates = self.coordinates
        weight = partial(self.row_loss.mean_information, coordinates.coef(point))
        root = rank.qr_root(self.rows.designs, coordinates.columns, weight)
        root = root if coordinates.basis is None else root @ coordinates.basis
        ridge = coordinates.as_grid(self.penalty.diagonal)[0]
        root = Triangle.of(np.vstack([root, np.diag(np.sqrt(ridge))])).upper
        sound = (np.abs(root.diagonal()) > 1e-14 * np.linalg.norm(root, axis=0)).all()
        return root if sound else None


def prepare(rows: TrainingDesign, outcome: Outcome, options: FitOptions) -> tuple[Problem, Start]:
    terms, prior, flat, pilot, info = rows.terms, options.prior, is_flat(options.prior), None, None
    if prior == "jeffreys" and terms.is_penalised:
        raise DataError(
            "prior='jeffreys' cannot be joined with smooths or random effects. Use 'auto', which "
            "also keeps separated terms finite."
        )
    for term in terms.random:
        require_estimable(term, rows, outcome)
    null = NullModel(np.zeros(1)) if outcome.is_least_squares else rows.null_model(outcome)
    rows, has_hessian = _with_storage(rows, outcome, prior)
    by_gram = rows.is_sparse or terms.is_penalised
    if not has_hessian:
        null = rows.null_model(outcome) if outcome.is_least_squares else null
    elif outcome.is_least_squares and not by_gram:
        rows, info = _with_root(rows, flat)
    elif not outcome.is_least_squares:
        rows = rows if rows.is_sparse else shared_out(rows, outcome.outputs)
        pilot, info = Pilot.of(rows, outcome.outputs, find_rank=flat and not by_gram)
    identified = Identification.of(rows)
    if info:
        identified = identified.with_rank(rows, prior, info)
        # Nearly collinear terms may stand in for a held level, so theirs are all sought together.
        if info.inflation <= rank.GRAM_INFLATION and _may_lack(identified, pilot, outcome, null):
            identified = _with_lacking_held(identified, rows, outcome, prior, null)
    elif flat and has_hessian and len(rows.candidates):
        identified = _identified_by_gram(rows, outcome, prior, null)
    elif flat and rows.has_too_few_rows:
        identified = identified.holding(terms, prior, terms.mask(rows.candidates), TOO_FEW_ROWS)
    elif flat and not has_hessian:
        identified = _with_lacking_held(identified, rows, outcome, prior, null)
    axes = _compiled(rows, outcome, options, null, identified)
    problem = Problem(
        rows, outcome, options, null, identified, *axes, options.dispersion or 1.0, pilot
    )
    if problem.penalty.lasso.any() and options.dispersion is None:
        problem = in_noise_units(problem, problem.mean_deviance(problem.null_point()))
    plain = problem.penalty.is_flat and problem.coordinates.free is None
    if info and plain and (rows.reduced or info.inflation > rank.GRAM_INFLATION):
        problem = problem.preconditioned(info.root[:, info.kept])
    return problem, _first_start(problem)


def _with_storage(
    rows: TrainingDesign, outcome: Outcome, prior: Prior
) -> tuple[TrainingDesign, bool]:
    """Choose how the Hessian is held: dense, with its levels eliminated, or not at all."""
    terms, outputs = rows.terms, int(outcome.has_terms().sum())
    tuned = terms.is_penalised or prior == "evidence"
    size = outputs * (
        len(terms.named_columns) if terms.is_penalised or terms.others else len(rows.candidates)
    )
    least = _MANY_TUNED_LEVELS if tuned else _MANY_LEVELS
    staged = size > least and not (
        rows.reduced or isinstance(prior, LaplacePrior | ElasticNetPrior)
    )
    levels = (
        [each for each in level_labels(terms, outputs) if (each >= 0).sum() * outputs > least]
        if staged
        else []
    )
    if is_flat(prior) and (levels or terms.is_penalised or size > MOST_DENSE):
        rows = rows.decorrelated()
    if levels:
        designs = rows.designs.coarsened(_ROWS_A_COLUMN * terms.width)
        wide = _with_gram(replace(rows, designs=designs, is_sparse=True), outcome)
        chosen = nested(levels, wide.gram)
        if size - outputs * sum((labels >= 0).sum() for labels in chosen) <= _MOST_UNELIMINATED:
            return wide.with_levels(chosen), True
    if size <= (_MOST_UNELIMINATED if terms.is_penalised else MOST_DENSE):
        return _with_gram(rows, outcome) if terms.is_penalised else rows, True
    if tuned or prior == "jeffreys":
        what = "Smooths and random effects need" if terms.is_penalised else f"prior={prior!r} needs"
        raise DataError(
            f"{what} a Hessian, for which this model has too many coefficients beside those of its "
            "largest category. Group rare levels, or use plain terms under a NormalPrior."
        )
    return rows, False


def _with_gram(rows: TrainingDesign, outcome: Outcome) -> TrainingDesign:
    return replace(rows, reduced=reduce_to_gram(rows)) if outcome.is_least_squares else rows


def _with_root(rows: TrainingDesign, flat: bool) -> tuple[TrainingDesign, rank.RankInfo | None]:
    reduced, info = (rows.reduced, None) if rows.reduced else reduce_rows(rows, precise=flat)
    if flat and info is None:
        info = rank.from_root(reduced.root[:, rows.candidates], rows.terms.centre[rows.candidates])
    return replace(rows, reduced=reduced), info


def _identified_by_gram(
    rows: TrainingDesign, outcome: Outcome, prior: Prior, null: NullModel
) -> Identification:
    identified, columns = Identification.of(rows), rows.candidates
    if not any((labels[columns] >= 0).any() for labels in rows.levels):
        info = rank.of_columns(rows.designs, columns, rows.terms.centre, rows.gram)
        return identified.with_rank(rows, prior, info)
    return _with_lacking_held(identified.with_pivots(rows, prior), rows, outcome, prior, null)


def _may_lack(
    identified: Identification, pilot: Pilot | None, outcome: Outcome, null: NullModel
) -> bool:
    """A level that has every outcome in a sample has them in the table, which spares a pass."""
    if not (pilot and pilot.sample and null.can_separate):
        return True
    _, lacking = identified.with_baselines(replace(pilot.rows, designs=pilot.sample), outcome)
    return bool(lacking.any())


def _with_lacking_held(
    identified: Identification,
    rows: TrainingDesign,
    outcome: Outcome,
    prior: Prior,
    null: NullModel,
) -> Identification:
    """A rare level often lacks an outcome, and Newton's steps would take long to show it."""
    if not null.can_separate or prior == "jeffreys":
        return identified
    if rows.terms.schema.sparse and has_one_sided_column(rows, outcome):
        # Where single words separate, so do more combinations of words than can be searched.
        return identified.holding(rows.terms, prior, rows.terms.mask(rows.candidates), SEPARATION)
    ready, lacking = identified.with_baselines(rows, outcome)
    return ready.holding(rows.terms, prior, lacking, SEPARATION) if lacking.any() else identified


def in_noise_units(problem: Problem, noise: float) -> Problem:
    """With the L1 weights that suit this variance of the noise."""
    lasso = problem.penalty.lasso * math.sqrt(noise / problem.noise)
    return replace(problem, noise=noise, penalty=replace(problem.penalty, lasso=lasso))


def _first_start(problem: Problem) -> Start:
    point, options = problem.null_point(), problem.options
    if (
        isinstance(problem.rows.reduced, ReducedRows)
        and problem.penalty.is_flat
        and problem.coordinates.basis is not None
    ):
        # Preconditioned columns are orthonormal, so the gradient at zero is the answer.
        return Start(-problem.loss(point, Information.NONE).gradient)
    # Where scores have units, a sample's fit may leave some other row with no valid mean.
    fragile = problem.premultiplied or problem.null.scores_have_units
    if problem.pilot is None or fragile or options.prior == "jeffreys":
        return Start(point)
    noise = 1.0 if options.dispersion else problem.mean_deviance(point)
    return problem.pilot.warm_start(problem.row_loss, problem.penalty, point, noise)


def _compiled(
    rows: TrainingDesign,
    outcome: Outcome,
    options: FitOptions,
    null: NullModel,
    identified: Identification,
) -> tuple[Coordinates, Penalty]:
    information = (options.dispersion or 1.0) if rows.reduced else null.information
    known, separable = options.dispersion or 1.0, null.can_separate
    return PriorCompiler(
        options.prior, rows, outcome, identified, information, known, separable
    ).compiled()
