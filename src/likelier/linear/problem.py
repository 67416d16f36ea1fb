"""Step one of a fit, `prepare`: what to estimate, on which axes, under which penalty."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.errors import DataError, SeparationError, listing
from likelier.linear import rank
from likelier.linear.coordinates import Coordinates
from likelier.linear.firth import Firth
from likelier.linear.least_squares import reduce_rows
from likelier.linear.objective import DataLoss, Objective, RowLoss
from likelier.linear.penalty import Penalty
from likelier.linear.prior_axes import compile_prior
from likelier.linear.priors import Prior, is_flat
from likelier.linear.training_design import TrainingDesign
from likelier.linear.warm_start import Pilot, Start, shared_out
from likelier.optimize.curvature import MOST_DENSE
from likelier.optimize.triangles import Triangle, invert
from likelier.outcomes.outcome import Information, Outcome
from likelier.outcomes.target import NullModel

TOO_FEW_ROWS = "there are more terms than rows"


class FitOptions(NamedTuple):
    prior: Prior
    dispersion: float | None
    """`None` if it is to be estimated."""
    tol: float
    max_iter: int


@dataclass(frozen=True, eq=False)
class Identification:
    """What the rows alone can settle. Terms are given as design columns."""

    columns: Index
    """Those that are estimated, in the user's order."""
    weakly_penalised: Mask
    """Those that only a weak prior keeps finite."""
    reason: str = ""
    aliases: dict[int, tuple[Index, Array]] = field(default_factory=dict)
    """Each that was left out as redundant, with the columns and weights that reproduce it."""
    inflation: float = 1.0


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

    def null_point(self) -> Array:
        rows, coordinates, scores = self.rows, self.coordinates, self.null.scores
        if rows.reduced:
            return np.zeros(coordinates.size)
        if rows.terms.intercept:
            return coordinates.with_intercepts(scores)
        if not self.null.scores_have_units or self.is_matrix_free:
            return np.zeros(coordinates.size)
        # With no intercept, zero may be outside the model: come as near the null scores as can be.
        every = np.arange(coordinates.width)
        root = rank.qr_root(rows.designs, every, target=lambda d: np.ones(len(d)))
        nearest = np.linalg.lstsq(coordinates.of_columns(root[:, :-1]), root[:, -1])[0]
        return coordinates.flat(nearest * scores[:, None])

    def mean_deviance(self, point: Array) -> float:
        deviance = 2 * self.loss(point, Information.NONE).loss
        return max(deviance / self.rows.target.repeats, 1e-30 * self.null.typical_loss, 1e-300)

    def holding(self, involved: Mask, reason: str) -> Self:
        """With a weak prior on more terms, which is refused if the user asked for none."""
        identified = _hold(self.rows, self.options, self.identified, involved, reason)
        coordinates, penalty = _compiled(
            self.rows, self.outcome, self.options, self.null, identified
        )
        return replace(
            self,
            identified=identified,
            coordinates=coordinates,
            penalty=penalty,
            premultiplied=None,
        )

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
    flat, pilot, info = is_flat(options.prior), None, None
    dense = outcome.has_terms().sum() * len(rows.candidates) <= MOST_DENSE
    identified = Identification(rows.candidates, np.zeros(rows.terms.width, bool))
    if dense and outcome.is_least_squares:
        if not rows.reduced:
            reduced, info = reduce_rows(rows, precise=flat)
            rows = replace(rows, reduced=reduced)
        assert rows.reduced
        null = NullModel(np.zeros(1))
        if flat and info is None:
            columns = rows.candidates
            info = rank.from_root(rows.reduced.root[:, columns], rows.terms.centre[columns])
    else:
        null = rows.null_model(outcome)
        if dense:
            rows = shared_out(rows, outcome.outputs)
            pilot, info = Pilot.of(rows, outcome.outputs, find_rank=flat)
        elif options.prior in ("jeffreys", "evidence"):
            raise DataError(
                f"prior={options.prior!r} needs a Hessian, which is formed only up to "
                f"{MOST_DENSE:,} coefficients. Use a NormalPrior or a LaplacePrior."
            )
        elif flat and rows.has_too_few_rows:
            identified = _hold(rows, options, identified, rows.terms.mask(rows.candidates))
    if info:
        identified = _identify(rows, options, identified, info)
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


def in_noise_units(problem: Problem, noise: float) -> Problem:
    """With the L1 weights that suit this variance of the noise."""
    lasso = problem.penalty.lasso * math.sqrt(noise / problem.noise)
    return replace(problem, noise=noise, penalty=replace(problem.penalty, lasso=lasso))


def _first_start(problem: Problem) -> Start:
    point, options = problem.null_point(), problem.options
    if problem.rows.reduced and problem.coordinates.basis is not None and problem.penalty.is_flat:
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
    return compile_prior(
        options.prior,
        rows,
        outcome,
        identified.columns,
        identified.weakly_penalised,
        information=information,
        dispersion=options.dispersion or 1.0,
    )


def _identify(
    rows: TrainingDesign, options: FitOptions, known: Identification, info: rank.RankInfo
) -> Identification:
    place = rows.candidates
    if not info.aliases:
        return replace(known, inflation=info.inflation)
    aliases = {int(place[j]): (place[w != 0], w[w != 0]) for j, w in info.aliases.items()}
    if options.prior != "jeffreys" and rows.has_too_few_rows:
        involved = np.concatenate([list(aliases), *(used for used, _ in aliases.values())])
        return _hold(rows, options, known, rows.terms.mask(involved))
    return replace(known, columns=place[info.kept], aliases=aliases, inflation=info.inflation)


def _hold(
    rows: TrainingDesign,
    options: FitOptions,
    known: Identification,
    involved: Mask,
    reason: str = TOO_FEW_ROWS,
) -> Identification:
    held = known.weakly_penalised | involved
    held[0] = False
    if options.prior is None:
        names = listing(rows.terms.names_of(np.flatnonzero(held)))
        raise SeparationError(
            f"No finite estimate exists for {names}: {reason}. Use prior='auto', or another."
        )
    return replace(known, weakly_penalised=held, reason=reason)
