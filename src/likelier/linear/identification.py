"""What the rows alone can settle: which terms are redundant, and which need a weak prior."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Sparse
from likelier.errors import SeparationError, listing
from likelier.linear import aliasing, rank
from likelier.linear.coordinates import Coordinates
from likelier.linear.priors import Prior
from likelier.linear.training_design import TrainingDesign
from likelier.optimize.curvature import MOST_DENSE
from likelier.outcomes.outcome import Outcome
from likelier.terms.design import Design
from likelier.terms.term import Term
from likelier.terms.terms import Terms

TOO_FEW_ROWS = "there are more terms than rows"
SEPARATION = "the likelihood keeps rising as they grow (separation)"
ALIKE = "the rows cannot tell them from other terms"
_MOST_WEIGHTS = 2**30
"""Redundant columns × all columns, past which it takes too long to say what each one repeats."""

Aliases = dict[int, tuple[Index, Array]]


class Baselines(NamedTuple):
    """Categories whose levels a weak prior compares with their commonest, not with the first.

    The first level takes the commonest one's place among the columns.
    """

    swaps: tuple[tuple[Index, int], ...] = ()
    """Each such category's columns, and the commonest level's."""

    def basis(self, columns: Index, width: int) -> "Sparse | None":
        """design columns × `columns`: what each stands for."""
        if not self.swaps:
            return None
        every = np.arange(width)
        rows = [every, *(np.append(own, [0, commonest]) for own, commonest in self.swaps)]
        places = [every, *(np.full(len(own) + 2, commonest) for own, commonest in self.swaps)]
        values = [
            np.ones(width),
            *(np.append(-np.ones(len(own)), [1, -1]) for own, _ in self.swaps),
        ]
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(places))
        return scipy.sparse.csc_array(entries, (width, width))[:, columns]

    def swapped(self, coef: Array) -> Array:
        """The levels' differences from the commonest, given those from the first."""
        swapped = coef.copy()
        for own, commonest in self.swaps:
            swapped[..., own] -= coef[..., commonest, None]
            swapped[..., commonest] = -coef[..., commonest]
        return swapped

    def affected(self, held: Mask) -> Mask:
        """The reported terms: each is a difference from the first level."""
        reported = held.copy()
        for own, commonest in self.swaps:
            reported[own] |= held[commonest]
        return reported


@dataclass(frozen=True, eq=False)
class Identification:
    """Terms are given as design columns."""

    columns: Index
    """Those that are estimated, in the user's order."""
    weakly_penalised: Mask
    """Those that only a weak prior keeps finite."""
    reason: str = ""
    aliases: Aliases = field(default_factory=dict)
    """Each that was left out as redundant, with the columns and weights that reproduce it."""
    inflation: float = 1.0
    baselines: Baselines = field(default_factory=Baselines)
    held_parameters: tuple[str, ...] = ()
    """The outcome's further parameters whose terms only a weak prior keeps finite."""
    receding: Mask | None = None
    """Those of the `weakly_penalised` that were seen to have no estimate."""
    crossed: tuple[Term, ...] = ()
    """Interactions and their margins that have the weak prior as a whole. Which of their single
    coefficients recede depends on the baselines, and on the numbers' origins."""

    @classmethod
    def of(cls, rows: TrainingDesign) -> Self:
        return cls(rows.candidates, np.zeros(rows.terms.width, bool))

    def held_names(self, terms: Terms) -> str:
        assert self.receding is not None
        return listing(terms.names_of(np.flatnonzero(self.baselines.affected(self.receding))))

    def holding(self, terms: Terms, prior: Prior, involved: Mask, reason: str) -> Self:
        """With a weak prior on more terms, which is refused if the user asked for none."""
        receding = involved.copy() if self.receding is None else self.receding | involved
        receding[0] = False
        held = replace(self, receding=receding, weakly_penalised=receding, reason=reason)
        if prior is None:
            raise SeparationError(
                f"No finite estimate exists for {held.held_names(terms)}: {reason}. Use "
                "prior='auto', or another."
            )
        return held if reason == ALIKE else held._with_crossed(terms)

    def _with_crossed(self, terms: Terms) -> Self:
        """The prior also settles the empty cells of those terms."""
        if not (crossed := _crossed_with(terms, self.weakly_penalised)):
            return self
        whole = terms.mask(np.concatenate([term.columns for term in crossed]))
        aliases = {j: repeats for j, repeats in self.aliases.items() if not whole[j]}
        restored = np.array(list(self.aliases.keys() - aliases.keys()), int)
        columns = terms.columns[terms.mask(np.append(self.columns, restored))[terms.columns]]
        held = self.weakly_penalised | whole
        return replace(
            self, columns=columns, weakly_penalised=held, aliases=aliases, crossed=crossed
        )

    def with_rank(self, rows: TrainingDesign, prior: Prior, info: rank.RankInfo) -> Self:
        place = rows.candidates
        aliases = {int(place[j]): (place[w != 0], w[w != 0]) for j, w in info.aliases.items()}
        return replace(self, inflation=info.inflation)._without(rows, prior, aliases)

    def with_pivots(self, rows: TrainingDesign, prior: Prior) -> Self:
        """For more columns than a dense factorisation can take. Levels come before other terms."""
        place = rows.candidates
        gram = Coordinates(1, rows.terms.width, place).staged(rows.levels).hessian((rows.gram,))
        count = int((repeated := aliasing.dependent(gram)).sum())
        if count > MOST_DENSE or count * len(place) > _MOST_WEIGHTS:
            return self.holding(rows.terms, prior, rows.terms.mask(place[repeated]), ALIKE)
        found = aliasing.combinations(gram, repeated) if count else {}
        return self._without(
            rows, prior, {int(place[j]): (place[used], w) for j, (used, w) in found.items()}
        )

    def _without(self, rows: TrainingDesign, prior: Prior, aliases: Aliases) -> Self:
        if not aliases:
            return self
        redundant = np.array(list(aliases))
        if prior != "jeffreys" and rows.has_too_few_rows:
            involved = np.concatenate([redundant, *(used for used, _ in aliases.values())])
            return self.holding(rows.terms, prior, rows.terms.mask(involved), TOO_FEW_ROWS)
        return replace(
            self, columns=self.columns[~rows.terms.mask(redundant)[self.columns]], aliases=aliases
        )

    def with_baselines(self, rows: TrainingDesign, outcome: Outcome) -> tuple[Self, Mask]:
        """Ready for a weak prior that favours no level. Also gives the levels that plainly need it,
        since their rows lack some outcome."""
        terms, estimated = rows.terms, rows.terms.mask(self.columns)
        if terms.is_plain or not terms.plan.coded:
            return self, np.zeros(terms.width, bool)

        def by_direction(design: Design) -> Array:
            totals = design.weighted(np.array([design.target, np.ones(len(design))]))
            return design.project(np.vstack([_directions(outcome, design), totals]))

        sums, swaps = rows.designs.reduce(by_direction), []
        crossed = {c.factor.name for t in terms.members if t.order > 1 for c in t.pieces[0].coded}
        for term in terms.members if terms.intercept and not self.weakly_penalised.any() else ():
            own, coded = term.columns, term.pieces[0].coded
            if (
                len(coded) == 1
                and coded[0].factor.name not in crossed
                and len(own) > 1
                and estimated[own].all()
            ):
                levels = np.column_stack([sums[:, 0] - sums[:, own].sum(axis=1), sums[:, own]])
                # Ties go by the target's sum, which unlike the order has nothing to do with names.
                if best := np.lexsort([*levels[-2:].round(6), ~_lacking(levels[:-2])])[-1]:
                    swaps.append((own, int(own[best - 1])))
                    sums[:, own[best - 1]] = levels[:, 0]
        ready = replace(self, baselines=Baselines(tuple(swaps))) if swaps else self
        return ready, _lacking(sums[:-2]) & terms.indicators & estimated


def _crossed_with(terms: Terms, columns: Mask) -> tuple[Term, ...]:
    """The terms that interactions link to any of these columns."""
    members = (
        [term for term in terms.members if not term.pieces[0].is_flag] if terms.formula else []
    )
    products = [term.variables for term in members if term.order > 1]
    linked = {name for term in members if columns[term.columns].any() for name in term.variables}
    found: set[str] = set()
    while (linked := {name for each in products if each & linked for name in each}) != found:
        found = linked
    return tuple(term for term in members if term.variables & linked)


def has_one_sided_column(rows: TrainingDesign, outcome: Outcome) -> bool:
    """Whether a sparse column is never negative, and positive only in rows that lack an outcome."""

    def counts(design: Design) -> Array:
        assert design.sparse is not None
        negative = np.ones(len(design)) @ (design.sparse < 0)
        return np.vstack([negative, _directions(outcome, design) @ (design.sparse > 0)])

    sums = rows.designs.reduce(counts)
    return bool((_lacking(sums[1:]) & sums.any(axis=0) & (sums[0] == 0)).any())


def _directions(outcome: Outcome, design: Design) -> Array:
    """Indicators of the rows that are best served by finite scores, and by each way to infinity."""
    return 1.0 * (
        outcome.recession_direction(design.target) == np.arange(-1, outcome.outputs + 1)[:, None]
    )


def _lacking(counts: Array) -> Mask:
    """From each column's count of the rows of each of the `_directions`."""
    return (counts[0] < 0.5) & (counts[1:].min(axis=0) < 0.5)
