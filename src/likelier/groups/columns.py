"""Reading a table for a model that gives each column a distribution."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import Level
from likelier.data.column_stats import CheckLevel
from likelier.data.names import find_columns
from likelier.data.opening import open_table
from likelier.data.pairing import paired
from likelier.data.schema import Schema
from likelier.data.table import Table
from likelier.data.training import Note, TargetKind, Training, read_training
from likelier.errors import DataError, DataWarning, counted, listing
from likelier.estimator.parameters import require_choice
from likelier.groups import known_labels
from likelier.groups.covariances import Structure
from likelier.groups.family_part import FamilyPart
from likelier.groups.parts import LevelPart, Part
from likelier.groups.redundancy import ColumnBasis
from likelier.inputs import ColumnLike, TableLike
from likelier.outcomes.registry import COLUMN_FAMILIES

MAX_CELLS = 100_000_000
"""In the covariances, or the tables of levels and counts, of all the groups together."""
_KINDS = ("gaussian", "categorical", *COLUMN_FAMILIES)


class ColumnChoices(NamedTuple):
    training: Training
    gaussian: Index
    """Positions among the numeric columns."""
    others: tuple[Part, ...]
    """The parts that are not Gaussian, each with one group and no estimate yet."""
    labels: list[Level]
    """Those that the role "labels" holds."""


def _read(
    model: Any,
    table: Table,
    roles: Mapping[str, ColumnLike],
    target: TargetKind,
    coded: list[Any],
    **options: Any,
) -> tuple[Training, list[Level]]:
    """`options` go to `read_training`."""
    require_choice("missing", model.missing, ("integrate", "drop", "error"))
    if (marked := model.categorical) is not None:
        coded = [*coded, *([marked] if isinstance(marked, str) else marked)]
    if roles.get("labels") is not None:
        table, roles = paired(table, roles)
    roles, labels, names = dict(roles), roles.get("labels"), list[Level]()
    if isinstance(labels, str):
        if model.missing != "integrate":
            raise ValueError("A column of labels has missing cells, so leave `missing` as it is.")
        (labels,) = find_columns([labels], table.names, "was given as labels")
        del roles["labels"]
        coded = [*coded, labels]
    elif labels is not None:
        roles["labels"], names = known_labels.from_array(labels)
    training = read_training(
        table, roles, target=target, categorical=coded or None, missing=model.missing, **options
    )
    return (
        known_labels.from_column(training, labels) if isinstance(labels, str) else (training, names)
    )


def read_columns(
    model: Any, X: TableLike, roles: Mapping[str, ColumnLike], target: TargetKind
) -> ColumnChoices:
    """Read a table as the model's `distributions`, `categorical` and `missing` say."""
    asked, X, default, named = model.distributions, open_table(X), None, {}
    if isinstance(asked, Mapping):
        keys = [X.names[k] if isinstance(k, int) and k < len(X.names) else str(k) for k in asked]
        keys = list(find_columns(keys, X.names, "distributions= names"))
        named = dict(zip(keys, map(_kind_of, asked.values())))
    elif asked is not None:
        default = _kind_of(asked)
    coded = [name for name, kind in named.items() if kind == "categorical"]
    if default == "categorical":
        taken = [value for value in roles.values() if isinstance(value, str)]
        coded = [name for name in X.names if name not in taken]
    look = CheckLevel.CHECK if X.sparse else CheckLevel.MEASURE
    training, labels = _read(model, X, roles, target, coded, named=named, look=look)
    schema = training.schema
    _require_numbers(schema, named)
    by_kind: dict[str, Any] = {}
    default = default or ("multinomial" if schema.sparse else "gaussian")
    if named:
        for j, name in enumerate(schema.numeric):
            by_kind.setdefault(named.get(name, default), []).append(j)
    elif schema.numeric:
        by_kind[default] = np.arange(len(schema.numeric))
    for kind in by_kind:
        if schema.sparse and not (kind in COLUMN_FAMILIES and COLUMN_FAMILIES[kind].takes_sparse):
            raise DataError(
                f"A sparse matrix holds counts, which cannot be {kind}. Choose 'multinomial', "
                "'bernoulli' or 'poisson' in distributions=, or pass the matrix dense."
            )
    gaussian = np.array(by_kind.pop("gaussian", []), np.intp)
    others: list[Part] = [
        FamilyPart.blank(np.asarray(columns), kind) for kind, columns in by_kind.items()
    ]
    firsts = np.cumsum([0, *map(len, schema.levels)])
    if firsts[-1]:
        others.append(LevelPart(firsts, np.ones((1, firsts[-1]))))
    return ColumnChoices(training, gaussian, tuple(others), labels)


def _kind_of(given: object) -> str:
    """A name, or the class of that name in `lk.distributions`."""
    name = str(getattr(given, "__name__", given)).lower()
    name = "gaussian" if name == "normal" else name
    require_choice("Each of distributions", name, _KINDS)
    return name


def _require_numbers(schema: Schema, named: Mapping[str, str]) -> None:
    for name, levels in zip(schema.categorical, schema.levels):
        kind = named.get(name, "categorical")
        if kind != "categorical" and not (kind == "bernoulli" and len(levels) <= 2):
            raise DataError(
                f"Column {name!r} holds the categories {listing(levels, 3)}, so it cannot be "
                f"{kind}. Convert it to numbers, or leave it out of distributions=."
            )


def read_numbers(
    model: Any,
    X: TableLike,
    roles: Mapping[str, ColumnLike],
    target: TargetKind,
    alternative: str,
    **options: Any,
) -> ColumnChoices:
    """Read a table for a model of numbers alone. `alternative` names one that takes more."""
    X, name = open_table(X), type(model).__name__
    if X.sparse:
        raise DataError(f"{name} cannot take a sparse matrix. Use {alternative}, or make it dense.")
    training, labels = _read(model, X, roles, target, [], codes="left out", **options)
    if training.schema.categorical or not training.schema.numeric:
        raise DataError(
            f"Column {listing(training.schema.categorical or training.schema.features)} holds text "
            f"or categories or codes, and {name} models numbers alone. Use {alternative}, or "
            "leave it out."
        )
    return ColumnChoices(training, np.arange(len(training.schema.numeric)), (), labels)


def check_values(parts: tuple[Part, ...], schema: Schema, block: Block) -> None:
    for part in parts:
        if isinstance(part, FamilyPart):
            part.check(block, schema.numeric)


def require_room(schema: Schema, gaussian: int, groups: int, matrices: int) -> None:
    """Refuse a model too large to hold. `matrices` counts its full covariance matrices."""
    if matrices * gaussian**2 > MAX_CELLS:
        raise DataError(
            f"{counted(matrices, 'covariance')} of {gaussian:,} columns would take over "
            f"{MAX_CELLS:,} numbers. Use covariance_type='tied' or 'diag', or fewer columns."
        )
    if groups * (len(schema.numeric) + sum(map(len, schema.levels))) > MAX_CELLS:
        raise DataError(
            f"{groups:,} groups over so many columns and levels would take over {MAX_CELLS:,} "
            "numbers. Group rare classes or levels, or use fewer columns."
        )


def unit_advice(structures: list[Structure], sd: Array) -> str:
    """Axes that mix the columns cannot be found where one column's spread dwarfs another's."""
    if any(s.affine or s.diagonal for s in structures) or not sd.max(initial=0) > 1e5 * sd.min(
        initial=np.inf
    ):
        return ""
    return (
        f"{structures[0].code} mixes the columns' units, whose spreads differ by a factor of "
        f"{sd.max() / sd.min():.0e}. Rescale them, or use covariance_type='full'."
    )


def reading_notes(training: Training, basis: ColumnBasis) -> list[Note]:
    notes, names = [], training.schema.numeric
    if training.incomplete_rows:
        rows = counted(training.incomplete_rows, "row")
        notes.append(Note(f"Kept {rows} with missing cells, which were integrated out."))
    follows = basis.slopes.any(axis=1)
    for columns, why in (
        (basis.left_out[~follows], "a column that is constant or empty tells no rows apart"),
        (basis.left_out[follows], "a linear combination of other columns adds nothing to them"),
    ):
        if len(columns):
            text = f"Left out {listing(names[j] for j in columns)}: {why}."
            notes.append(Note(text, DataWarning))
    return notes


def matrix_count(structures: list[Structure], groups: int) -> int:
    return max(0 if s.diagonal else 1 if s.shared else groups for s in structures)
