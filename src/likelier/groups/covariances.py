"""The fourteen covariance structures of Celeux and Govaert (1995), under mclust's names.

A covariance is volume × axes · shape · axes'. A name's three letters say whether the volume, the
shape and the axes are Equal across groups, Vary, or are the Identity. Each estimate is a rule that
turns weights and scatter into covariances, applied along some choice of axes.

Scatter and covariances are stacks of matrices, or of diagonals where the axes are the columns. A
stack of one is shared by every group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, cast

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.moments import diagonals
from likelier.errors import listing
from likelier.kernels.rotation import rotate_pairs

Stack = TypeVar("Stack", bound=np.ndarray)


class Runs:
    """Several mixtures side by side: their groups are consecutive stretches of one stack."""

    def __init__(self, sizes: Index) -> None:
        self.sizes, self.bounds = sizes, np.concatenate([[0], sizes.cumsum()])

    def total(self, stack: Stack) -> Stack:
        return cast(Stack, np.add.reduceat(stack, self.bounds[:-1], axis=0))

    def spread(self, stack: Stack) -> Stack:
        """An entry for each group, from one for each run."""
        return cast(Stack, stack.repeat(self.sizes, axis=0))

    def sweeps(self, enough: int) -> int:
        """Of an estimate that iterates. Runs that are only being ranked need little precision."""
        return 2


class _OneRun(Runs):
    def __init__(self) -> None:
        self.bounds = np.array([0, np.iinfo(np.intp).max])

    def total(self, stack: Stack) -> Stack:
        return cast(Stack, stack.sum(axis=0, keepdims=True))

    def spread(self, stack: Stack) -> Stack:
        return stack

    def sweeps(self, enough: int) -> int:
        return enough


ONE_RUN = _OneRun()
Rule = Callable[[Array, Array, Runs], Array]


def each(values: Array, stack: Array) -> Array:
    """One value a group, shaped to broadcast against a stack."""
    return values[:, None] if stack.ndim == 2 else values[:, None, None]


def log_det(stack: Array) -> Array:
    return np.asarray(np.log(stack).sum(axis=1) if stack.ndim == 2 else np.linalg.slogdet(stack)[1])


def _own(weight: Array, scatter: Array, runs: Runs) -> Array:
    return scatter / each(weight, scatter)


def _shared(weight: Array, scatter: Array, runs: Runs) -> Array:
    return runs.spread(runs.total(scatter) / each(runs.total(weight), scatter))


def _sphere(rule: Rule, weight: Array, scatter: Array, runs: Runs) -> Array:
    return rule(weight, scatter, runs).mean(axis=1, keepdims=True).repeat(scatter.shape[1], axis=1)


def _equal_volumes(weight: Array, scatter: Array, runs: Runs) -> Array:
    volume = np.exp(log_det(scatter) / scatter.shape[1])
    return scatter * each(runs.spread(runs.total(volume) / runs.total(weight)) / volume, scatter)


def _proportional(weight: Array, scatter: Array, runs: Runs) -> Array:
    """Alternates between the shape and the volumes. The likelihood has one maximum."""
    unit = diagonals(scatter).sum(axis=0)
    unit = unit if scatter.ndim == 2 else np.outer(unit**0.5, unit**0.5)
    scaled, volume, d = scatter / unit, np.ones(len(weight)), scatter.shape[1]
    rows = each(runs.total(weight), scatter)
    for _ in range(runs.sweeps(200)):
        shape = runs.total(scaled / each(volume, scatter)) / rows
        inverse = runs.spread(np.asarray(1 / shape if scatter.ndim == 2 else np.linalg.inv(shape)))
        before, volume = volume, (scaled * inverse).reshape(len(scaled), -1).sum(1) / (d * weight)
        if not np.abs(volume / before - 1).max() > 1e-12:
            break
    return each(volume, scatter) * runs.spread(shape * unit)


def _as_given(rule: Rule, weight: Array, scatter: Array, near: Array | None, runs: Runs) -> Array:
    return rule(weight, scatter, runs)


def _own_axes(rule: Rule, weight: Array, scatter: Array, near: Array | None, runs: Runs) -> Array:
    lengths, axes = np.linalg.eigh(scatter)
    return (axes * rule(weight, lengths, runs)[:, None]) @ axes.mT


def _common_axes(
    rule: Rule, weight: Array, scatter: Array, near: Array | None, runs: Runs
) -> Array:
    """From `near`, a few sweeps improve the likelihood, which is all that EM needs."""
    guide = scatter if near is None else near
    unequal = each(np.arange(len(guide), dtype=np.float64) + np.pi, guide)
    axes = np.linalg.eigh(runs.total(guide / unequal))[1]
    turned = runs.spread(axes).mT @ scatter @ runs.spread(axes)
    for _ in range(runs.sweeps(500 if near is None else 3)):
        variances = rule(weight, diagonals(turned), runs)
        if not rotate_pairs(turned, variances, axes, runs.bounds) > 1e-10:
            break
    axes = runs.spread(axes)
    return (axes * rule(weight, diagonals(turned), runs)[:, None]) @ axes.mT


@dataclass(frozen=True, slots=True)
class Structure:
    code: str
    rule: Rule
    along: Callable[[Rule, Array, Array, Array | None, Runs], Array] = _as_given

    @property
    def diagonal(self) -> bool:
        return self.code[2] == "I"

    @property
    def spherical(self) -> bool:
        return self.code[1] == "I"

    @property
    def shared(self) -> bool:
        """Whether every group has the same covariance, so that boundaries are planes."""
        return "V" not in self.code

    @property
    def affine(self) -> bool:
        """Whether a fit is the same after any linear change of axes."""
        return not self.diagonal and self.along is _as_given

    @property
    def is_linear(self) -> bool:
        """Whether a blend of two sets of its covariances is another."""
        return self.along is _as_given and self.rule not in (_proportional, _equal_volumes)

    @property
    def on_columns(self) -> "Structure":
        """The same rule, with the columns for axes."""
        return STRUCTURES[self.code[:2] + "I"]

    def n_parameters(self, groups: int, columns: int) -> int:
        """Of the covariances and the means."""
        copies = {"I": 0, "E": 1, "V": groups}
        sizes = (1, columns - 1, columns * (columns - 1) // 2)
        return groups * columns + sum(copies[c] * size for c, size in zip(self.code, sizes))

    def estimate(
        self, weight: Array, scatter: Array, near: Array | None = None, runs: Runs = ONE_RUN
    ) -> Array:
        """The likeliest covariances. Where the scatter is singular, they may be so too, or NaN."""
        if self.is_linear:
            return self.rule(weight, scatter, runs)
        try:
            with np.errstate(all="ignore"):
                found = self.along(self.rule, weight, scatter, near, runs)
        except np.linalg.LinAlgError:
            return np.full_like(scatter, np.nan)
        return (
            found
            if runs is not ONE_RUN or np.isfinite(found).all()
            else np.full_like(scatter, np.nan)
        )


STRUCTURES = {
    structure.code: structure
    for structure in (
        Structure("EII", partial(_sphere, _shared)),
        Structure("VII", partial(_sphere, _own)),
        Structure("EEI", _shared),
        Structure("VEI", _proportional),
        Structure("EVI", _equal_volumes),
        Structure("VVI", _own),
        Structure("EEE", _shared),
        Structure("VEE", _proportional),
        Structure("EVE", _equal_volumes, _common_axes),
        Structure("VVE", _own, _common_axes),
        Structure("EEV", _shared, _own_axes),
        Structure("VEV", _proportional, _own_axes),
        Structure("EVV", _equal_volumes),
        Structure("VVV", _own),
    )
}
ALIASES = {
    "full": "VVV",
    "tied": "EEE",
    "diag": "VVI",
    "spherical": "VII",
    "tied-diag": "EEI",
    "tied-spherical": "EII",
}


def structures_named(name: str | Sequence[str]) -> list[Structure]:
    """What a `covariance_type` stands for: one structure, a list of them, or "auto" for all."""
    names = list(STRUCTURES) if name == "auto" else name if isinstance(name, list) else [name]
    known = [*ALIASES, *STRUCTURES]
    if not names or not all(isinstance(one, str) and one in known for one in names):
        raise ValueError(
            f"covariance_type must be 'auto', one of {listing(known, 30)}, or a list of those, "
            f"not {name!r}."
        )
    return [STRUCTURES[ALIASES.get(one, one)] for one in map(str, names)]


def name_chosen(asked: str | Sequence[str], code: str) -> str:
    """The user's own name for a structure, unless it was chosen among several."""
    return asked if isinstance(asked, str) and asked != "auto" else code


def distinct(structures: list[Structure], columns: int) -> list[Structure]:
    """With one column, only the volume matters. Keep the first structure of each kind."""
    letters = 3 if columns > 1 else columns
    first = {structure.code[:letters]: structure for structure in reversed(structures)}
    return list(dict.fromkeys(each for each in structures if each in first.values()))
