"""BFGS's inverse Hessian: a first guess, corrected by the gradient's change over recent moves."""

from collections.abc import Callable, Iterable

from likelier.arrays import Array

Secant = tuple[Array, Array]
"""A move, and the change of gradient over it."""


def corrected_solve(
    slope: Array,
    secants: Iterable[Secant],
    guess: Callable[[Array], Array],
    *,
    rescale: bool = False,
) -> Array:
    """Nocedal's two loops. `rescale` trusts only the shape of `guess`, and not its size."""
    useful = [(move, change, met) for move, change in secants if (met := move @ change) > 0]
    step, shares = slope.copy(), []
    for move, change, met in reversed(useful):
        shares.append(move @ step / met)
        step -= shares[-1] * change
    step = guess(step)
    if useful and rescale:
        _, change, met = useful[-1]
        step *= met / (change @ guess(change))
    for (move, change, met), share in zip(useful, reversed(shares)):
        step += (share - change @ step / met) * move
    return step
