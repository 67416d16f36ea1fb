"""What every model's `explain` shares: which score is explained, and the frame that shows it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.names import Matcher
from likelier.data.table import Table
from likelier.errors import DataError, listing

if TYPE_CHECKING:
    import pandas as pd


def class_place(classes: Sequence[Level], label: Level) -> int:
    if (at := Matcher(classes).find(label)) is None:
        raise DataError(f"The model has no class {label!r}. Use one of {listing(classes)}.")
    return at


def class_contrasts(count: int) -> Array:
    """Classes × outputs, where the first class scores zero and each other has an output.

    A row gives a class's score: against the other of two, or else against the mean of them all.
    """
    if count == 2:
        return np.array([[-1.0], [1.0]])
    return (np.eye(count) - 1 / count)[:, 1:]


def explanation_frame(
    values: Array, shares: Sequence[str], roles: Sequence[str], table: Table
) -> "pd.DataFrame":
    """`values` has the baseline, then the `shares`, and then roles such as the offset."""
    import pandas as pd

    own = {"baseline", *roles}
    names = ["baseline", *(f"{name} (column)" if name in own else name for name in shares), *roles]
    return pd.DataFrame(np.asarray(values), getattr(table, "index", None), names, copy=False)
