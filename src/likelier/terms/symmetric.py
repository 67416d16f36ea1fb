"""Axes on which no level is a baseline, and no number in a product has an origin.

A design drops each category's baseline, and multiplies raw numbers. A prior on those coefficients
would depend on the alphabet and on where zero lies. On these axes every level has an effect of its
own, and products are of centred numbers. Each axis is a combination of the design's columns.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Matrix, Sparse
from likelier.terms.coding import Coded, Piece

_Variables = tuple[frozenset[str], frozenset[str]]
"""A piece's numbers and its categories, by name."""


class PieceAxes(NamedTuple):
    basis: Sparse
    """design columns × the piece's cells, in which every level of every category has a place."""
    centred: tuple[str, ...]


def symmetric_axes(
    pieces: Sequence[Piece], width: int, intercept: bool, means: Mapping[str, float]
) -> Callable[[Piece], PieceAxes]:
    """A number is centred only where the model also has the term without it."""
    by_variables = {_variables(piece): piece for piece in pieces}

    @cache
    def cells(variables: _Variables) -> "tuple[Sparse, tuple[Coded, ...]] | None":
        """Each cell's indicator times the raw numbers, with the order of the cells' axes."""
        if (piece := by_variables.get(variables)) is not None:
            return None if (basis := expand(piece, ())) is None else (basis, piece.coded)
        if intercept and not any(variables):
            return scipy.sparse.eye_array(width, 1, format="csr"), ()
        for piece in pieces:
            for whole in piece.coded:
                names = _variables(piece)
                wider = names[0], names[1] - {whole.factor.name}
                if not whole.skipped and wider == variables and (found := cells(names)):
                    sums = [
                        np.ones((_levels(c), 1)) if c is whole else _eye(c) for c in piece.coded
                    ]
                    return found[0] @ _kron(sums), tuple(c for c in piece.coded if c is not whole)
        return None

    def expand(piece: Piece, centred: tuple[str, ...]) -> "Sparse | None":
        """A baseline's indicator is 1 less the other levels', so it brings in lower terms."""
        own = scipy.sparse.eye_array(width, format="csc")[:, piece.columns]
        total = own @ _kron([_contrasts(coded) for coded in piece.coded])
        removable = [*centred, *(coded for coded in piece.coded if coded.skipped)]
        for count in range(1, len(removable) + 1):
            for removed in itertools.combinations(removable, count):
                names = [part for part in removed if isinstance(part, str)]
                rest = [c for c in piece.coded if not any(c is part for part in removed)]
                lower = (
                    frozenset(piece.numbers) - set(names),
                    frozenset(c.factor.name for c in rest),
                )
                if (found := cells(lower)) is None:
                    return None
                parts = [
                    _eye(c)[:, c.skipped :] @ _contrasts(c)
                    if any(c is r for r in rest)
                    else _eye(c)[:1]
                    for c in piece.coded
                ]
                size = np.prod([-means[name] for name in names])
                total = total + size * (found[0][:, _order(found[1], rest)] @ _kron(parts))
        return total

    def axes(piece: Piece) -> PieceAxes:
        numbers, categories = _variables(piece)
        centred = tuple(
            n for n in piece.numbers if n in means and cells((numbers - {n}, categories))
        )
        if (basis := expand(piece, centred)) is None:
            basis, centred = expand(piece, ()), ()
        assert basis is not None, "a baseline is dropped only where the lower terms are there"
        return PieceAxes(basis, centred)

    return axes


def _variables(piece: Piece) -> _Variables:
    return frozenset(piece.numbers), frozenset(coded.factor.name for coded in piece.coded)


def _levels(coded: Coded) -> int:
    return len(coded.factor.states)


def _eye(coded: Coded) -> Sparse:
    return scipy.sparse.eye_array(_levels(coded), format="csr")


def _contrasts(coded: Coded) -> Sparse:
    """The factor's columns × its levels."""
    others = _eye(coded)[coded.skipped :]
    if not coded.skipped:
        return others
    return scipy.sparse.hstack([-np.ones((_levels(coded) - 1, 1)), others[:, 1:]], format="csr")


def _kron(parts: Sequence[Matrix]) -> Sparse:
    return reduce(
        lambda a, b: scipy.sparse.kron(a, b, "csr"), parts, scipy.sparse.csr_array([[1.0]])
    )


def _order(have: Sequence[Coded], want: Sequence[Coded]) -> Array:
    """Where each cell of `want` stands among those of the same factors in the order `have`."""
    names = [coded.factor.name for coded in have]
    grid = np.arange(np.prod(list(map(_levels, have)), dtype=int)).reshape(list(map(_levels, have)))
    return np.ravel(grid.transpose([names.index(coded.factor.name) for coded in want]))
