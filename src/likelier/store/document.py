"""A document: JSON values and arrays, as they are put into a file and checked on the way out."""

import math
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from likelier.arrays import Array, Index

Plain: TypeAlias = dict[str, Any]
"""Its values are JSON's, floats that are not finite, and arrays. No key is a user's text."""

Size: TypeAlias = int | set[int] | None
"""Of an axis: one length, any of several, or any at all."""

Value = TypeVar("Value")

ARRAY_KINDS = "biufUSMm"
MAX_LENGTH = 2**29
"""Of a range, or along an axis."""


def to_json(node: object, arrays: list[Array]) -> Any:
    """Each array is appended to `arrays`, and leaves its number behind."""
    match node:
        case np.ndarray():
            arrays.append(node)
            return {"array": len(arrays) - 1}
        case np.generic():
            return to_json(node.item(), arrays)
        case float() if not math.isfinite(node):
            return {"float": repr(node)}
        case list() | tuple():
            if set(map(type, node)) <= {str, int, bool}:
                return list(node)
            return [to_json(item, arrays) for item in node]
        case dict():
            return {key: to_json(item, arrays) for key, item in node.items()}
    return node


def from_json(node: object, arrays: dict[int, Array]) -> Any:
    """Each array is taken out of `arrays`, so that a small file cannot unfold into a huge model."""
    match node:
        case list():
            if set(map(type, node)).isdisjoint((list, dict)):
                return node
            return [from_json(item, arrays) for item in node]
        case {"array": int(number)}:
            if number not in arrays:
                raise ValueError(f"array {number} is absent, or is used twice")
            return arrays.pop(number)
        case {"float": str(text)}:
            return float(text)
        case dict():
            return {key: from_json(item, arrays) for key, item in node.items()}
    return node


class Document:
    """Hands out a value only if it has the type and the shape that are asked for.

    Kernels check no bounds, so a forged file must not be able to give them an array that is too
    short. Every refusal is a `ValueError` that names the key.

    >>> Document({"means": np.zeros((2, 3))}).array("means", 2, 4)
    Traceback (most recent call last):
    ValueError: model.means has the shape (2, 3), which does not suit the model's columns
    """

    def __init__(self, plain: object, path: str = "model") -> None:
        if not isinstance(plain, dict):
            raise ValueError(f"{path} is not an object")
        self.plain: Plain = plain
        self.path = path

    def __contains__(self, key: str) -> bool:
        """A key whose value is null counts as absent."""
        return self.plain.get(key) is not None

    def require(self, holds: object, key: str, problem: str) -> None:
        if not holds:
            raise ValueError(f"{self.path}.{key} {problem}")

    def _typed(self, key: str, noun: str, *types: type) -> Any:
        self.require(type(value := self.plain.get(key)) in types, key, f"is not {noun}")
        return value

    def flag(self, key: str) -> bool:
        return self._typed(key, "true or false", bool)

    def integer(self, key: str) -> int:
        return self._typed(key, "a whole number", int)

    def number(self, key: str) -> float:
        return self._typed(key, "a number", float, int)

    def text(self, key: str, among: Collection[str] | None = None) -> str:
        text = self._typed(key, "text", str)
        self.require(among is None or text in among, key, f"is {text[:40]!r}, which is unknown")
        return text

    def list_of(self, key: str, kind: type[Value], *others: type) -> list[Value]:
        items = self._typed(key, "a list", list)
        self.require(set(map(type, items)) <= {kind, *others}, key, "has an item of the wrong type")
        return items

    def levels(self, key: str) -> tuple[str | int | float | bool, ...]:
        return tuple(self.list_of(key, str, int, float, bool))

    def section(self, key: str) -> "Document":
        return Document(self.plain.get(key), f"{self.path}.{key}")

    def sections(self, key: str) -> list["Document"]:
        items = enumerate(self.list_of(key, dict))
        return [Document(item, f"{self.path}.{key}[{at}]") for at, item in items]

    def table(self, key: str, columns: Mapping[str, type]) -> dict[str, list[Any]]:
        """Lists of one length, with at least one row. A column of floats may hold whole numbers."""
        table = self.section(key)
        found: dict[str, list[Any]] = {
            name: table.list_of(name, kind, int if kind is float else kind)
            for name, kind in columns.items()
        }
        lengths = set(map(len, found.values()))
        self.require(len(lengths) == 1 and 0 not in lengths, key, "is ragged or empty")
        return found

    def array(self, key: str, *shape: Size, dtype: type = np.float64) -> Array:
        """`dtype` is `np.float64`, `np.intp` or `bool`."""
        array = self._typed(key, "an array", np.ndarray)
        self.require(np.can_cast(array.dtype, dtype, "same_kind"), key, f"holds {array.dtype}")
        suits = array.ndim == len(shape) and all(
            size is None or length in (size if isinstance(size, set) else {size})
            for length, size in zip(array.shape, shape)
        )
        problem = f"has the shape {array.shape}, which does not suit the model's columns"
        self.require(suits, key, problem)
        return array.astype(dtype, copy=False)

    def positions(self, key: str, among: int) -> Index:
        """Distinct whole numbers, from zero up to `among`."""
        found = self.array(key, None, dtype=np.intp)
        inside = ((found >= 0) & (found < among)).all()
        self.require(inside and len(np.unique(found)) == len(found), key, "is out of range")
        return found.astype(np.intp, copy=False)
