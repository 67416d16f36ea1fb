"""One term of a model: a column, or one of its formula's summands."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likelier.arrays import Index
from likelier.terms.coding import Piece


@dataclass(frozen=True, eq=False)
class Term:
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

    @property
    def order(self) -> int:
        return len(self.pieces[0].numbers) + len(self.pieces[0].coded)
