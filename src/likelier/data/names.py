"""Matching of column names and levels, which forgives padding and letter case."""

import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from functools import cached_property

from likelier.data.cell_types import level_text
from likelier.errors import DataError, listing

MAX_COLUMNS = 100_000
_TRUTHS = {"false": "0", "true": "1"}


def plain(text: str) -> str:
    """What is left of a name without its padding, its case, and a full stop at its end."""
    return unicodedata.normalize("NFKC", text).strip().casefold().removesuffix(".")


def fold(text: str) -> object:
    """As `plain`, and '2.0' and '2' fold alike, as do 'true' and '1'."""
    text = plain(text)
    try:
        number = Decimal(_TRUTHS.get(text, text))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


class Matcher:
    """Finds a name among known ones: exactly, or else as the only one that folds alike."""

    def __init__(self, known: Iterable[object]) -> None:
        self._exact = {level_text(name): at for at, name in enumerate(known)}

    @cached_property
    def _folded(self) -> dict[object, int | None]:
        folded: dict[object, int | None] = {}
        for text, at in self._exact.items():
            key = fold(text)
            folded[key] = None if key in folded else at
        return folded

    def find(self, name: object) -> int | None:
        text = level_text(name)
        return self._exact[text] if text in self._exact else self._folded.get(fold(text))

    def places(self, names: Iterable[object], unknown: int = -1) -> list[int]:
        return [unknown if (at := self.find(name)) is None else at for name in names]


def find_columns(wanted: Iterable[str], names: tuple[str, ...], purpose: str) -> tuple[str, ...]:
    """The table's own spelling of each wanted name. `purpose` ends the phrase 'which ...'."""
    wanted, matcher = tuple(wanted), Matcher(names)
    found = [matcher.find(name) for name in wanted]
    # A column that is wanted under its exact name cannot also stand in for another.
    exact = set(wanted)
    absent = [
        name
        for name, at in zip(wanted, found)
        if at is None or (names[at] != name and names[at] in exact)
    ]
    if absent:
        near = get_close_matches(absent[0], [name for name in names if name not in exact], n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"Its columns are {listing(names, 20)}."
        raise DataError(f"The table has no column {listing(absent)}, which {purpose}. {hint}")
    return tuple(names[at] for at in found if at is not None)


def check_names(names: Sequence[str], file: str) -> None:
    if len(names) > MAX_COLUMNS:
        raise DataError(
            f"{file!r} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Leave some "
            "out, or pass an array."
        )
    last = {name: at for at, name in enumerate(names)}
    if twice := sorted({name for at, name in enumerate(names) if last[name] != at}):
        raise DataError(
            f"The header of {file!r} has a duplicate: more than one column is named "
            f"{listing(twice)}. Rename them, or name every column with lk.read(..., columns=[...], "
            "skip_rows=1) or --columns A,B,... --skip-rows 1."
        )


def same_columns(first: Sequence[str], own: Sequence[str], files: tuple[str, str]) -> list[int]:
    """Where a later file keeps each of the first file's columns."""
    places = list(map(Matcher(own).find, first))
    lacks = [name for name, at in zip(first, places) if at is None]
    extra = [own[at] for at in sorted(set(range(len(own))).difference(places))]
    if lacks or extra or len(first) != len(own):
        both = ("lacks", lacks), ("adds", extra)
        faults = [f"{verb} {listing(names)}" for verb, names in both if names]
        raise DataError(
            f"The files have different columns: compared with {files[0]!r}, {files[1]!r} "
            f"{' and '.join(faults) or 'has fewer'}. Make them agree, or leave a file out."
        )
    return [at for at in places if at is not None]
