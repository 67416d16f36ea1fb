"""A mixture's components in words: what sets each apart from the table as a whole."""

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level, level_text
from likelier.data.schema import Schema
from likelier.distributions.parts import Product
from likelier.models.groups.products import profile
from likelier.models.summary import Grid
from likelier.solvers.mixtures.redundancy import Basis

_MOST_TRAITS = 3
_WORTH_SAYING = 0.25
"""In standard deviations of the whole table."""


def describe(
    product: Product, basis: Basis, schema: Schema, sd: Array, labels: list[Level]
) -> list[Grid]:
    names, values = profile(product, basis, schema)
    values[:, len(schema.numeric) :] = values[:, len(schema.numeric) :].round(10)
    overall, d = product.weights @ values, len(schema.numeric)
    unit = np.concatenate(
        [sd if sd.any() else overall[:d] ** 0.5, (overall * (1 - overall))[d:].clip(0) ** 0.5]
    )
    gaps = (values - overall) / np.where(unit > 0, unit, np.inf)
    # That one level is rare says no more than that another is common.
    gaps[:, d:] = gaps[:, d:].clip(0)

    def trait(k: int, j: int) -> str:
        return names[j] if j >= d else f"{'high' if gaps[k, j] > 0 else 'low'} {names[j]}"

    def traits(k: int) -> str:
        strongest = np.argsort(-np.abs(gaps[k]), kind="stable")[:_MOST_TRAITS]
        said = [trait(k, j) for j in strongest if abs(gaps[k, j]) >= _WORTH_SAYING]
        return ", ".join(said) or "near the average in every column"

    components = list(range(len(values)))
    table: dict[str, object] = {"component": components, "weight": product.weights}
    if labels:
        table["label"] = [*map(level_text, labels), *[""] * (len(values) - len(labels))]
    table["what sets it apart"] = [traits(k) for k in components]
    means = {"term": names} | {str(k): values[k] for k in components} | {"all": overall}
    return [Grid(table), Grid(means, caption="means by component")]
