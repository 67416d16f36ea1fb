"""What a model remembers of its training table, and how new tables are matched to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy.sparse

from likelier.arrays import Index, Mask
from likelier.data.block import Block
from likelier.data.cells import MISSING, UNSEEN, Cells, Kind, Level
from likelier.data.dictionary import LevelIndex
from likelier.data.layout import Layout, locate_roles
from likelier.data.names import find_columns
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.data.remarks import Finding, Remarks
from likelier.data.table import Expectation, Expected, Table, clock_in
from likelier.data.wall_clock import Clock
from likelier.engine.source import Source
from likelier.errors import DataError, DataWarning, listing, warn
from likelier.inputs import ColumnLike, TableLike


@dataclass(frozen=True)
class Schema:
    features: tuple[str, ...]
    """In the table's order, with any that were left out as identifiers."""
    named: bool
    sparse: bool
    numeric: tuple[str, ...]
    dates: Mapping[str, Clock]
    """Those of `numeric` that hold dates, and the clock on which each is read."""
    categorical: tuple[str, ...]
    levels: tuple[tuple[Level, ...], ...]
    """Each categorical column's, sorted."""
    roles: dict[str, str | None]
    """The column that held the target, the exposure and so on, or `None` if an array did."""
    classes: tuple[Level, ...] | None
    missing: str

    @cached_property
    def _indexes(self) -> tuple[LevelIndex, ...]:
        every = self.levels if self.classes is None else (*self.levels, self.classes)
        return tuple(map(LevelIndex, every))

    def title(self, role: str) -> str:
        """What to call the target, the exposure and so on in a message."""
        return self.roles.get(role) or role

    @cached_property
    def _expected(self) -> Expected:
        expected: dict[str, Expectation] = {}
        if self.named:
            expected |= dict.fromkeys(self.numeric, Kind.NUMBER)
            expected |= self.dates
            expected |= zip(self.categorical, self.levels)
        if self.classes and (target := self.roles.get("y")):
            expected[target] = self.classes
        return expected

    def open(self, X: TableLike) -> Table:
        return open_table(X, self._expected)

    def blocks(
        self,
        X: TableLike,
        model: str,
        arguments: Mapping[str, ColumnLike],
        remarks: Remarks | None = None,
    ) -> Source[Block]:
        """A new table, coded as the training rows were.

        Every row is there, unless `arguments` has a target: then rows count as they do in a fit.
        """
        table, layout, given = self.locate(X, model, arguments)
        blocks = layout.blocks(table, given).derive(partial(self.conform, layout, remarks))
        return blocks if remarks is None else blocks.remarking(remarks.texts)

    def locate(
        self, X: TableLike, model: str, arguments: Mapping[str, ColumnLike]
    ) -> tuple[Table, Layout, dict[str, Cells]]:
        """A new table, the parts that its columns play, and the roles that came beside it."""
        table = self.open(X)
        if arguments:
            table, arguments = paired(table, arguments)
        roles, given = locate_roles(table, arguments)
        return table, self.match(table, roles, model), given

    def conform(
        self, layout: Layout, remarks: Remarks | None, block: Block, complete: bool = False
    ) -> Block:
        """Check and recode a new block. The numbers of a `complete` one are taken to be finite."""
        if "y" in layout.roles and not len(block := layout.usable_rows(block, self.missing)):
            return block
        complete = complete or layout.check_numbers(block)
        if block.roles:
            layout.check_weights(block)
            layout.check_roles(block)
        if self.missing == "error" and not (complete and (block.codes != MISSING).all()):
            layout.refuse_missing(block)
        return self.recoded(block, complete, remarks)

    def match(self, table: Table, roles: dict[str, str | None], model: str) -> Layout:
        """Where a new table keeps the columns that the model was fitted on."""
        labelled = self.classes is not None
        if table.names == self.features:
            numeric, dates, categorical = self.numeric, self.dates, self.categorical
        else:
            spelling = self._spelling(table, roles, model)
            numeric, categorical = (
                tuple(spelling[name] for name in names)
                for names in (self.numeric, self.categorical)
            )
            dates = {spelling[name]: clock for name, clock in self.dates.items()}
        if table.named:
            for name in numeric:
                if table.kind(name) is Kind.DATE and name not in dates:
                    raise DataError(
                        f"Column {name!r} holds dates, but it held numbers when the model was "
                        "fitted. Convert it as the training table's was."
                    )
        for name, clock in dates.items():
            _check_zone(table, name, clock)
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

    def recoded(
        self,
        block: Block,
        complete: bool,
        remarks: Remarks | None = None,
        known: Index | None = None,
    ) -> Block:
        """Turn a block's own codes into the schema's, and its numbers dense if training's were.

        `known` is what an earlier call made of this block's categorical columns.
        """
        numbers = block.numbers
        if isinstance(numbers, np.ndarray):
            numbers = _as_sparse(block, self.numeric) if self.sparse else numbers
        elif not self.sparse:
            numbers = numbers.toarray()
        codes, roles = np.empty_like(block.codes) if known is None else known, block.roles
        for j, (dictionary, index) in enumerate(zip(block.own_levels, self._indexes)):
            if j == len(self.categorical):
                classes: np.ndarray = dictionary.recode(block.class_codes, index)[0]
                roles = roles | {"y": classes}
            elif known is None:
                codes[:, j], any_unseen = dictionary.recode(block.codes[:, j], index)
                if remarks is not None and any_unseen:
                    self._note_unseen(block, j, codes[:, j] == UNSEEN, remarks)
        return Block(block.rows, roles, block.name_row, numbers, codes, (), complete)

    def _note_unseen(self, block: Block, j: int, strange: Mask, remarks: Remarks) -> None:
        column, levels = self.categorical[j], block.own_levels[j]
        if self.missing == "error" and strange.any():
            at = int(strange.argmax())
            raise DataError(
                f"Column {column!r} has {levels[block.codes[at, j]]!r} in {block.where(at)}, which "
                f"the model never saw, and missing='error'. Use one of {listing(self.levels[j])}."
            )
        unseen = levels.take(np.unique(block.codes[strange, j]))
        remarks.add(_unseen_levels, column, block, strange, unseen)


def _check_zone(table: Table, name: str, fitted: Clock) -> None:
    """pandas turns a column of several offsets into UTC, which loses its local times."""
    if len(fitted.zones) > 1 and "UTC" not in fitted.zones and clock_in(table, name).zone == "UTC":
        warn(
            f"Column {name!r} is in UTC, but the model was fitted on local times at the offsets "
            f"{listing(fitted.zones)}, which name no zone to convert to. Its hours and weekdays "
            "may be shifted. Give local times, as with pandas's dt.tz_convert.",
            DataWarning,
        )


def _as_sparse(block: Block, names: tuple[str, ...]) -> scipy.sparse.csr_array:
    absent = np.isnan(block.numbers)
    j = int(absent.any(axis=0).argmax())
    problem = "a model fitted on a sparse matrix cannot fill in a NaN. Give the value."
    block.refuse(absent[:, j], block.numbers[:, j], names[j], problem)
    return scipy.sparse.csr_array(block.numbers, dtype=np.float64)


def _unseen_levels(found: Finding) -> str:
    return (
        f"Column {found.subject!r} has {listing(found.values)} in {found.rows}, which the model "
        "never saw. Those rows were treated as having no particular level."
    )
