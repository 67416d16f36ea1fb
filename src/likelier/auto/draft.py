"""One score while it is being built: the terms on offer, and the columns of them that are in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto import term_variances as variances
from likelier.auto.basis import MOST_FACTORS, ProductBasis
from likelier.auto.functions import FunctionSet
from likelier.auto.term_variances import USUAL_SMOOTHNESS, TermKind

INTERCEPT_VARIANCE = 1e3
_SPARED = 0.07
"""The share of a term's degrees of freedom that may go with its weakest columns."""
_LEAST_RULE = 0.15
"""The degree of freedom below which a rule is dropped."""
_FIRST_COLUMNS = 24


class Library:
    """Every function of one feature that some term may use."""

    def __init__(self) -> None:
        self.owners: list[int] = []
        self.tables: list[Array] = []

    def add(self, feature: int, tables: Sequence[Array] | Array) -> Index:
        self.owners += [feature] * len(tables)
        self.tables.extend(tables)
        return np.arange(len(self.tables) - len(tables), len(self.tables))

    def basis(self, factors: Index) -> ProductBasis:
        return ProductBasis.of(self.owners, self.tables, factors)


@dataclass(eq=False)
class OfferedTerm:
    """A term on offer. Its columns share one `variance`, in the proportions of `spectrum`."""

    kind: TermKind
    features: tuple[int, ...]
    factors: Index
    spectrum: Array
    log_decay: Array
    handicap: float = 0.0
    """Minus the log of its prior odds, for a term that was picked from too many to list."""
    variance: float = 0.0
    smoothness: float = USUAL_SMOOTHNESS
    age: int = 0
    likelihood: Array = field(default_factory=lambda: np.ones(len(variances.GRID)))
    """Of each variance on the grid."""
    novelty: Array = field(init=False)
    """Each column's information as a share of the rows', once other columns have had theirs.
    NaN until the column has been tried."""

    def __post_init__(self) -> None:
        self.novelty = np.full(len(self.spectrum), np.nan)

    @classmethod
    def product(
        cls, kind: TermKind, features: tuple[int, ...], parts: Sequence[tuple[Index, FunctionSet]]
    ) -> Self:
        """Every product of one function from each set, given their numbers in the library."""
        places = np.indices([len(family.tables) for _, family in parts]).reshape(len(parts), -1)
        factors = np.full((places.shape[1], MOST_FACTORS), -1)
        spectrum, decay = np.ones((2, len(factors)))
        for k, ((numbers, family), at) in enumerate(zip(parts, places)):
            factors[:, k] = numbers[at]
            spectrum, decay = spectrum * family.spectrum[at], decay * family.decay[at]
        order = np.argsort(-spectrum, kind="stable")
        return cls(kind, features, factors[order], spectrum[order], np.log(decay[order]))

    def variances(self, places: Index | slice = slice(None)) -> Array:
        return (
            self.variance * self.spectrum[places] * np.exp(self.smoothness * self.log_decay[places])
        )

    def offer(self, inside: Index, shrinkage: Array, information: float, least: float) -> "Offer":
        """The columns that are worth a place, given those `inside` and their degrees of freedom."""
        edf = shrinkage.sum()
        if len(inside) and edf < (_LEAST_RULE if self.kind == TermKind.RULE else least / 2):
            return Offer(self, inside[:0], shrinkage[:0])
        if len(inside) == len(self.spectrum) == 1:
            return Offer(self, inside, shrinkage)
        guess = 1.0
        if len(inside):
            # Untried columns are finer than any that are in, so the finest say most about them.
            guess = float(self.novelty[inside[len(inside) // 2 :]].mean())
        x = self.variances() * information * np.where(self.novelty > 0, self.novelty, guess)
        worth = x / (1 + x)
        worth[inside] = shrinkage
        wanted = worth > least
        if not len(inside):
            wanted[np.argmax(worth)] = worth.sum() > least / 2
        if len(self.factors) > 1 and self.log_decay[-1] < 0:
            # A term grows by stages, since its variance is not yet known.
            added = wanted.copy()
            added[inside] = False
            outside = np.flatnonzero(added)
            wanted[outside[max(_FIRST_COLUMNS, len(inside)) :]] = False
        # Columns that overlap share their degrees of freedom, and cannot all be spared.
        ordered = np.sort(shrinkage)
        spared = np.searchsorted(np.cumsum(ordered), _SPARED * edf + least / 2)
        if len(inside):
            wanted[inside] |= shrinkage >= ordered[min(spared, len(inside) - 1)] * (1 - 1e-9)
        return Offer(self, places := np.flatnonzero(wanted), worth[places])


class Offer(NamedTuple):
    """Some columns of one term."""

    term: OfferedTerm
    places: Index
    shrinkage: Array
    """Each one's degree of freedom, as it is or is expected to be."""


@dataclass(eq=False)
class Draft:
    """The first column is the intercept. The others come term by term."""

    library: Library
    coef: Array
    level_effects: Array
    """Of every cell of each feature that has many levels."""
    level_variances: Array
    """For each such feature."""
    parts: list[Offer] = field(default_factory=list)
    level_edf: Array = field(default_factory=lambda: np.zeros(0))
    signal: float = 1.0
    """The chance that any column matters."""
    others: dict[TermKind, Array] = field(default_factory=dict)
    """For each kind, terms × grid: the likelihoods of the terms that were left out."""

    @property
    def terms(self) -> list[OfferedTerm]:
        return [part.term for part in self.parts]

    @property
    def owners(self) -> Index:
        """The term of each column but the first."""
        return np.repeat(np.arange(len(self.parts)), [len(part.places) for part in self.parts])

    @property
    def factors(self) -> Index:
        own = [term.factors[at] for term, at, _ in self.parts]
        return np.vstack([np.full((1, MOST_FACTORS), -1), *own])

    @property
    def variances(self) -> Array:
        return np.concatenate([[INTERCEPT_VARIANCE], *(t.variances(at) for t, at, _ in self.parts)])

    @property
    def shrinkage(self) -> Array:
        """Each column's effective degree of freedom."""
        return np.concatenate([[1.0], *(part.shrinkage for part in self.parts)])

    @property
    def edf(self) -> float:
        return float(self.shrinkage.sum() + self.level_edf.sum())

    def accept(self, offers: list[Offer]) -> Index:
        """Make these the columns. Returns where each was before, or -1 if it is new."""
        ends = np.cumsum([1, *(len(part.places) for part in self.parts)])
        before = {term: (at, end) for (term, at, _), end in zip(self.parts, ends)}
        origins = [np.zeros(1, np.intp)]
        for term, places, _ in offers:
            origin = np.full(len(term.spectrum), -1)
            if term in before:
                at, first = before[term]
                origin[at] = first + np.arange(len(at))
            term.age = term.age + 1 if term in before else 0
            origins.append(origin[places])
        origin = np.concatenate(origins)
        self.coef, self.parts = np.where(origin < 0, 0.0, self.coef[origin]), offers
        return origin

    def record(self, doubts: Array) -> None:
        """Set each column's degree of freedom, from its coefficient's posterior variance."""
        edf, start = np.clip(1 - doubts / self.variances, 0, 1), 1
        for part in self.parts:
            part.shrinkage[:] = edf[start : (start := start + len(part.places))]

    def standing_offers(self, information: float, least: float) -> list[Offer]:
        """The terms that are in, each with as many columns as its variance now warrants."""
        offers = (term.offer(at, own, information, least) for term, at, own in self.parts)
        return [offer for offer in offers if len(offer.places)]

    def priors(self, information: float, leniency: float) -> Array:
        terms, priors = self.terms, np.empty((len(self.parts), len(variances.GRID)))
        for kind in {term.kind for term in terms}:
            own = [k for k, term in enumerate(terms) if term.kind == kind]
            if kind == TermKind.RULE:
                handicaps = [terms[k].handicap * (leniency if terms[k].age else 1) for k in own]
                likelihood = np.array([terms[k].likelihood for k in own])
                priors[own] = variances.rule_priors(
                    np.array(handicaps), likelihood, information, self.signal
                )
            else:
                rest = self.others.get(kind, priors[:0])
                likelihood = np.vstack([*(terms[k].likelihood for k in own), rest])
                priors[own] = variances.shared_priors(kind, likelihood, information, self.signal)[
                    : len(own)
                ]
        return priors


def reweigh(
    drafts: Sequence[tuple[Draft, float]],
    covariance: Array,
    sharing: float,
    leniency: float,
    most_growth: float,
) -> None:
    """Revise each term's variance in turn, given the coefficients' posterior `covariance`.

    Terms overlap, so each must see what the earlier ones did. As in a Cholesky factorisation,
    their changes to the posterior are kept as columns, and applied only where they are read.
    """
    sd = np.sqrt(np.concatenate([draft.variances for draft, _ in drafts]))
    mean, covariance = (
        np.concatenate([draft.coef for draft, _ in drafts]) / sd,
        covariance / sd / sd[:, None],
    )
    pulls, pushes = np.zeros((2, *covariance.shape))
    start = 0
    for draft, information in drafts:
        start += 1
        for part, prior in zip(draft.parts, draft.priors(information, leniency)):
            term, at, stop = part.term, part.places, start + len(part.places)
            columns = (
                covariance[start:, start:stop]
                - pulls[start:, :start] @ pushes[start:stop, :start].T
            )
            own, later = columns[: len(at)], columns[len(at) :]
            term.variance, term.smoothness, term.likelihood, part.shrinkage[:] = variances.revised(
                own,
                mean[start:stop],
                term.variance,
                term.smoothness,
                term.log_decay[at],
                prior,
                sharing,
                most_growth,
            )
            left = np.minimum(np.maximum(own.diagonal(), 1e-14), 1 - 1e-9)
            term.novelty[at] = (1 / left - 1) / (sd[start:stop] ** 2 * information)
            added = sd[start:stop] ** 2 / term.variances(at) - 1
            if len(at) == 1:
                pushed = later * (added / (1 + added * left))
            else:
                pushed = later @ np.linalg.solve(
                    np.eye(len(at)) + added[:, None] * own, np.diag(added)
                )
            pulls[stop:, start:stop], pushes[stop:, start:stop] = later, pushed
            mean[stop:] -= pushed @ mean[start:stop]
            start = stop
