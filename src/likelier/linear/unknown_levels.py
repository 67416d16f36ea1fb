"""How far a category's missing or new level could move a row's scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.cells import MISSING
from likelier.optimize.triangles import any_root
from likelier.outcomes.outcome import Outcome
from likelier.terms.coding import Coded, Factor
from likelier.terms.design import Design
from likelier.terms.term import RandomTerm
from likelier.terms.terms import Terms

_LEAST_DF = 4
"""With fewer levels than this, a spread's own uncertainty would make its variance infinite."""


@dataclass(frozen=True, eq=False)
class LevelSpread:
    """A category's effects about their mean, over every term in which it takes part."""

    factor: Factor
    columns: Index
    """states × places: each state's design columns, the unknown state's last. A baseline has -1."""
    coef: Array
    empty: Mask
    """The design's columns that no row had, and that were given their neighbours' mean."""
    random_root: Array | None = None
    """Shaped as `effects` is: the root of the covariance of a new group's random effects."""

    @cached_property
    def chances(self) -> Array:
        """Of each state, for a cell that is empty. Missing is not one of the things it may hide."""
        assert self.factor.state_of_code is not None
        shares = np.append(self.factor.shares, 0.0)
        shares[self.factor.state_of_code[MISSING]] = 0
        return shares[:-1] / max(shares.sum(), 1e-300)

    @cached_property
    def effects(self) -> Array:
        """states × outputs × places"""
        effects = (self.coef[:, self.columns[:-1]] * (self.columns[:-1] >= 0)).transpose(1, 0, 2)
        return effects - np.tensordot(self.chances, effects, 1)

    @cached_property
    def root(self) -> Array:
        """Of the covariance between the states, with no more directions than it needs."""
        is_baseline = self.columns[:-1] < 0
        empty = self.empty[self.columns[:-1]] & ~is_baseline
        # A baseline has no column to show that it is empty, but among empty cells it likely is.
        kept = ~(empty | (is_baseline & empty.any(axis=0)))
        effects = self.effects * (kept / np.sqrt(np.maximum(self.chances @ kept, 1e-300)))[:, None]
        flat = np.sqrt(self.chances)[:, None] * effects.reshape(len(self.chances), -1)
        flat = any_root(flat.T @ flat) if len(flat) > flat.shape[1] else flat
        return np.reshape(flat, (len(flat), *self.effects.shape[1:]))

    @cached_property
    def new_root(self) -> Array:
        """For a new level, which is one more draw from where the known ones came from.

        Their spread is only an estimate, so the draw has the variance of Student's t.
        """
        if self.random_root is not None:
            df: float = max(len(self.chances) - 1, _LEAST_DF)
            return self.random_root * np.sqrt(df / (df - 2))
        if (count := 1 / max(float(self.chances @ self.chances), 1e-300)) < 1 + 1e-12:
            return self.root
        df = max(count - 1, _LEAST_DF)
        return self.root * np.sqrt((count + 1) / (count - 1) * df / (df - 2))

    def moves(self, directions: Array, design: Design, state: int) -> Array:
        """rows × directions × outputs, for rows that are all in this state."""
        assert design.sparse is not None
        places = self.columns[state]
        values = design.sparse[:, places[places >= 0] - 1 - len(design.centre)]
        flat = directions.reshape(-1, len(places))[:, places >= 0]
        return (values @ flat.T).reshape(len(design), *directions.shape[:2])


def level_spreads(
    terms: Terms,
    outcome: Outcome,
    coef: Array,
    empty: Mask,
    covariances: Mapping[RandomTerm, Array],
) -> list[LevelSpread]:
    if terms.is_plain:
        return []
    grids, first = [], 1 + terms.n_numbers
    for term in terms.plan.coded:
        grids.append((first, term.width, term.coded))
        first += term.width
    grids += [(s.first, s.width, [s.levels]) for s in terms.plan.smooths if s.levels]
    found: dict[tuple[str, str, bool], tuple[Factor, list[Index]]] = {}
    for first, width, coded in grids:
        grid = np.arange(first, first + width).reshape(*(each.size for each in coded), -1)
        for axis, each in enumerate(coded):
            if not (factor := each.factor).is_flag:
                key = factor.name, factor.states[0], factor.is_random
                found.setdefault(key, (factor, []))[1].append(_by_state(grid, axis, each))
    return [
        LevelSpread(
            factor, columns, coef, empty, _random_root(terms, outcome, columns[-1], covariances)
        )
        if factor.is_random
        else LevelSpread(factor, columns, coef, empty)
        for factor, columns in ((factor, np.hstack(parts)) for factor, parts in found.values())
    ]


def _by_state(grid: Index, axis: int, coded: Coded) -> Index:
    own = np.moveaxis(grid, axis, 0).reshape(coded.size, -1)
    return np.vstack([np.full((coded.skipped, own.shape[1]), -1), own])


def _random_root(
    terms: Terms, outcome: Outcome, places: Index, covariances: Mapping[RandomTerm, Array]
) -> Array:
    """Each class has effects of its own, so the outputs share those of the first class."""
    contrasts, roots = outcome.class_contrasts(), []
    outputs = [0, *map(outcome.parameters.index, terms.others)]
    for output, predictor in zip(outputs, terms.plan.predictors):
        owners = np.eye(outcome.outputs)[[output]] if contrasts is None else contrasts.T
        for term in predictor.random:
            placed = any_root(covariances[term]) @ (term.unknown[:, None] == places)
            each = owners[:, None, :, None] * placed[:, None]
            roots.append(each.reshape(-1, outcome.outputs, len(places)))
    return np.concatenate(roots)
