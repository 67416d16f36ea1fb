"""Covariances that hold whatever the true variance is (MacKinnon and White, 1985), and however the
rows of a group are related (Liang and Zeger, 1986)."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from likelier.arrays import Array, Index, Sparse
from likelier.distributions.quadrature import in_pieces
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.linear.coordinates import Coordinates
from likelier.linear.covariance import Covariance, DenseCovariance, pair_matrices
from likelier.linear.fit import Fit
from likelier.optimize.arrowhead import in_full
from likelier.outcomes.outcome import Derivatives, Information, output_pairs
from likelier.terms.design import Design

_FEW_GROUPS = 30
_MIXER = np.uint64(0x9E3779B97F4A7C15)
"""An odd multiplier, by which two groupings' keys become that of their combination."""


def _derivatives(fit: Fit, design: Design) -> Derivatives:
    """Of one repeat of each row. A precise row is a single, stronger observation."""
    with np.errstate(all="ignore"):
        eta = design.offset_scores(fit.mode.mean)
        loss, first, second = fit.outcome.derivatives(design.target, eta, Information.EXPECTED)
    strength = design.fit_weight / design.weight
    return Derivatives(loss, first * strength, second * strength)


def _bread(fit: Fit) -> DenseCovariance:
    """The inverse information, at dispersion 1."""
    if fit.mode.covariance is None:
        raise DataError("Robust errors need a Hessian, for which the model is too wide.")
    return fit.mode.covariance.dense()


def _summed(fit: Fit, grams: Array) -> Array:
    """One matrix, from a Gram matrix for each pair of outputs."""
    outputs, width = fit.mode.mean.shape
    return in_full(Coordinates(outputs, width, np.arange(width)).hessian(grams))


def _sandwich(fit: Fit, bread: DenseCovariance, designs: Source[Design], meat: Array) -> Covariance:
    """Penalised coefficients also vary as their prior says, or else the errors would be those of
    these groups alone. The prior's precision is the bread's inverse, less the rows' information."""
    prior = fit.statistics.dispersion if fit.terms.is_penalised else 0.0
    if prior:
        information = designs.reduce(lambda d: d.grams(_derivatives(fit, d).second * d.weight))
        meat = meat - prior * _summed(fit, information)
    root = bread.root.reshape(len(bread.root), -1)
    spread, axes = np.linalg.eigh(root @ meat @ root.T)
    return DenseCovariance(
        np.tensordot(axes * np.sqrt(np.maximum(spread + prior, 0)), bread.root, (0, 0))
    )


def heteroscedastic(fit: Fit, designs: Source[Design], *, jackknife: bool) -> Covariance:
    """HC0, or with `jackknife` HC3."""
    bread, outputs = _bread(fit), len(fit.mode.mean)
    left, right = output_pairs(outputs)

    def meat(design: Design) -> Array:
        _, first, second = _derivatives(fit, design)
        if jackknife:
            rest = np.eye(outputs) - pair_matrices(second, outputs) @ bread.of_scores(design)
            if (alone := np.linalg.det(rest) < 1e-10).any():
                row = design.where(int(alone.argmax()))
                raise DataError(f"HC3 is not defined: {row} alone settles a coefficient. Use HC0.")
            first = np.asarray(np.linalg.solve(rest, first.T[..., None])[..., 0].T, float)
        return design.grams(first[left] * first[right] * design.weight)

    return _sandwich(fit, bread, designs, _summed(fit, designs.reduce(meat)))


def _adder(places: Index, count: int, values: Array) -> Sparse:
    """Sums rows, each times its value, into their places."""
    entries = values, places, np.arange(len(places) + 1)
    return scipy.sparse.csc_array(entries, (count, len(places))).tocsr()


@dataclass(frozen=True, slots=True, eq=False)
class _GroupSums:
    """Each group's gradient of the loss. It is held in two parts, as a design is."""

    keys: NDArray[np.uint64]
    dense: Array
    """groups × (outputs × leading columns)"""
    sparse: Sparse
    """groups × (outputs × other columns)"""

    @classmethod
    def of(cls, keys: NDArray[np.uint64], first: Array, design: Design) -> Self:
        keys, places = np.unique(keys, return_inverse=True)
        adders, leading = [_adder(places, len(keys), each) for each in first], design.leading()
        rest = scipy.sparse.csr_array((len(design), 0)) if design.sparse is None else design.sparse
        return cls(
            keys,
            np.hstack([adder @ leading for adder in adders]),
            scipy.sparse.hstack([adder @ rest for adder in adders], "csr"),
        )

    def merge(self, other: Self) -> Self:
        keys, places = np.unique(np.append(self.keys, other.keys), return_inverse=True)
        adder = _adder(places, len(keys), np.ones(len(places)))
        sparse = scipy.sparse.vstack([self.sparse, other.sparse], "csr")
        return type(self)(keys, adder @ np.vstack([self.dense, other.dense]), adder @ sparse)

    def scatter(self, outputs: int) -> Array:
        """The sum of the gradients' outer products."""
        size = self.dense.shape[1] + self.sparse.shape[1]
        total = np.zeros((size, size))
        for rows in in_pieces(np.arange(len(self.keys)), size):
            parts = self.dense[rows], self.sparse[rows].toarray()
            sums = np.dstack([p.reshape(len(rows), outputs, p.shape[1] // outputs) for p in parts])
            total += (flat := sums.reshape(len(rows), size)).T @ flat
        return total


class Clustered(NamedTuple):
    covariance: Covariance
    counts: list[int]
    """The groups of each grouping."""

    def note(self, groupings: Iterable[object]) -> str:
        named = (f" of {each!r}" if isinstance(each, str) else "" for each in groupings)
        among = " and ".join(f"{count:,} groups{name}" for count, name in zip(self.counts, named))
        few = " With so few, they may well be too small." * (min(self.counts) < _FEW_GROUPS)
        return f"Standard errors are clustered in {among}.{few}"


def clustered(fit: Fit, designs: Source[Design], groupings: int, factor: float) -> Clustered:
    """The designs have the role "groups". `factor` joins the usual G / (G - 1) for G groups.

    Several groupings count by inclusion and exclusion (Cameron, Gelbach and Miller, 2011).
    """
    bread, meat, counts = _bread(fit), np.zeros((fit.mode.mean.size,) * 2), []

    def summarize(crossed: tuple[int, ...], design: Design) -> _GroupSums:
        keys = np.zeros(len(design), np.uint64)
        for at in crossed:
            keys = keys * _MIXER + design.roles["groups"][:, at]
        return _GroupSums.of(keys, _derivatives(fit, design).first * design.weight, design)

    for order in range(1, groupings + 1):
        for crossed in itertools.combinations(range(groupings), order):
            sums = designs.reduce(partial(summarize, crossed))
            counts.append(count := len(sums.keys))
            if count < 2:
                raise DataError(
                    "Clustered errors need at least two groups, but all rows are in one."
                )
            meat -= (-1) ** order * count / (count - 1) * sums.scatter(len(fit.mode.mean))
    return Clustered(_sandwich(fit, bread, designs, factor * meat), counts[:groupings])
