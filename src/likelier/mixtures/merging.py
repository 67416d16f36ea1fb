"""Which two of a mixture's components can be merged at the least loss of likelihood."""

import numpy as np

from likelier.arrays import Array, Mask
from likelier.groups.covariances import log_det
from likelier.groups.parts import LevelPart, NormalPart, Product


def cheapest_merger(product: Product, responsibilities: Array, seen: Mask) -> tuple[int, int]:
    """The pair, the lower first, whose merger lowers Jensen's bound least.

    `seen` marks the observed cells of the Gaussian columns.
    """
    rows, (a, b) = responsibilities.sum(axis=1), np.triu_indices(len(responsibilities), 1)
    both = rows[a] + rows[b]
    shares = np.array([rows[a], rows[b]]) / both

    def rise(merged: Array, own: Array) -> Array:
        return both * merged - rows[a] * own[a] - rows[b] * own[b]

    # One component needs no choice between the two, in its weight or in the responsibilities.
    own = _entropy(responsibilities)
    cost = own[a] + own[b] - both * _entropy(shares.T)
    cost -= np.concatenate(
        [_entropy(responsibilities[k] + responsibilities[k + 1 :]) for k in range(len(rows))]
    )
    if normal := product.find(NormalPart):
        gaussians = normal.gaussians
        stack, gaps = gaussians.covariances, gaussians.means[a] - gaussians.means[b]
        # A mean that rests on few of its component's cells costs little to move.
        cells = np.maximum(responsibilities @ seen, 1e-300)
        gaps *= np.sqrt((1 / rows[a] + 1 / rows[b])[:, None] / (1 / cells[a] + 1 / cells[b]))
        between = gaps**2 if gaussians.diagonal else gaps[:, :, None] * gaps[:, None]
        between = (between.T * shares.prod(axis=0)).T
        if normal.structure.shared:
            pooled = stack + (between.T * both).T / rows.sum()
            cost += rows.sum() * (log_det(pooled) - log_det(stack)) / 2
        else:
            merged = (stack[a].T * shares[0] + stack[b].T * shares[1]).T + between
            cost += rise(log_det(merged), log_det(stack)) / 2
    if levels := product.find(LevelPart):
        merged = (levels.probs[a].T * shares[0] + levels.probs[b].T * shares[1]).T
        cost += rise(_entropy(merged), _entropy(levels.probs))
    return int(a[cost.argmin()]), int(b[cost.argmin()])


def _entropy(shares: Array) -> Array:
    return np.asarray(-np.vecdot(shares, np.log(np.maximum(shares, 1e-300))))
