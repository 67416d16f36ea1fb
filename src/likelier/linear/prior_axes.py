"""A prior, compiled: axes along which its coefficients are independent, and a penalty on those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from likelier.arrays import Array, Index, Mask, Matrix
from likelier.errors import DataError
from likelier.linear.aliasing import dependent
from likelier.linear.axes import Run, ScaledAxes, Symmetry, repeated, side_by_side, tuned_run
from likelier.linear.coordinates import Coordinates
from likelier.linear.identification import Identification
from likelier.linear.penalty import Penalty
from likelier.linear.priors import Prior, ScalePrior
from likelier.linear.scales import WEAK_SCALE
from likelier.linear.training_design import TrainingDesign
from likelier.linear.variance_blocks import CovarianceBlock
from likelier.optimize.curvature import MOST_DENSE
from likelier.outcomes.outcome import Outcome
from likelier.terms.coding import Piece
from likelier.terms.smooth import SmoothTerm
from likelier.terms.term import RandomTerm, Term

_WIGGLY = 0.01
"""A smooth's first strength, in rows. From a straight start, a search can miss a fast wave."""
_LINE_SCALE = 10 * WEAK_SCALE
"""The prior sd of a smooth's straight part where rows could separate. It only keeps that finite."""
_MOST_CURVES = 30
"""Past this many levels, a smooth's curves share one strength."""
_FEW_CELLS = 2**14
"""Up to this many, a basis is quicker as a dense matrix."""


@dataclass(frozen=True, eq=False)
class PriorCompiler:
    prior: Prior
    rows: TrainingDesign
    outcome: Outcome
    identified: Identification
    information: float
    """One row's about its score, which gives the default priors their units."""
    dispersion: float
    can_separate: bool

    def compiled(self) -> tuple[Coordinates, Penalty]:
        terms, outcome = self.rows.terms, self.outcome
        owners, first = outcome.has_terms(), self._runs(0)
        if len(first) == 1 and first[0].is_bare and owners.all():
            # Most fits end here, and a small one would notice the work below.
            coordinates = Coordinates(len(owners), terms.width, first[0].basis)
            return coordinates.staged(self.rows.levels), Penalty(*np.zeros((2, coordinates.size)))
        runs = [(run, owners) for run in first]
        for output in np.flatnonzero(~owners):
            own = np.arange(len(owners)) == output
            if terms.others and (name := outcome.parameters[output]) in terms.others:
                runs += [(run, own) for run in self._runs(1 + list(terms.others).index(name))]
            else:
                runs.append((Run(np.zeros(1, int)), own))
        sizes = [run.size for run, _ in runs]
        ridge, lasso = (
            np.concatenate([np.broadcast_to(getattr(run, part), run.size) for run, _ in runs])
            for part in ("ridge", "lasso")
        )
        free = None if owners.all() else np.repeat([own for _, own in runs], sizes, axis=0).T
        coordinates = Coordinates(
            len(owners), terms.width, *self._joined([run for run, _ in runs]), free=free
        )
        if ridge.any() or lasso.any() or any(run.block for run, _ in runs):
            coordinates = _classes_alike(coordinates, outcome.class_contrasts(), lasso > 0)
        places, ends, blocks = (
            coordinates.as_grid(np.arange(coordinates.size)),
            np.cumsum(sizes),
            [],
        )
        smooths: dict[str, Index] = {}
        for (run, own), end in zip(runs, ends):
            at = places[slice(-len(own), None) if own.all() else own, end - run.size : end]
            if run.block:
                blocks.append(run.block(at))
            for name in () if run.smooths is None else dict.fromkeys(run.smooths.tolist()):
                label = name if own[0] else f"{outcome.parameters[own.argmax()]}: {name}"
                smooths[label] = np.append(
                    smooths.get(label, at[0, :0]), at[:, run.smooths == name]
                )
        if lasso.any() and blocks:
            raise DataError(
                "A Laplace prior cannot be joined with smooths or random effects. Use a "
                "NormalPrior, or 'evidence'."
            )
        redundant = bool(lasso.any()) and (
            coordinates.basis is not None or len(places) > len(owners)
        )
        penalty = Penalty(
            coordinates.flat(ridge),
            coordinates.flat(lasso),
            tuple(blocks),
            redundant,
            smooths=smooths,
        )
        return coordinates.staged(self.rows.levels), penalty

    @property
    def _row_information(self) -> float:
        """Precisions have units of their own, which the tuned priors' strengths must share."""
        target = self.rows.target
        return self.information * (
            1 if self.outcome.takes_trials else target.weight / target.repeats
        )

    def _joined(self, runs: Sequence[Run]) -> tuple[Index, "Matrix | None"]:
        """The design columns that some axes use, and those axes over them."""
        if all(isinstance(run.basis, np.ndarray) for run in runs):
            columns = np.concatenate([run.basis for run in runs])
            if self.outcome.has_terms().all() or np.bincount(columns).max() == 1:
                return columns, None
        basis = side_by_side([run.basis for run in runs], self.rows.terms.width).tocsr()
        basis = basis[columns := np.flatnonzero(np.diff(basis.indptr))]
        return columns, basis.toarray() if math.prod(basis.shape) <= _FEW_CELLS else basis

    def _runs(self, at: int) -> list[Run]:
        """Those of one predictor. The prior that the user states is the first one's."""
        if self.rows.terms.is_plain:
            return self._stated(()) or self._flat()
        predictor, lines = self.rows.terms.plan.predictors[at], list[Run]()
        own = [self._further(at)] if at else self._stated(predictor.terms)
        runs, information = own or self._flat(), 1.0 if at else self._row_information
        for smooth in predictor.smooths:
            line, curves = self._smooth(smooth, information)
            lines, runs = [*lines, line], runs + curves
        if at:
            runs[:1] = self._independent(np.empty(0, int), [runs[0], *lines])
        elif lines:
            runs += self._independent(self.identified.columns, lines)
        runs += [self._random(term, information) for term in predictor.random]
        return [run for run in runs if run.size]

    def _further(self, at: int) -> Run:
        columns = self.rows.candidates_of(self.rows.terms.plan.predictors[at])
        held = list(self.rows.terms.others)[at - 1] in self.identified.held_parameters
        return Run(columns, self.rows.weak_ridge[columns] if held else 0.0)

    def _independent(self, columns: Index, runs: list[Run]) -> list[Run]:
        """Without the axes that these columns, or earlier axes, already span."""
        rows, width = self.rows, self.rows.terms.width
        basis = side_by_side([columns, *(run.basis for run in runs)], width)
        if rows.is_sparse and basis.shape[1] > MOST_DENSE:
            staged = Coordinates(1, width, np.arange(width), basis).staged(rows.levels)
            kept = ~dependent(staged.hessian((rows.gram,)))
        else:
            gram = basis.T @ rows.gram @ basis
            kept = ~dependent(gram if isinstance(gram, np.ndarray) else gram.toarray())
        pieces = np.split(kept, np.cumsum([len(columns), *(run.size for run in runs)]))[1:]
        return [
            run._replace(
                basis=run.basis[..., np.flatnonzero(own)],
                ridge=np.broadcast_to(run.ridge, run.size)[own],
                smooths=None if run.smooths is None else run.smooths[own],
            )
            for run, own in zip(runs, pieces)
        ]

    @cached_property
    def _symmetry(self) -> Symmetry:
        return Symmetry(self.rows.terms)

    def _flat(self) -> list[Run]:
        """The terms under no prior, but for the weak one on those that need it."""
        identified, columns, terms = self.identified, self.identified.columns, self.rows.terms
        if not identified.weakly_penalised.any():
            return [Run(columns)]
        pieces = [p for term in identified.crossed for p in term.pieces if _has_axes(p, True)]
        for piece in pieces:
            columns = columns[~terms.mask(piece.columns)[columns]]
        ridge = (self.rows.weak_ridge * identified.weakly_penalised)[columns] * self.information
        basis = identified.baselines.basis(columns, terms.width)
        runs = [Run(columns if basis is None else basis, ridge)]
        for part in map(self._symmetry.axes, pieces):
            strength = (part.number_sd / WEAK_SCALE) ** 2 * part.halves * self.information
            runs.append(Run(part.basis, strength))
        return runs

    def _stated(self, terms: Sequence[Term]) -> list[Run]:
        """The terms under the user's prior, if that is proper."""
        prior, columns, pooled = self.prior, self.identified.columns, self.prior == "evidence"
        if not (isinstance(prior, ScalePrior) or pooled):
            return []
        # An intercept would take up the change of a two-level category's baseline.
        every = pooled or not self.rows.terms.intercept
        grids = [term for term in terms if _has_axes(term.pieces[0], every)]
        taken = self.rows.terms.mask(np.concatenate([[0], *(term.columns for term in grids)]))
        runs, numbers = [Run(columns[columns == 0])], columns[~taken[columns]]
        shared = [ScaledAxes(numbers, self.rows.scales.unit[numbers])]
        for term in grids:
            parts = list(map(self._symmetry.axes, term.pieces))
            if pooled and term.pieces[0].coded:
                # Levels are alike until their rows say otherwise, however rare they are.
                runs.append(self._pooled(parts, [np.full(len(p.sd), p.number_sd) for p in parts]))
            else:
                shared += parts
        if isinstance(prior, ScalePrior):
            for part in shared:
                unit = part.sd if prior.standardize else np.ones(len(part.sd))
                ridge = (unit / prior.normal_scale) ** 2 * part.halves * self.dispersion
                runs.append(Run(part.basis, ridge, unit / prior.laplace_scale * self.dispersion))
        else:
            runs.append(self._pooled(shared, [part.sd for part in shared]))
        return [run for run in runs if run.size]

    def _pooled(self, parts: list[ScaledAxes], units: list[Array]) -> Run:
        """Axes whose coefficients, times their `units`, have one variance."""
        bases = [part.basis for part in parts]
        basis = bases[0] if len(bases) == 1 else side_by_side(bases, self.rows.terms.width)
        return tuned_run(basis, np.concatenate(units)[None] ** 2, self._row_information)

    def _smooth(self, smooth: SmoothTerm, information: float) -> tuple[Run, list[Run]]:
        """Its straight part, which has no penalty, and its curves."""
        (basis, penalties), terms = smooth.axes(self.rows.scales.mean), self.rows.terms
        straight, unit = ~penalties.any(axis=0), 1.0
        if smooth.times is not None:
            unit = terms.spread.sd[smooth.times] ** 2 + terms.spread.mean[smooth.times] ** 2 or 1.0
        names, columns = np.array(list(smooth.curves)), smooth.columns.reshape(-1, smooth.size)
        ridge = self.can_separate * information * unit / smooth.size / _LINE_SCALE**2
        line = Run(repeated(basis[:, straight], columns, terms.width), ridge)
        shared, runs = len(names) if len(names) > _MOST_CURVES else 1, []
        matrices = np.tile(penalties[:, ~straight], shared) * unit
        for own in np.arange(len(names)).reshape(-1, shared):
            axes = repeated(basis[:, ~straight], columns[own], terms.width)
            run = tuned_run(axes, matrices, information, _WIGGLY)
            runs.append(run._replace(smooths=names[own].repeat((~straight).sum())))
        return line._replace(smooths=names.repeat(straight.sum())), runs

    def _random(self, term: RandomTerm, information: float) -> Run:
        grid = term.grid
        if grid.shape[1] == 1 and term.pieces[0].product is None:
            return tuned_run(grid.ravel(), np.ones((1, len(grid))), information, owner=term)
        # Slopes are standardised, lest one that lies far from zero mimic the intercept.
        mixing = standardising(term, self.rows)

        def block(places: Index) -> CovarianceBlock:
            start = np.eye(len(mixing)) / information
            return CovarianceBlock(places.reshape(-1, len(mixing)), start, term, mixing)

        return Run(repeated(mixing, grid, self.rows.terms.width), block=block)


def standardising(term: RandomTerm, rows: TrainingDesign) -> Array:
    """effects × axes, on which a group's effects have like sizes and are unrelated to the first."""
    means, sds = rows.scales.mean[term.grid], rows.scales.sd[term.grid]
    mean, squares = means.sum(axis=0), (sds**2 + rows.terms.intercept * means**2).sum(axis=0)
    mixing = np.eye(len(mean))
    if term.effects[0] == "Intercept":
        mixing[0, 1:], squares[1:] = -mean[1:], squares[1:] - mean[1:] ** 2
    return mixing / np.sqrt(np.where(squares > 0, squares, 1))


def _has_axes(piece: Piece, even_two_levels: bool) -> bool:
    """Whether a prior on its own coefficients would favour some level, or some origin."""
    if len(piece.parts) > 1:
        return True
    return any(
        not piece.is_flag and (even_two_levels or len(c.factor.states) > 2) for c in piece.coded
    )


def _classes_alike(coordinates: Coordinates, contrasts: Array | None, sparse: Mask) -> Coordinates:
    """Give each class the same independent prior, so that it does not matter which is the baseline.

    A normal prior needs only a rotation. An L1 penalty needs a coefficient for every class.
    """
    if contrasts is None:
        return coordinates
    if not sparse.any():
        return replace(
            coordinates, contrasts=np.asarray(np.linalg.cholesky(contrasts @ contrasts.T), float)
        )
    free = sparse | (np.arange(contrasts.shape[1]) > 0)[:, None]
    return replace(coordinates, contrasts=contrasts, free=free)
