"""What the solvers of linear classifiers share. Their coefficients are outputs × design columns.

Two classes have one output, which is positive for the second. More have one each.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.cells import read_only
from likelier.engine.source import Source
from likelier.kernels.online import Csr, UpdateRule
from likelier.linear.scales import Scales
from likelier.terms.design import Design
from likelier.terms.terms import Terms

# A sparse column that is filled in under this share of the rows has too small an sd to scale by.
_RARE = 0.05
# The floor of a normal's length, so that zero weights divide nothing by zero.
_LEAST_LENGTH = 1e-150


@dataclass(frozen=True, eq=False)
class Planes:
    """Training rows, and the coordinates in which a weight vector's length is measured."""

    designs: Source[Design]
    terms: Terms
    outputs: int
    weight: float
    rates: Array
    """One over each column's squared unit, and zero for a column that is to have no weight."""

    @classmethod
    def of(cls, designs: Source[Design], terms: Terms, weight: float, standardize: bool) -> Self:
        rates, classes = np.zeros(terms.width), len(terms.schema.classes or ())
        rates[terms.columns] = (
            _standard_rates(designs, terms)[terms.columns] if standardize else 1.0
        )
        rates[0] = terms.intercept
        return cls(designs, terms, 1 if classes == 2 else classes, weight, rates)

    @cached_property
    def sparse_mean(self) -> Array:
        """The means of the sparse columns, which are left uncentred to keep them sparse."""
        terms, mean = self.terms, np.zeros(len(self.rates))
        if terms.schema.sparse and terms.intercept:
            mean[1 : 1 + terms.n_numbers] = terms.spread.mean
        return mean

    @property
    def rule(self) -> UpdateRule:
        scaled_mean = self.sparse_mean * self.rates
        return UpdateRule(self.rates, scaled_mean[None], float(scaled_mean @ self.sparse_mean), 0.0)

    def positive_class(self, output: int) -> int:
        return 1 if self.outputs == 1 else output


def _standard_rates(designs: Source[Design], terms: Terms) -> Array:
    """A number's unit is its sd, or its root mean square without an intercept. A level's is 1."""
    spread = terms.spread
    squares = terms.by_column(spread.sd**2 + (not terms.intercept) * spread.mean**2, np.nan)
    if terms.schema.sparse:
        # By its tiny sd, a word that was seen twice would outweigh all the common ones.
        filled = designs.reduce(lambda d: d.weight @ (d.sparse != 0))[: terms.n_numbers]
        typical = (spread.sd**2 + spread.mean**2) * spread.weight / np.maximum(filled, 1e-300)
        floor = terms.by_column(typical * _RARE * (filled < _RARE * spread.weight), 0)
        squares = np.maximum(squares, floor)
    squares[terms.indicators] = 1
    if np.isnan(squares[1:]).any():
        squares = np.where(np.isnan(squares), Scales.of(designs, terms).sd ** 2, squares)
    return 1 / np.where(squares > 0, squares, np.inf)


def row_parts(design: Design) -> tuple[Array, Array, Csr | None]:
    """As the row-by-row kernels take them: all read-only, so that one compilation serves."""
    S = design.sparse
    sparse = None if S is None else (read_only(S.indptr), read_only(S.indices), read_only(S.data))
    return read_only(design.dense), read_only(design.centre), sparse


def signs_of(design: Design, positive: int) -> Array:
    return (design.class_codes == positive) * 2.0 - 1


def predicted_classes(scores: Array) -> Index | Mask:
    """The class that outputs × rows pick, after any leading axes. Ties go to the first."""
    return scores[..., 0, :] > 0 if scores.shape[-2] == 1 else scores.argmax(axis=-2)


def errors(coefs: Array, design: Design) -> Array:
    """The weight of the rows that each of some candidates gets wrong."""
    scores = design.scores(coefs.reshape(-1, design.width)).reshape(len(coefs), -1, len(design))
    return (predicted_classes(scores) != design.class_codes) @ design.weight


class MarginStats(NamedTuple):
    """The weight of the misclassified rows, and the geometric margin."""

    errors: float
    margin: float
    """The least signed distance of a row from the boundary of its class."""

    def merge(self, other: "MarginStats") -> "MarginStats":
        return MarginStats(self.errors + other.errors, min(self.margin, other.margin))

    @classmethod
    def of(cls, coef: Array, lengths: Array, design: Design) -> Self:
        """`lengths` holds the length of the boundary's normal, for each pair of classes."""
        scores, y = design.scores(coef), design.class_codes
        wrong = float((predicted_classes(scores) != y) @ design.weight)
        if len(scores) == 1:
            return cls(wrong, float((scores[0] * signs_of(design, 1)).min() / lengths[0, 1]))
        rows = np.arange(len(y))
        distances = (scores[y, rows] - scores) / lengths[:, y]
        distances[y, rows] = np.inf
        return cls(wrong, float(distances.min()))


def margin_stats(planes: Planes, coef: Array) -> MarginStats:
    from scipy.spatial.distance import cdist

    slopes = coef[:, 1:] if len(coef) > 1 else np.array([0 * coef[0, 1:], coef[0, 1:]])
    lengths = np.maximum(cdist(slopes, slopes), _LEAST_LENGTH)
    found = planes.designs.reduce(lambda design: MarginStats.of(coef, lengths, design))
    return found if lengths.max() > _LEAST_LENGTH else found._replace(margin=np.nan)
