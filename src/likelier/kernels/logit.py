"""The logistic loss and its derivatives, in one loop that vectorises."""

import math

from likelier.arrays import Array
from likelier.kernels.compile import strict_kernel
from likelier.kernels.elementary import decay, log_one_plus


@strict_kernel
def fill_logit_terms(y: Array, eta: Array, out: Array) -> None:
    """Fill `out` with three rows: the cross-entropy, and its first two derivatives in `eta`."""
    for i in range(len(eta)):
        side, size = math.copysign(1.0, eta[i]), abs(eta[i])
        odds = decay(size)
        unlikely = odds / (1 + odds)
        # The share of outcomes on the less likely side: 0 or 1 for single trials.
        surprise = 0.5 + side * (0.5 - y[i])
        out[0, i] = log_one_plus(odds) + surprise * size
        out[1, i] = (surprise - unlikely) * side
        out[2, i] = unlikely * (1 - unlikely)
