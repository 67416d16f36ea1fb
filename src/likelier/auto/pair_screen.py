"""The evidence that every pair of features would add to a fit, from two matrix products."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto import functions
from likelier.auto.basis import MOST_FACTORS
from likelier.auto.catalogue import Catalogue
from likelier.auto.draft import OfferedTerm
from likelier.auto.functions import FunctionSet
from likelier.auto.passes import precision_for
from likelier.auto.term_variances import TermKind, log_bayes_factors

_MOST_FUNCTIONS = 300
"""Whose products are screened. The time grows with its square."""
_MOST_EACH, _LEAST_SHARE = 12, 0.02
"""A feature's functions that are screened, and the least variance of one beside the first's."""


class Screened(NamedTuple):
    """Terms of one kind that are not in the model."""

    keys: list[tuple[int, ...]]
    log_factors: Array
    """terms × variances"""
    leading: Array
    """The information about each one's first column, times that column's share of the variance."""


class PairScreen:
    def __init__(self, catalogue: Catalogue, effects: list[Array], heredity: Array) -> None:
        """`effects` are the features' own, and `heredity` scales the variance of their pairs."""
        self._partners: dict[int, tuple[Index, FunctionSet]] = {}
        ranked = sorted(catalogue.function_sets, key=lambda j: -heredity[j])
        for j in sorted(ranked[: _MOST_FUNCTIONS // 2]):
            feature, shares = catalogue.features[j], catalogue.shares[j]
            own = functions.for_pairs(feature, shares, catalogue.function_sets[j], effects[j])
            if len(own.tables):
                own = own._replace(spectrum=own.spectrum * heredity[j])
                self._partners[j] = catalogue.library.add(j, own.tables), own
        self._terms: dict[tuple[int, ...], OfferedTerm] = {}
        self._products: dict[tuple[int, ...], OfferedTerm] = {}
        self._lines = {
            j: (at, own) for kind, j, at, own in catalogue.mains if kind == TermKind.LINE
        }
        self._information: Array | None = None
        counts = _leading([own.spectrum for _, own in self._partners.values()])
        first = [
            (at[:n], own.spectrum[:n]) for (at, own), n in zip(self._partners.values(), counts)
        ]
        factors = np.full((sum(counts), MOST_FACTORS), -1)
        factors[:, 0] = [number for numbers, _ in first for number in numbers]
        self._basis, self._rows = catalogue.library.basis(factors), catalogue.rows
        dtype = precision_for(catalogue.rows.cells.shape[1])
        spectrum = np.array([size for _, sizes in first for size in sizes], dtype)
        self._spectra, self._starts = np.outer(spectrum, spectrum), np.cumsum([0, *counts])[:-1]
        self._members = np.eye(len(counts), dtype=spectrum.dtype).repeat(counts, axis=1)

    def term(self, key: tuple[int, ...]) -> OfferedTerm:
        if key not in self._terms:
            self._terms[key] = OfferedTerm.product(
                TermKind.PAIR, key, [self._partners[j] for j in key]
            )
        return self._terms[key]

    def product(self, key: tuple[int, ...]) -> OfferedTerm | None:
        """Of the two features' straight lines. A surface would need many columns to match it."""
        if key not in self._products and all(j in self._lines for j in key):
            self._products[key] = OfferedTerm.product(
                TermKind.PRODUCT, key, [self._lines[j] for j in key]
            )
        return self._products.get(key)

    def screen(
        self, r: Array, w: Array, repeats: Array, grid: Array, inside: set[tuple[int, ...]]
    ) -> Screened:
        """Each product is judged as if it were unrelated to any other column."""
        members, total = self._members, float(w.sum())
        P = self._basis.columns(self._rows, members.dtype)
        if self._information is None:
            # Half the variance is the residuals' own, so that a few odd rows cannot make a pair.
            variance = (w + r**2 / np.maximum(repeats, 1e-300)) / (2 * total)
            squares = P**2 * np.sqrt(variance).astype(P.dtype)
            self._information = np.maximum(squares @ squares.T, 1e-9)
        information, scores = self._information * total, (P * r.astype(P.dtype)) @ P.T
        x, squared_z = information * self._spectra, scores**2 / information
        factors = [
            members @ log_bayes_factors(x * size, squared_z) @ members.T for size in grid.tolist()
        ]
        keys = list(combinations(self._partners, 2))
        free = np.array([key not in inside for key in keys], bool)
        a, b = (each[free] for each in np.triu_indices(len(members), 1))
        return Screened(
            [key for key in keys if key not in inside],
            np.array(factors, float)[:, a, b].T,
            x[self._starts[a], self._starts[b]],
        )


def _leading(spectra: list[Array]) -> list[int]:
    """How many of each feature's functions to screen: its first, and the largest of the rest."""
    rests = [own[1:_MOST_EACH][own[1:_MOST_EACH] > _LEAST_SHARE * own[0]] for own in spectra]
    every, room = np.sort(np.concatenate([[], *rests]))[::-1], _MOST_FUNCTIONS - len(spectra)
    least = every[room] * (1 + 1e-9) if len(every) > room else 0
    return [1 + int((rest > least).sum()) for rest in rests]
