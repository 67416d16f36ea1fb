"""A linear model's training rows, with what the first pass learnt of their target."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.linear.design import Design
from likelier.data.linear.terms import Terms
from likelier.data.training import Training
from likelier.engine.source import Source
from likelier.errors import DataError, SeparationError, listing
from likelier.solvers.linear.scales import Extremes, Scales

_WILD = 1e11
"""The distance from a column's middle, in interquartile ranges."""


class Target(NamedTuple):
    """Sums are weighted as the loss is."""

    rows: int
    repeats: float
    """The rows, counted by `sample_weight`."""
    weight: float
    total: float
    offset: float
    log_precision: float
    low: float
    high: float
    lightest: float

    @classmethod
    def of(cls, design: Design) -> Self:
        y, w, roles = design.target, design.fit_weight, design.roles
        weighted = "fit_weight" in roles or "sample_weight" in roles
        return cls(
            len(design),
            float(design.weight.sum() if "sample_weight" in roles else len(design)),
            float(w.sum() if weighted else len(design)),
            float(y @ w),
            float(roles["offset"] @ w) if "offset" in roles else 0.0,
            float(design.weight @ np.log(w / design.weight)) if "fit_weight" in roles else 0.0,
            float(y.min()),
            float(y.max()),
            float(w.min()) if weighted else 1.0,
        )

    @classmethod
    def of_classes(cls, designs: Source[Design], training: Training) -> Self:
        """Without weights this needs no pass, since class codes have no sum worth knowing."""
        if "sample_weight" in training.schema.roles:
            return designs.reduce(cls.of)
        return cls(training.n_rows, training.weight, training.weight, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0)

    def merge(self, other: "Target") -> "Target":
        sums = (a + b for a, b in zip(self[:6], other[:6]))
        ends = (
            min(self.low, other.low),
            max(self.high, other.high),
            min(self.lightest, other.lightest),
        )
        return Target._make([*sums, *ends])

    @property
    def mean(self) -> float:
        return self.total / self.weight


@dataclass(frozen=True, eq=False)
class Task:
    designs: Source[Design]
    terms: Terms
    target: Target

    @cached_property
    def candidates(self) -> Mask:
        """The terms worth estimating: a constant adds nothing to an intercept."""
        terms = self.terms
        numbers = terms.spread.scatter[: terms.n_numbers] > 0
        if not terms.intercept:
            numbers |= terms.spread.mean[: terms.n_numbers] != 0
        candidates = terms.in_term_order(numbers, 1.0) > 0
        candidates[0] = terms.intercept
        if not candidates.any():
            raise DataError("The model has nothing to estimate. Give it a term, or an intercept.")
        return candidates

    @cached_property
    def scales(self) -> Scales:
        terms, spread = self.terms, self.terms.spread
        unchanged = terms.width == 1 + terms.n_numbers and self.target.weight == self.target.repeats
        if unchanged and terms.intercept and not spread.absent.any():
            return Scales(
                terms.in_term_order(spread.mean, 1) - terms.centre,
                terms.in_term_order(spread.sd, 0),
            )
        return Scales.of(self.designs, terms)

    @cached_property
    def extremes(self) -> Extremes:
        return self.designs.reduce(lambda design: Extremes.of(design, self.terms))

    def require_resolvable(self, involved: Mask) -> None:
        """Centring on a wild value rounds the rest of its column to one: a false separation."""
        terms = self.terms
        if not (terms.n_dense and (sample := self.designs.sample(4096))):
            return
        low, middle, high = np.quantile(sample.dense, [0.25, 0.5, 0.75], axis=0)
        reach = np.where(high > low, _WILD * (high - low), np.inf)
        for at in np.flatnonzero(involved & (terms.columns > 0) & (terms.columns <= terms.n_dense)):
            j = terms.columns[at] - 1
            if self.extremes.high[j] - self.extremes.low[j] > 2 * reach[j]:
                self.designs.reduce(
                    partial(_refuse_wild, terms.names[at - 1], j, middle[j], reach[j])
                )

    @cached_property
    def weak_ridge(self) -> Array:
        return self.scales.weak_ridge(self.terms, self.extremes)

    @cached_property
    def extent(self) -> Array:
        """A bound on each term's size in any row, which costs no pass. It may be infinite."""
        terms, spread = self.terms, self.terms.spread
        count = terms.n_numbers
        raw = np.sqrt(spread.scatter[:count] / min(self.target.lightest, 1)) + np.abs(
            spread.mean[:count]
        )
        extent = terms.in_term_order(raw, np.inf) - np.abs(terms.centre)
        extent[0] = 1
        return np.where(terms.indicators, 1.0, extent)


def _refuse_wild(name: str, j: int, middle: float, reach: float, design: Design) -> None:
    problem = (
        "its other values differ too little to be told apart beside that one. Correct it, leave "
        "it empty if it stands for a missing value, or take logs."
    )
    design.refuse(np.abs(design.dense[:, j] - middle) > reach, design.dense[:, j], name, problem)


def has_too_few_rows(target: Target, candidates: Mask) -> bool:
    return bool(max(target.rows, target.repeats) < candidates.sum())


TOO_FEW_ROWS = "there are more terms than rows"


def refuse_without_prior(terms: Terms, involved: Mask, why: str) -> SeparationError:
    names = [name for name, chosen in zip(terms.names, involved[1:]) if chosen]
    return SeparationError(
        f"No finite estimate exists for {listing(names)}: {why}. Use prior='auto', or another."
    )
