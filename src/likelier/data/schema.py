"""What a model remembers of its training table, and how new tables are matched to it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import MISSING, UNSEEN, Kind, Level
from likelier.data.layout import Layout, locate_roles, recode
from likelier.data.names import Matcher, find_columns
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.data.table import Expectation, Expected, Table
from likelier.engine.source import Source
from likelier.errors import DataError, counted, listing, warn

Unseen = list[tuple[str, Level, int]]
"""Column, level and rows, for each level of each block that training never saw."""

_gathered: ContextVar[Unseen | None] = ContextVar("likelier_unseen", default=None)


@dataclass(frozen=True)
class Schema:
    features: tuple[str, ...]
    """In the table's order, with any that were left out as identifiers."""
    named: bool
    sparse: bool
    numeric: tuple[str, ...]
    dates: tuple[str, ...]
    categorical: tuple[str, ...]
    levels: tuple[tuple[Level, ...], ...]
    """Each categorical column's, sorted."""
    roles: dict[str, str | None]
    """The column that held the target, the exposure and so on, or `None` if an array did."""
    classes: tuple[Level, ...] | None
    missing: str

    @cached_property
    def _matchers(self) -> tuple[Matcher, ...]:
        every = self.levels if self.classes is None else (*self.levels, self.classes)
        return tuple(map(Matcher, every))

    def title(self, role: str) -> str:
        """What to call the target, the exposure and so on in a message."""
        return self.roles.get(role) or role

    @cached_property
    def _expected(self) -> Expected:
        expected: dict[str, Expectation] = {}
        if self.named:
            expected |= dict.fromkeys(self.numeric, Kind.NUMBER) | dict.fromkeys(
                self.dates, Kind.DATE
            )
            expected |= zip(self.categorical, self.levels)
        if self.classes and (target := self.roles.get("y")):
            expected[target] = self.classes
        return expected

    def open(self, X: Any) -> Table:
        return open_table(X, self._expected)

    def apply(
        self,
        function: Callable[[Block], Array],
        X: Any,
        model: str,
        arguments: Mapping[str, Any],
        reveals_gaps: bool = False,
    ) -> Array:
        """A result for every row of a new table. `arguments` are roles, such as its exposure.

        A function that `reveals_gaps` raises a `DataError` on meeting a number that is not finite.
        It is first tried on each block unchecked, which spares a pass over the cells.
        """
        unseen: Unseen = []
        table = self.open(X)
        trusting = reveals_gaps and not (self.sparse or table.sparse or self.missing == "error")
        layout, blocks = self._conformed(table, model, arguments, unseen, trusting)

        def attempt(block: Block) -> Array:
            with suppress(DataError), np.errstate(all="ignore"):
                return function(block)
            return function(replace(block, complete=layout.check_numbers(block)))

        result = blocks.gather(attempt if trusting else function)
        warn_of_unseen(unseen)
        return result

    def blocks(
        self, X: Any, model: str, arguments: Mapping[str, Any], unseen: Unseen | None = None
    ) -> Source[Block]:
        """A new table, coded as the training rows were.

        Every row is there, unless `arguments` has a target: then rows count as they do in a fit.
        """
        return self._conformed(self.open(X), model, arguments, unseen, trusting=False)[1]

    def _conformed(
        self,
        table: Table,
        model: str,
        arguments: Mapping[str, Any],
        unseen: Unseen | None,
        trusting: bool,
    ) -> tuple[Layout, Source[Block]]:
        if arguments:
            table, arguments = paired(table, arguments)
        roles, given = locate_roles(table, arguments)
        layout = self.match(table, roles, model)

        def conform(block: Block) -> Block:
            if "y" in roles and not len(block := layout.usable_rows(block, self.missing)):
                return block
            complete = trusting or layout.check_numbers(block)
            if block.roles:
                layout.check_weights(block)
                layout.check_roles(block)
            if self.missing == "error" and not (complete and (block.codes != MISSING).all()):
                layout.refuse_missing(block)
            return self.recoded(block, complete, unseen)

        blocks = layout.blocks(table, given).derive(conform)
        return layout, blocks if unseen is None else blocks.remarking(partial(_remarks_on, unseen))

    def match(self, table: Table, roles: dict[str, str | None], model: str) -> Layout:
        """Where a new table keeps the columns that the model was fitted on."""
        labelled = self.classes is not None
        if table.names == self.features:
            numeric, dates, categorical = self.numeric, self.dates, self.categorical
        else:
            spelling = self._spelling(table, roles, model)
            numeric, dates, categorical = (
                tuple(spelling[name] for name in names)
                for names in (self.numeric, self.dates, self.categorical)
            )
        if table.named:
            for name in numeric:
                if table.kind(name) is Kind.DATE and name not in dates:
                    raise DataError(
                        f"Column {name!r} holds dates, but it held numbers when the model was "
                        "fitted. Convert it as the training table's was."
                    )
        doubtful = tuple(name for name in dates if table.kind(name) is not Kind.DATE)
        return Layout(numeric, dates, categorical, roles, labelled, doubtful)

    def _spelling(self, table: Table, roles: dict[str, str | None], model: str) -> dict[str, str]:
        if self.named and table.named:
            used = self.numeric + self.categorical
            return dict(zip(used, find_columns(used, table.names, "the model was fitted on")))
        names = [name for name in table.names if name not in roles.values()]
        if len(names) != len(self.features):
            raise DataError(
                f"X has {len(names)} features, but {model} is expecting {len(self.features)} "
                f"features as input. Give {listing(self.features)}, in that order."
            )
        return dict(zip(self.features, names))

    def recoded(self, block: Block, complete: bool, unseen: Unseen | None = None) -> Block:
        """Turn a block's own codes into the schema's, and its numbers dense if training's were."""
        numbers = block.numbers
        if self.sparse == isinstance(numbers, np.ndarray):
            numbers = _as_sparse(block, self.numeric) if self.sparse else numbers.toarray()
        codes, roles = np.empty_like(block.codes), block.roles
        for j, (levels, matcher) in enumerate(zip(block.own_levels, self._matchers)):
            places = matcher.places(levels, UNSEEN)
            if j == len(self.categorical):
                roles = roles | {"y": recode(block.target, places)}
                continue
            codes[:, j] = recode(block.codes[:, j], places)
            if unseen is not None and UNSEEN in places:
                self._note_unseen(block, j, codes[:, j] == UNSEEN, unseen)
        return Block(block.rows, roles, block.name_row, numbers, codes, (), complete)

    def _note_unseen(self, block: Block, j: int, strange: Array, unseen: Unseen) -> None:
        column, levels = self.categorical[j], block.own_levels[j]
        if self.missing == "error" and strange.any():
            at = int(strange.argmax())
            raise DataError(
                f"Column {column!r} has {levels[block.codes[at, j]]!r} in {block.where(at)}, which "
                f"the model never saw, and missing='error'. Use one of {listing(self.levels[j])}."
            )
        codes, counts = np.unique(block.codes[strange, j], return_counts=True)
        unseen.extend((column, levels[code], int(count)) for code, count in zip(codes, counts))


def _as_sparse(block: Block, names: tuple[str, ...]) -> scipy.sparse.csr_array:
    absent = np.isnan(block.numbers)
    j = int(absent.any(axis=0).argmax())
    problem = "a model fitted on a sparse matrix cannot fill in a NaN. Give the value."
    block.refuse(absent[:, j], block.numbers[:, j], names[j], problem)
    return scipy.sparse.csr_array(block.numbers, dtype=np.float64)


@contextmanager
def unseen_gathered() -> Iterator[Unseen]:
    """Warn of each column's unseen levels once, although a model is asked chunk by chunk."""
    unseen: Unseen = []
    token = _gathered.set(unseen)
    try:
        yield unseen
    finally:
        _gathered.reset(token)
    warn_of_unseen(unseen)


def warn_of_unseen(unseen: Unseen) -> None:
    if (gathered := _gathered.get()) is not None:
        gathered.extend(unseen)
    elif unseen:
        for remark in _remarks_on(unseen):
            warn(remark)


def _remarks_on(unseen: Unseen) -> list[str]:
    remarks = []
    for column in sorted({column for column, _, _ in unseen}):
        rows: Counter[str] = Counter()
        for _, level, count in (entry for entry in unseen if entry[0] == column):
            rows[str(level)] += count
        remarks.append(
            f"Column {column!r} has {listing(sorted(rows))} in {counted(rows.total(), 'row')}, "
            "which the model never saw. Those rows were treated as having no particular level."
        )
    return remarks
