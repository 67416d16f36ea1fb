"""Decisions about an amount: the quantile that balances falling short against overshooting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import roots_legendre

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.decision.cases import Cases
from likelier.decision.cost_expression import Cost, UsedColumns, read_cost
from likelier.decision.loss import AsymmetricLoss
from likelier.decision.transformed import Transformed
from likelier.distributions.base import Distribution
from likelier.errors import DataError

_MOST_COUNTS = 128
"""A count's cdf is summed exactly over this many steps, and a wider one by the midpoint rule."""
_NODES = 32
"""Of the Gauss-Legendre rule that integrates a continuous cdf."""
_NEGLIGIBLE = 1e-8
"""The share of a tail's probability that the integral leaves out."""
_FARTHEST = 1e6
"""A tail is followed to at most this multiple of its median's distance. Any further would leave too
few nodes near the amount, where most of the area is."""


@dataclass(frozen=True, eq=False)
class QuantileRule:
    under: Cost
    over: Cost

    @classmethod
    def read(cls, loss: AsymmetricLoss) -> Self:
        costs = read_cost(loss.under, "`under`"), read_cost(loss.over, "`over`")
        if any(isinstance(cost, float) and not 0 < cost < np.inf for cost in costs):
            raise DataError(
                f"Both costs of {loss} must be positive and finite, or no amount is best."
            )
        return cls(*costs)

    @cached_property
    def used(self) -> UsedColumns:
        return UsedColumns.of([self.under, self.over])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.used.names

    def rates(self, cases: Cases) -> tuple[Array, Array]:
        under, over = (
            self.used.values(cost, cases.block, finite=True) for cost in (self.under, self.over)
        )
        for name, rate in (("under", under), ("over", over)):
            cases.block.refuse(
                rate <= 0, rate, name, "a cost must be positive. Correct its columns."
            )
        return under, over

    def amounts(self, cases: Cases) -> Array:
        under, over = self.rates(cases)
        amounts = cases.belief.quantile(under / (under + over))
        if isinstance(cases.belief, Transformed) and not np.isfinite(amounts).all():
            target = cases.belief.transform.expression
            raise DataError(
                f"In {cases.block.where(int(np.isfinite(amounts).argmin()))}, the best value of "
                f"{target.text!r} is one that no finite {target.columns[0]!r} of the expected sign "
                "gives. Check the row, or model a log."
            )
        return amounts

    def cost(self, cases: Cases, amounts: Array) -> Array:
        under, over = self.rates(cases)
        short = cases.block.target - amounts
        return np.maximum(under * short, -over * short)

    def expected(self, cases: Cases, amounts: Array) -> tuple[Array, Array]:
        """The expected cost of the best amounts, and the outcome's mean."""
        under, over = self.rates(cases)
        short, left = _expected_gaps(cases.belief, amounts, under / (under + over))
        return under * short + over * left, amounts + short - left

    def expected_at(self, cases: Cases, amounts: Array) -> Array:
        """The expected cost of any amounts."""
        (under, over), share = self.rates(cases), cases.belief.cdf(amounts).clip(1e-12, 1 - 1e-12)
        short, left = _expected_gaps(cases.belief, amounts, share)
        return under * short + over * left

    def require_costs(self, block: Block) -> None:
        self.rates(Cases(block, None))


def _expected_gaps(
    outcome: Distribution | Transformed, amounts: Array, share: Array
) -> tuple[Array, Array]:
    """The means of max(y - amount, 0) and max(amount - y, 0), at the quantile `share`."""
    if not isinstance(outcome, Transformed):
        area = _area_in_steps if outcome.discrete else _area
        left = area(outcome.cdf, outcome.quantile, amounts, share)
        return outcome.mean() - amounts + left, left
    transform, modelled = outcome.transform, outcome.modelled
    if transform.linear:
        share = share if transform.rising else 1 - share
        gaps = _expected_gaps(modelled, modelled.quantile(share), share)
        unit = np.ptp(transform.undo(np.array([0.0, 1.0])))
        short, left = gaps if transform.rising else gaps[::-1]
        return unit * short, unit * left
    # The upper tail of y is the lower tail of -y.
    short = _area(
        lambda y: 1 - outcome.cdf(-y), lambda q: -outcome.quantile(1 - q), -amounts, 1 - share
    )
    return short, _area(outcome.cdf, outcome.quantile, amounts, share)


Curve = Callable[[Array], Array]


def _area_in_steps(cdf: Curve, quantile: Curve, amounts: Array, share: Array) -> Array:
    """The area under a count's cdf, up to the amount."""
    span = amounts - quantile(_NEGLIGIBLE * share)
    steps = np.clip(span, 1, _MOST_COUNTS)
    taken = np.arange(steps.max())[:, None]
    heights = cdf(np.floor(amounts - (taken + 0.5) * span / steps))
    return (heights * (taken < steps)).sum(axis=0) * span / steps


def _area(cdf: Curve, quantile: Curve, amounts: Array, share: Array) -> Array:
    """The area under the cdf, up to the amount. Nodes thin out with distance, for heavy tails."""
    span, near = (amounts - quantile(part * share) for part in (_NEGLIGIBLE, 0.5))
    endless = np.isinf(near)
    # If the tail's median is the amount itself, the nodes are scaled to the whole span instead.
    near = np.where((near > 0) & ~endless, near, np.clip(span, 1e-300, 1e100) / 100)
    (nodes, weights), reach = roots_legendre(_NODES), np.arcsinh(np.minimum(span / near, _FARTHEST))
    z = (nodes[:, None] + 1) / 2 * reach
    heights = np.nan_to_num(cdf(amounts - near * np.sinh(z))) * np.cosh(z)
    # Some tails have no mean, such as that of exp(Student's t), because of outcomes far beyond any
    # data. Such a tail is cut where it adds least, before it starts to grow.
    counted = np.arange(len(nodes))[:, None] <= heights.argmin(axis=0)
    return np.where(endless, np.inf, weights @ (heights * counted) * near * reach / 2)
