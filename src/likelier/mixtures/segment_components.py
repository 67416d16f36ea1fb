"""A mixture of recast rows with a background for wild ones, as a model for EM."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.moments import diagonals
from likelier.data.pieces import piecewise
from likelier.engine.source import Source
from likelier.groups import em
from likelier.groups.gaussians import Gaussians
from likelier.groups.memberships import SoftAssignment
from likelier.groups.parts import LevelPart, NormalPart, Part, Product
from likelier.mixtures.mixing import Statistics, e_step, solved_weights

_LEAST_BACKGROUND, _MOST_BACKGROUND = 1e-4, 0.05
"""Its weight. With more it would stand in for a segment, and with none it could take no new row."""
_BACKGROUND_WIDTH = 2.0
"""In standard deviations of the table, so that it competes only for rows far from every segment."""
_SMOOTHING = 0.5
"""Jeffreys' prior, in rows a level, so that no level is impossible in any component."""


@dataclass(frozen=True, eq=False)
class Components:
    product: Product
    background: float
    """The weight of a wide Cauchy distribution, under which all levels are equally likely."""

    @classmethod
    def blank(cls, code: str, scores: int, sizes: list[int], k: int = 1) -> Self:
        """k copies of the whole table. `sizes` counts each categorical column's levels."""
        parts, firsts = list[Part](), np.cumsum([0, *sizes])
        if scores:
            standard = Gaussians(np.zeros((k, scores)), np.ones((k, scores)))
            normal = NormalPart(np.arange(scores), standard, code, np.ones(scores))
            parts.append(normal.holding(standard.shaped_for(normal.structure)))
        if firsts[-1]:
            parts.append(LevelPart(firsts, np.ones((k, firsts[-1]))))
        return cls(Product(np.full(k, 1 / k), tuple(parts)), _LEAST_BACKGROUND)

    def __len__(self) -> int:
        return len(self.product.weights)

    @property
    def code(self) -> str:
        return normal.code if (normal := self.product.find(NormalPart)) else "-"

    @property
    def n_parameters(self) -> int:
        return len(self) + sum(part.n_parameters for part in self.product.parts)

    @property
    def log_prior(self) -> float:
        levels = self.product.find(LevelPart)
        return _SMOOTHING * float(np.log(levels.probs).sum()) if levels else 0.0

    def take(self, groups: Index) -> Self:
        return replace(self, product=self.product.take(groups))

    def log_joint(self, block: Block) -> Array:
        """Components × rows, with the background last.

        A score counts by its mean log density over its blur, so a component gains nothing by
        narrowing onto one rounded value.
        """
        scores = np.empty((len(self) + 1, len(block)))
        scores[:-1] = self.product.log_joint(block)
        scores[:-1] += np.log1p(-self.background)
        if normal := self.product.find(NormalPart):
            scores[:-1] -= (
                diagonals(normal.gaussians.factors.precisions) / 2 @ block.roles["blur"].T
            )
        scores[-1] = np.log(self.background) + block.roles["log_background"]
        return scores

    def summarize(self, block: Block, responsibilities: Array) -> Statistics:
        members = SoftAssignment(responsibilities[:-1])
        sums = [part.summarize(block, members) for part in self.product.parts]
        return responsibilities.sum(axis=1), (*sums, members.total(block.roles["blur"]))

    def solve(self, statistics: Statistics) -> Self | None:
        """`None` if a component has emptied."""
        weight, (*sums, blur) = statistics
        if not weight[:-1].any() or (weights := solved_weights(weight[:-1])) is None:
            return None
        parts = list[Part]()
        for part, summary in zip(self.product.parts, sums):
            if isinstance(part, NormalPart):
                rule = partial(part.structure.estimate, summary.weight)
                covariances = rule(summary.scatter)
                diagonals(covariances)[:] += rule(blur)
                found = Gaussians(summary.mean, covariances)
                if found.degenerate().any():
                    return None
                parts.append(part.holding(found))
            elif isinstance(part, LevelPart):
                parts.append(part.solve(summary, _SMOOTHING))
        background = min(max(weight[-1] / weight.sum(), _LEAST_BACKGROUND), _MOST_BACKGROUND)
        return type(self)(Product(weights, tuple(parts)), float(background))


def with_background(sizes: list[int], block: Block) -> Block:
    """A recast block, with the background's log density as a role, since no parameter moves it."""
    X = block.numbers / _BACKGROUND_WIDTH
    cells = X.shape[1] - np.isnan(X).sum(axis=1)
    half = (cells + 1) / 2
    density = special.gammaln(half) - half * np.log(np.pi * (1 + np.nansum(X * X, axis=1)))
    density -= cells * np.log(_BACKGROUND_WIDTH) + (block.codes >= 0) @ np.log(np.maximum(sizes, 1))
    return replace(block, roles=block.roles | {"log_background": density})


class ComponentsModel:
    """What `run_em` needs to fit `Components` to all of a table's rows."""

    def expect(self, rows: Source[Block], parameters: Components) -> tuple[float, Statistics]:
        def summarize(block: Block) -> tuple[float, Statistics]:
            total, responsibilities = e_step(parameters.log_joint(block), block.weight)
            total += float(block.roles["log_slope"] @ block.weight)
            return total, parameters.summarize(block, responsibilities)

        total, statistics = rows.reduce(partial(piecewise, summarize, len(parameters)))
        return total + parameters.log_prior, statistics

    def solve(self, statistics: Statistics, parameters: Components) -> Components | None:
        return parameters.solve(statistics)

    def gain(self, statistics: Any, before: Components, after: Components) -> float:
        return np.nan

    def parameterisation(self, anchor: Components) -> em.Parameterisation[Components]:
        def flatten(components: Components) -> Array:
            pairs = zip(components.product.parts, anchor.product.parts)
            return np.concatenate(
                [components.product.weights, *(p.coordinates(a) for p, a in pairs)]
            )

        return em.Parameterisation(flatten, None)
