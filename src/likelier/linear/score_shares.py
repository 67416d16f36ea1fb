"""A linear score, divided among the table's columns and their combinations.

An interaction's coefficients depend on its numbers' origins and its categories' baselines. So it is
written as a product of centred variables, and what that leaves over goes to the simpler terms, as
in an analysis of variance. The shares then depend on neither.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Sparse
from likelier.linear.design_means import independent_means
from likelier.linear.fit import Fit
from likelier.linear.score_model import finite_scores
from likelier.linear.training_design import log_exposure
from likelier.linear.unknowns import Unknowns
from likelier.terms.coding import Coded, Piece
from likelier.terms.design import Design
from likelier.terms.plan import Product
from likelier.terms.terms import Terms
from likelier.terms.variable import Columns

Sources = tuple[str, ...]


class _Cells(NamedTuple):
    """A piece's design columns, with an axis for each category. The last state is the average."""

    coded: tuple[Coded, ...]
    numbers: Product
    columns: Index
    sources: Sources

    @property
    def order(self) -> int:
        return len(self.coded) + len(self.numbers)


def _identity(coded: Coded) -> Hashable:
    return coded.factor.name, coded.factor.states[0], coded.factor.is_random


def _key(coded: Iterable[Coded], numbers: Product) -> Hashable:
    return frozenset(map(_identity, coded)), frozenset(numbers)


@dataclass(frozen=True, eq=False)
class Owners:
    """Which of the table's columns each part of the mean's score belongs to."""

    terms: Terms

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.terms.schema)

    def _spelt(self, names: Iterable[str]) -> Sources:
        every = self.terms.schema.numeric + self.terms.schema.categorical
        return tuple(dict.fromkeys(every[self._columns.place(name)] for name in names))

    @cached_property
    def _sources(self) -> dict[str, Sources]:
        """Of each category, and of each number or product of numbers, by its name."""
        schema, formula = self.terms.schema, self.terms.formula
        found: dict[str, Sources] = {}
        if formula:
            for variable in formula.variables:
                own = self._spelt(variable.expression.columns)
                found |= dict.fromkeys([variable.text, *variable.labels], own)
            joined = [
                (formula.name_of(effects.groups), [formula.variables[at] for at in effects.groups])
                for effects in formula.random
            ]
            products = ([variable for variable, _ in each] for each in self.terms.plan.products)
            for name, variables in [*joined, *zip(self.terms.number_names, products)]:
                found[name] = self._spelt(n for v in variables for n in v.expression.columns)
        return found | {name: (name,) for name in schema.numeric + schema.categorical}

    def _cells(self, piece: Piece) -> _Cells:
        products, sizes = self.terms.plan.products, [coded.size for coded in piece.coded]
        numbers = products[piece.product] if products and piece.product is not None else ()
        names = (part if isinstance(part, str) else part.factor.name for part in piece.parts)
        sources = tuple(dict.fromkeys(source for name in names for source in self._sources[name]))
        columns = piece.first + np.arange(math.prod(sizes)).reshape(sizes)
        return _Cells(piece.coded, numbers, columns, sources)

    @cached_property
    def pieces(self) -> list[_Cells]:
        mean = self.terms.mean
        every = [term.pieces for term in mean.terms] + [term.pieces for term in mean.random]
        return [self._cells(piece) for pieces in every for piece in pieces]

    @cached_property
    def smooths(self) -> list[tuple[Sources, Index]]:
        return [
            (self._spelt(smooth.sources), smooth.first + np.arange(smooth.width))
            for smooth in self.terms.mean.smooths
        ]

    @cached_property
    def _shares(self) -> dict[frozenset[str], tuple[int, str]]:
        """Each share's place and name. Single columns come first."""
        every = [*(cells.sources for cells in self.pieces), *(own for own, _ in self.smooths)]
        found: dict[frozenset[str], tuple[int, str]] = {}
        for sources in sorted(every, key=len):
            found.setdefault(frozenset(sources), (len(found), ":".join(sources)))
        return found

    @property
    def names(self) -> list[str]:
        return [name for _, name in self._shares.values()]

    def place(self, sources: Sources) -> int:
        return self._shares[frozenset(sources)][0]

    def place_of_variable(self, name: str) -> int | None:
        """The simplest share that a category or a number is part of."""
        own = frozenset(self._sources.get(name, ()))
        if own in self._shares:
            return self._shares[own][0]
        return next((at for key, (at, _) in self._shares.items() if own and own <= key), None)

    def divided(self, coef: Array) -> Sparse:
        """Design columns × shares, whose rows sum to one score's coefficients but the intercept."""
        coef, found = coef.copy(), defaultdict[int, list[tuple[Index, Array]]](list)
        for cells in sorted(self.pieces, key=lambda cells: -cells.order):
            own = found[self.place(cells.sources)]
            own.append((cells.columns, np.array(coef[cells.columns])))
            for columns, values in self._centring(cells, own[-1][1]):
                own.append((columns, values))
                coef[columns] -= values
        for sources, columns in self.smooths:
            found[self.place(sources)].append((columns, coef[columns]))
        parts = [(np.empty(0), np.empty(0, int), np.empty(0, int))] + [
            (np.ravel(values), np.ravel(columns), np.full(np.size(columns), at))
            for at, own in found.items()
            for columns, values in own
        ]
        values, rows, shares = map(np.concatenate, zip(*parts))
        return scipy.sparse.csr_array((values, (rows, shares)), (len(coef), len(self._shares)))

    @cached_property
    def _by_variables(self) -> dict[Hashable, _Cells]:
        # Without a formula, a number's piece lists no variable, and must not pass for the constant.
        return {_key(each.coded, each.numbers): each for each in self.pieces if each.order}

    @cached_property
    def _number_means(self) -> dict[Product, float]:
        return dict(zip(self.terms.plan.products, self.terms.spread.mean.tolist()))

    def _centring(self, cells: _Cells, coef: Array) -> Iterator[tuple[Index, Array]]:
        """What the model's simpler pieces must add to this one, for its variables to be centred."""
        for stays in itertools.product([False, True], repeat=cells.order):
            kept, rest = stays[: len(cells.coded)], stays[len(cells.coded) :]
            coded = list(itertools.compress(cells.coded, kept))
            numbers = tuple(itertools.compress(cells.numbers, rest))
            gone = ((number,) for number in cells.numbers if number not in numbers)
            mean = math.prod(self._number_means.get(number, math.nan) for number in gone)
            simpler = None if all(stays) else self._by_variables.get(_key(coded, numbers))
            if simpler is not None and not math.isnan(mean):
                averaged = coef[tuple(slice(None) if stay else -1 for stay in kept)]
                factor = (-1) ** stays.count(False) * mean
                yield simpler.columns, factor * _recoded(averaged, coded, simpler.coded)


def _recoded(values: Array, coded: list[Coded], wanted: tuple[Coded, ...]) -> Array:
    """With the axes, and the columns for baselines, that another piece has."""
    order = [list(map(_identity, coded)).index(_identity(each)) for each in wanted]
    values = np.transpose(values, order)
    for axis, (at, new) in enumerate(zip(order, wanted)):
        if coded[at].skipped > new.skipped:
            values = np.insert(values, 0, 0.0, axis)
        elif coded[at].skipped < new.skipped:
            values = np.delete(values - values.take([0], axis), 0, axis)
    return values


class _Score(NamedTuple):
    loadings: Sparse
    """design columns × shares"""
    averages: Array
    """Each share's, over the training rows."""
    baseline: float


@dataclass(frozen=True, eq=False)
class ScoreShares:
    fit: Fit
    contrasts: Array
    """scores × outputs: those that may be explained. With several, a row gets its largest."""
    origin: float = 0.0
    """What the explained score is measured from."""
    roles: tuple[str, ...] = ()
    """Which of "offset" and "exposure" the rows have."""

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.fit.terms)

    @cached_property
    def _scores(self) -> list[_Score]:
        fit, found = self.fit, []
        means = independent_means(fit.terms) if fit.design_means is None else fit.design_means
        for coef in self.contrasts @ fit.point_estimate:
            loadings = self.owners.divided(coef)
            averages = means @ loadings
            found.append(_Score(loadings, averages, coef[0] + averages.sum() - self.origin))
        return found

    def __call__(self, design: Design) -> Array:
        """Rows × (the baseline, the shares, and then any offset and the log of any exposure)."""
        return self.fit.by_pieces(self._of, design, len(self._scores[0].averages) + 1)

    def _of(self, design: Design) -> Array:
        fit, count = self.fit, 1 + len(self._scores[0].averages)
        filled = eta = finite_scores(design, fit.point_estimate)
        if unknowns := fit.unknowns(design, new_levels=False):
            with np.errstate(all="ignore"):
                eta = fit.outcome.averaged_scores(unknowns, filled)
            eta = np.where(np.isfinite(eta) & unknowns.variances.any(axis=0), eta, filled)
        found = np.empty((len(design), count + len(self.roles)), order="F")
        if len(self._scores) == 1:
            chosen = np.zeros(len(design), np.intp)
            _fill(found[:, :count], self._scores[0], design)
        else:
            chosen = (self.contrasts @ eta).argmax(axis=0)
            for at in np.unique(chosen).tolist():
                rows = np.flatnonzero(chosen == at)
                own = np.empty((len(rows), count))
                _fill(own, self._scores[at], design.take(rows))
                found[rows, :count] = own
        if unknowns:
            moved = np.einsum("ik,ki->i", self.contrasts[chosen], eta - filled)
            self._share_out(found, moved, unknowns)
        for column, role in zip(found.T[count:], self.roles):
            column[:] = _added_by(role, design)
        return found

    def _share_out(self, found: Array, moved: Array, unknowns: Unknowns) -> None:
        """What averaging over a row's empty cells did to its score goes to their columns."""
        places = {name: self.owners.place_of_variable(name) for name in unknowns.parts}
        parts = [(at, unknowns.parts[name]) for name, at in places.items() if at is not None]
        total = sum((part for _, part in parts), np.zeros(len(found)))
        found[:, 0] += moved * (total == 0)
        for at, part in parts:
            found[:, 1 + at] += moved * part / np.where(total == 0, 1, total)


def _fill(found: Array, score: _Score, design: Design) -> None:
    split = 1 + len(design.centre)
    found[:, 0] = score.baseline
    found[:, 1:] = (design.dense - design.centre) @ score.loadings[1:split] - score.averages
    if design.sparse is not None:
        found[:, 1:] += (design.sparse @ score.loadings[split:]).toarray()


def _added_by(role: str, design: Design) -> Array:
    """The design has the log of any exposure within its offset."""
    if role == "exposure":
        with np.errstate(divide="ignore"):
            return np.log(design.roles["exposure"])
    offset = design.roles["offset"].reshape(len(design), -1)[:, 0]
    return offset - log_exposure(design.roles) if "exposure" in design.roles else offset
