"""Checks of an estimator's parameters."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from likelier.errors import listing
from likelier.inputs import Seed


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {listing(choices, 30)}, not {value!r}.")


def is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def seed_from(random_state: Seed) -> int:
    return int(np.random.default_rng(random_state).integers(2**62))


def require_count(name: str, value: object, *, or_auto: bool = False) -> None:
    if not (is_count(value) or (or_auto and value == "auto")):
        auto = "'auto' or " * or_auto
        raise ValueError(f"{name} must be {auto}a whole number of at least 1, not {value!r}.")


def require_stopping_rule(tol: float, max_iter: int) -> None:
    require_count("max_iter", max_iter)
    if isinstance(tol, str) or tol is None or not 0 <= tol < np.inf:
        raise ValueError(f"tol must be a number that is zero or more, not {tol!r}.")
