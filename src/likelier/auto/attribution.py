"""A score as a baseline plus a share for each column, and for each pair of columns.

A rule's conditions are not centred, so a part of it acts as each column does alone, and that part
goes to the column. What three or more columns do together is split evenly among their pairs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self, TypeAlias

import numpy as np
import scipy.sparse

from likelier.arrays import Array, Sparse
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.basis import MOST_FACTORS, ProductBasis
from likelier.auto.features import Features, Located

Owner: TypeAlias = tuple[str, ...]
"""One column, or two in sorted order."""


def owners_of(features: Features, some: Iterable[int]) -> list[Owner]:
    """Those who share what these features add together."""
    columns = tuple(sorted({name for j in some for name in features[j].columns}))
    return [columns] if len(columns) == 1 else list(combinations(columns, 2))


def _centred_products(score: AdditiveScore) -> Iterator[tuple[tuple[int, ...], float]]:
    """The columns of several factors, written out in functions that have a mean of zero."""
    means, crossed = score.function_moments[0], score.orders > 1
    for factors, coef in zip(score.basis.factors[crossed].tolist(), score.coef[crossed].tolist()):
        own = [k for k in factors if k >= 0]
        uncentred = [k for k in own if abs(means[k]) > 1e-9]
        for count in range(len(uncentred) + 1):
            for averaged in combinations(uncentred, count):
                if left := tuple(k for k in own if k not in averaged):
                    yield left, coef * float(means[list(averaged)].prod())


@dataclass(frozen=True, eq=False)
class Attribution:
    owners: list[Owner]
    basis: ProductBasis
    weights: Sparse
    """owners × the basis's columns"""
    means: Array

    @classmethod
    def of(cls, score: AdditiveScore) -> Self:
        basis, means = score.basis, score.function_moments[0]
        tables = [table - mean for table, mean in zip(basis.tables, means)]
        features, products = basis.owners.tolist(), list(_centred_products(score))
        for j, table in score.main_tables.items():
            products.append(((len(tables),), 1.0))
            tables.append(table)
            features.append(j)
        places: dict[Owner, int] = {}
        entries, factors = [], np.full((len(products), MOST_FACTORS), -1)
        for column, (own, coef) in enumerate(products):
            factors[column, : len(own)] = own
            owners = owners_of(score.features, (features[k] for k in own))
            entries += [
                (coef / len(owners), places.setdefault(o, len(places)), column) for o in owners
            ]
        values, down, across = np.reshape(entries, (-1, 3)).T
        weights = scipy.sparse.csr_array(
            (values, (down.astype(int), across.astype(int))), (len(places), len(products))
        )
        means = score.share_means if len(score.share_means) else np.zeros(len(places))
        return cls(list(places), ProductBasis.of(features, tables, factors), weights, means)

    def shares(self, rows: Located) -> Array:
        """Owners × rows, each measured from its training average."""
        return self.weights @ self.basis.columns(rows) - self.means[:, None]
