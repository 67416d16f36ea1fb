"""What a linear fit minimises: half the deviance of its rows, plus its prior's penalty."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.pieces import piecewise
from likelier.engine.source import Source
from likelier.linear.coordinates import Coordinates, DesignSums
from likelier.linear.penalty import Penalty
from likelier.optimize.curvature import is_positive_definite, plus
from likelier.optimize.newton import Quadratic
from likelier.outcomes.outcome import Derivatives, Information, Likelihood, output_pairs
from likelier.terms.design import Design

_TIE_BREAK = 1e-9
"""Under an L1 penalty some axes repeat others. This share of the diagonal makes a step unique."""


class DataLoss(Protocol):
    @property
    def canonical(self) -> bool: ...

    def __call__(self, point: Array, information: Information) -> Quadratic: ...


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A loss that makes a pass over the rows for each evaluation."""

    designs: Source[Design]
    likelihood: Likelihood
    coordinates: Coordinates
    scale: float = 1.0
    """Lets a sample stand for the whole."""
    single: bool = False
    """Whether the Hessian's products are rounded to single precision."""

    @property
    def canonical(self) -> bool:
        return self.likelihood.canonical

    def derivatives(self, design: Design, coef: Array, information: Information) -> Derivatives:
        with np.errstate(all="ignore"):
            eta = design.offset_scores(coef)
            return self.likelihood.derivatives(design.target, eta, information)

    def mean_information(self, coef: Array, design: Design) -> Array:
        """Each row's, weighted, and averaged over its outputs."""
        pairs = self.derivatives(design, coef, Information.EXPECTED).second
        return design.weighted(pairs[np.equal(*output_pairs(len(coef)))].mean(axis=0))

    def __call__(self, point: Array, information: Information) -> Quadratic:
        coef = self.coordinates.coef(point)
        # Each piece of a Hessian has a large summary, so it must not be very short.
        pairs = len(output_pairs(len(coef))[0])
        width = 1 if information is Information.NONE else min(pairs // 2 + 1, 64)

        def summarize(design: Design) -> DesignSums:
            eta = design.offset_scores(coef)
            return self.add_up(design, self.likelihood.derivatives(design.target, eta, information))

        with np.errstate(all="ignore"):
            sums = self.designs.reduce(
                summarize if self.coordinates.stages else partial(piecewise, summarize, width)
            )
            loss, gradient, hessian = found = self.coordinates.quadratic(sums)
        if self.scale == 1:
            return found
        scaled = None if hessian is None else self.scale * hessian
        return Quadratic(self.scale * loss, self.scale * gradient, scaled)

    def add_up(self, design: Design, rows: Derivatives) -> DesignSums:
        if not (self.coordinates.stages and rows.second.size):
            return add_up(design, rows, self.coordinates.has_terms, single=self.single)
        sums = add_up(design, Derivatives(rows.loss, rows.first))
        return sums._replace(hessian=design.sparse_grams(design.weighted(rows.second)))

    def premultiplied(self) -> Self:
        """The same loss, from rows that are already on the point's axes.

        Where those axes undo a near collinearity, their Gram matrix then loses no digits.
        """
        coordinates, count = self.coordinates, self.coordinates.grid[1]

        def mix(design: Design) -> Design:
            dense = coordinates.of_columns(design.matrix())
            return replace(design, dense=dense, sparse=None, centre=np.zeros(count), runs=0)

        plain = replace(coordinates, width=count + 1, columns=np.arange(1, count + 1), basis=None)
        return replace(self, designs=self.designs.derive(mix).cached(), coordinates=plain)


def add_up(
    design: Design, rows: Derivatives, has_terms: Mask | None = None, *, single: bool = False
) -> DesignSums:
    """Where some outputs lack terms, the Hessian is one matrix, as `_bordered` lays it out."""
    loss, grams = float(rows.loss @ design.fit_weight), None
    if rows.second.size:
        second = design.weighted(rows.second)
        if has_terms is None:
            grams = design.grams(second, single=single)
        else:
            grams = _bordered(design, second, has_terms)
    return DesignSums(loss, design.project(design.weighted(rows.first)), grams)


def _bordered(design: Design, second: Array, has_terms: Mask) -> Array:
    """Output by output: every column of one that has terms, and the intercept of any other."""
    left, right = output_pairs(len(has_terms))
    sizes = np.where(has_terms, design.width, 1)
    starts, kinds = np.cumsum(sizes) - sizes, has_terms[left].astype(int) + has_terms[right]
    whole, lone = np.empty((sizes.sum(), sizes.sum())), kinds == 0
    rows, columns = starts[left[lone]], starts[right[lone]]
    whole[rows, columns] = whole[columns, rows] = second.sum(axis=1)[lone]
    for kind, products in ((1, design.project), (2, design.grams)):
        pairs = np.flatnonzero(kinds == kind)
        for a, b, block in zip(left[pairs], right[pairs], products(second[pairs])):
            down, across = (slice(starts[k], starts[k] + sizes[k]) for k in (a, b))
            whole[down, across] = block = block.reshape(sizes[a], sizes[b])
            whole[across, down] = block.T
    return whole


@dataclass(frozen=True, eq=False)
class Objective:
    loss: DataLoss
    penalty: Penalty

    @cached_property
    def lasso(self) -> Array | None:
        return self.penalty.lasso if self.penalty.lasso.any() else None

    def __call__(self, point: Array, hessian: bool) -> Quadratic:
        found = self.evaluate(point, Information.OBSERVED if hessian else Information.NONE)
        if found.hessian is None or self.loss.canonical or not np.isfinite(found.loss):
            return found
        # Far from the optimum the observed curvature may be negative, but the expected never is.
        convex = is_positive_definite(found.hessian)
        return found if convex else self.evaluate(point, Information.EXPECTED)

    def evaluate(self, point: Array, information: Information) -> Quadratic:
        """The smooth part, which leaves out any L1 penalty."""
        loss, gradient, hessian = found = self.loss(point, information)
        if hessian is not None and self.penalty.redundant:
            hessian = plus(hessian, _TIE_BREAK * hessian.diagonal())
        if not self.penalty.shrinks:
            return found._replace(hessian=hessian)
        slope = self.penalty.gradient(point)
        hessian = None if hessian is None else self.penalty.added_to(hessian)
        tilt = 0.0 if self.penalty.tilt is None else self.penalty.tilt
        return Quadratic(loss + float((slope / 2 + tilt) @ point), gradient + slope + tilt, hessian)
