"""One score while it is being built: the terms on offer, and the columns of them that are in."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from likelier.arrays import Array, Index
from likelier.auto import term_variances as variances
from likelier.auto.basis import MOST_FACTORS, ProductBasis
from likelier.auto.functions import FunctionSet
from likelier.auto.term_variances import TermKind
from likelier.kernels.bayes_factors import USUAL_SMOOTHNESS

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
        (numbers, (_, spectrum, decay)), *others = parts
        factors = np.full((len(numbers), MOST_FACTORS), -1)
        factors[:, 0] = numbers
        for k, (numbers, family) in enumerate(others, 1):
            factors = factors.repeat(len(numbers), axis=0)
            factors[:, k] = np.tile(numbers, len(spectrum))
            spectrum, decay = np.outer(spectrum, family.spectrum), np.outer(decay, family.decay)
            spectrum, decay = spectrum.ravel(), decay.ravel()
        order = (-spectrum).argsort(kind="stable")
        return cls(kind, features, factors[order], spectrum[order], np.log(decay[order]))

    def offer(self, inside: Index, shrinkage: Array, information: float, least: float) -> "Offer":
        """The columns that are worth a place, given those `inside` and their degrees of freedom."""
        if count := len(inside):
            ordered = sorted(shrinkage.tolist())
            if (edf := sum(ordered)) < (_LEAST_RULE if self.kind == TermKind.RULE else least / 2):
                return Offer(self, inside[:0], shrinkage[:0])
            if len(self.spectrum) == 1:
                return Offer(self, inside, shrinkage)
        # Untried columns are finer than any that are in, so the finest say most about them.
        guess = fmean(self.novelty[inside[count // 2 :]].tolist()) if count else 1.0
        x = self.variance * information * self.spectrum * np.exp(self.smoothness * self.log_decay)
        x *= np.where(self.novelty > 0, self.novelty, guess)
        worth = x / (1 + x)
        worth[inside] = shrinkage
        wanted = worth > least
        if not count:
            wanted[worth.argmax()] = worth.sum() > least / 2
        if len(self.spectrum) > _FIRST_COLUMNS and self.log_decay[-1] < 0:
            # A term grows by stages, since its variance is not yet known.
            wanted[inside] = False
            wanted[wanted.nonzero()[0][max(_FIRST_COLUMNS, count) :]] = False
        if count:
            # Columns that overlap share their degrees of freedom, and cannot all be spared.
            spared = bisect_left(list(accumulate(ordered)), _SPARED * edf + least / 2)
            weakest = ordered[min(spared, count - 1)] * (1 - 1e-9)
            wanted[inside] = (shrinkage > least) | (shrinkage >= weakest)
        return Offer(self, places := wanted.nonzero()[0], worth[places])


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

    def __post_init__(self) -> None:
        self._lay_out()

    def _lay_out(self) -> None:
        parts, sizes = self.parts, [len(part.places) for part in self.parts]
        self.terms = [part.term for part in parts]
        self.owners = np.repeat(np.arange(len(parts)), sizes)
        """The term of each column but the first."""
        self.factors = np.concatenate(
            [np.full((1, MOST_FACTORS), -1), *(term.factors[at] for term, at, _ in parts)]
        )
        self._starts = list(accumulate(sizes, initial=0))
        self._spectrum = np.concatenate([[], *(term.spectrum[at] for term, at, _ in parts)])
        self._log_decay = np.concatenate([[], *(term.log_decay[at] for term, at, _ in parts)])

    def by_term(self, values: Array) -> Iterator[Array]:
        """`values` has an entry for each column but the first."""
        return (values[start:stop] for start, stop in pairwise(self._starts))

    @property
    def variances(self) -> Array:
        variance = np.array([term.variance for term in self.terms])[self.owners]
        smoothness = np.array([term.smoothness for term in self.terms])[self.owners]
        own = variance * self._spectrum * np.exp(smoothness * self._log_decay)
        return np.append(INTERCEPT_VARIANCE, own)

    @property
    def shrinkage(self) -> Array:
        """Each column's effective degree of freedom."""
        return np.concatenate([[1.0], *(part.shrinkage for part in self.parts)])

    @property
    def edf(self) -> float:
        return float(self.shrinkage.sum() + self.level_edf.sum())

    def accept(self, offers: list[Offer]) -> Index:
        """Make these the columns. Returns where each was before, or -1 if it is new."""
        before = {term: (at, first) for (term, at, _), first in zip(self.parts, self._starts)}
        origins = [0]
        for term, places, _ in offers:
            at, first = before.get(term, (places[:0], 0))
            columns = {place: column for column, place in enumerate(at.tolist(), first + 1)}
            origins += [columns.get(place, -1) for place in places.tolist()]
            term.age = term.age + 1 if term in before else 0
        origin = np.array(origins)
        self.coef, self.parts = np.where(origin < 0, 0.0, self.coef[origin]), offers
        self._lay_out()
        return origin

    def record(self, doubts: Array) -> None:
        """Set each column's degree of freedom, from its coefficient's posterior variance."""
        edf = np.clip(1 - doubts / self.variances, 0, 1)
        for part, own in zip(self.parts, self.by_term(edf[1:])):
            part.shrinkage[:] = own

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
    their changes to the posterior are kept as rows, and applied only where they are read.
    """
    sd = np.sqrt(np.concatenate([draft.variances for draft, _ in drafts]))
    # The mean changes as a column of the covariance does, and so is kept as its last.
    pulls = np.column_stack([covariance, np.concatenate([draft.coef for draft, _ in drafts])])
    pulls /= sd[:, None]
    pulls[:, :-1] /= sd
    pushes, start = np.zeros(covariance.shape), 0
    for draft, information in drafts:
        first = start = start + 1
        for part, prior in zip(draft.parts, draft.priors(information, leniency)):
            term, size, stop = part.term, len(part.places), start + len(part.places)
            rows, log_decay = pulls[start:stop, start:], term.log_decay[part.places]
            rows -= pushes[:start, start:stop].T @ pulls[:start, start:]
            own, variance, smoothness = rows[:, :size], term.variance, term.smoothness
            term.variance, term.smoothness, term.likelihood, part.shrinkage[:] = variances.revised(
                own, rows[:, -1], variance, smoothness, log_decay, prior, sharing, most_growth
            )
            # The precision that the new prior adds, in units of the old.
            added = variance / term.variance - 1
            if size == 1:
                left = min(max(own[0, 0], 1e-14), 1 - 1e-9)
                pushes[start, stop:] = rows[0, 1:-1] * (added / (1 + added * left))
            else:
                each = (added + 1) * np.exp((smoothness - term.smoothness) * log_decay) - 1
                gain = lapack.dgesv(np.eye(size) + each[:, None] * own, np.diag(each))[2]
                pushes[start:stop, stop:] = gain @ rows[:, size:-1]
            start = stop
        left = np.clip(pulls.diagonal()[first:start], 1e-14, 1 - 1e-9)
        novelty = (1 / left - 1) / (sd[first:start] ** 2 * information)
        for part, own in zip(draft.parts, draft.by_term(novelty)):
            part.term.novelty[part.places] = own
