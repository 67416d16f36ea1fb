"""The mode of several scores' coefficients together, and the variances that it then suggests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from likelier.arrays import Array
from likelier.auto.draft import Draft, reweigh
from likelier.auto.passes import LossSums, Passes, Pooling
from likelier.auto.term_variances import level_variance
from likelier.optimize.curvature import BlockDiagonal, DenseCurvature, Hessian
from likelier.optimize.newton import Quadratic, Status, newton
from likelier.optimize.triangles import damped_cholesky

_LEAST_DISPERSION = 1e-10
_TOLERANCE = 1e-4
"""In log likelihood a row, which is far less than a sample of any size can tell."""
_LOOSEST = 100.0
"""In all. On millions of rows, more could hide a rare level that is far from its place."""
_MOST_STEPS = 8
_MOST_EXPANSIONS = 3
_SEPARATED = 0.7
"""As classes come apart, the rows lose curvature, and a normal approximation understates what a
term gains. Once all of it is lost, gains are raised by this share."""
_SHARING = 1.5
"""Fitted apart, two rival classes each seem to have half an effect, and many rivals all of it."""
_LENIENCY = 0.7
"""The share of its handicap that a rule keeps once it is in, where the likelihood is not normal.
Its curvature at the mode then understates what the rule gains."""


@dataclass(eq=False)
class JointMode:
    """It is also the objective that Newton's method is given."""

    drafts: Sequence[Draft]
    passes: Passes
    pooling: Pooling
    rows: float
    dispersion: float = 1.0
    estimates_dispersion: bool = False
    lasso = None
    sums: LossSums = field(init=False)
    """At the coefficients."""
    hessian: BlockDiagonal = field(init=False)
    """With the prior, as the last search for the mode had it."""
    _summed_at: Array | None = None
    _first_information: float = 0.0

    @property
    def parts(self) -> list[Array]:
        return [d.coef for d in self.drafts] + [d.level_effects for d in self.drafts]

    @property
    def edf(self) -> float:
        return sum(draft.edf for draft in self.drafts)

    @property
    def information(self) -> Array:
        """Of all the rows, about each score."""
        return self.sums.information / self.dispersion

    @property
    def overlap(self) -> float:
        """The share of the rows' first curvature that is left. It is 0 once classes are apart."""
        return min(float(self.information.sum()) / self._first_information, 1.0)

    @property
    def expected_loss(self) -> float:
        """Of as many new rows, less a constant, by generalised cross-validation or by AIC."""
        if not self.estimates_dispersion:
            return self.sums.loss + self.edf
        left = max(1 - self.edf / self.rows, 1 / self.rows)
        return self.rows / 2 * float(np.log(max(self.sums.loss, 1e-300) / left**2))

    def _split(self, point: Array) -> list[Array]:
        return np.split(point, np.cumsum([len(part) for part in self.parts])[:-1])

    def root(self, output: int) -> Array:
        """Lower triangular. Its rows sum, as outer products, to the covariance of one score's
        coefficients, given the other scores."""
        if len(curvatures := self.hessian.curvatures) == len(self.drafts):
            return curvatures[output].root
        first = sum(len(draft.coef) for draft in self.drafts[:output])
        own = slice(first, first + len(self.drafts[output].coef))
        return DenseCurvature(damped_cholesky(self.hessian.blocks[0][own, own])).root

    def evaluate(self) -> None:
        self.sums = self.passes.loss(self.parts)
        self._first_information = self._first_information or float(self.information.sum()) + 1e-300

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        if self._summed_at is None or not np.array_equal(point, self._summed_at):
            self._summed_at, self.sums = point, self.passes.loss(self._split(point))
        pull = self._precision * point
        loss = self.sums.loss / self.dispersion + float(pull @ point) / 2
        gradient = self.sums.gradient / self.dispersion + pull
        return Quadratic(loss, gradient, cast(Hessian, self.hessian) if hessian else None)

    def settle(self, most_growth: float = np.inf) -> None:
        """Take the rows' curvature here, find the mode, revise the variances, and find it again.

        No variance grows over `most_growth` times.
        """
        for _ in range(_MOST_EXPANSIONS):
            self.sums, curvature = self.passes.expansion(self.parts)
            self._summed_at = np.concatenate(self.parts)
            if self._solve(curvature):
                break
        self._reweigh(curvature.diagonal / self.dispersion, most_growth)
        self.estimate_dispersion()
        self._solve(curvature)
        # Later terms have since changed what was left to the earlier ones.
        roots = (each.root for each in self.hessian.curvatures)
        doubts = np.concatenate([np.einsum("ij,ij->j", root, root) for root in roots])
        for draft, own in zip(self.drafts, self._split(doubts)):
            draft.record(own)
        self.estimate_dispersion()

    def _solve(self, curvature: BlockDiagonal) -> bool:
        """Whether it found the mode. It may not, if the curvature has changed much on the way."""
        drafts, sizes = self.drafts, np.diff(self.pooling.starts)
        variances = [d.variances for d in drafts] + [
            d.level_variances.repeat(sizes) for d in drafts
        ]
        self._precision, start = 1 / np.concatenate(variances), np.concatenate(self.parts)
        self.hessian = curvature.times(1 / self.dispersion).plus(self._precision)
        found = newton(
            self,
            start,
            tolerance=lambda _: min(_TOLERANCE * self.rows, _LOOSEST),
            max_iter=_MOST_STEPS,
            hessian_cost=12,
            rounding=0.1,
            guess=cast(Hessian, self.hessian),
        )
        # The last step is negligible, and taking it would leave the sums behind.
        assert self._summed_at is not None
        parts = self._split(self._summed_at if np.isfinite(found.last.loss) else start)
        for draft, coef, effects in zip(drafts, parts, parts[len(drafts) :]):
            draft.coef, draft.level_effects = coef, effects
        return found.status is Status.CONVERGED

    def _reweigh(self, level_information: Array, most_growth: float) -> None:
        curvatures, drafts = self.hessian.curvatures, list(zip(self.drafts, self.information))
        groups = [drafts] if len(curvatures) == 1 else [[each] for each in drafts]
        sharing = 1.0 if len(groups) == 1 else _SHARING
        if not self.estimates_dispersion:
            sharing *= 1 + _SEPARATED * (1 - self.overlap)
        leniency = 1.0 if self.estimates_dispersion else _LENIENCY
        for group, curvature in zip(groups, curvatures):
            reweigh(group, curvature.inverse, sharing, leniency, most_growth)
        for draft, information in zip(self.drafts, np.split(level_information, len(drafts))):
            self._reweigh_levels(draft, information)

    def estimate_dispersion(self) -> None:
        if self.estimates_dispersion:
            left = max(self.rows - self.edf, 1.0)
            self.dispersion = max(self.sums.chi_square / left, _LEAST_DISPERSION)

    def _reweigh_levels(self, draft: Draft, information: Array) -> None:
        starts, edf = self.pooling.starts, []
        for k, own in enumerate(map(slice, starts, starts[1:])):
            variance, known = draft.level_variances[k], information[own]
            score = draft.level_effects[own] * (known + 1 / variance)
            draft.level_variances[k] = variance = level_variance(known, score, variance)
            edf.append((1 - 1 / (1 + variance * known)).sum())
        draft.level_edf = np.array(edf)
