"""Numbers as people write them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likelier.arrays import Array, Mask

_SPACES = " \u00a0\u202f\u2009"
_SIGNS = "$€£¥₹%"
_REWRITES = (
    ("\u2212", "-"),
    (rf"^([-+(]?)[{_SIGNS[:-1]}][{_SPACES}]*|[{_SPACES}]?[{_SIGNS}](\)?)$", r"\1\2"),
    # Without a mark, 50- is an age group rather than a debit.
    (r"^\((.*)\)$|^(.*[.,]\d+)-$", r"-\1\2"),
    (r"^\+([\d.,iI])", r"\1"),
)


class Numerals(NamedTuple):
    """Each cell's value under either decimal mark, or NaN."""

    by_point: Array
    by_comma: Array
    signs: dict[str, Mask]
    """Which cells carry each currency or percent sign."""


def read_numerals(text: pa.Array, thousands: str | None) -> Numerals:
    """
    >>> read_numerals(pa.array(["1,234", "(1 234,5)", "12.5%"]), None)[:2]
    (array([1.234e+03,       nan, 1.250e-01]), array([ 1.2340e+00, -1.2345e+03,         nan]))
    """
    signs, scale = {}, np.ones(1)
    if matches(text, rf"[{_SIGNS}(\x{{2212}}]|^\+|-$").any():
        signs = {sign: matches(text, f"[{sign}]") for sign in _SIGNS}
        scale = np.where(signs["%"], 100.0, 1.0)
        for pattern, plain in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, plain)
    by_point, by_comma = (_values(text, mark, thousands) / scale for mark in ".,")
    return Numerals(by_point, by_comma, signs)


def matches(text: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


@cache
def _grammar(mark: str, thousands: str | None) -> tuple[str, str]:
    """The pattern of a number, and the characters that group its digits."""
    groups = {None: f".,'’{_SPACES}", " ": _SPACES, "'": "'’"}.get(thousands, thousands or "")
    groups, whole = groups.replace(mark, ""), r"\d+"
    if groups:
        whole += rf"|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+"
    if "," in groups:
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs and crores
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return rf"^-?(?:{digits}|(?i:inf|infinity))$", groups


def _values(text: pa.Array, mark: str, thousands: str | None) -> Array:
    pattern, groups = _grammar(mark, thousands)
    values, valid = np.full(len(text), np.nan), matches(text, pattern)
    if valid.any():
        text = text.filter(valid)
        written = text.buffers()[2].to_pybytes()
        for group in groups:
            if group.encode() in written:
                text = pc.replace_substring(text, group, "")
        text = text if mark == "." else pc.replace_substring(text, mark, ".")
        values[valid] = text.cast(pa.float64()).to_numpy()
    return values
