"""A model as plain JSON data and arrays, and back.

Objects are listed once each, after all that they refer to, so a file can hold no cycle.
"""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from likelier.arrays import Array
from likelier.store.catalogue import class_of, tag_of
from likelier.store.consistency import require_consistent

ARRAY_KINDS = "biufUSMm"
MAX_LENGTH = 2**29
"""Of a range, or along an axis."""
MAX_UNFOLDED = 2**26
"""Values in a model, with a shared one counted each time, as printing it would visit them."""


class Packer:
    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        self._seen: dict[int, tuple[Any, dict[str, int]]] = {}

    def pack(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if type(value) is list:
            return [self.pack(item) for item in value]
        if type(value) is tuple:
            return {"tuple": self.pack(list(value))}
        if type(value) is range:
            return {"range": [value.start, value.stop, value.step]}
        if type(value) is dict:
            return {"dict": [self.pack(list(pair)) for pair in value.items()]}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"labels": self.pack(value.tolist())}
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._add(value)
        return self._seen[id(value)][1]

    def _add(self, value: Any) -> dict[str, int]:
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if (tag := tag_of(type(value))) is None:
            raise TypeError(
                f"Cannot save {type(value).__name__}: a model file holds only likelier's own "
                "models, families and plain data, so that loading one runs no code. Use pickle."
            )
        state = {name: self.pack(part) for name, part in _state(value).items()}
        self.objects.append({"type": tag, "state": state})
        return {"object": len(self.objects) - 1}


def _state(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    # A model file holds nothing that has an entry for each training row.
    per_row = getattr(value, "_per_row", ())
    # Requests for routed metadata belong to a scikit-learn search, and change no prediction.
    left_out = (*per_row, "_metadata_request")
    return {name: part for name, part in vars(value).items() if name not in left_out}


def unpack(root: Any, listed: list[dict[str, Any]], arrays: list[Array]) -> Any:
    objects: list[Any] = []
    sizes: list[int] = []
    unfolded = 0

    def value_of(node: Any) -> Any:
        nonlocal unfolded
        if (unfolded := unfolded + 1) > MAX_UNFOLDED:
            raise ValueError("its objects refer to each other too many times")
        match node:
            case list():
                return [value_of(item) for item in node]
            case {"float": str(text)}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(value_of(items))
            case {"range": [int(start), int(stop), int(step)]} if abs(stop - start) <= MAX_LENGTH:
                return range(start, stop, step)
            case {"dict": list(pairs)}:
                return dict(value_of(pairs))
            case {"labels": list(items)}:
                return np.array(value_of(items), dtype=object)
            case {"array": int(number)} if number >= 0:
                return arrays[number]
            case {"object": int(number)} if number >= 0:
                unfolded += sizes[number]
                return objects[number]
            case dict():
                raise ValueError(f"unknown kind of value {list(node)}")
        return node

    for entry in listed:
        unfolded = 0
        state = {name: value_of(node) for name, node in entry["state"].items()}
        objects.append(_rebuild(class_of(entry["type"]), state))
        sizes.append(unfolded)
    unfolded = 0
    return value_of(root)


def _rebuild(kind: Any, state: dict[str, Any]) -> Any:
    if not issubclass(kind, BaseEstimator):
        return kind(**state)
    parameters = {name: state.pop(name) for name in kind._get_param_names() if name in state}
    model = kind(**parameters)
    if any(hasattr(kind, name) for name in state):
        raise ValueError(f"an attribute would replace a part of {kind.__name__}")
    vars(model).update(state)
    require_consistent(model)
    return model
