"""The evidence that every pair of features would add to a fit, from two matrix products."""

from collections.abc import Sequence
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

    keys: Sequence[tuple[int, ...]]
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
        self._dtype = precision_for(catalogue.rows.cells.shape[1])
        # The products of two features' functions are listed pair by pair.
        owners = np.repeat(np.arange(len(counts)), counts)
        a, b = np.nonzero(owners[:, None] < owners)
        order = np.argsort(pairs := owners[a] * len(counts) + owners[b], kind="stable")
        self._places = a[order], b[order]
        self._starts = np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-2))
        self._keys = list(combinations(self._partners, 2))
        spectrum = np.concatenate([[], *(sizes for _, sizes in first)])
        self._spectra = spectrum[a[order]] * spectrum[b[order]]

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
        P, total = self._basis.columns(self._rows, self._dtype), float(w.sum())
        if self._information is None:
            # Half the variance is the residuals' own, so that a few odd rows cannot make a pair.
            variance = (w + r**2 / np.maximum(repeats, 1e-300)) / (2 * total)
            squares = P**2 * np.sqrt(variance).astype(P.dtype)
            self._information = np.maximum((squares @ squares.T)[self._places], 1e-9, dtype=float)
        information, scores = self._information * total, (P * r.astype(P.dtype)) @ P.T
        x, squared_z = information * self._spectra, scores[self._places] ** 2 / information
        free = [k for k, key in enumerate(self._keys) if key not in inside]
        factors = log_bayes_factors(x, squared_z, self._starts, grid)
        return Screened([self._keys[k] for k in free], factors[free], x[self._starts[free]])


def _leading(spectra: list[Array]) -> list[int]:
    """How many of each feature's functions to screen: its first, and the largest of the rest."""
    rests = [own[1:_MOST_EACH][own[1:_MOST_EACH] > _LEAST_SHARE * own[0]] for own in spectra]
    every, room = np.sort(np.concatenate([[], *rests]))[::-1], _MOST_FUNCTIONS - len(spectra)
    least = every[room] * (1 + 1e-9) if len(every) > room else 0
    return [1 + int((rest > least).sum()) for rest in rests]
