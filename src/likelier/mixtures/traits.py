"""A mixture's components in words: what sets each apart from the table as a whole."""

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level, level_text
from likelier.data.schema import Schema
from likelier.estimator.summary import Grid
from likelier.groups.parts import Product
from likelier.groups.products import profile
from likelier.groups.redundancy import ColumnBasis

_MOST_TRAITS = 3
_WORTH_SAYING = 0.25
"""In standard deviations of the whole table."""


def traits(names: list[str], here: Array, usual: Array, sd: Array) -> dict[int, str]:
    """The terms in which a group differs most from the whole, by position, the most first.

    `here` and `usual` hold the mean of each number, which has an `sd`, and then each level's share.
    """
    d = len(sd)
    # The arcsine puts a gap between shares on about the scale of sds. That one level is rare says
    # no more than that another is common.
    angles = np.arcsin(np.sqrt(np.clip([here[d:], usual[d:]], 0, 1)))
    gaps = np.r_[
        (here - usual)[:d] / np.where(sd > 0, sd, np.inf), (2 * (angles[0] - angles[1])).clip(0)
    ]
    return {
        j: names[j] if j >= d else f"{'high' if gaps[j] > 0 else 'low'} {names[j]}"
        for j in np.argsort(-np.abs(gaps), kind="stable")[:_MOST_TRAITS].tolist()
        if abs(gaps[j]) >= _WORTH_SAYING
    }


def describe(
    product: Product, basis: ColumnBasis, schema: Schema, sd: Array, labels: list[Level]
) -> list[Grid]:
    names, values = profile(product, basis, schema)
    values[:, len(schema.numeric) :] = values[:, len(schema.numeric) :].round(10)
    overall, d = product.weights @ values, len(schema.numeric)
    sd = sd if sd.any() else np.abs(overall[:d]) ** 0.5
    components = list(range(len(values)))
    table: dict[str, object] = {"component": components, "weight": product.weights}
    if labels:
        table["label"] = [*map(level_text, labels), *[""] * (len(values) - len(labels))]
    table["what sets it apart"] = [
        ", ".join(traits(names, own, overall, sd).values()) or "near the average in every column"
        for own in values
    ]
    means = {"term": names} | {str(k): values[k] for k in components} | {"all": overall}
    return [Grid(table), Grid(means, caption="means by component")]
