"""Hamiltonian Monte Carlo, in coordinates where the normal approximation is a standard normal."""

import numpy as np

from likelier.arrays import Array
from likelier.optimize.newton import Differentiable

_WARM_UP = 200


def hamiltonian(
    objective: Differentiable,
    start: Array,
    root: Array,
    dispersion: float,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """`count` draws from exp(-objective / dispersion), with a covariance near root root'."""

    def energy(z: Array) -> tuple[float, Array]:
        point = start + root @ z
        loss, gradient, _ = objective(point, False)
        if objective.lasso is not None:
            loss += float(objective.lasso @ np.abs(point))
            gradient = gradient + objective.lasso * np.sign(point)
        return loss / dispersion, gradient @ root / dispersion

    z = np.zeros(root.shape[1])
    here, size, draws = energy(z), len(z) ** -0.25, np.empty((count, len(z)))
    for turn in range(-_WARM_UP, count):
        momentum, there, moved = rng.standard_normal(len(z)), here, z
        before = here[0] + 0.5 * momentum @ momentum
        # About a quarter of an orbit makes draws from a normal independent.
        duration = rng.uniform(1.0, 2.4)
        leaps = min(int(np.ceil(duration / size)), 200)
        step = min(duration / leaps, size)
        for _ in range(leaps):
            momentum = momentum - 0.5 * step * there[1]
            moved = moved + step * momentum
            there = energy(moved)
            if not np.isfinite(there[0]):
                break
            momentum = momentum - 0.5 * step * there[1]
        with np.errstate(all="ignore"):
            rise = there[0] + 0.5 * momentum @ momentum - before
        chance = np.exp(-np.maximum(rise, 0.0)) if np.isfinite(rise) else 0.0
        if rng.random() < chance:
            z, here = moved, there
        if turn < 0:
            size = min(size * np.exp((chance - 0.88) / (1 + (turn + _WARM_UP) / 40)), 1.2)
        else:
            draws[turn] = z
    return start + draws @ root.T
