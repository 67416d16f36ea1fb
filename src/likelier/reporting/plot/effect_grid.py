"""The values over which an effect is drawn, and their rows of the design.

A model keeps no training rows, so all of this comes from its knots, means and levels.
"""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Sparse
from likelier.data.block import Block
from likelier.data.expressions import dotted_name, parse
from likelier.data.names import Matcher
from likelier.errors import DataError, listing
from likelier.terms.bases import Polynomial, Spline, Standardized
from likelier.terms.coding import Coded, CodedTerm, Factor, Piece, indicator_matrix
from likelier.terms.plan import Product
from likelier.terms.smooth import SmoothTerm, smooth_matrix
from likelier.terms.term import Predictor, Term
from likelier.terms.terms import Terms
from likelier.terms.variable import Variable

_SDS = 2
"""Where the model does not keep a number's range, it is drawn this far each side of its mean."""


class NumberAxis(NamedTuple):
    name: str
    mean: float
    low: float
    high: float
    is_flag: bool = False
    """Whether it is 0 or 1."""


Axis = NumberAxis | Factor
Values = Mapping[str, Array | Index]
"""For some axes, each row's number or its level's position."""


class EffectGrid:
    """An axis is a category, or a number as it enters the terms: `age` in `poly(age, 2)`.

    Arithmetic, such as `log(age)`, follows its columns if they are axes, and otherwise is one.
    """

    def __init__(self, terms: Terms, predictor: Predictor) -> None:
        self._terms = terms
        self._products: Sequence[Product] = terms.plan.products or [
            ((Variable(name, is_column=True), 0),) for name in terms.schema.numeric
        ]
        self._members: list[Term | SmoothTerm] = [
            *(term for term in predictor.terms if not term.pieces[0].is_flag),
            *predictor.smooths,
        ]
        self._numbers = {axis.name: axis for axis in self._known_numbers()}
        self._factors = {c.factor.name: c.factor for t in self._members for c in _categories(t)}

    def _known_numbers(self) -> Iterator[NumberAxis]:
        """The last for each name has the truest range."""
        spread, sds = self._terms.spread, self._terms.spread.sd
        alone = {at: each[0][0] for at, each in enumerate(self._products) if len(each) == 1}
        for at, variable in alone.items():
            if variable.is_logical and self._products[at][0][1] == 1:
                yield _about(variable, 1 - spread.mean[at], sds[at])
            elif variable.basis is None:
                yield _about(variable, spread.mean[at], sds[at])
        for variable in dict.fromkeys(v for product in self._products for v, _ in product):
            match variable.basis:
                case Standardized() as basis if variable in alone.values():
                    at = self._products.index(((variable, 0),))
                    yield _about(
                        variable, basis.mean + basis.sd * spread.mean[at], basis.sd * sds[at]
                    )
                case Polynomial(raw=True) if ((variable, 0),) in self._products:
                    at = self._products.index(((variable, 0),))
                    yield _about(variable, spread.mean[at], sds[at])
                case Polynomial(raw=False) as basis:
                    yield _about(variable, basis.centres[0], basis.norms[1])
                case Spline(lower_bound=float() as low, upper_bound=float() as high) as basis:
                    mean = self._spline_mean(variable, basis, np.linspace(low, high, 1_000))
                    yield NumberAxis(_argument(variable), mean, low, high)
        for smooth in self._terms.plan.smooths:
            for spline, at in zip(smooth.splines, smooth.products):
                yield NumberAxis(_argument(alone[at]), spread.mean[at], *spline.knots[[0, -1]])

    def _spline_mean(self, variable: Variable, basis: Spline, x: Array) -> float:
        """B-splines span the line, so their means give the number's. Failing those, its middle."""
        columns = [((variable, j),) for j in range(basis.width)]
        if not all(column in self._products for column in columns):
            return float(x.mean())
        means = self._terms.spread.mean[list(map(self._products.index, columns))]
        line = np.linalg.lstsq(np.vstack([np.ones(len(x)), basis.columns(x)]).T, x)[0]
        return float(line[0] + line[1:] @ means)

    def _inputs(self, variable: Variable) -> tuple[str, ...]:
        """The names of the axes on which it depends."""
        expression = variable.expression
        # A date's parts repeat too often to be drawn along the date.
        follows = not expression.date_columns and self._numbers.keys() >= set(expression.columns)
        return expression.columns if follows else (_argument(variable),)

    def axes_of(self, term: Term | SmoothTerm) -> list[str]:
        """Their names, with the numbers first."""
        if isinstance(term, SmoothTerm):
            used = [*term.products, term.times]
        else:
            used = [piece.product for piece in term.pieces]
        variables = (v for at in used if at is not None for v, _ in self._products[at])
        numbers = [name for variable in variables for name in self._inputs(variable)]
        return list(dict.fromkeys(numbers + [coded.factor.name for coded in _categories(term)]))

    def find(self, name: str) -> tuple[list[Term | SmoothTerm], list[str]] | None:
        """The terms that a column's or a term's name stands for, and the axes to draw them on."""
        axes = [self.axes_of(term) for term in self._members]
        names = list(dict.fromkeys(axis for each in axes for axis in each))
        axis, term = Matcher(names).find(name), Matcher(map(_tight, self.names)).find(_tight(name))
        if axis is None and term is not None:
            shown = axes[term][:2]
            # A product means nothing without its margins: it changes with baselines and origins.
            if isinstance(self._members[term], SmoothTerm) or len(shown) == 1:
                return [self._members[term]], shown
        else:
            shown = self.derived_from(name) if axis is None else [names[axis]]
            if not shown:
                return None
            if len(shown) > 1:
                raise DataError(f"Column {name!r} enters as {listing(shown)}. Name one of those.")
            partners = {other for each in axes if shown[0] in each for other in each} - {shown[0]}
            if len(partners) == 1 and shown[0] not in self._factors:
                shown += partners
        return [term for term, each in zip(self._members, axes) if set(shown) & set(each)], shown

    def derived_from(self, column: str) -> list[str]:
        """The axes that read this column."""
        formulas = [self._terms.formula, *self._terms.others.values()]
        used = {axis for term in self._members for axis in self.axes_of(term)}
        names = (
            _argument(variable)
            for formula in formulas
            for variable in (formula.variables if formula else ())
            if Matcher(variable.expression.columns).find(column) is not None
        )
        return [name for name in dict.fromkeys(names) if name in used]

    @property
    def names(self) -> list[str]:
        return [term.name for term in self._members]

    def axis(self, name: str) -> Axis:
        if (found := self._factors.get(name) or self._numbers.get(name)) is None:
            raise DataError(
                f"The model has {name!r} only within a product, so it keeps neither its mean nor "
                "its range. Draw it with lk.plot.regression, which takes a table."
            )
        return found

    def rows(self, chosen: Sequence[Term | SmoothTerm], values: Values) -> Sparse:
        """rows × design columns, for these terms. An axis with no values is at its average."""
        count = len(next(iter(values.values())))
        block = Block(np.arange(count), {}, str, np.empty((count, 0)), np.empty((count, 0), int))
        total = scipy.sparse.csr_array((count, self._terms.width))
        for term in chosen:
            for part in [term] if isinstance(term, SmoothTerm) else term.pieces:
                own = self._own_columns(part, values, block)
                entries = own.data, own.indices + part.first, own.indptr
                total += scipy.sparse.csr_array(entries, total.shape)
        return total

    def _own_columns(self, part: Piece | SmoothTerm, values: Values, block: Block) -> Sparse:
        def numbers(*places: int | None) -> Array:
            return np.column_stack([self._product(at, values, len(block)) for at in places])

        def fixed(coded: Coded) -> Coded:
            average = len(coded.factor.states)
            states = np.broadcast_to(values.get(coded.factor.name, average), len(block))
            factor = replace(coded.factor, derive=lambda _: states)
            return coded._replace(factor=replace(factor, state_of_code=np.arange(average + 1)))

        if isinstance(part, SmoothTerm):
            margins, levels = len(part.products), part.levels and fixed(part.levels)
            smooth = replace(part, products=tuple(range(margins)), times=margins, levels=levels)
            return smooth_matrix((smooth,), block, numbers(*part.products, part.times))
        if not part.coded:
            return scipy.sparse.csr_array(numbers(part.product) - self._terms.centre[part.first])
        grid = CodedTerm(tuple(map(fixed, part.coded)), 0)
        return indicator_matrix((grid,), block, numbers(part.product))

    def _product(self, at: int | None, values: Values, count: int) -> Array:
        def of(name: str) -> Array:
            if name in values:
                return np.asarray(values[name], float)
            axis = self.axis(name)
            assert isinstance(axis, NumberAxis)
            return np.full(count, axis.mean)

        product = np.ones(count)
        for variable, j in () if at is None else self._products[at]:
            inputs = {name: of(name) for name in self._inputs(variable)}
            own = inputs.get(_argument(variable))
            x = variable.expression(inputs) if own is None else own
            if variable.is_logical:
                product *= 1 - x if j == 1 else x
            else:
                product *= x if variable.basis is None else variable.basis.columns(x)[j]
        return np.where(np.isfinite(product), product, np.nan)


def _categories(term: Term | SmoothTerm) -> tuple[Coded, ...]:
    if isinstance(term, SmoothTerm):
        return (term.levels,) if term.levels else ()
    return term.pieces[0].coded


def _argument(variable: Variable) -> str:
    """The text of a variable without its basis."""
    if variable.basis is None:
        return variable.text
    call = parse(variable.text)
    assert isinstance(call, ast.Call)
    return dotted_name(call.args[0]) or ast.unparse(call.args[0])


def _about(variable: Variable, mean: float, sd: float) -> NumberAxis:
    if 0 < mean < 1 and math.isclose(sd**2, mean * (1 - mean)):
        return NumberAxis(_argument(variable), mean, 0, 1, is_flag=True)
    return NumberAxis(_argument(variable), mean, mean - _SDS * sd, mean + _SDS * sd)


def _tight(text: str) -> str:
    return text.replace(" ", "")
