"""A look through one score's residuals for the terms that it lacks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.auto import term_variances as variances
from likelier.auto.catalogue import Catalogue
from likelier.auto.draft import Draft, Offer, OfferedTerm
from likelier.auto.pair_screen import PairScreen, Screened
from likelier.auto.rules import Condition, Conditions, Proposal, Residuals
from likelier.auto.term_variances import GRID, TermKind

_MOST_NEW_PAIRS = 30
_LEAST_PAIR_EVIDENCE = 0.3
"""The log Bayes factor from which a pair is worth its time."""
_LARGEST_GUESS = 3.0
"""Screening credits a term with all that it shares with others, so its variance is capped."""
_SEED_RULES, _SEED_FEATURES = 15, 10
_HEREDITY = 0.25
"""The power of a main effect's variance that scales the variance of its pairs."""
_SMOOTH = 5
"""The degrees of freedom up to which a curve can hide no step."""
_NONE = np.zeros(0, np.intp)


class CellSums(NamedTuple):
    """Of the residuals, in each cell of each feature."""

    slope: list[Array]
    curvature: list[Array]


@dataclass(eq=False)
class Scout:
    catalogue: Catalogue
    draft: Draft
    most_pairs: float
    """Of columns. With a limit, no term has more than two."""
    _mains: dict[int, OfferedTerm] = field(default_factory=dict)
    _rules: dict[OfferedTerm, Conditions] = field(default_factory=dict)

    def _main(self, key: tuple[int, ...]) -> OfferedTerm:
        if (k := key[0]) not in self._mains:
            kind, j, at, own = self.catalogue.mains[k]
            self._mains[k] = OfferedTerm.product(kind, (j,), [(at, own)])
        return self._mains[k]

    @cached_property
    def _effects(self) -> list[Array]:
        """What each feature adds by itself in each of its cells, when pairs are first sought."""
        found, library = [np.zeros(len(own)) for own in self.catalogue.shares], self.draft.library
        for factors, coef in zip(self.draft.factors[1:].tolist(), self.draft.coef[1:]):
            if factors[1] < 0:
                found[library.owners[factors[0]]] += coef * library.tables[factors[0]]
        return found

    @cached_property
    def _heredity(self) -> Array:
        """Features that matter by themselves are the likeliest to interact. The greatest has 1."""
        own = zip(self._effects, self.catalogue.shares)
        sizes = np.array([(effect - effect @ shares) ** 2 @ shares for effect, shares in own])
        sizes += sizes.mean() / 5 + 1e-9
        return (sizes / sizes.max()) ** _HEREDITY

    @cached_property
    def _pairs(self) -> PairScreen:
        return PairScreen(self.catalogue, self._effects, self._heredity)

    def _screen_mains(self, sums: CellSums, grid: Array) -> dict[TermKind, Screened]:
        inside, mains = set(self.draft.terms), self.catalogue.mains
        outside = [k for k in range(len(mains)) if self._mains.get(k) not in inside]
        found = {}
        for kind in dict.fromkeys(mains[k].kind for k in outside):
            keys = [(k,) for k in outside if mains[k].kind == kind]
            own = [(mains[k].functions, mains[k].feature) for (k,) in keys]
            scores = np.concatenate([f.tables.dot(sums.slope[j]) for f, j in own])
            known = np.concatenate([(f.tables**2).dot(sums.curvature[j]) for f, j in own])
            known = np.maximum(known, 1e-12)
            starts = np.cumsum([0, *(len(f.tables) for f, _ in own)])
            x = known * np.concatenate([f.spectrum for f, _ in own])
            factors = variances.log_bayes_factors(x, scores**2 / known, starts, grid)
            found[kind] = Screened(keys, factors, x[starts[:-1]])
        return found

    def _promising(
        self,
        kind: TermKind,
        screened: Screened,
        term_of: Callable[[tuple[int, ...]], OfferedTerm],
        information: float,
        least: float,
    ) -> Iterator[Offer]:
        """The best first. Those that are left out still shape the prior of their kind."""
        likelihood = variances.likelihoods(screened.log_factors)
        inside = [term.likelihood for term in self.draft.terms if term.kind == kind]
        prior = variances.shared_priors(
            kind, np.vstack([likelihood, *inside]), information, self.draft.signal
        )
        posterior = prior[: len(likelihood)] * likelihood
        evidence = np.log(posterior.sum(axis=1) / likelihood[:, -1])
        guesses = variances.matching_variance(posterior, 1 / (1 + screened.leading[:, None] * GRID))
        order, left = np.argsort(-evidence.round(6), kind="stable"), np.ones(len(likelihood), bool)
        if kind == TermKind.PAIR:
            order = order[evidence[order] > _LEAST_PAIR_EVIDENCE][:_MOST_NEW_PAIRS]
        for k in order.tolist():
            term = term_of(screened.keys[k])
            term.variance, term.likelihood = min(float(guesses[k]), _LARGEST_GUESS), likelihood[k]
            if len((offer := term.offer(_NONE, np.zeros(0), information, least)).places):
                left[k] = False
                yield offer
                product = self._pairs.product(term.features) if kind == TermKind.PAIR else None
                if product and product not in self.draft.terms:
                    product.variance = term.variance / 4
                    yield Offer(product, np.zeros(1, np.intp), np.array([0.5]))
        self.draft.others[kind] = likelihood[left]

    def _seeds(self) -> list[Conditions]:
        """The surest rules, their neighbours, and the ends or levels of the strongest features."""
        own = [part for part in self.draft.parts if part.term in self._rules]
        own.sort(key=lambda part: -round(part.shrinkage[0], 6))
        seeds = [self._rules[part.term] for part in own[:_SEED_RULES]]
        for rule in seeds[: _SEED_RULES // 2 + 1]:
            seeds += [(*rule[:k], c.reversed(), *rule[k + 1 :]) for k, c in enumerate(rule)]
        ranked = sorted(
            self.catalogue.function_sets, key=lambda j: -round(float(self._heredity[j]), 9)
        )
        for j in ranked[:_SEED_FEATURES]:
            shares, size = self.catalogue.shares[j], self.catalogue.features[j].size
            if self.catalogue.features[j].is_ordered:
                passed = np.cumsum(shares[:size])
                low, high = np.searchsorted(
                    passed, np.array([0.3001, 0.7001]) * passed[-1]
                ).tolist()
                seeds.append((Condition(j, low + 1, size, True),))
                seeds.append((Condition(j, max(high, low + 1), size, False),))
            else:
                common = np.flatnonzero(shares > 0.1001).tolist()
                seeds += [(Condition(j, cell, cell + 1, False),) for cell in common]
        return seeds

    def _steps(self, sums: CellSums) -> Iterator[Proposal]:
        """A curve that wiggles may be standing in for a step, which its residuals would hide."""
        catalogue, draft, tables = self.catalogue, self.draft, self.draft.library.tables
        for (term, places, edf), coef in zip(draft.parts, draft.by_term(draft.coef[1:])):
            if term.kind == TermKind.CURVE and edf.sum() > _SMOOTH:
                (j,), waves = term.features, [tables[k] for k in term.factors[:, 0]]
                r, w = sums.slope[j], sums.curvature[j]
                own = np.array([r + w * (coef @ np.take(waves, places, axis=0)), w])
                if found := catalogue.rules.step(j, own, np.array(waves[: int(edf.sum() / 2) + 2])):
                    yield found

    def _columns(self, features: Iterable[int]) -> frozenset[str]:
        return frozenset(name for j in features for name in self.catalogue.features[j].columns)

    def _new_rules(self, rows: Residuals, sums: CellSums, crossed: bool) -> Iterator[Offer]:
        most = np.inf if self.most_pairs == np.inf else 1 + bool(self.most_pairs)

        def allows(rule: Conditions) -> bool:
            return most == np.inf or len(self._columns(c.feature for c in rule)) <= most

        odds = self._heredity if crossed else np.ones(len(self.catalogue.features))
        seeds, tried = self._seeds() if crossed else [], set(self._rules.values())
        proposed = self.catalogue.rules.propose(rows, odds, seeds, allows)
        for rule, effect, cost in [*self._steps(sums), *proposed]:
            if rule not in tried:
                tried.add(rule)
                self._rules[term := self.catalogue.rule_term(rule, cost)] = rule
                term.variance = 4 * effect**2
                yield Offer(term, np.zeros(1, np.intp), np.array([0.9]))

    def offers(self, rows: Residuals, least: float, *, crossed: bool, rules: bool) -> list[Offer]:
        """New terms, with the columns that would each have `least` degrees of freedom or more."""
        information, found = float(rows.curvature.sum()), list[Offer]()
        if not len(self.catalogue.features):
            return found
        grid, self.draft.others = GRID[: variances.detectable(information)], {}
        sums = CellSums(*map(self.catalogue.cell_sums, rows[:2]))
        mains = self._screen_mains(sums, grid)
        if not self.draft.parts and not self.draft.level_effects.any():
            alone = {kind: variances.likelihoods(own.log_factors) for kind, own in mains.items()}
            self.draft.signal = variances.chance_of_signal(alone, information)
        for kind, screened in sorted(mains.items()):
            found += self._promising(kind, screened, self._main, information, least)
        if crossed:
            inside = {term.features for term in self.draft.terms if term.kind == TermKind.PAIR}
            if (screened := self._pairs.screen(*rows, grid, inside)).keys:
                found += self._promising(
                    TermKind.PAIR, screened, self._pairs.term, information, least
                )
        return self._allowed([*found, *(self._new_rules(rows, sums, crossed) if rules else ())])

    def _allowed(self, offers: list[Offer]) -> list[Offer]:
        if self.most_pairs == np.inf:
            return offers
        crossed = {self._columns(term.features) for term in self.draft.terms}
        crossed, kept = {columns for columns in crossed if len(columns) > 1}, []
        # A contrast is tried on little evidence, and must not take the place of a pair.
        for each in sorted(offers, key=lambda offer: offer.term.kind == TermKind.CONTRAST):
            if len(columns := self._columns(each.term.features)) > 1:
                if len(columns) > 2 or len(crossed | {columns}) > self.most_pairs:
                    continue
                crossed.add(columns)
            kept.append(each)
        return kept
