"""A likelihood over some columns of a design, as a function of their coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.linear.design import Design
from likelier.data.pieces import piecewise
from likelier.distributions.likelihoods import Curvature, Likelihood, RowTerms, output_pairs
from likelier.engine.source import Source
from likelier.solvers.newton import Quadratic


class Surface(Protocol):
    """A loss whose coefficients are outputs × columns. Hessians are flat, output by output."""

    @property
    def outputs(self) -> int: ...

    @property
    def canonical(self) -> bool: ...

    @property
    def basis(self) -> Array | None:
        """If the columns were mixed to condition them: the matrix that unmixes coefficients."""

    def evaluate(self, coef: Array, curvature: Curvature) -> Quadratic: ...


@dataclass(frozen=True, eq=False)
class Problem:
    """A surface that makes a pass over the rows for each evaluation."""

    designs: Source[Design]
    likelihood: Likelihood
    width: int
    columns: Index
    basis: Array | None = None
    scale: float = 1.0
    """Lets a sample stand for the whole."""

    @property
    def outputs(self) -> int:
        return self.likelihood.outputs

    @property
    def canonical(self) -> bool:
        return self.likelihood.canonical

    @cached_property
    def _in_order(self) -> bool:
        return len(self.columns) == self.width and bool(
            (self.columns == np.arange(self.width)).all()
        )

    def placed(self, coef: Array) -> Array:
        """With zeros for the design's other columns."""
        if self._in_order:
            return coef
        whole = np.zeros((*coef.shape[:-1], self.width))
        whole[..., self.columns] = coef
        return whole

    def row_terms(self, design: Design, placed: Array, curvature: Curvature) -> RowTerms:
        with np.errstate(all="ignore"):
            return self.likelihood.terms(design.target, design.offset_scores(placed), curvature)

    def mean_curvature(self, placed: Array, design: Design) -> Array:
        """Each row's weighted information, averaged over its outputs."""
        pairs = self.row_terms(design, placed, Curvature.EXPECTED).curvature
        return design.weighted(pairs[np.equal(*output_pairs(self.outputs))].mean(axis=0))

    def evaluate(self, coef: Array, curvature: Curvature) -> Quadratic:
        placed, pairs = self.placed(coef), len(output_pairs(self.outputs)[0])
        # Each piece of a Hessian has a large summary, so it must not be very short.
        width = 1 if curvature is Curvature.NONE else min(pairs // 2 + 1, 64)

        def summarize(design: Design) -> Quadratic:
            eta = design.offset_scores(placed)
            return add_up(design, self.likelihood.terms(design.target, eta, curvature))

        with np.errstate(all="ignore"):
            return self.restricted(self.designs.reduce(partial(piecewise, summarize, width)))

    def restricted(self, total: Quadratic) -> Quadratic:
        """From sums over the whole design's columns, to this problem's own."""
        loss, gradient, grams = total
        if not self._in_order:
            gradient = gradient[:, self.columns]
        hessian = None if grams is None else self.assemble(grams)
        if self.scale == 1:
            return Quadratic(loss, gradient, hessian)
        scaled = None if hessian is None else self.scale * hessian
        return Quadratic(self.scale * loss, self.scale * gradient, scaled)

    def assemble(self, grams: Array) -> Array:
        """One flat matrix, from a Gram matrix for each pair of outputs."""
        if not self._in_order:
            grams = grams[:, self.columns[:, None], self.columns]
        if len(grams) == 1:
            return grams[0]
        (first, second), m, k = output_pairs(self.outputs), self.outputs, len(self.columns)
        whole = np.empty((m, k, m, k))
        whole[first, :, second] = whole[second, :, first] = grams
        return whole.reshape(m * k, m * k)

    def conditioned(self, basis: Array) -> Self:
        """The same problem over mixed columns, Z `basis`, whose Gram matrix loses no digits."""
        count = len(self.columns)

        def mix(design: Design) -> Design:
            mixed = design.matrix()[:, self.columns] @ basis
            return replace(design, dense=mixed, sparse=None, centre=np.zeros(count))

        designs, columns = self.designs.derive(mix).kept(), np.arange(1, count + 1)
        return replace(self, designs=designs, width=count + 1, columns=columns, basis=basis)


def add_up(design: Design, terms: RowTerms) -> Quadratic:
    """A block's sums. The gradient is outputs × width, and the Hessian a stack of Gram matrices."""
    grams = design.grams(design.weighted(terms.curvature)) if terms.curvature.size else None
    loss = float(terms.loss @ design.fit_weight)
    return Quadratic(loss, design.project(design.weighted(terms.slope)), grams)


class ScoreCovariance:
    """Each row's covariance of scores, given a root of the covariance of placed coefficients."""

    def __init__(self, root: Array) -> None:
        self._root = root  # (outputs, width, rank)

    @cached_property
    def _blocks(self) -> Array:
        (outputs, width, rank), (first, second) = self._root.shape, output_pairs(len(self._root))
        flat = self._root.reshape(-1, rank)
        blocks = (flat @ flat.T).reshape(outputs, width, outputs, width)[first, :, second]
        return (blocks + blocks.transpose(0, 2, 1)) / 2

    def __call__(self, design: Design) -> Array:
        """rows × outputs × outputs"""
        outputs, width, rank = self._root.shape
        # The root keeps every digit, and the covariance is cheaper where there are many levels.
        if len(design) * outputs * rank <= 2**18 or (
            outputs == 1 and width < 2 * len(design.centre) + 8
        ):
            spread = design.scores(self._root.transpose(0, 2, 1).reshape(-1, width))
            if outputs == 1:
                return np.einsum("ri,ri->i", spread, spread)[:, None, None]
            spread = np.ascontiguousarray(spread.T).reshape(len(design), outputs, rank)
            return spread @ spread.transpose(0, 2, 1)
        return pair_matrices(design.quadratics(self._blocks), outputs)

    @classmethod
    def of(cls, problem: Problem, root: Array) -> Self:
        """From a flat root over the problem's own columns."""
        by_output = root.reshape(problem.outputs, len(problem.columns), -1)
        return cls(problem.placed(by_output.transpose(0, 2, 1)).transpose(0, 2, 1))


def pair_matrices(pairs: Array, outputs: int) -> Array:
    """rows × outputs × outputs, from pairs × rows."""
    (first, second), matrices = output_pairs(outputs), np.empty((pairs.shape[1], outputs, outputs))
    matrices[:, first, second] = matrices[:, second, first] = pairs.T
    return matrices
