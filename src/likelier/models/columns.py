"""Which distribution each column follows, and how a product of them is shown to a user."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import level_text
from likelier.data.names import find_columns
from likelier.data.opening import open_table
from likelier.data.schema import Schema
from likelier.data.training import Note, TargetKind, Training, read_training
from likelier.distributions.covariances import Structure
from likelier.distributions.gaussians import Gaussians
from likelier.distributions.laws import LAWS, LawPart
from likelier.distributions.parts import LevelPart, NormalPart, Product
from likelier.errors import DataError, DataWarning, counted, listing
from likelier.models.base import require_choice
from likelier.solvers.redundancy import Basis

MAX_CELLS = 100_000_000
"""In the covariances, or the tables of levels and counts, of all the groups together."""
_KINDS = ("gaussian", "categorical", *LAWS)


class Columns(NamedTuple):
    training: Training
    gaussian: Index
    """Positions among the numeric columns."""
    others: tuple[Any, ...]
    """The parts that are not Gaussian, each with one group and no estimate yet."""


def read_columns(model: Any, X: Any, roles: Mapping[str, Any], target: TargetKind) -> Columns:
    """Read a table as the model's `distributions`, `categorical` and `missing` say."""
    require_choice("missing", model.missing, ("integrate", "drop", "error"))
    asked, marked = model.distributions, model.categorical
    X, default, named = open_table(X), None, {}
    if isinstance(asked, Mapping):
        keys = [X.names[k] if isinstance(k, int) and k < len(X.names) else str(k) for k in asked]
        keys = list(find_columns(keys, X.names, "distributions= names"))
        named = dict(zip(keys, map(_kind_of, asked.values())))
    elif asked is not None:
        default = _kind_of(asked)
    coded = [name for name, kind in named.items() if kind == "categorical"]
    if default == "categorical":
        coded = [
            n for n in X.names if not any(v == n for v in roles.values() if isinstance(v, str))
        ]
    if marked is not None:
        coded += [marked] if isinstance(marked, str) else marked
    training = read_training(X, roles, target=target, categorical=coded, missing=model.missing)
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
        if schema.sparse and not (kind in LAWS and LAWS[kind].sparse):
            raise DataError(
                f"A sparse matrix holds counts, which cannot be {kind}. Choose 'multinomial', "
                "'bernoulli' or 'poisson' in distributions=, or pass the matrix dense."
            )
    gaussian = np.array(by_kind.pop("gaussian", []), np.intp)
    others: list[Any] = [
        LawPart(np.asarray(columns), kind, np.ones((1, 1, 1))) for kind, columns in by_kind.items()
    ]
    firsts = np.cumsum([0, *map(len, schema.levels)])
    if firsts[-1]:
        others.append(LevelPart(firsts, np.ones((1, firsts[-1]))))
    return Columns(training, gaussian, tuple(others))


def _kind_of(given: Any) -> str:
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
    model: Any, X: Any, roles: Mapping[str, Any], target: TargetKind, alternative: str
) -> Training:
    """Read a table for a model of numbers alone. `alternative` names one that takes more."""
    require_choice("missing", model.missing, ("integrate", "drop", "error"))
    X, name = open_table(X), type(model).__name__
    if X.sparse:
        raise DataError(f"{name} cannot take a sparse matrix. Use {alternative}, or make it dense.")
    training = read_training(
        X, roles, target=target, categorical=model.categorical, missing=model.missing
    )
    if training.schema.categorical or not training.schema.numeric:
        raise DataError(
            f"Column {listing(training.schema.categorical or training.schema.features)} holds text "
            f"or categories, and {name} models numbers alone. Use {alternative}, or leave it out."
        )
    return training


def check_values(parts: tuple[Any, ...], schema: Schema, block: Block) -> None:
    for part in parts:
        if isinstance(part, LawPart):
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


def reading_notes(training: Training, basis: Basis) -> list[Note]:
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


def gaussians_of(product: Product, basis: Basis) -> Gaussians:
    """Over every Gaussian column, with any that were left out."""
    normal, count = product.find(NormalPart), len(product.weights)
    return basis.widened(normal.gaussians if normal else Gaussians(*np.empty((2, count, 0))))


def shaped_covariances(gaussians: Gaussians, name: str) -> Array:
    """As scikit-learn shapes them under the names it has. Any other gives groups × d × d."""
    if name in ("diag", "spherical"):
        return gaussians.variances.copy() if name == "diag" else gaussians.variances.max(axis=1)
    return gaussians.take(slice(1)).matrices[0] if name == "tied" else gaussians.matrices


def profile(product: Product, basis: Basis, schema: Schema) -> tuple[list[str], Array]:
    """Each number's mean and each level's probability: names, and groups × names."""
    means = np.zeros((len(product.weights), len(schema.numeric)))
    means[:, basis.columns] = gaussians_of(product, basis).means
    for part in product.parts:
        if isinstance(part, LawPart):
            means[:, part.columns] = part.averages[0]
    names, levels = list(schema.numeric), product.find(LevelPart)
    for column, each in zip(schema.categorical, schema.levels):
        names += [f"{column}[{level_text(level)}]" for level in each]
    return names, np.hstack([means, levels.probs]) if levels else means


def draw_rows(
    product: Product, basis: Basis, schema: Schema, n: int, seed: Any
) -> tuple[Any, Index]:
    if not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"n must be a whole number of at least 1, not {n!r}.")
    rng = np.random.default_rng(seed)
    groups = rng.choice(len(product.weights), n, p=product.weights)
    numbers, codes = np.zeros((n, len(schema.numeric))), np.full((n, len(schema.categorical)), -1)
    for part in product.parts:
        part.draw(rng, groups, numbers, codes)
    basis.complete(numbers)
    return as_table(schema, numbers, codes), groups


def as_table(schema: Schema, numbers: Array, codes: Index) -> Any:
    """An array, where the model was fitted on one of numbers; otherwise a pandas frame."""
    if not (schema.named or schema.categorical):
        return scipy.sparse.csr_array(numbers) if schema.sparse else numbers
    import pandas as pd

    columns: dict[str, Any] = dict(zip(schema.numeric, numbers.T))
    for name in schema.dates:
        columns[name] = pd.to_datetime(columns[name], unit="D")
    for name, levels, own in zip(schema.categorical, schema.levels, codes.T):
        columns[name] = pd.Categorical.from_codes(np.maximum(own, -1), list(levels))
    frame = pd.DataFrame({name: columns[name] for name in schema.features if name in columns})
    return frame if schema.named else frame.set_axis(range(frame.shape[1]), axis=1)


def matrix_count(structures: list[Structure], groups: int) -> int:
    return max(0 if s.diagonal else 1 if s.shared else groups for s in structures)
