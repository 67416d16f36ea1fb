"""The options that say how to read a file. Each is an argument of `lk.read`."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

import likelier as lk

_OPTIONS: dict[str, dict[str, Any]] = {
    "delimiter": {"metavar": "CHAR", "help": "what separates cells, such as ';' or 'tab'"},
    "decimal": {"choices": [".", ","], "metavar": "CHAR", "help": "the decimal mark: '.' or ','"},
    "thousands": {"metavar": "CHAR", "help": "what groups digits; '' for nothing"},
    "encoding": {"metavar": "NAME", "help": "such as utf-8 or cp1250"},
    "skip_rows": {"type": int, "metavar": "N", "help": "lines above the header"},
    "skip_footer": {"type": int, "metavar": "N", "help": "rows below the table, such as totals"},
    "columns": {
        "type": lambda text: text.split(","),
        "metavar": "A,B,...",
        "help": "names for a file that has no header",
    },
    "na_values": {
        "action": "append",
        "metavar": "TEXT",
        "help": "a spelling of a missing value, in place of the usual ones (repeatable)",
    },
    "date_format": {"metavar": "FORMAT", "help": "such as %%d/%%m/%%Y"},
    "first_year": {
        "type": int,
        "metavar": "YEAR",
        "help": "the earliest year that two digits can stand for, such as 1930",
    },
    "text": {
        "action": "append",
        "metavar": "COLUMN",
        "help": "a column of labels, whatever it looks like (repeatable)",
    },
    "case": {"choices": ["merge", "keep"], "help": "for levels that differ only by letter case"},
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
}


def add_reading_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data (each is found out unless it is given)")
    for name, details in _OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", dest=f"read_{name}", **details)


def table_from(args: Namespace, path: str) -> Any:
    """What estimators take as `X`. The path `-` is standard input."""
    given = {name: getattr(args, f"read_{name}") for name in _OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    return lk.read(sys.stdin.buffer if path == "-" else path, **options)
