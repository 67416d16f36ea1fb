"""Weighted sums of each column of a CSR matrix."""

from likelier.arrays import Array, Index
from likelier.kernels.compile import kernel


@kernel
def sum_entries(starts: Index, columns: Index, values: Array, w: Array, sums: Array) -> None:
    """Add each column's sum and sum of squares to its row of `sums`."""
    for i in range(len(w)):
        for at in range(starts[i], starts[i + 1]):
            weighted = w[i] * values[at]
            sums[columns[at], 0] += weighted
            sums[columns[at], 1] += weighted * values[at]
