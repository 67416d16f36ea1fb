"""A linear model's training rows as designs, with what the first passes learnt of them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Matrix, Sparse
from likelier.data.block import Block
from likelier.data.training import LARGEST_SCALE, Training
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.linear import rank
from likelier.linear.scales import Extremes, Scales
from likelier.linear.squares import GramRows, Reduced
from likelier.optimize.curvature import MOST_DENSE
from likelier.optimize.triangles import invert
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.target import NullModel, TargetSummary
from likelier.terms.design import Design, SparseGram
from likelier.terms.term import Predictor
from likelier.terms.terms import Terms

_WILD = 1e11
"""The distance from a column's middle, in interquartile ranges, at which centring blurs it."""
_NOTABLE_INFLATION = 1e5
"""A variance inflation that would cost a Gram matrix five digits."""
_NEXT_TO_NOTHING = 1e-100
"""Stands for an exposure of zero, so that scores stay finite."""


def where_exposed(design: Design, mean: Array) -> Array:
    """The mean, which is exactly zero in a row that has no exposure."""
    return mean * (design.roles["exposure"] > 0) if "exposure" in design.roles else mean


def log_exposure(roles: dict[str, Array]) -> Array:
    return np.log(np.where(roles["exposure"] > 0, roles["exposure"], _NEXT_TO_NOTHING))


def outcome_design(terms: Terms, outcome: Outcome, block: Block) -> Design:
    return _for_outcome(terms, outcome, terms.design(block))


def _for_outcome(terms: Terms, outcome: Outcome, design: Design) -> Design:
    """The design, with exposure moved into the offset, and trials and precision into the weight."""
    roles = dict(design.roles)
    if "y" in roles:
        outcome.check_target(design, terms.schema.title("y"))
    if "exposure" in roles:
        roles["offset"] = log_exposure(roles) + roles.get("offset", 0.0)
    if "trials" in roles and "y" in roles:
        roles["y"] = roles["y"] / roles["trials"]
    further = outcome.precision_score if "precision_weight" in roles else None
    if "trials" in roles or ("precision_weight" in roles and further is None):
        precision = roles.get("trials", 1) * roles.get("precision_weight", 1)
        roles["fit_weight"] = design.weight * precision
    if outcome.outputs > 1 and ("offset" in roles or further):
        offsets = np.zeros((outcome.outputs, len(design)))
        offsets[0] = roles.get("offset", 0.0)
        if further:
            offsets[further] = -np.log(np.maximum(roles["precision_weight"], _NEXT_TO_NOTHING))
        roles["offset"] = offsets.T
    elif len(roles) == len(design.roles) and "exposure" not in roles:
        return design
    return replace(design, roles=roles)


@dataclass(frozen=True, eq=False)
class TrainingDesign:
    designs: Source[Design]
    terms: Terms
    target: TargetSummary
    reduced: Reduced | None = None
    """For least squares: all that it needs of the rows, and of any earlier batches."""
    is_whole: bool = True
    """False where the designs are only the latest batch."""
    is_sparse: bool = False
    """Whether Gram matrices are too wide to form in full."""
    levels: tuple[Index, ...] = ()
    """If so: each design column's level, or -1, of the categories that a Hessian eliminates."""
    unmixing: "Sparse | None" = None
    """If the designs' numbers were mixed: this turns their coefficients into the terms' own."""
    unmerged: Source[Design] | None = None
    """Every row, with its numbers unmixed, if `designs` has one for each set of equal rows."""

    @classmethod
    def of(cls, training: Training, terms: Terms, outcome: Outcome) -> Self:
        designs = training.blocks.derive(partial(outcome_design, terms, outcome))
        if outcome.is_least_squares and terms.formula and terms.formula.smooths:
            # One pass needs these large designs, and fresh memory for each costs more than it.
            targets = training.blocks.derive(terms.intercept_design)
            targets = targets.derive(partial(_for_outcome, terms, outcome))
        else:
            targets = designs = designs.cached()
        if not outcome.has_amounts and "sample_weight" not in training.schema.roles:
            return cls(designs, terms, TargetSummary(training.n_rows, *[training.weight] * 2))
        target = targets.reduce(TargetSummary.of)
        if not 1 / LARGEST_SCALE <= (max(-target.low, target.high) or 1) <= LARGEST_SCALE:
            raise DataError(
                f"The target {terms.schema.title('y')!r} has values beyond 1e100 or all within "
                "1e-100 of zero, whose squares cannot be computed. Rescale it."
            )
        return cls(designs, terms, target)

    def null_model(self, outcome: Outcome) -> NullModel:
        try:
            return outcome.started(outcome.null_model(self.target), self.designs)
        except DataError as error:
            raise DataError(f"The target {self.terms.schema.title('y')!r} {error}") from None

    def gram_of(self, design: Design) -> Array | SparseGram:
        weights = design.fit_weight[None]
        return (design.sparse_grams(weights) if self.is_sparse else design.grams(weights))[0]

    @cached_property
    def gram(self) -> Matrix:
        if isinstance(self.reduced, GramRows):
            return self.reduced.gram
        gram = self.designs.reduce(self.gram_of)
        return gram if isinstance(gram, np.ndarray) else gram.matrix()

    def with_levels(self, levels: tuple[Index, ...]) -> Self:
        staged = replace(self, levels=levels)
        staged.__dict__.update(gram=self.gram)
        return staged

    def decorrelated(self) -> Self:
        """With numbers that are nearly collinear, as raw powers are, replaced by their residuals.

        A fit that cannot afford QR factors of its whole design then loses no digits to them.
        """
        count, columns = self.terms.n_dense, self.candidates
        columns, centre = np.sort(columns[(columns > 0) & (columns <= count)]), self.terms.centre
        if not 1 < len(columns) <= MOST_DENSE or self.terms.others:
            return self
        numbers = self.designs.derive(lambda design: replace(design, sparse=None, runs=0))
        info = rank.of_columns(numbers, columns, centre)
        if info.inflation <= _NOTABLE_INFLATION:
            return self
        root, mixing = info.root[:, info.kept], np.eye(count)
        mixing[np.ix_(*[columns[info.kept] - 1] * 2)] = invert(root) * root.diagonal()

        def mixed(design: Design) -> Design:
            return replace(
                design, dense=(design.dense - design.centre) @ mixing, centre=np.zeros(count)
            )

        parts = [[[1.0]], mixing, scipy.sparse.eye_array(self.terms.width - count - 1)]
        return replace(
            self,
            designs=self.designs.derive(mixed).cached(),
            unmixing=scipy.sparse.csr_array(scipy.sparse.block_diag(parts)),
        )

    @cached_property
    def candidates(self) -> Index:
        """The columns worth estimating, in the user's order: a constant adds nothing."""
        return self.candidates_of(None)

    def candidates_of(self, predictor: Predictor | None) -> Index:
        terms = self.terms
        columns = terms.columns if predictor is None else predictor.columns
        varies = terms.spread.scatter[: terms.n_numbers] > 0
        if not terms.intercept:
            varies |= terms.spread.mean[: terms.n_numbers] != 0
        wanted = terms.by_column(varies.astype(float), 1.0) > 0
        wanted[0] = terms.intercept if predictor is None else predictor.intercept
        if not (len(candidates := columns[wanted[columns]]) or terms.is_penalised):
            raise DataError("The model has nothing to estimate. Give it a term, or an intercept.")
        return candidates

    @property
    def visited(self) -> int:
        """The rows that a pass works on."""
        return self.designs.n_rows if self.unmerged else self.target.rows

    @property
    def has_too_few_rows(self) -> bool:
        return max(self.target.rows, self.target.repeats) < len(self.candidates)

    @cached_property
    def scales(self) -> Scales:
        terms, spread = self.terms, self.terms.spread
        if self.reduced:
            return self.reduced.scales(terms.intercept)
        if self.is_sparse or terms.is_penalised:
            return Scales.from_gram(self.gram, terms.intercept)
        unchanged = terms.width == 1 + terms.n_numbers and self.target.weight == self.target.repeats
        if unchanged and terms.intercept and self.unmixing is None and not spread.absent.any():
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
        terms, doubted = self.terms, np.flatnonzero(involved[1 : 1 + self.terms.n_dense])
        if not (len(doubted) and (sample := self.designs.sample(4096))):
            return
        quartiles = np.quantile(sample.dense[:, doubted], [0.25, 0.5, 0.75], axis=0)
        for j, (low, middle, high) in zip(doubted.tolist(), quartiles.T):
            reach = _WILD * (high - low) if high > low else np.inf
            if self.extremes.high[j] - self.extremes.low[j] > 2 * reach:
                (name,) = terms.names_of(np.array([j + 1]))
                self.designs.reduce(partial(_refuse_wild, name, j, middle, reach))


def _refuse_wild(name: str, j: int, middle: float, reach: float, design: Design) -> None:
    problem = (
        "its other values differ too little to be told apart beside that one. Correct it, leave "
        "it empty if it stands for a missing value, or take logs."
    )
    design.refuse(np.abs(design.dense[:, j] - middle) > reach, design.dense[:, j], name, problem)
