"""What a user may pass to a constructor, as plain data that gives back the same Python types."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likelier import distributions
from likelier.store.document import ARRAY_KINDS, MAX_LENGTH, Plain


def write_value(value: Any, write_object: Callable[[object], Plain]) -> Any:
    """`write_object` takes whatever is not data: a prior, a loss or an estimator."""

    def each(items: Any) -> list[Any]:
        return [write_value(item, write_object) for item in items]

    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, Mapping):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in ARRAY_KINDS:
            return np.asarray(value)
        return {"labels": each(value.tolist())}
    # A value can be pandas' only if pandas is loaded already.
    if pd := sys.modules.get("pandas"):
        if isinstance(value, pd.Index):
            return {"index": each(value)}
        if isinstance(value, pd.Series):
            return {"series": each([value.tolist(), value.index, value.name])}
        if isinstance(value, pd.DataFrame):
            return {"frame": each([value.to_numpy(), value.index, value.columns])}
    name = getattr(value, "__name__", None)
    if name in distributions.__all__ and value is getattr(distributions, name):
        return {"distribution": name}
    return write_object(value)


def read_value(node: Any, read_object: Callable[[Plain], object]) -> Any:
    def each(items: list[Any]) -> list[Any]:
        return [read_value(item, read_object) for item in items]

    match node:
        case list():
            return each(node)
        case {"tuple": list(items)}:
            return tuple(each(items))
        case {"range": [int(start), int(stop), int(step)]} if abs(stop - start) <= MAX_LENGTH:
            return range(start, stop, step)
        case {"dict": list(pairs)}:
            return dict(each(pairs))
        case {"labels": list(items)}:
            return np.array(_cells(each(items)), dtype=object)
        case {"index": list(items)}:
            return _pandas().Index(_cells(each(items)))
        case {"series": [list(), {"index": _}, _] as parts}:
            values, index, name = each(parts)
            return _pandas().Series(_cells(values), index, name=name)
        case {"frame": [np.ndarray() | {"labels": _}, {"index": _}, {"index": _}] as parts}:
            return _pandas().DataFrame(*each(parts))
        case {"distribution": str(name)} if name in distributions.__all__:
            return getattr(distributions, name)
        case {"kind": _} | {"fitted": _}:
            return read_object(node)
        case dict():
            raise ValueError(f"a parameter has an unknown kind of value, {list(node)}")
    return node


def _cells(items: Any) -> Any:
    """NumPy would spell out a range, so a few bytes of one could fill the memory."""
    for item in items:
        if isinstance(item, list | tuple):
            _cells(item)
        elif not (item is None or isinstance(item, str | int | float)):
            raise ValueError(f"a parameter has a {type(item).__name__} among its cells")
    return items


def _pandas() -> Any:
    import pandas

    return pandas
