"""A fitted product of column distributions, in the shapes and tables that a user sees."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Index
from likelier.data.cells import level_text
from likelier.data.names import find_columns
from likelier.data.schema import Schema
from likelier.estimator.parameters import require_count
from likelier.groups.family_part import FamilyPart
from likelier.groups.gaussians import Gaussians
from likelier.groups.parts import LevelPart, NormalPart, Product
from likelier.groups.redundancy import ColumnBasis
from likelier.inputs import Seed

if TYPE_CHECKING:
    from pandas import DataFrame


def gaussians_of(product: Product, basis: ColumnBasis) -> Gaussians:
    """Over every Gaussian column, with any that were left out."""
    normal, count = product.find(NormalPart), len(product.weights)
    return basis.widened(normal.gaussians if normal else Gaussians(*np.empty((2, count, 0))))


def shaped_covariances(gaussians: Gaussians, name: str) -> Array:
    """As scikit-learn shapes them under the names it has. Any other gives groups × d × d."""
    if name in ("diag", "spherical"):
        return gaussians.variances.copy() if name == "diag" else gaussians.variances.max(axis=1)
    return gaussians.take(slice(1)).matrices[0] if name == "tied" else gaussians.matrices


def profile(product: Product, basis: ColumnBasis, schema: Schema) -> tuple[list[str], Array]:
    """Each number's mean and each level's probability: names, and groups × names."""
    means = np.zeros((len(product.weights), len(schema.numeric)))
    means[:, basis.columns] = gaussians_of(product, basis).means
    for part in product.parts:
        if isinstance(part, FamilyPart):
            means[:, part.columns] = part.averages[0]
    names, levels = list(schema.numeric), product.find(LevelPart)
    for column, each in zip(schema.categorical, schema.levels):
        names += [f"{column}[{level_text(level)}]" for level in each]
    return names, np.hstack([means, levels.probs]) if levels else means


def draw_rows(
    product: Product, basis: ColumnBasis, schema: Schema, n: int, seed: Seed
) -> tuple["DataFrame | Array", Index]:
    require_count("n", n)
    rng = np.random.default_rng(seed)
    groups = rng.choice(len(product.weights), n, p=product.weights)
    numbers, codes = np.zeros((n, len(schema.numeric))), np.full((n, len(schema.categorical)), -1)
    for part in product.parts:
        part.draw(rng, groups, numbers, codes)
    basis.complete(numbers)
    return as_table(schema, numbers, codes), groups


def frame_of(columns: dict[str, Any]) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)


def as_table(schema: Schema, numbers: Array, codes: Index) -> "DataFrame | Array":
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


def filled_from(frame: Any, filled: Any) -> Any:
    """A copy of a user's pandas frame, whose missing cells come from another."""
    frame, names = frame.copy(), tuple(map(str, frame.columns))
    for own, name in zip(filled, find_columns(filled.columns, names, "the model was fitted on")):
        at = names.index(name)
        column, values = frame.iloc[:, at], filled[own].to_numpy()
        if (absent := column.isna().to_numpy()).any():
            # The type may have to widen: for a mean among integers, or for a level that it lacks.
            if values.dtype.kind == "f" and filled[own].dtype != "category":
                column = column if column.dtype.kind == "f" else column.astype("Float64")
                values = values.astype(getattr(column.dtype, "numpy_dtype", column.dtype))
            elif column.dtype == "category":
                column = column.cat.add_categories(
                    sorted({*values[absent]} - {*column.cat.categories})
                )
            elif absent.all():
                column = column.astype(object)
            frame.isetitem(at, column.mask(absent, values))
    return frame


def level_probs(product: Product, schema: Schema) -> dict[str, Array]:
    levels = product.find(LevelPart)
    return dict(zip(schema.categorical, levels.by_column())) if levels else {}
