"""What rows' empty cells and new levels leave unknown of their scores, and averages over that."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.block import Block
from likelier.data.cells import MISSING, UNSEEN
from likelier.distributions.quadrature import log_average, principal_clouds
from likelier.linear.extrapolation import add_wandering
from likelier.linear.missing_numbers import number_spread
from likelier.linear.unknown_levels import LevelSpread, level_spreads
from likelier.optimize.triangles import any_root
from likelier.outcomes.outcome import Outcome
from likelier.terms.design import Design
from likelier.terms.term import RandomTerm
from likelier.terms.terms import Terms

_MOST_CASES = 32
"""A missing category of up to this many levels is tried at each. One of more is taken as normal."""

OfScores: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True, slots=True, eq=False)
class UnsureDesign(Design):
    """A design some of whose rows may have an empty cell or a new level, with those cells."""

    cells: Block = field(kw_only=True)

    @classmethod
    def of(cls, design: Design, block: Block) -> Self:
        return cls(**{f.name: getattr(design, f.name) for f in fields(Design)}, cells=block)


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Each row's scores are a mixture of cases, which are normal with the row's `covariance`."""

    rows: Index
    """The row of each case, rising. Every row has at least one."""
    chances: Array
    shifts: Array
    """outputs × cases"""
    covariance: Array
    """rows × outputs × outputs"""
    parts: Mapping[str, Array]
    """The variance that each column's gaps would give each row's score, before any scale."""
    metric: Array
    """Where scores are differences between classes, the root that makes the classes alike."""

    @cached_property
    def _starts(self) -> Index:
        return np.flatnonzero(np.diff(self.rows, prepend=-1))

    @cached_property
    def shift(self) -> Array:
        """outputs × rows: the mean of the cases."""
        return np.add.reduceat(self.shifts * self.chances, self._starts, axis=-1)

    @cached_property
    def variances(self) -> Array:
        """outputs × rows, within the cases and between them."""
        apart = (self.shifts - self.shift[:, self.rows]) ** 2 * self.chances
        return np.einsum("ikk->ki", self.covariance) + np.add.reduceat(apart, self._starts, axis=-1)

    def log_mixture(self, mixed: Callable[[Array, Array], Array], eta: Array, more: Array) -> Array:
        """Of log-probabilities, which `mixed` averages over normal scores. Theirs also have the
        covariance `more`."""
        each = mixed(eta[:, self.rows] + self.shifts, (self.covariance + more)[self.rows])
        return self._log_total(each)

    def _log_total(self, each: Array) -> Array:
        return np.logaddexp.reduceat(each + np.log(self.chances), self._starts, axis=-1)

    def _clouds(self, eta: Array) -> Iterator[tuple[Index, Array, Array]]:
        means = eta[:, self.rows] + self.shifts
        return principal_clouds(means, self.covariance[self.rows], self.metric)

    def average(self, function: OfScores, eta: Array) -> Array:
        """`function` maps outputs × ... to values × ..., and so does this."""
        each = np.empty((len(function(eta[:, :1])), len(self.rows)))
        for cases, scores, weights in self._clouds(eta):
            each[:, cases] = weights @ function(scores)
        return np.add.reduceat(each * self.chances, self._starts, axis=-1)

    def log_average(self, function: OfScores, eta: Array) -> Array:
        """The same, where the values are logs."""
        each = np.empty((len(function(eta[:, :1])), len(self.rows)))
        for cases, scores, weights in self._clouds(eta):
            each[:, cases] = log_average(function(scores), weights)
        return self._log_total(each)


class _Category(NamedTuple):
    """The rows that lack a category, and what each of its levels would do to their scores."""

    rows: Index
    covariance: Array
    chances: Array
    moves: Array
    """rows × levels × outputs"""


@dataclass(frozen=True, eq=False)
class UnknownCells:
    """What a fit makes of the cells that a row lacks."""

    terms: Terms
    outcome: Outcome
    coef: Array
    empty: Mask
    """See `LevelSpread.empty`."""
    group_covariances: Mapping[RandomTerm, Array]
    scales: Mapping[str, float]
    """By column: how much of the variance that its gaps could hide the training rows showed.

    It is 0 where a gap means "does not apply", and 1 where gaps fall at random or are new."""

    @cached_property
    def _levels(self) -> list[LevelSpread]:
        return level_spreads(
            self.terms, self.outcome, self.coef, self.empty, self.group_covariances
        )

    @property
    def shows_spread(self) -> bool:
        """Whether what a gap hides shows in the residuals. In a single yes or no it does not."""
        single = self.outcome.takes_trials and "trials" not in self.terms.schema.roles
        return self.outcome.has_amounts and not single

    @property
    def scratch(self) -> int:
        """Cells a row."""
        return len(self.coef) * (len(self.coef) + len(self.terms.spread.mean))

    def of(self, design: UnsureDesign, *, new_levels: bool) -> Unknowns | None:
        """`None` if every cell is known. A point prediction leaves out `new_levels`, and with
        them the doubt past the end of a spline."""
        count, outputs = len(design), len(self.coef)
        shift, covariance = np.zeros((outputs, count)), np.zeros((count, outputs, outputs))
        parts, cases = self._add_numbers(design.cells, shift, covariance), list[_Category]()
        if new_levels:
            add_wandering(self.terms, self.coef, design.cells, covariance)
        for spread in self._levels:
            factor, codes = spread.factor, spread.factor.codes(design.cells)
            assert factor.state_of_code is not None
            if new_levels and len(rows := np.flatnonzero(codes == UNSEEN)):
                covariance[rows] += _products(spread.moves(spread.new_root, design.take(rows), -1))
            if not len(rows := np.flatnonzero(codes == MISSING)):
                continue
            own, state = design.take(rows), int(factor.state_of_code[MISSING])
            is_level = factor.has_missing_level
            root = spread.root if is_level or spread.random_root is None else spread.random_root
            between = _products(spread.moves(root, own, state))
            parts[factor.name] = _placed(self.size(between), rows, count)
            # A chance that was fitted to rows like this one already allows for their variety.
            scale = self.scales.get(factor.name, float(self.shows_spread or not is_level))
            covariance[rows] += between * scale
            if not (is_level or factor.is_random) and len(factor.states) <= _MOST_CASES:
                moves = spread.moves(spread.effects, own, -1)
                cases.append(_Category(rows, between, spread.chances, moves))
        if not (covariance.any() or shift.any() or parts):
            return None
        split = _split(shift, covariance, cases, self.size)
        return Unknowns(*split, covariance, parts, self._metric)

    @cached_property
    def _metric(self) -> Array:
        contrasts = self.outcome.class_contrasts()
        return np.eye(len(self.coef)) if contrasts is None else any_root(contrasts @ contrasts.T).T

    def size(self, covariance: Array) -> Array:
        """Each row's variance of the first score or, for classes, of the average difference."""
        if self.outcome.class_contrasts() is None:
            return covariance[:, 0, 0]
        precision = np.linalg.inv(self._metric @ self._metric.T)
        return 2 * np.tensordot(covariance, precision, 2) / len(precision)

    def _add_numbers(self, block: Block, shift: Array, covariance: Array) -> dict[str, Array]:
        terms = self.terms
        if not terms.may_lack_numbers(block):
            return {}
        numbers = np.asarray(terms.with_products(block).numbers, float)
        if not len(rows := np.flatnonzero(np.isnan(numbers).any(axis=1))):
            return {}
        found, names = (
            number_spread(terms, self.coef, block.take(rows), numbers[rows]),
            terms.number_names,
        )
        used = np.flatnonzero(found.shares.any(axis=0))
        scale = found.shares[:, used] @ [self.scales.get(names[j], 1.0) for j in used]
        shift[:, rows], covariance[rows] = found.shift, found.covariance * scale[:, None, None]
        variance = self.size(found.covariance)
        return {names[j]: _placed(found.shares[:, j] * variance, rows, len(block)) for j in used}


def _placed(values: Array, rows: Index, count: int) -> Array:
    whole = np.zeros(count)
    whole[rows] = values
    return whole


def _products(moves: Array) -> Array:
    return moves.transpose(0, 2, 1) @ moves


def _split(
    shift: Array,
    covariance: Array,
    categories: list[_Category],
    size_of: Callable[[Array], Array],
) -> tuple[Index, Array, Array]:
    """Give each row a case for every level of the missing category that matters most to it, and
    take that category out of its `covariance`."""
    sizes = np.zeros((1 + len(categories), shift.shape[1]))
    for size, (rows, between, _, _) in zip(sizes[1:], categories):
        size[rows] = size_of(between)
    chosen = sizes.argmax(axis=0)
    plain = np.flatnonzero(chosen == 0)
    found = [(plain, np.ones(len(plain)), np.zeros((len(plain), len(shift))))]
    for at, (rows, between, chances, moves) in enumerate(categories, 1):
        own = chosen[rows] == at
        covariance[rows[own]] -= between[own]
        each = moves[own].reshape(-1, len(shift))
        found.append((rows[own].repeat(len(chances)), np.tile(chances, own.sum()), each))
    rows, chances, moves = map(np.concatenate, zip(*found))
    order = rows.argsort(kind="stable")
    return rows[order], chances[order], shift[:, rows[order]] + moves[order].T
