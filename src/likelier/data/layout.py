"""Which of a table's columns play which part, and how a chunk of them becomes a block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import DataConversionWarning

from likelier.arrays import Mask
from likelier.data.block import Block
from likelier.data.cells import MISSING, Cells, as_numbers, encode, holds_numbers, to_cells
from likelier.data.names import Matcher, find_columns
from likelier.data.successes import are_shares
from likelier.data.table import Chunk, Table, is_lazy
from likelier.data.wall_clock import Clock
from likelier.engine.source import Source
from likelier.errors import DataError, counted, warn
from likelier.inputs import ColumnLike

_POSITIVE = {
    "exposure": "an exposure must be positive, or zero with no events. Correct or drop the row.",
    "precision_weight": "a precision must be positive. To leave a row out, use sample_weight.",
    "trials": "trials must be positive, or zero with no successes. Correct it, or drop the row.",
}
_SIZE_ROLES = ("exposure", "trials")
"""Where one of these is zero, the target can only be zero too."""
_NOT_FINITE = "infinity cannot be modelled. Correct it, or leave it empty if it is unknown."


@dataclass(frozen=True, slots=True)
class Layout:
    """Columns by the table's own spelling."""

    numeric: tuple[str, ...]
    dates: Mapping[str, Clock]
    categorical: tuple[str, ...]
    roles: Mapping[str, str | None]
    """Each role's column, or `None` where an array came beside the table."""
    labelled: bool = False
    """Whether the target holds classes."""
    doubtful_dates: tuple[str, ...] = ()
    """Those of `dates` that this table stores as something else."""

    def title(self, role: str) -> str:
        return self.roles.get(role) or role

    def blocks(self, table: Table, given: Mapping[str, Cells]) -> Source[Block]:
        others = (*self.categorical, *filter(None, self.roles.values()))
        return table.chunks(self.numeric, others, given).derive(self.read)

    def read(self, chunk: Chunk) -> Block:
        codes = np.empty((len(chunk), len(self.categorical)), np.int32, order="F")
        levels, roles = [], dict[str, np.ndarray]()
        for j, name in enumerate(self.categorical):
            codes[:, j], found = chunk.encoded(name)
            levels.append(found)
        for role, column in self.roles.items():
            if role == "y" and self.labelled:
                own = encode(chunk.given[role]) if column is None else chunk.encoded(column)
                roles[role] = own.codes
                levels.append(own.dictionary)
            else:
                cells = chunk.given[role] if column is None else chunk.cells(column)
                roles[role] = as_numbers(cells, self.title(role), chunk.where)
        numbers = chunk.numbers(self.numeric, self.dates)
        block = Block(chunk.rows, roles, chunk.name_row, numbers, codes, tuple(levels))
        for name in self.doubtful_dates:
            if holds_numbers(cells := chunk.cells(name)):
                values = as_numbers(cells, name, chunk.where)
                problem = "the model was fitted on dates there. Give a date, such as '2024-12-31'."
                block.refuse(~np.isnan(values), values, name, problem)
        return block

    def check_weights(self, block: Block) -> bool:
        """Refuse a weight that cannot count repeats, and say whether all are above zero."""
        w = block.roles.get("sample_weight")
        if w is None or not len(w) or 0 < w.min() <= w.max() < np.inf:
            return True
        problem = "a weight must be a finite number, zero or more. Zero leaves the row out."
        block.refuse(~((w >= 0) & (w < np.inf)), w, self.title("sample_weight"), problem)
        return False

    def weighted_rows(self, block: Block) -> Block:
        return block if self.check_weights(block) else block.take(np.flatnonzero(block.weight))

    def rows_with_target(self, block: Block) -> Block:
        if "y" not in block.roles:
            return block
        return _without(block, block.target == MISSING if self.labelled else np.isnan(block.target))

    def rows_at_risk(self, block: Block) -> Block:
        """Leave out rows with no exposure or trials and no events, which add no likelihood."""
        for role in _SIZE_ROLES:
            if role in block.roles and "y" in block.roles and not block.roles[role].all():
                nothing = Matcher(block.own_levels[-1]).find(0) if self.labelled else 0
                block = _without(block, (block.roles[role] == 0) & (block.target == nothing))
        return block

    def usable_rows(self, block: Block, missing: str) -> Block:
        """Leave out the rows that cannot affect a fit, and apply the rule for missing cells."""
        block = self.rows_at_risk(self.rows_with_target(self.weighted_rows(block)))
        if missing == "error":
            self.refuse_missing(block)
        if missing == "drop":
            block = _without(block, np.asarray(missing_cells(block).any(axis=1)))
        return block

    def check_roles(self, block: Block) -> None:
        for role, values in block.roles.items():
            if role == "sample_weight" or (role == "y" and self.labelled):
                continue
            low, high = values.min(), values.max()
            if not -np.inf < low <= high < np.inf:
                block.refuse(np.isinf(values), values, self.title(role), _NOT_FINITE)
                if role != "y":
                    problem = f"every row needs its {role}. Fill it in, or drop the row."
                    block.refuse(np.isnan(values), values, self.title(role), problem)
            if role in _POSITIVE and low <= 0:
                may_be_zero = role in _SIZE_ROLES and "y" not in block.roles
                bad = values < 0 if may_be_zero else values <= 0
                block.refuse(bad, values, self.title(role), _POSITIVE[role])
        if "trials" in block.roles and "y" in block.roles:
            problem = (
                "with trials the target counts successes. If it is a share, multiply it by the "
                "trials."
            )
            shares = are_shares(block.target, block.roles["trials"])
            block.refuse(shares, block.target, self.title("y"), problem)

    def check_numbers(self, block: Block) -> bool:
        """Refuse infinity, and say whether every number is there."""
        numbers = block.numbers
        if np.isfinite(numbers if isinstance(numbers, np.ndarray) else numbers.data).all():
            return True
        if isinstance(numbers, np.ndarray):
            infinite = np.isinf(numbers)
            j = int(infinite.any(axis=0).argmax())
            block.refuse(infinite[:, j], numbers[:, j], self.numeric[j], _NOT_FINITE)
        else:
            j = numbers.indices[np.isfinite(numbers.data).argmin()]
            values = numbers[:, [j]].toarray()[:, 0]
            problem = "a sparse matrix cannot hold NaN or infinity. Correct it, or pass it dense."
            block.refuse(~np.isfinite(values), values, self.numeric[j], problem)
        return False

    def refuse_missing(self, block: Block) -> None:
        absent = missing_cells(block)
        if absent.any():
            at, j = np.argwhere(absent)[0]
            raise DataError(
                f"Column {(*self.numeric, *self.categorical)[j]!r} has no value (NaN) in "
                f"{block.where(at)}, and missing='error'. Fill it in, or leave `missing` at its "
                "default."
            )


def _without(block: Block, unwanted: Mask) -> Block:
    return block.take(np.flatnonzero(~unwanted)) if unwanted.any() else block


def missing_cells(block: Block) -> Mask:
    """Rows × columns: the numeric ones, and then the categorical."""
    if scipy.sparse.issparse(block.numbers):
        return block.codes == MISSING
    return np.hstack([np.isnan(block.numbers), block.codes == MISSING])


def locate_roles(
    table: Table, arguments: Mapping[str, ColumnLike]
) -> tuple[dict[str, str | None], dict[str, Cells]]:
    """Each role's column in the table, and the cells of those that came as arrays."""
    columns: dict[str, str | None] = {}
    given = {}
    for role, value in arguments.items():
        if isinstance(value, str):
            (columns[role],) = find_columns([value], table.names, f"was given as {role}")
        elif hasattr(type(value), "to_delayed") and is_lazy(table):
            columns[role], given[role] = None, table.beside(value, role)
        elif value is not None:
            columns[role], given[role] = None, _one_for_each_row(value, role, table.n_rows)
    return columns, given


def _one_for_each_row(value: Any, role: str, n_rows: int) -> Cells:
    if np.isscalar(value):
        return np.broadcast_to(np.array(value, dtype=float), n_rows)
    if hasattr(type(value), "to_delayed"):
        value = value.compute()
    if scipy.sparse.issparse(value):
        value = value.toarray()
    elif not hasattr(value, "__len__"):
        value = np.asarray(value)
    shape = getattr(value, "shape", None) or (len(value), *np.shape(value[0] if len(value) else 0))
    if role == "y" and shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it was flattened."
        warn(message, DataConversionWarning)
        value = (value if np.ma.isMaskedArray(value) else np.asarray(value))[:, 0]
        shape = shape[:1]
    if shape != (n_rows,):
        raise DataError(
            f"{role} has shape {shape}, but the table has {counted(n_rows, 'row')}. Give one value "
            "for each row, or the name of a column."
        )
    return to_cells(value, role)


def recode(codes: np.ndarray, places: list[int]) -> np.ndarray:
    """Replace each code by its place, and leave `MISSING` as it is."""
    if places == list(range(len(places))):
        return codes
    return np.array([*places, MISSING], np.int32).take(codes)
