"""The strength of a normal prior that maximises the marginal likelihood."""

import numpy as np

from likelier.arrays import Array, Mask
from likelier.solvers.linear.penalty import class_coupling
from likelier.solvers.newton import Quadratic
from likelier.solvers.triangles import cholesky, damped_cholesky, invert, solve_with

_RANGE = 1e10


def best_strength(
    data: Quadratic, coef: Array, unit: Array, dispersion: float | None, rows: float
) -> float:
    """The s for which ridge weights of s × `unit` have the most evidence.

    `data` is the likelihood alone, expanded about `coef`; the answer is exact if that is quadratic.
    A `dispersion` of `None` is integrated out. Terms whose unit is zero have a flat prior.
    """
    from scipy.optimize import brentq

    shrunk = np.tile(unit > 0, len(coef))
    spread, explained, residual = _spectrum(data, coef, unit, shrunk)
    if not spread.size:
        return 1.0
    df = max(rows - (~shrunk).sum(), 1.0)

    def parts(log_strength: Array) -> tuple[Array, Array]:
        prior_share = 1 / (1 + spread / np.exp(log_strength)[..., None])
        return prior_share, residual + prior_share @ explained

    def evidence(log_strength: Array) -> Array:
        prior_share, misfit = parts(log_strength)
        cost = df * np.log(misfit) if dispersion is None else misfit / dispersion
        return np.log(prior_share).sum(axis=-1) - cost

    def slope(log_strength: float) -> float:
        prior_share, misfit = parts(np.asarray(log_strength))
        noise = misfit / df if dispersion is None else dispersion
        return float((1 - prior_share) @ (1 - prior_share * explained / noise))

    grid = np.linspace(np.log(spread.min() / _RANGE), np.log(spread.max() * _RANGE), 200)
    best = int(evidence(grid).argmax())
    low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    if slope(low) > 0 > slope(high):
        return float(np.exp(brentq(slope, low, high, xtol=1e-12)))
    return float(np.exp(grid[-1] if slope(high) >= 0 else grid[0]))


def _spectrum(
    data: Quadratic, coef: Array, unit: Array, shrunk: Mask
) -> tuple[Array, Array, float]:
    """On each of the prior's axes, the information and the deviance explained; and the rest."""
    assert data.hessian is not None
    H, g, flat = data.hessian, data.gradient.ravel(), ~shrunk
    inner, slope, deviance = H[np.ix_(shrunk, shrunk)], g[shrunk], 2 * data.loss
    if not inner.size:
        return slope, slope, deviance
    if flat.any():
        factor, cross = damped_cholesky(H[np.ix_(flat, flat)]), H[np.ix_(flat, shrunk)]
        inner = inner - cross.T @ solve_with(factor, cross)
        slope = slope - cross.T @ solve_with(factor, g[flat])
        deviance -= g[flat] @ solve_with(factor, g[flat])
    prior = cholesky(np.kron(class_coupling(len(coef)), np.diag(unit[unit > 0])))
    assert prior is not None
    whiten = invert(prior)
    spread, axes = np.linalg.eigh(whiten.T @ inner @ whiten)
    seen = spread > 1e-13 * spread[-1]
    spread, axes = spread[seen], whiten @ axes[:, seen]
    explained = ((inner @ coef.ravel()[shrunk] - slope) @ axes) ** 2 / spread
    residual = deviance - ((slope @ axes) ** 2 / spread).sum()
    return spread, explained, max(residual, 1e-15 * explained.sum(), 1e-300)
