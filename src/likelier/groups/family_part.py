"""Numeric columns that are not Gaussian, such as counts, flags and waits, in each group."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, final

import numpy as np

from likelier.arrays import Array, Index, Matrix
from likelier.data.block import Block
from likelier.groups.memberships import Memberships
from likelier.groups.parts import select, short_of_zero
from likelier.kernels.grouped import add_sparse_scores, by_term
from likelier.outcomes.column_family import NEVER, ColumnFamily
from likelier.outcomes.registry import COLUMN_FAMILIES


@final
@dataclass(frozen=True, eq=False)
class FamilyPart:
    columns: Index
    name: str
    averages: Array

    @classmethod
    def blank(cls, columns: Index, name: str) -> Self:
        return cls(
            columns,
            name,
            np.broadcast_to(1.0, (COLUMN_FAMILIES[name].n_statistics, 1, len(columns))),
        )

    @property
    def family(self) -> ColumnFamily:
        return COLUMN_FAMILIES[self.name]

    @property
    def n_parameters(self) -> int:
        return self.averages.size - self.family.joint * self.averages.shape[1]

    @cached_property
    def _natural(self) -> tuple[Array, Array]:
        return self.family.natural(self.averages)

    @cached_property
    def _by_column(self) -> Array:
        return by_term(self._natural[0][0])

    @cached_property
    def _total_partition(self) -> Array:
        return self._natural[1].sum(axis=1, keepdims=True)

    def _values(self, block: Block) -> tuple[Matrix, Array | None]:
        """With zero for a missing cell; and 1 for each observed cell, unless all count as such."""
        X = select(block.numbers, self.columns)
        if not isinstance(X, np.ndarray):
            return X, None
        X = X.astype(np.float64, copy=False)
        if block.complete:
            return X, None
        seen = ~np.isnan(X)
        return np.where(seen, X, 0.0), None if self.family.joint else seen.astype(float)

    def check(self, block: Block, names: tuple[str, ...]) -> None:
        X, family = select(block.numbers, self.columns), self.family
        dense = isinstance(X, np.ndarray)
        if (bad := family.excludes(X if dense else X.data)).any():
            j = int(bad.any(axis=0).argmax() if dense else X.indices[bad.argmax()])
            values = X[:, j] if dense else X[:, [j]].toarray()[:, 0]
            problem = (
                f"its distribution is {self.name}, and {family.column_rule}. Correct it, or "
                "choose another in distributions=."
            )
            block.refuse(family.excludes(values), values, names[self.columns[j]], problem)

    def log_base(self, block: Block) -> Array:
        return self.family.log_base(self._values(block)[0])

    def add_log_density(self, block: Block, scores: Array) -> None:
        (X, seen), (eta, log_partition) = self._values(block), self._natural
        for statistic, coefficients in zip(self.family.statistics(X), eta):
            if isinstance(S := statistic, np.ndarray):
                scores += coefficients @ S.T
            else:
                add_sparse_scores(S.indptr, S.indices, S.data, self._by_column, scores)
        scores -= self._total_partition if seen is None else log_partition @ seen.T

    def summarize(self, block: Block, members: Memberships) -> tuple[Array, tuple[Array, ...]]:
        """The weight of the observed cells, and the sums of each statistic."""
        X, seen = self._values(block)
        weight = members.weight[:, None] if seen is None else members.total(seen)
        return weight, tuple(map(members.total, self.family.statistics(X)))

    def solve(self, summary: tuple[Array, tuple[Array, ...]], smoothing: float) -> Self | None:
        weight, sums = summary[0], np.array(summary[1])
        pooled = sums.sum(axis=1, keepdims=True) / np.maximum(weight.sum(axis=0), NEVER)
        added, rows = self.family.pseudo_counts(pooled)
        sums += smoothing * added
        weight = weight + smoothing * rows
        sums /= np.maximum(weight, NEVER)
        return self._holding(sums if weight.all() else np.where(weight > 0, sums, pooled))

    def _holding(self, averages: Array) -> Self | None:
        return replace(self, averages=averages) if self.family.is_sound(averages) else None

    def expected_log_density(self, summary: tuple[Array, tuple[Array, ...]]) -> float:
        (weight, sums), (eta, log_partition) = summary, self._natural
        fit = sum((total * coefficients).sum() for total, coefficients in zip(sums, eta))
        return float(fit - (weight * log_partition).sum())

    @cached_property
    def _unit(self) -> Array:
        unit = np.ones_like(self.averages[:, :1])
        unit[0] = np.maximum(self.averages[0].mean(axis=0), NEVER**0.5)
        return unit

    def coordinates(self, anchor: Self) -> Array:
        return (self.averages / anchor._unit).ravel()

    def at(self, coordinates: Array, near: Self, weights: Array) -> Self | None:
        averages = coordinates.reshape(self.averages.shape) * self._unit
        averages[0] = short_of_zero(averages[0], near.averages[0])
        if (top := self.family.largest_average) < np.inf:
            averages = top - short_of_zero(top - averages, top - near.averages)
        return self._holding(averages)

    def take(self, groups: Index) -> Self:
        return replace(self, averages=self.averages[:, groups])

    def draw(self, rng: np.random.Generator, groups: Index, numbers: Array, codes: Index) -> None:
        each_row = self.family.from_averages(self.averages[:, groups])
        numbers[:, self.columns] = each_row.draw(rng, (len(groups), len(self.columns)))

    def expect(self, block: Block, responsibilities: Array, numbers: Array, codes: Index) -> None:
        numbers[:, self.columns] = responsibilities.T @ self.averages[0]
