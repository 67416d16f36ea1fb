"""Columns of text that hold dates, as `pandas.read_csv` leaves them."""

import re
from collections.abc import Iterable
from functools import partial

from likelier.data.cells import Kind, as_labels, as_numbers
from likelier.data.table import Chunk, Table, is_inferred
from likelier.data.wall_clock import OWN_CLOCK
from likelier.errors import DataError

ISO_DATE = r"\d{4}-\d\d-\d\d"


def find_text_dates(table: Table, names: Iterable[str]) -> set[str]:
    """Only the form 2024-01-31, with any time, can be told from a label without being asked."""
    texts = () if is_inferred(table) else (n for n in names if table.kind(n) is Kind.TEXT)
    return {name for name in texts if _holds_dates(table, name)}


def _holds_dates(table: Table, name: str) -> bool:
    found = False
    for verdict in table.chunks((), [name], {}).map(partial(_verdict, name)):
        if verdict is False:
            return False
        found |= verdict is True
    return found


def _verdict(name: str, chunk: Chunk) -> bool | None:
    """`None` if the cells are all empty."""
    cells = chunk.cells(name)
    if not (labels := as_labels(cells)[1]):
        return None
    if not all(re.match(ISO_DATE, str(label)) for label in labels):
        return False
    try:
        as_numbers(cells, name, chunk.where, date=OWN_CLOCK)
    except DataError:
        return False
    return True
