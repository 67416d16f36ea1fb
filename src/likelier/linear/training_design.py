"""A linear model's training rows as designs, with what the first passes learnt of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.training import LARGEST_SCALE, Training
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.linear.scales import Extremes, Scales
from likelier.linear.squares import ReducedRows
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.target import NullModel, TargetSummary
from likelier.terms.design import Design
from likelier.terms.terms import Terms

_WILD = 1e11
"""The distance from a column's middle, in interquartile ranges, at which centring blurs it."""
_NEXT_TO_NOTHING = 1e-100
"""Stands for an exposure of zero, so that scores stay finite."""


def where_exposed(design: Design, mean: Array) -> Array:
    """The mean, which is exactly zero in a row that has no exposure."""
    return mean * (design.roles["exposure"] > 0) if "exposure" in design.roles else mean


def outcome_design(terms: Terms, outcome: Outcome, block: Block) -> Design:
    """The design, with exposure moved into the offset, and trials and precision into the weight."""
    design = terms.design(block)
    roles = dict(design.roles)
    if "y" in roles:
        outcome.check_target(design, terms.schema.title("y"))
    if "exposure" in roles:
        exposure = np.where(roles["exposure"] > 0, roles["exposure"], _NEXT_TO_NOTHING)
        roles["offset"] = np.log(exposure) + roles.get("offset", 0.0)
    if "trials" in roles and "y" in roles:
        roles["y"] = roles["y"] / roles["trials"]
    if "trials" in roles or "precision_weight" in roles:
        precision = roles.get("trials", 1) * roles.get("precision_weight", 1)
        roles["fit_weight"] = design.weight * precision
    if "offset" in roles and outcome.outputs > 1:
        roles["offset"] = roles["offset"][:, None] * (np.arange(outcome.outputs) == 0)
    elif len(roles) == len(design.roles):
        return design
    return replace(design, roles=roles)


@dataclass(frozen=True, eq=False)
class TrainingDesign:
    designs: Source[Design]
    terms: Terms
    target: TargetSummary
    reduced: ReducedRows | None = None
    """For least squares: all that it needs of the rows, and of any earlier batches."""
    is_whole: bool = True
    """False where the designs are only the latest batch."""

    @classmethod
    def of(cls, training: Training, terms: Terms, outcome: Outcome) -> Self:
        designs = training.blocks.derive(partial(outcome_design, terms, outcome)).cached()
        if not outcome.has_amounts and "sample_weight" not in training.schema.roles:
            return cls(designs, terms, TargetSummary(training.n_rows, *[training.weight] * 2))
        target = designs.reduce(TargetSummary.of)
        if not 1 / LARGEST_SCALE <= (max(-target.low, target.high) or 1) <= LARGEST_SCALE:
            raise DataError(
                f"The target {terms.schema.title('y')!r} has values beyond 1e100 or all within "
                "1e-100 of zero, whose squares cannot be computed. Rescale it."
            )
        return cls(designs, terms, target)

    def null_model(self, outcome: Outcome) -> NullModel:
        try:
            return outcome.null_model(self.target)
        except DataError as error:
            raise DataError(f"The target {self.terms.schema.title('y')!r} {error}") from None

    @cached_property
    def candidates(self) -> Index:
        """The columns worth estimating, in the user's order: a constant adds nothing."""
        terms = self.terms
        varies = terms.spread.scatter[: terms.n_numbers] > 0
        if not terms.intercept:
            varies |= terms.spread.mean[: terms.n_numbers] != 0
        wanted = terms.by_column(varies.astype(float), 1.0) > 0
        wanted[0] = terms.intercept
        if not len(candidates := terms.columns[wanted[terms.columns]]):
            raise DataError("The model has nothing to estimate. Give it a term, or an intercept.")
        return candidates

    @property
    def has_too_few_rows(self) -> bool:
        return max(self.target.rows, self.target.repeats) < len(self.candidates)

    @cached_property
    def scales(self) -> Scales:
        terms, spread = self.terms, self.terms.spread
        if self.reduced:
            return self.reduced.scales(terms.intercept)
        unchanged = terms.width == 1 + terms.n_numbers and self.target.weight == self.target.repeats
        if unchanged and terms.intercept and not spread.absent.any():
            return Scales(
                terms.by_column(spread.mean, 1) - terms.centre, terms.by_column(spread.sd, 0)
            )
        return Scales.of(self.designs, terms)

    @cached_property
    def extremes(self) -> Extremes:
        return self.designs.reduce(lambda design: Extremes.of(design, self.terms))

    @cached_property
    def weak_ridge(self) -> Array:
        extremes = self.reduced.extremes if self.reduced else self.extremes
        return self.scales.weak_ridge(self.terms, extremes)

    @cached_property
    def extent(self) -> Array:
        """A bound on each column's size in any row, which costs no pass. It may be infinite."""
        terms, spread, count = self.terms, self.terms.spread, self.terms.n_numbers
        raw = np.sqrt(spread.scatter / min(self.target.lightest, 1)) + np.abs(spread.mean)
        extent = terms.by_column(raw[:count], np.inf) - np.abs(terms.centre)
        extent[0] = 1
        return np.where(terms.indicators, 1.0, extent)

    def require_resolvable(self, involved: Mask) -> None:
        """Centring on a wild value rounds the rest of its column to one: a false separation."""
        terms = self.terms
        if not (terms.n_dense and (sample := self.designs.sample(4096))):
            return
        low, middle, high = np.quantile(sample.dense, [0.25, 0.5, 0.75], axis=0)
        reach = np.where(high > low, _WILD * (high - low), np.inf)
        for j in np.flatnonzero(involved[1 : 1 + terms.n_dense]).tolist():
            if self.extremes.high[j] - self.extremes.low[j] > 2 * reach[j]:
                (name,) = terms.names_of(np.array([j + 1]))
                self.designs.reduce(partial(_refuse_wild, name, j, middle[j], reach[j]))


def _refuse_wild(name: str, j: int, middle: float, reach: float, design: Design) -> None:
    problem = (
        "its other values differ too little to be told apart beside that one. Correct it, leave "
        "it empty if it stands for a missing value, or take logs."
    )
    design.refuse(np.abs(design.dense[:, j] - middle) > reach, design.dense[:, j], name, problem)
