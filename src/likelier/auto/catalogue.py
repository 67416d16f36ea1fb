"""The terms that any score over some rows may have."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto import functions
from likelier.auto.basis import MOST_FACTORS
from likelier.auto.draft import Draft, Library, OfferedTerm
from likelier.auto.features import Feature, Features, Located
from likelier.auto.functions import FunctionSet
from likelier.auto.passes import Pooling
from likelier.auto.rules import Conditions, RuleSearch
from likelier.auto.term_variances import TermKind

_LEVEL_VARIANCE = 0.02
"""The first guess, for a feature that has many levels."""


class MainEffect(NamedTuple):
    kind: TermKind
    feature: int
    numbers: Index
    """Of its functions, in the library."""
    functions: FunctionSet


class Catalogue:
    def __init__(self, features: Features, rows: Located, weight: Array) -> None:
        self.features, self.rows, self.library = features, rows, Library()
        self.pooling, self._count = Pooling.of(features), float(weight.sum())
        self.shares = functions.cell_shares(features, rows, weight)
        self.function_sets: dict[int, list[FunctionSet]] = {}
        """Of each feature that can interact."""
        self.mains: list[MainEffect] = []
        for j in range(len(features)):
            self._list(j)

    def _list(self, j: int) -> None:
        feature, shares = self.features[j], self.shares[j]
        if feature.form == "many levels":
            return
        own = {TermKind.LEVELS: functions.seen_levels(feature, shares)}
        if feature.is_ordered:
            lines = functions.lines(feature, shares, self._count)
            curve = functions.curve(feature, shares, self._count)
            own = (
                dict(zip((TermKind.LINE, TermKind.FAR_LINE), lines)) | {TermKind.CURVE: curve} | own
            )
        self.function_sets[j] = [each for kind, each in own.items() if kind != TermKind.FAR_LINE]
        if len(feature.columns) > 1:
            own = {TermKind.CONTRAST: own[TermKind.CURVE]}
        for kind, each in own.items():
            if len(each.tables) and feature.form != "common levels":
                self.mains.append(MainEffect(kind, j, self.library.add(j, each.tables), each))

    def with_feature(self, feature: Feature, rows: Located, weight: Array) -> Self:
        """With a last feature, whose own cells are `rows`."""
        more = copy.copy(self)
        vars(more).pop("rules", None)
        more.features, more.rows = Features((*self.features.every, feature)), self.rows.joined(rows)
        more.shares = self.shares + functions.cell_shares(Features((feature,)), rows, weight)
        more.function_sets, more.mains = dict(self.function_sets), list(self.mains)
        more._list(len(self.features))
        return more

    @cached_property
    def rules(self) -> RuleSearch:
        return RuleSearch(self.features, self.rows, self.shares)

    def cell_sums(self, values: Array) -> list[Array]:
        """For each feature, the sum of the rows' values in each cell."""
        return self.features.by_feature(self.features.cell_sums(self.rows, values))

    def draft(self, intercept: float) -> Draft:
        effects = np.zeros(self.pooling.starts[-1])
        variances = np.full(len(self.pooling.features), _LEVEL_VARIANCE)
        return Draft(self.library, np.array([intercept]), effects, variances)

    def rule_term(self, rule: Conditions, handicap: float) -> OfferedTerm:
        factors, own = np.full((1, MOST_FACTORS), -1), tuple(dict.fromkeys(c.feature for c in rule))
        for k, j in enumerate(own):
            cells = np.arange(len(shares := self.shares[j]))
            table = np.prod([c.holds(cells) for c in rule if c.feature == j], axis=0, dtype=float)
            # A cell that no training row had meets the condition as often as the rows did.
            table[functions.first_unknown(shares) :] = table @ shares
            factors[0, k] = self.library.add(j, [table])[0]
        return OfferedTerm(TermKind.RULE, own, factors, np.ones(1), np.zeros(1), handicap)
