"""What fitting a linear model gives, and the search for a prior's own settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.distributions.likelihoods import Curvature
from likelier.distributions.priors import Prior, ScalePrior
from likelier.solvers.linear.evidence import best_strength
from likelier.solvers.linear.penalty import Penalised, Penalty, class_coupling
from likelier.solvers.linear.problem import Surface
from likelier.solvers.newton import Outcome, Solution
from likelier.solvers.triangles import damped_cholesky, invert

MAX_HESSIAN = 2_500
"""Past this many coefficients, a fit forms no Hessian, and so has no standard errors."""


class Request(NamedTuple):
    prior: Prior
    dispersion: float | None
    """`None` if it is to be estimated."""
    tol: float
    max_iter: int

    @property
    def is_flat(self) -> bool:
        """Whether the data alone must identify the coefficients."""
        return self.prior in (None, "auto", "jeffreys")


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Coefficients, outputs × terms, with the covariance dispersion × root root'."""

    mean: Array
    root: Array | None
    """outputs × terms × rank. `None` past `MAX_HESSIAN`."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Arrays are in term order, with the intercept first and taken at the terms' centre."""

    mode: Coefficients
    posterior: Coefficients
    """The same, unless separation skews it."""
    active: Mask
    """The terms that were estimated; the others are zero."""
    held: Mask
    """The terms that a weak prior keeps finite."""
    ridge: Array
    lasso: Array
    deviance: float
    shrinkage: float
    """Twice the ridge penalty at the mode."""
    n_coefficients: float
    """The effective number."""
    log_volume: float
    """Half the log-determinant of the posterior covariance, less that of the proper priors."""


@dataclass(eq=False)
class Findings:
    """What a fit has to say besides its estimate. Terms are given by position."""

    outcome: Outcome = Outcome.CONVERGED
    history: list[float] = field(default_factory=list)
    steps: int = 0
    aliases: dict[int, Index] = field(default_factory=dict)
    why_held: str = ""
    gram: Array | None = None
    """Of the intercept and the dense numbers, over all the rows or a large sample."""
    theta_se: float = np.nan

    def record(self, found: Solution) -> None:
        """A new prior or shape starts a new search, whose history replaces the last."""
        self.outcome, self.history = found.outcome, found.history
        self.steps += len(found.history) - 1


class PriorSettings:
    """A prior's penalty, which may depend on the fit through the noise or the evidence."""

    def __init__(
        self, request: Request, sd: Callable[[], Array], shrunk: Mask, rows: float
    ) -> None:
        self._request, self._rows = request, rows
        prior = request.prior
        standardized = prior.standardize if isinstance(prior, ScalePrior) else prior == "evidence"
        self._unit = (sd() if standardized else 1.0) * shrunk

    def first(self, noise: float, information: float) -> Penalty:
        """`noise` is a first guess at the noise sd, and `information` one row's about its score."""
        prior = self._request.prior
        if isinstance(prior, ScalePrior):
            return self._scaled(prior, noise)
        return Penalty(self._unit**2 * (prior == "evidence") * information, 0 * self._unit)

    def _scaled(self, prior: ScalePrior, noise: float) -> Penalty:
        known = self._request.dispersion
        ridge = (self._unit / prior.normal_scale) ** 2 * (known or 1.0)
        return Penalty(ridge, self._unit / prior.laplace_scale * (known or noise))

    def revised(self, surface: Surface, penalty: Penalty, coef: Array) -> Penalty | None:
        """A better penalty for the fit `coef`, or `None` once it has settled."""
        prior, dispersion = self._request.prior, self._request.dispersion
        if prior == "evidence":
            data = surface.evaluate(coef, Curvature.EXPECTED)
            strength = best_strength(data, coef, self._unit**2, dispersion, self._rows)
            better = Penalty(strength * self._unit**2, penalty.lasso)
        elif isinstance(prior, ScalePrior) and dispersion is None and penalty.lasso.any():
            # The joint mode of coefficients and noise (Städler, Bühlmann and van de Geer, 2010).
            squares = 2 * surface.evaluate(coef, Curvature.NONE).loss + penalty.ridge @ coef[0] ** 2
            size = self._unit @ np.abs(coef[0]) / prior.laplace_scale
            noise = (size + np.sqrt(size**2 + 4 * self._rows * squares)) / (2 * self._rows)
            better = self._scaled(prior, noise)
        else:
            return None
        same = all(np.allclose(new, old, rtol=1e-8, atol=0) for new, old in zip(better, penalty))
        return None if same else better


class Curved(NamedTuple):
    """Laplace's approximation in the surface's own coordinates, at dispersion 1."""

    objective: Penalised
    hessian: Array
    root: Array

    @classmethod
    def at(
        cls, surface: Surface, penalty: Penalty, coef: Array, noise: float, hessian: Array | None
    ) -> "Curved":
        """`hessian` is the search's last, which serves if it is the expected information."""
        objective = Penalised(surface, penalty.as_normal(noise) if penalty.lasso.any() else penalty)
        if hessian is None or not surface.canonical or penalty.lasso.any():
            hessian = objective.evaluate(objective.point_of(coef), Curvature.EXPECTED).hessian
            assert hessian is not None
        return cls(objective, hessian, invert(damped_cholesky(hessian)))

    def in_terms(self, coef: Array, root: Array, active: Mask) -> Coefficients:
        basis, by_output = self.objective.surface.basis, root.reshape(*coef.shape, -1)
        by_output = by_output if basis is None else basis @ by_output
        return Coefficients(widen(coef, active), widen(by_output, active))


def widen(values: Array, active: Mask) -> Array:
    """With zeros, along the second axis, for the terms that were not estimated."""
    if len(active) == values.shape[1]:
        return values
    whole = np.zeros((len(values), len(active), *values.shape[2:]))
    whole[:, active] = values
    return whole


def conclude(
    coef: Array, penalty: Penalty, deviance: float, curved: Curved | None, active: Mask, held: Mask
) -> Estimate:
    """`coef` and `penalty` cover the active terms alone."""
    outputs, proper = len(coef), penalty.ridge > 0
    count, log_volume, shrinkage = float(coef.size), np.nan, 0.0
    if penalty.lasso.any():
        count = float(np.count_nonzero(coef))
    if proper.any():
        coupling = class_coupling(outputs)
        shrinkage = float((coupling @ coef * coef).sum(axis=0) @ penalty.ridge)
    if curved and proper.any() and not penalty.lasso.any():
        count -= float((curved.objective.precision @ curved.root * curved.root).sum())
        basis = curved.objective.surface.basis
        mixing = 0.0 if basis is None else outputs * np.linalg.slogdet(basis)[1]
        prior = outputs * np.log(penalty.ridge[proper]).sum()
        prior += proper.sum() * np.linalg.slogdet(coupling)[1]
        log_volume = np.log(curved.root.diagonal()).sum() + mixing + prior / 2
    mode = (
        curved.in_terms(coef, curved.root, active)
        if curved
        else Coefficients(widen(coef, active), None)
    )
    ridge, lasso = widen(np.array(penalty), active)
    return Estimate(
        mode,
        mode,
        active,
        held,
        ridge,
        lasso,
        max(deviance, 0.0),
        shrinkage,
        count,
        float(log_volume),
    )
