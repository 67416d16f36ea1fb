"""How rows of the design would change, if one variable moved and every other stayed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Matrix
from likelier.data.block import Block
from likelier.data.cells import MISSING
from likelier.errors import DataError
from likelier.terms.coding import Coded, CodedTerm, Factor, indicator_matrix, name_of
from likelier.terms.smooth import SmoothTerm, smooth_matrix
from likelier.terms.terms import Terms
from likelier.terms.variable import Columns, Variable

_STEP = 1e-5
"""Of a central difference, as a share of the column's spread."""
_NEAR_ZERO = 1e-3
"""The step also shrinks with a value, as a log needs, down to this share of the spread."""
_JUMP = 1e3
"""One side's difference is this many times the other's only where a value lies at a jump."""


class Change(NamedTuple):
    """A sum of matrices, each of which is added to the design's columns from its `first` on."""

    parts: list[tuple[int, Matrix]]
    known: Mask | bool = True
    """The rows for which it could be worked out."""
    cleared: tuple[tuple[int, int], ...] = ()
    """Spans of columns that are first set to zero."""

    def clear(self, values: Array) -> Array:
        """In place, along the last axis."""
        for start, stop in self.cleared:
            values[..., start:stop] = 0
        return values

    def scores(self, coef: Array) -> Array:
        """What the parts add: outputs × rows, or outputs × 1 if that is the same for all."""
        each = ((part @ coef[:, at : at + part.shape[1]].T).T for at, part in self.parts)
        return sum(each, np.zeros((len(coef), 1)))

    def add_projection(self, r: Array, total: Array) -> None:
        """Add r times the change to `total`."""
        for at, part in self.parts:
            total[:, at : at + part.shape[1]] += r @ part


class Cause(NamedTuple):
    """A number, whose change is a rate; or a category, which is set to each level in turn."""

    source: str
    names: list[str]
    """Of the slope, or of each level after the baseline."""
    changes: Callable[[Block, Array], Iterator[Change]]
    """From a block and its terms' numbers. A category's first change is to the baseline."""
    is_number: bool = False


@dataclass(frozen=True, eq=False)
class DesignChanges:
    terms: Terms

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.terms.schema)

    @cached_property
    def _coded(self) -> list[tuple[int, CodedTerm]]:
        coded = () if self.terms.is_plain else self.terms.plan.coded
        firsts = np.cumsum([1 + self.terms.n_numbers, *(term.width for term in coded)])
        return list(zip(firsts.tolist(), coded))

    @property
    def _smooths(self) -> tuple[SmoothTerm, ...]:
        return self.terms.plan.smooths if self.terms.formula else ()

    def causes(self) -> list[Cause]:
        """In the order of the formula, or of the table. Groupings of random effects are none."""
        terms, formula = self.terms, self.terms.formula
        coded = [each for _, term in self._coded for each in term.coded]
        coded += [smooth.levels for smooth in self._smooths if smooth.levels]
        factors = {
            c.factor.name: c.factor for c in coded if not (c.factor.is_flag or c.factor.is_random)
        }
        if not formula:
            found = {name: self._levels(factor, name) for name, factor in factors.items()}
            for j, name in enumerate(terms.schema.numeric):
                found[name] = Cause(name, [name], partial(_unit_rate, j), is_number=True)
            return [found[name] for name in terms.schema.features if name in found]
        every, found = terms.schema.numeric + terms.schema.categorical, {}
        used = {variable for product in terms.plan.products for variable, _ in product}
        for variable in (v for each in (formula, *terms.others.values()) for v in each.variables):
            names = [every[self._columns.place(name)] for name in variable.expression.columns]
            if factor := factors.get(names[0] if variable.is_column else variable.text):
                found[factor.name] = self._levels(factor, names[0])
            elif variable in used and variable.is_logical:
                changes = partial(self._truths, variable)
                found[variable.text] = Cause(names[0], [variable.text], changes)
            elif variable in used:
                for name in filter(terms.schema.numeric.__contains__, names):
                    rate = partial(self._rate, self._columns.place(name))
                    found[name] = Cause(name, [name], rate, is_number=True)
        return list(found.values())

    # Categories

    def _levels(self, factor: Factor, source: str) -> Cause:
        names = [name_of(((factor.name, state),)) for state in factor.states[1:]]
        return Cause(source, names, partial(self._at_levels, factor))

    def _at_levels(self, factor: Factor, block: Block, numbers: Array) -> Iterator[Change]:
        coded = [(first, t) for first, t in self._coded if any(_is(factor, c) for c in t.coded)]
        smooths = [smooth for smooth in self._smooths if _is(factor, smooth.levels)]
        spans = [*((first, t.width) for first, t in coded), *((s.first, s.width) for s in smooths)]
        cleared, ones = tuple((at, at + width) for at, width in spans), np.ones((len(block), 1))

        def parts(code: int) -> Iterator[tuple[int, Matrix]]:
            for first, term in coded:
                own = (
                    _set(code, p) if isinstance(p, Coded) and _is(factor, p) else p
                    for p in term.parts
                )
                moved = replace(term, parts=tuple(own))
                if len(term.parts) > 1:
                    yield first, indicator_matrix((moved,), block, numbers)
                elif (slot := moved.slots(block.take(slice(1)), first)[0]) >= 0:
                    yield int(slot), ones
            for smooth in smooths:
                curve = replace(smooth, levels=smooth.levels and _set(code, smooth.levels))
                yield smooth.first, smooth_matrix((curve,), block, numbers)

        assert factor.state_of_code is not None
        codes = np.full(len(factor.states) + 1, MISSING)
        codes[factor.state_of_code[:-2]] = np.arange(len(factor.state_of_code) - 2)
        for code in codes[:-1].tolist():
            yield Change(list(parts(code)), cleared=cleared)

    # Numbers

    def _touched(self, uses: Callable[[Variable], bool]) -> list[int]:
        products = self.terms.plan.products
        return [at for at, product in enumerate(products) if any(uses(v) for v, _ in product)]

    def _products(self, touched: list[int], block: Block, fixed: dict[Variable, Array]) -> Array:
        """Some of the terms' numbers, one a row. `fixed` gives some variables' columns."""
        products = [self.terms.plan.products[at] for at in touched]
        used = dict.fromkeys(variable for product in products for variable, _ in product)
        bases = {v: fixed[v] if v in fixed else v.columns(block, self._columns) for v in used}
        return np.array([math.prod(bases[v][j] for v, j in product) for product in products])

    def _truths(self, variable: Variable, block: Block, numbers: Array) -> Iterator[Change]:
        touched = self._touched(variable.__eq__)
        for truth in np.zeros(len(block)), np.ones(len(block)):
            moved = self._products(touched, block, {variable: np.array([truth, 1 - truth, truth])})
            yield self._of_numbers(block, numbers, touched, moved - numbers[:, touched].T, 1.0)

    def _rate(self, j: int, block: Block, numbers: Array) -> Iterator[Change]:
        touched = self._touched(lambda v: j in map(self._columns.place, v.expression.columns))
        x = np.array(block.numbers[:, j], np.float64)
        seen = x[~np.isnan(x)]
        spread = (seen.std() or np.abs(seen[0]) if len(seen) else 0.0) or 1.0
        step = _STEP * np.clip(np.abs(x), _NEAR_ZERO * spread, spread) + 1e-13 * np.abs(x)
        here, slopes = self._products(touched, block, {}), []
        for moved in x + step, x - step:
            cells = np.array(block.numbers, np.float64, order="F")
            cells[:, j] = moved
            try:
                there = self._products(touched, replace(block, numbers=cells), {})
            except DataError:
                raise DataError(
                    f"The formula has no slope at some values of {self.terms.schema.numeric[j]!r}, "
                    "as sqrt has none at zero. Leave those rows out, or choose other `columns`."
                ) from None
            slopes.append((there - here) / (moved - x))
        up, down = slopes
        lesser = np.where(np.abs(up) < np.abs(down), up, down)
        rates = np.where(np.abs(up - down) > _JUMP * np.abs(lesser), lesser, (up + down) / 2)
        yield self._of_numbers(block, numbers, touched, rates, np.where(np.isnan(x), 1.0, step))

    def _of_numbers(
        self, block: Block, numbers: Array, touched: list[int], moves: Array, step: Array | float
    ) -> Change:
        """From the moves of the numbers that the terms use. Curves are tried a `step` each way."""
        known = ~np.isnan(moves.sum(axis=0))
        moved = np.zeros(numbers.shape, order="F")
        moved[:, touched] = np.where(known, moves, 0.0).T
        parts: list[tuple[int, Matrix]] = [
            (1 + at, moved[:, at, None]) for at in touched if at < self.terms.n_numbers
        ]
        for first, term in self._coded:
            if term.times in touched:
                parts.append((first, indicator_matrix((term,), block, moved)))
        for smooth in self._smooths:
            if set(touched).intersection([*smooth.products, smooth.times]):
                for signed in np.broadcast_to([[1], [-1]], (2, len(block))) * step:
                    curve = smooth_matrix((smooth,), block, numbers + signed[:, None] * moved)
                    parts.append((smooth.first, scipy.sparse.diags_array(0.5 / signed) @ curve))
        return Change(parts, known)


def _is(factor: Factor, coded: Coded | None) -> bool:
    """A column that is also a grouping of random effects keeps each row's own group."""
    return coded is not None and coded.factor.name == factor.name and not coded.factor.is_random


def _set(code: int, coded: Coded) -> Coded:
    def codes(block: Block) -> Index:
        return np.full(len(block), code)

    return coded._replace(factor=replace(coded.factor, derive=codes))


def _unit_rate(j: int, block: Block, numbers: Array) -> Iterator[Change]:
    yield Change([(1 + j, np.ones((len(block), 1)))])
