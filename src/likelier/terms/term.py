"""A linear predictor, and its terms: each knows its source columns and its place in the design."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from likelier.arrays import Index
from likelier.terms.coding import Factor, Key, Piece, name_of
from likelier.terms.smooth import SmoothTerm


@dataclass(frozen=True, eq=False)
class Term:
    """A column, or one of a formula's summands, whose coefficients are reported one by one."""

    name: str
    sources: tuple[str, ...]
    """The table's columns that it reads."""
    pieces: tuple[Piece, ...]
    """One for each column of its numbers' bases."""

    @cached_property
    def columns(self) -> Index:
        """Those of the design that hold its coefficients."""
        return np.concatenate([piece.columns for piece in self.pieces])

    @property
    def cells(self) -> int:
        """How many combinations of levels it has."""
        return math.prod(len(coded.factor.states) for coded in self.pieces[0].coded)

    @cached_property
    def variables(self) -> frozenset[str]:
        """Its categories, and the columns of its numbers' bases, by name."""
        parts = (part for piece in self.pieces for part in piece.parts)
        return frozenset(part if isinstance(part, str) else part.factor.name for part in parts)

    @property
    def order(self) -> int:
        return len(self.pieces[0].parts)


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Each group's effects, all from one normal distribution. Each piece ends in the groups."""

    groups: Factor
    sources: tuple[str, ...]
    pieces: tuple[Piece, ...]

    @cached_property
    def effects(self) -> list[str]:
        inner = (piece._replace(parts=piece.parts[:-1]) for piece in self.pieces)
        keys = chain.from_iterable(map(Piece.keys, inner))
        return [name_of(key) or "Intercept" for key in keys]

    @cached_property
    def grid(self) -> Index:
        """groups × effects: their design columns."""
        return np.vstack([p.columns.reshape(-1, len(self.groups.states)) for p in self.pieces]).T

    @property
    def unknown(self) -> Index:
        """Each effect's column for a group that training did not have."""
        return self.grid[-1] + 1


@dataclass(frozen=True, eq=False)
class Predictor:
    """The terms of one of an outcome's parameters. Predictors share the design's columns."""

    intercept: bool
    terms: tuple[Term, ...]
    """In the user's order."""
    smooths: tuple[SmoothTerm, ...] = ()
    random: tuple[RandomTerm, ...] = ()

    @cached_property
    def columns(self) -> Index:
        """The design columns that are reported: the intercept's, and then those of `keys`."""
        return np.concatenate([[0], *(term.columns for term in self.terms)])

    @cached_property
    def keys(self) -> list[Key]:
        return list(chain.from_iterable(p.keys() for term in self.terms for p in term.pieces))

    @cached_property
    def penalised(self) -> Index:
        """The design columns of the smooths and the random effects."""
        parts = [smooth.columns for smooth in self.smooths] + [t.grid.ravel() for t in self.random]
        return np.concatenate([np.empty(0, int), *parts])
