"""Tells shares from the counts of successes that go with trials."""

from likelier.arrays import Array, Mask

_ROUNDING = 1e-6
"""How far from whole a count may be, after arithmetic in float32."""


def are_shares(successes: Array, trials: Array) -> Mask:
    """Which values lie between 0 and 1. Of one trial, a share and a count are the same."""
    return (successes > _ROUNDING) & (successes < 1 - _ROUNDING) & (trials > 1)
