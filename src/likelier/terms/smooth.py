"""Smooth terms: `s(x)` and `te(a, b)`, as a formula asks for them and as a design holds them."""

import ast
import math
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index, Sparse
from likelier.data.block import Block
from likelier.terms.coding import Coded
from likelier.terms.splines import ORDER, PSpline
from likelier.terms.variable import constant

_DEFAULT_K = {1: 20, 2: 6, 3: 5}
"""Functions along each margin, by the count of margins. The penalty decides how many are used."""
MAX_FUNCTIONS = 1_000


@dataclass(frozen=True)
class Smooth:
    """Variables are positions in the formula's. `splines` is empty until they have been learnt."""

    name: str
    margins: tuple[int, ...]
    by: int | None = None
    k: tuple[int, ...] = ()
    cycles: tuple[tuple[float, float] | None, ...] = ()
    splines: tuple[PSpline, ...] = ()


class SmoothCall(NamedTuple):
    """What a call of `s` or `te` says."""

    arguments: list[ast.expr]
    by: ast.expr | None
    k: tuple[int, ...]
    cycles: tuple[tuple[float, float] | None, ...]

    @classmethod
    def read(cls, call: ast.Call, is_tensor: bool) -> Self:
        options, count = {str(word.arg): word.value for word in call.keywords}, len(call.args)
        if options.keys() - {"k", "by", "cyclic"} or len(options) < len(call.keywords):
            raise ValueError("its options are k, by and cyclic, each at most once and by name")
        if count > (max(_DEFAULT_K) if is_tensor else 1):
            raise ValueError("s() takes one column, and te() up to three. Give options by name")
        k = constant(options["k"]) if "k" in options else _DEFAULT_K[count]
        k = k if isinstance(k, tuple) else (k,) * count
        whole = len(k) == count and all(type(each) is int and each >= 3 for each in k)
        if not whole or math.prod(k) > MAX_FUNCTIONS:
            raise ValueError(
                f"k must be a whole number from 3, with at most {MAX_FUNCTIONS:,} in all"
            )
        cycles = constant(options["cyclic"]) if "cyclic" in options else None
        cycles = cycles if cycles and count > 1 else (cycles,) * count
        if not (isinstance(cycles, tuple) and len(cycles) == count and all(map(_is_cycle, cycles))):
            raise ValueError(
                "cyclic must give the two values that meet, as in cyclic=[0, 24], or for te() one "
                "such pair or None for each column"
            )
        ends = tuple(cycle and (float(cycle[0]), float(cycle[1])) for cycle in cycles)
        return cls(call.args, options.get("by"), k, ends)


def _is_cycle(ends: object) -> bool:
    match ends:
        case None:
            return True
        case [int() | float() as low, int() | float() as high]:
            return -1e100 < low < high < 1e100
    return False


class SmoothAxes(NamedTuple):
    basis: Array
    """One curve's columns × its axes."""
    penalties: Array
    """margins × axes: the diagonals of its penalty matrices."""


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """A curve or a surface: one for each level if it has `levels`, or times a number."""

    name: str
    sources: tuple[str, ...]
    splines: tuple[PSpline, ...]
    products: tuple[int, ...]
    """The place of each margin among the numbers that the terms use."""
    first: int
    levels: Coded | None = None
    times: int | None = None

    @property
    def size(self) -> int:
        """One curve's columns."""
        return math.prod(spline.width for spline in self.splines)

    @property
    def width(self) -> int:
        return self.size * (self.levels.size if self.levels else 1)

    @property
    def curves(self) -> dict[str, Index]:
        """Each curve's name and design columns."""
        names = [self.name]
        if self.levels:
            names = [f"{self.name}[{state}]" for state in self.levels.factor.states]
        return {
            name: self.first + self.size * at + np.arange(self.size)
            for at, name in enumerate(names)
        }

    @property
    def columns(self) -> Index:
        """Those that have a coefficient of their own."""
        return np.arange(self.first, self.first + self.width - self.size * bool(self.levels))

    def averages(self) -> Sparse:
        """Gives an unknown level the average curve."""
        own = scipy.sparse.eye_array(self.size)
        return scipy.sparse.kron(self.levels.averages(), own, "csr") if self.levels else own

    def fill_averages(self, values: Array) -> None:
        if self.levels:
            grid = values.reshape(*values.shape[:-1], -1, self.size)
            values[..., -self.size :] = self.levels.factor.shares @ grid[..., :-1, :]

    def fill(
        self, block: Block, numbers: Array, first: int, at: int, columns: Index, values: Array
    ) -> None:
        own = slice(at, at + ORDER ** len(self.splines))
        if len(self.splines) == 1:
            self.splines[0].fill(numbers[:, self.products[0]], first, at, columns, values)
        else:
            places, products = np.zeros((len(block), 1), np.int32), np.ones((len(block), 1))
            for spline, product in zip(self.splines, self.products):
                where, margin = spline.rows(numbers[:, product])
                places = (spline.width * places[:, :, None] + where[:, None]).reshape(
                    len(block), -1
                )
                products = (products[:, :, None] * margin[:, None]).reshape(len(block), -1)
            columns[:, own], values[:, own] = first + places, products
        if self.levels:
            columns[:, own] += self.size * self.levels.factor.state(block)[:, None]
        if self.times is not None:
            values[:, own] *= numbers[:, self.times, None]

    def axes(self, means: Array) -> SmoothAxes:
        """On which every penalty is diagonal. `means` are those of the design's columns.

        A curve that is not multiplied by a number has no constant, and sums to zero over the rows.
        """
        bases, margins = zip(*(each.axes(by_values=len(self.splines) > 1) for each in self.splines))
        basis, grids = reduce(np.kron, bases), np.meshgrid(*margins, indexing="ij")
        penalties = np.reshape(grids, (len(grids), -1))
        # At a strength of 1, the curve's prior variance is then about 1.
        total = penalties.sum(axis=0)
        penalties = penalties * (1 / total[total > 0]).sum() / len(basis)
        if self.times is not None:
            return SmoothAxes(basis, penalties)
        mass = means[self.columns].reshape(-1, self.size).sum(axis=0)
        return SmoothAxes((basis - mass @ basis / mass.sum())[:, 1:], penalties[:, 1:])


def smooth_matrix(terms: tuple[SmoothTerm, ...], block: Block, numbers: Array) -> Sparse:
    """Every row has the same count of entries, in runs of four neighbouring columns."""
    count = sum(ORDER ** len(term.splines) for term in terms)
    columns, values, at = np.empty((len(block), count), np.int32), np.empty((len(block), count)), 0
    for term in terms:
        term.fill(block, numbers, term.first - terms[0].first, at, columns, values)
        at += ORDER ** len(term.splines)
    starts = np.arange(0, columns.size + 1, count, dtype=np.int32)
    shape = len(block), sum(term.width for term in terms)
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), shape)
