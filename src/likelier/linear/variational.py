"""The normal distribution that is nearest to a skewed posterior (Opper and Archambeau, 2009).

Laplace's approximation is centred on the mode, so under separation it puts mass where the
likelihood rules it out. This one minimises the divergence, and needs no random numbers.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array
from likelier.distributions.quadrature import score_clouds
from likelier.engine.local import LocalSource
from likelier.engine.merge import merge_summaries
from likelier.linear.coordinates import DesignSums
from likelier.linear.covariance import covariance_of
from likelier.linear.objective import RowLoss
from likelier.linear.penalty import Penalty
from likelier.linear.thinning import thinned
from likelier.linear.warm_start import cut_up
from likelier.optimize.arrowhead import added
from likelier.optimize.curvature import Curvature, Hessian, factorise
from likelier.optimize.newton import Quadratic
from likelier.outcomes.outcome import Derivatives, Information, output_pairs
from likelier.terms.design import Design

_HESSIANS_A_PASS = 5
"""The cost of a pass that also finds each score's variance, and averages over it."""
_VAGUE_SD = 0.7
"""A row whose score has a smaller sd is well described by one expansion about the mode."""
_MOST_VAGUE_CELLS = 2**20
"""In the other rows, which are held in memory."""
_HOPELESS = 1e3
"""The divergence for each coefficient of a start that is too wide, as for a mean of exp(score)."""
_MISSED = 0.1
"""The divergence for each coefficient that all the rows may add to that of a thinned table."""


class _Normal(NamedTuple):
    mean: Array
    precision: Hessian
    curvature: Curvature
    divergence: float
    gradient: Array
    target: Hessian
    """The precision that would be a fixed point."""


def nearest_normal(
    loss: RowLoss, penalty: Penalty, mode: Array, hessian: Hessian, dispersion: float
) -> tuple[Array, Curvature]:
    """The mean, and the precision at dispersion 1."""
    if few := _vague_rows_search(loss, penalty, mode, hessian, dispersion):
        best = few.from_mode(mode, hessian)
    else:
        fewer = thinned(loss, mode, dispersion)
        rough = fewer and _Search.of(fewer, penalty, dispersion).from_mode(mode, hessian)
        search = _Search.of(loss, penalty, dispersion)
        best = (rough and search.from_rough(rough)) or search.from_mode(mode, hessian)
    return (best.mean, best.curvature) if best else (mode, factorise(hessian))


class _Expansion(NamedTuple):
    """The average loss of some rows, as a quadratic about the mode."""

    mode: Array
    at_mode: Quadratic

    def at(self, mean: Array, covariance: Array) -> Quadratic:
        """Its loss leaves out a constant."""
        _, gradient, hessian = self.at_mode
        assert isinstance(hessian, np.ndarray)
        pull = hessian @ (step := mean - self.mode)
        loss = (gradient + pull / 2) @ step + np.vdot(hessian, covariance) / 2
        return Quadratic(float(loss), gradient + pull, hessian)


class _Search(NamedTuple):
    loss: RowLoss
    penalty: Penalty
    dispersion: float
    others: _Expansion | None = None
    """Stands for any rows that `loss` leaves out."""

    @classmethod
    def of(cls, loss: RowLoss, penalty: Penalty, dispersion: float) -> Self:
        work = _HESSIANS_A_PASS * loss.designs.n_rows * float(loss.coordinates.size) ** 2
        return cls(replace(loss, designs=cut_up(loss.designs, work)), penalty, dispersion)

    def assess(self, mean: Array, precision: Hessian) -> _Normal:
        loss, penalty, dispersion, others = self
        curvature, slope = factorise(precision), penalty.gradient(mean)
        found = _average(loss, mean, curvature, dispersion)
        if others and (inverse := curvature.inverse) is not None:
            found = merge_summaries(found, others.at(mean, dispersion * inverse))
        average, gradient, information = found
        assert information is not None
        divergence = (average + slope @ mean / 2) / dispersion
        divergence += (penalty.trace(curvature) + curvature.log_determinant) / 2
        target = penalty.added_to(information)
        return _Normal(mean, precision, curvature, float(divergence), gradient + slope, target)

    def from_mode(self, mode: Array, hessian: Hessian) -> _Normal | None:
        level = (
            self.loss(mode, Information.NONE).loss + self.penalty.value(mode)
        ) / self.dispersion
        level += factorise(hessian).log_determinant / 2 + _HOPELESS * len(mode)
        for narrowing in 4.0 ** np.arange(10):
            best = self.assess(mode, narrowing * hessian)
            if best.divergence < level and np.isfinite(best.target.trace()):
                break
        else:
            return None
        # Where every direction separates, the mass lies about twice as far out as the mode.
        if (outer := self.assess(2 * mode, narrowing * hessian)).divergence < best.divergence:
            return self.descend(outer, 0.3)
        return self.descend(best, 1.0)

    def from_rough(self, rough: _Normal) -> _Normal | None:
        """From the answer for fewer rows, unless the others show that it missed something."""
        start = self.assess(rough.mean, rough.precision)
        close = start.divergence < rough.divergence + _MISSED * len(rough.mean)
        return self.descend(start, 0.1) if close and np.isfinite(start.target.trace()) else None

    def descend(self, best: _Normal, rate: float) -> _Normal:
        # In many dimensions, the averages' own error hides a smaller gain.
        negligible = 1e-3 * len(best.mean) * max(len(best.mean) / 50, 1)
        for _ in range(60):
            precision = added((1 - rate) * best.precision, rate * best.target)
            step = factorise(precision).solve(best.gradient)
            trial = self.assess(best.mean - rate * step, precision)
            gain = best.divergence - trial.divergence
            if gain > 0:
                best = trial
            if abs(gain) < negligible * rate or rate < 0.02:
                break
            rate = min(1.0, 1.25 * rate) if gain > 0 else rate / 2
        # Predictions depend most on the mean suiting the covariance, which the last step changed.
        for _ in range(3):
            step = factorise(best.target).solve(best.gradient)
            if step @ best.gradient < 1e-4 * self.dispersion:
                break
            trial = self.assess(best.mean - step, best.precision)
            if not trial.divergence < best.divergence:
                break
            best = trial
        return best


class _SortedRows(NamedTuple):
    sure: DesignSums
    """Averaged over Laplace's approximation."""
    n_sure: int
    n_vague: int
    vague: list[Design]
    """Empty once they are too many to hold."""

    def merge(self, other: "_SortedRows") -> "_SortedRows":
        sure, n_sure, n_vague, vague = merge_summaries(tuple(self), tuple(other))
        fits = n_vague * sure.gradient.shape[-1] <= _MOST_VAGUE_CELLS
        return _SortedRows(sure, n_sure, n_vague, vague if fits else [])


def _vague_rows_search(
    loss: RowLoss, penalty: Penalty, mode: Array, hessian: Hessian, dispersion: float
) -> _Search | None:
    """A search that revisits only the rows whose scores are vague, if those are the fewer.

    Separation by a rare level leaves most scores as sure as they would be without it.
    """
    if not isinstance(hessian, np.ndarray):
        return None
    coef = loss.coordinates.coef(mode)
    covariance = covariance_of(factorise(hessian), loss.coordinates)

    def sort(design: Design) -> _SortedRows:
        spread = dispersion * covariance.of_scores(design)
        is_sure = np.einsum("ikk->ik", spread).max(axis=1) < _VAGUE_SD**2
        weighted = replace(
            design, roles={**design.roles, "fit_weight": design.fit_weight * is_sure}
        )
        sums = _averaged_sums(loss, coef, weighted, spread * is_sure[:, None, None])
        vague = design.take(np.flatnonzero(~is_sure))
        return _SortedRows(sums, len(design) - len(vague), len(vague), [vague])

    with np.errstate(all="ignore"):
        rows = loss.designs.reduce(sort)
    if not (rows.vague and rows.n_vague < rows.n_sure):
        return None
    few = replace(loss, designs=LocalSource.over([Design.join(rows.vague)]))
    others = _Expansion(mode, loss.coordinates.quadratic(rows.sure))
    return _Search.of(few, penalty, dispersion)._replace(others=others)


def _average(loss: RowLoss, mean: Array, curvature: Curvature, dispersion: float) -> Quadratic:
    """The loss and its derivatives, averaged over normal coefficients."""
    coef, covariance = loss.coordinates.coef(mean), covariance_of(curvature, loss.coordinates)

    def summarize(design: Design) -> DesignSums:
        return _averaged_sums(loss, coef, design, dispersion * covariance.of_scores(design))

    with np.errstate(all="ignore"):
        return loss.coordinates.quadratic(loss.designs.reduce(summarize))


def _averaged_sums(loss: RowLoss, coef: Array, design: Design, spread: Array) -> DesignSums:
    m = len(coef)
    averages = np.empty((1 + m + len(output_pairs(m)[0]), len(design)))
    for rows, scores, weights in score_clouds(design.offset_scores(coef), spread, rough=True):
        terms = loss.likelihood.mean_derivatives(design.target[rows], scores, weights)
        averages[0, rows], averages[1 : 1 + m, rows], averages[1 + m :, rows] = terms
    return loss.add_up(design, Derivatives(averages[0], averages[1 : 1 + m], averages[1 + m :]))
