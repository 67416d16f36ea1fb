"""A prior, compiled: axes along which its coefficients are independent, and a penalty on those."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Matrix, Sparse
from likelier.errors import DataError
from likelier.linear.aliasing import dependent
from likelier.linear.coordinates import Coordinates
from likelier.linear.identification import Identification
from likelier.linear.penalty import Penalty
from likelier.linear.priors import Prior, ScalePrior
from likelier.linear.scales import WEAK_SCALE
from likelier.linear.training_design import TrainingDesign
from likelier.linear.variance_blocks import CovarianceBlock, PenaltyBlock, VarianceBlock
from likelier.optimize.curvature import MOST_DENSE
from likelier.outcomes.outcome import Outcome
from likelier.terms.coding import Piece
from likelier.terms.smooth import SmoothTerm
from likelier.terms.symmetric import symmetric_axes
from likelier.terms.term import Predictor, RandomTerm

_WIGGLY = 0.01
"""A smooth's first strength, in rows. From a straight start, a search can miss a fast wave."""
_LINE_SCALE = 10 * WEAK_SCALE
"""The prior sd of a smooth's straight part where rows could separate. It only keeps that finite."""
_MOST_CURVES = 30
"""Past this many levels, a smooth's curves share one strength."""
_FEW_CELLS = 2**14
"""Up to this many, a basis is quicker as a dense matrix."""


class _Run(NamedTuple):
    """Some axes, which share a kind of prior."""

    basis: "Sparse | Index"
    """design columns × axes, or just the columns where each axis is one."""
    ridge: Array | float = 0.0
    lasso: Array | float = 0.0
    block: Callable[[Index], VarianceBlock] | None = None
    """Makes their tuned prior, from their places in the point: outputs × axes."""
    smooths: Array | None = None
    """The name of the smooth that each belongs to, if they are a smooth's."""

    @property
    def size(self) -> int:
        return self.basis.shape[-1]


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
        owners = outcome.has_terms()
        runs = [(run, owners) for run in self._runs(0)]
        for output in np.flatnonzero(~owners):
            name, own = outcome.parameters[output], np.arange(len(owners)) == output
            if name in terms.others:
                runs += [(run, own) for run in self._runs(1 + list(terms.others).index(name))]
            else:
                runs.append((_Run(np.zeros(1, int)), own))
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

    def _joined(self, runs: Sequence[_Run]) -> tuple[Index, "Matrix | None"]:
        """The design columns that some axes use, and those axes over them."""
        if all(isinstance(run.basis, np.ndarray) for run in runs):
            columns = np.concatenate([run.basis for run in runs])
            if self.outcome.has_terms().all() or np.bincount(columns).max() == 1:
                return columns, None
        parts = [
            _selection(run.basis, self.rows.terms.width)
            if isinstance(run.basis, np.ndarray)
            else run.basis
            for run in runs
        ]
        basis = scipy.sparse.hstack([part.tocsc() for part in parts], "csc").tocsr()
        basis = basis[columns := np.flatnonzero(np.diff(basis.indptr))]
        return columns, basis.toarray() if math.prod(basis.shape) <= _FEW_CELLS else basis

    def _runs(self, at: int) -> list[_Run]:
        """Those of one predictor. The prior that the user states is the first one's."""
        terms = self.rows.terms
        if terms.is_plain:
            return list(self._stated(None) or [self._flat()])
        predictor = terms.plan.predictors[at]
        runs = (
            [_Run(self.rows.candidates_of(predictor))]
            if at
            else list(self._stated(predictor) or [self._flat()])
        )
        information = self._row_information if not at else 1.0
        lines: list[_Run] = []
        for smooth in predictor.smooths:
            line, curves = self._smooth(smooth, information)
            lines, runs = [*lines, line], runs + curves
        if at:
            runs[:1] = self._independent(np.empty(0, int), [runs[0], *lines])
        elif lines:
            runs += self._independent(self.identified.columns, lines)
        runs += [self._random(term, information) for term in predictor.random]
        return [run for run in runs if run.size]

    def _independent(self, columns: Index, runs: list[_Run]) -> list[_Run]:
        """Without the axes that these columns, or earlier axes, already span."""
        if len(columns) > MOST_DENSE:
            columns = columns[columns <= self.rows.terms.n_dense]
        parts = [
            run.basis if run.basis.ndim == 2 else _selection(run.basis, self.rows.terms.width)
            for run in (_Run(columns), *runs)
        ]
        basis = scipy.sparse.hstack(parts, "csc")
        if basis.shape[1] > 2 * MOST_DENSE:
            return runs
        gram = basis.T @ self.rows.gram @ basis
        kept = ~dependent(gram if isinstance(gram, np.ndarray) else gram.toarray())
        pieces = np.split(kept, np.cumsum([part.shape[1] for part in parts]))[1:]
        return [
            run._replace(
                basis=run.basis[..., np.flatnonzero(own)],
                ridge=np.broadcast_to(run.ridge, run.size)[own],
                smooths=None if run.smooths is None else run.smooths[own],
            )
            for run, own in zip(runs, pieces)
        ]

    def _flat(self) -> _Run:
        identified, columns = self.identified, self.identified.columns
        if not identified.weakly_penalised.any():
            return _Run(columns)
        ridge = (self.rows.weak_ridge * identified.weakly_penalised)[columns] * self.information
        basis = identified.baselines.basis(columns, self.rows.terms.width)
        return _Run(columns if basis is None else basis, ridge)

    def _stated(self, predictor: Predictor | None) -> list[_Run]:
        """The terms under the user's prior, if that is proper."""
        prior, columns = self.prior, self.identified.columns
        if not (isinstance(prior, ScalePrior) or prior == "evidence"):
            return []
        pooled = prior == "evidence"
        grids = (
            []
            if predictor is None
            else [t for t in predictor.terms if _has_axes(t.pieces[0], pooled)]
        )
        taken = self.rows.terms.mask(np.concatenate([[0], *(term.columns for term in grids)]))
        runs, numbers = [_Run(columns[columns == 0])], columns[~taken[columns]]
        shared = [_Axes(numbers, self.rows.scales.unit[numbers], 1.0)]
        for term in grids:
            parts = list(map(self._symmetric, term.pieces))
            if not (pooled and term.pieces[0].coded):
                shared += parts
                continue
            # Levels are alike until their rows say otherwise, however rare they are.
            basis = scipy.sparse.hstack([part.basis for part in parts], "csc")
            matrix = np.concatenate(
                [np.broadcast_to(part.number_sd**2, len(part.sd)) for part in parts]
            )
            runs.append(
                _Run(
                    basis,
                    block=partial(_penalty_block, None, matrix[None], self._row_information, 1),
                )
            )
        if isinstance(prior, ScalePrior):
            for part in shared:
                unit = part.sd if prior.standardize else np.ones(len(part.sd))
                ridge = (unit / prior.normal_scale) ** 2 * part.halves * self.dispersion
                runs.append(_Run(part.basis, ridge, unit / prior.laplace_scale * self.dispersion))
        elif len(matrix := np.concatenate([part.sd**2 for part in shared])):
            width = self.rows.terms.width
            basis = (
                numbers
                if len(shared) == 1
                else scipy.sparse.hstack(
                    [_selection(numbers, width), *(p.basis for p in shared[1:])], "csc"
                )
            )
            runs.append(
                _Run(
                    basis,
                    block=partial(_penalty_block, None, matrix[None], self._row_information, 1),
                )
            )
        return [run for run in runs if run.size]

    @cached_property
    def _piece_axes(self) -> Callable[[Piece], tuple[Sparse, tuple[str, ...]]]:
        terms = self.rows.terms
        pieces = [piece for term in terms.members for piece in term.pieces]
        means = {name: terms.spread.mean[at] for name, at in self._single.items()}
        return symmetric_axes(pieces, terms.width, terms.intercept, means)

    @cached_property
    def _single(self) -> dict[str, int]:
        """Each number that the terms use by itself, with its place among their numbers."""
        pieces = (piece for term in self.rows.terms.members for piece in term.pieces)
        return {
            p.numbers[0]: p.product for p in pieces if len(p.numbers) == 1 and p.product is not None
        }

    def _symmetric(self, piece: Piece) -> "_Axes":
        (basis, centred), moments = self._piece_axes(piece), self.rows.terms.spread
        number_sd, sd = 1.0, np.ones(1)
        if piece.product is not None and not centred:
            number_sd = math.hypot(
                moments.sd[piece.product], moments.mean[piece.product] * bool(piece.coded)
            )
        for name in piece.numbers if centred else ():
            at = self._single.get(name)
            number_sd *= (
                1.0
                if at is None
                else math.hypot(moments.sd[at], moments.mean[at] * (name not in centred))
            )
        for coded in piece.coded:
            shares = coded.factor.shares
            sd = np.outer(sd, np.sqrt(shares * (1 - shares * self.rows.terms.intercept))).ravel()
        # Two levels that each have half the prior's variance differ by the whole of it.
        halves, kept = (
            2.0 ** sum(coded.skipped for coded in piece.coded),
            np.flatnonzero(sd * number_sd),
        )
        return _Axes(basis.tocsc()[:, kept], sd[kept] * number_sd, halves, number_sd)

    def _smooth(self, smooth: SmoothTerm, information: float) -> tuple[_Run, list[_Run]]:
        """Its straight part, which has no penalty, and its curves."""
        basis, penalties = smooth.axes(self.rows.scales.mean)
        straight, curves, unit = ~penalties.any(axis=0), smooth.curves, 1.0
        if smooth.times is not None:
            moments = self.rows.terms.spread
            unit = moments.sd[smooth.times] ** 2 + moments.mean[smooth.times] ** 2 or 1.0

        def placed(axes: Array, first: int, count: int) -> Sparse:
            rows = first + np.arange(count * smooth.size).reshape(count, 1, -1).repeat(
                axes.shape[1], 1
            )
            parts = (
                np.tile(axes.T.ravel(), count),
                rows.ravel(),
                np.arange(0, rows.size + 1, smooth.size),
            )
            return scipy.sparse.csc_array(parts, (self.rows.terms.width, count * axes.shape[1]))

        ridge = self.can_separate * information * unit / smooth.size / _LINE_SCALE**2
        names, runs = np.array(list(curves)), []
        line = _Run(
            placed(basis[:, straight], smooth.first, len(curves)),
            ridge,
            smooths=names.repeat(straight.sum()),
        )
        shared = len(curves) if len(curves) > _MOST_CURVES else 1
        block = partial(
            _penalty_block,
            None,
            np.tile(penalties[:, ~straight], shared) * unit,
            information,
            _WIGGLY,
        )
        for at in range(0, len(curves), shared):
            axes = placed(basis[:, ~straight], smooth.first + at * smooth.size, shared)
            runs.append(
                _Run(axes, block=block, smooths=names[at : at + shared].repeat((~straight).sum()))
            )
        return line, runs

    def _random(self, term: RandomTerm, information: float) -> _Run:
        grid = term.grid
        if grid.shape[1] == 1 and term.pieces[0].product is None:
            return _Run(
                grid.ravel(),
                block=partial(_penalty_block, term, np.ones((1, len(grid))), information, 1),
            )
        # Slopes are standardised, lest one that lies far from zero mimic the intercept.
        mixing = standardising(term, self.rows)
        entries = (
            np.tile(mixing.T.ravel(), len(grid)),
            np.tile(grid, len(mixing)).ravel(),
            np.arange(0, grid.size * len(mixing) + 1, len(mixing)),
        )
        basis = scipy.sparse.csc_array(entries, (self.rows.terms.width, grid.size))
        return _Run(
            basis,
            block=lambda places: CovarianceBlock(
                places.reshape(-1, len(mixing)), np.eye(len(mixing)) / information, term, mixing
            ),
        )


class _Axes(NamedTuple):
    """Axes under one stated prior."""

    basis: "Sparse | Index"
    sd: Array
    """Of each axis's column over the rows."""
    halves: float
    number_sd: float = 1.0


def standardising(term: RandomTerm, rows: TrainingDesign) -> Array:
    """effects × axes, on which a group's effects have like sizes and are unrelated to the first."""
    columns = term.grid.T
    mean = rows.scales.mean[columns].sum(axis=1)
    squares = (
        rows.scales.sd[columns] ** 2 + rows.terms.intercept * rows.scales.mean[columns] ** 2
    ).sum(axis=1)
    mixing = np.eye(len(mean))
    if term.effects[0] == "Intercept":
        mixing[0, 1:], squares[1:] = -mean[1:], squares[1:] - mean[1:] ** 2
    return mixing / np.sqrt(np.where(squares > 0, squares, 1))


def _has_axes(piece: Piece, pooled: bool) -> bool:
    """Whether a prior on its own coefficients would favour some level, or some origin."""
    if len(piece.parts) > 1:
        return True
    return any(not piece.is_flag and (pooled or len(c.factor.states) > 2) for c in piece.coded)


def _penalty_block(
    owner: RandomTerm | None, matrices: Array, unit: float, start: float, places: Index
) -> PenaltyBlock:
    strengths = np.full(len(matrices), start * unit)
    return PenaltyBlock(
        places.reshape(-1, 1), np.tile(matrices, len(places)), strengths, unit, owner
    )


def _selection(columns: Index, width: int) -> Sparse:
    parts = np.ones(len(columns)), columns, np.arange(len(columns) + 1)
    return scipy.sparse.csc_array(parts, (width, len(columns)))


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
