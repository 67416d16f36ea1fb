"""Rows of delimited text are split, and their plain numbers read, in one pass over the bytes."""

from fractions import Fraction
from functools import cache, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array, Index
from likelier.kernels.compensated import add_product
from likelier.kernels.compile import inner_kernel, kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_NEWLINE, _RETURN, _QUOTE, _PLUS, _MINUS, _ZERO, _E, _CAPITAL_E = b'\n\r"+-0eE'
# Unsigned positions spare the test for a negative index.
_ONE, _TEN, _FULL = np.uint64(1), np.uint64(10), np.uint64(10**18)
_MOST_POWER = 100
_PRODUCT_ERROR = 2.0**-95
_WORD_BYTES = 8
_strict = partial(inner_kernel, fastmath=False, _nrt=False, forceinline=True)


@lru_cache(maxsize=8)
def packed(words: tuple[str, ...]) -> Words:
    """The short ones, each as an integer of its bytes after a leading 1."""
    each = (b"\1" + word.encode() for word in words)
    return np.array([int.from_bytes(word) for word in each if len(word) <= _WORD_BYTES], np.uint64)


@cache
def powers_of_ten() -> Array:
    """Each as a pair of floats, whose sum has twice their precision."""
    exact = (Fraction(10) ** k for k in range(-_MOST_POWER, _MOST_POWER + 1))
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])


@_strict
def _digits(text: Bytes, at: np.uint64, value: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Append digits to `value`, for as long as 64 bits hold them."""
    while True:
        digit = np.uint64(text[at] - _ZERO)
        if digit >= _TEN or value >= _FULL:
            return at, value
        value, at = _TEN * value + digit, at + _ONE


@_strict
def _number(text: Bytes, start: np.uint64, mark: int, powers: Array) -> tuple[np.uint64, float]:
    """Where a numeral ends, and the nearest float. NaN if there is none, or it is in doubt."""
    negative = text[start] == _MINUS
    first = start + np.uint64(negative)
    at, digits = _digits(text, first, np.uint64(0))
    if at == first:
        return at, np.nan
    power = np.int64(0)
    if text[at] == mark:
        first = at + _ONE
        at, digits = _digits(text, first, digits)
        power = -np.int64(at - first)
    if text[at] == _E or text[at] == _CAPITAL_E:
        sign = text[at + _ONE]
        first = at + _ONE + np.uint64((sign == _MINUS) | (sign == _PLUS))
        at, exponent = _digits(text, first, np.uint64(0))
        if at == first or exponent > np.uint64(2 * _MOST_POWER):
            return at, np.nan
        power += -np.int64(exponent) if sign == _MINUS else np.int64(exponent)
    if abs(power) > _MOST_POWER:
        return at, np.nan
    high, k = np.float64(digits), np.uint64(power + _MOST_POWER)
    low = np.float64(np.int64(digits - np.uint64(high)))
    value, rest = add_product((0.0, 0.0), (high, low), (powers[k, 0], powers[k, 1]))
    # The float is the nearest if both ends of the product's error round to it.
    slack = value * _PRODUCT_ERROR
    least, most = value + (rest - slack), value + (rest + slack)
    return at, (1 - 2 * negative) * least if least == most else np.nan


@_strict
def _is_among(text: Bytes, start: np.uint64, end: np.uint64, words: Words) -> bool:
    if end - start >= _WORD_BYTES:
        return False
    word = _ONE
    for at in range(start, end):
        word = word << np.uint64(8) | np.uint64(text[at])
    for each in words:  # noqa: SIM110
        if each == word:
            return True
    return False


@partial(kernel, fastmath=False, _nrt=False)
def split_rows(
    text: Bytes,
    delimiter: int,
    mark: int,
    is_number: NDArray[np.bool_],
    missing: Words,
    powers: Array,
    numbers: Array,
    bounds: Index,
) -> int:
    """The count of rows, or 0 if `text` has anything unusual. It must end with a newline.

    `numbers` is numeric columns × rows, and gets NaN for any of the `packed` words in `missing`.
    `bounds` has a row for each other column, which gets each cell's start and end in turn.
    """
    at, size, row = np.uint64(0), np.uint64(len(text)), 0
    while at < size:
        if row == numbers.shape[1]:
            return 0
        filled = 0
        for j in range(len(is_number)):
            start, value, quoted = at, np.nan, False
            if is_number[j]:
                at, value = _number(text, at, mark, powers)
            elif text[at] == _QUOTE:
                quoted = True
                at = start = at + _ONE
                while at + _ONE < size and text[at] != _QUOTE:
                    at += _ONE
                if text[at] != _QUOTE:
                    return 0
            if value != value and not quoted:
                while text[at] != delimiter and text[at] != _NEWLINE and text[at] != _RETURN:
                    at += _ONE
            if not is_number[j]:
                bounds[j - filled, 2 * row], bounds[j - filled, 2 * row + 1] = start, at
            elif value == value or _is_among(text, start, at, missing):
                numbers[filled, row], filled = value, filled + 1
            else:
                return 0
            at += np.uint64(quoted)
            last = j + 1 == len(is_number)
            at += np.uint64(last and text[at] == _RETURN)
            if text[at] != (_NEWLINE if last else delimiter):
                return 0
            at += _ONE
        row += 1
    return row
