"""Decisions about an amount: the quantile that balances falling short against overshooting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import roots_legendre

from likelier.arrays import Array
from likelier.decision.cases import Cases
from likelier.decision.loss import AsymmetricLoss, Cost, columns_of, costs_on, read_cost
from likelier.distributions.base import Distribution
from likelier.errors import DataError

_MOST_COUNTS = 128


@dataclass(frozen=True, eq=False)
class QuantileRule:
    under: Cost
    over: Cost

    @classmethod
    def read(cls, loss: AsymmetricLoss) -> Self:
        costs = read_cost(loss.under, "`under`"), read_cost(loss.over, "`over`")
        if any(isinstance(cost, float) and cost <= 0 for cost in costs):
            raise DataError(f"Both costs of {loss} must be positive, or no amount is best.")
        return cls(*costs)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return columns_of([self.under, self.over])

    def rates(self, cases: Cases) -> tuple[Array, Array]:
        under, over = (
            costs_on(cost, cases.block, self.columns) for cost in (self.under, self.over)
        )
        for name, rate in (("under", under), ("over", over)):
            cases.block.refuse(
                rate <= 0, rate, name, "a cost must be positive. Correct its columns."
            )
        return under, over

    def amounts(self, cases: Cases) -> Array:
        under, over = self.rates(cases)
        return cases.belief.quantile(under / (under + over))

    def cost(self, cases: Cases, amounts: Array) -> Array:
        under, over = self.rates(cases)
        short = cases.block.target - amounts
        return np.maximum(under * short, -over * short)

    def risk(self, cases: Cases, amounts: Array) -> Array:
        (under, over), outcome = self.rates(cases), cases.belief
        left = _expected_surplus(outcome, amounts, under / (under + over))
        return under * (outcome.mean() - amounts) + (under + over) * left


def _expected_surplus(outcome: Distribution, amounts: Array, share: Array) -> Array:
    """The mean of max(amount - y, 0), which is the area under the cdf up to the amount."""
    span = amounts - outcome.quantile(1e-8 * share)
    if outcome.discrete:
        steps = np.clip(span, 1, _MOST_COUNTS)
        taken = np.arange(steps.max())[:, None]
        heights = outcome.cdf(np.floor(amounts - (taken + 0.5) * span / steps))
        return (heights * (taken < steps)).sum(axis=0) * span / steps
    # Nodes thin out with distance, as a heavy tail needs.
    near = np.maximum(amounts - outcome.quantile(share / 2), 1e-300)
    (nodes, weights), reach = roots_legendre(32), np.arcsinh(span / near)
    z = (nodes[:, None] + 1) / 2 * reach
    return weights @ (outcome.cdf(amounts - near * np.sinh(z)) * np.cosh(z)) * near * reach / 2
