"""The posterior of a linear model's coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.linear.terms import Terms
from likelier.distributions.likelihoods import FamilyLikelihood
from likelier.distributions.links import Identity, Power
from likelier.distributions.priors import Prior
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError
from likelier.models.linear.inference import Quality, raw_coefficients
from likelier.solvers.hamiltonian import hamiltonian
from likelier.solvers.linear.estimate import MAX_HESSIAN, Estimate, widen
from likelier.solvers.linear.firth import Firth
from likelier.solvers.linear.penalty import Penalised, Penalty
from likelier.solvers.linear.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Coefficients in the order of `names`: any intercept and then the terms, class by class."""

    _terms: Terms
    _estimate: Estimate
    _quality: Quality
    _problem_on: Callable[[Any], Problem]
    _prior: Prior

    def __repr__(self) -> str:
        return f"Posterior(mean={self.mean!r})"

    @property
    def names(self) -> list[str]:
        names = ["Intercept"] * self._terms.intercept + self._terms.names
        if len(self._estimate.mode.mean) == 1:
            return names
        return [f"{c}:{name}" for c in (self._terms.schema.classes or ())[1:] for name in names]

    @property
    def mean(self) -> Array:
        return self._flat(self._estimate.posterior.mean[..., None])[:, 0]

    @property
    def covariance(self) -> Array:
        """With a Gaussian's noise estimated, the scale matrix of a Student-t, as R's `vcov` is."""
        root = self._flat(self._root)
        return self._quality.dispersion * root @ root.T

    def sample(self, n: int = 1, data: Any = None, random_state: Any = None) -> Array:
        """`n` × coefficients.

        Draws are exact for a Gaussian outcome under a flat or normal prior, and otherwise come
        from a normal approximation. Given `data`, the training rows as `summary` takes them, they
        come from Hamiltonian Monte Carlo instead, with any dispersion held at its estimate.
        """
        rng, quality, root = np.random.default_rng(random_state), self._quality, self._root
        if data is not None and not self._is_exact(problem := self._problem_on(data)):
            with one_blas_thread:
                return self._flat(self._chain(problem, n, rng)).T
        noise = np.sqrt(quality.dispersion)
        if quality.df < np.inf:
            noise = noise * np.sqrt(quality.df / rng.chisquare(quality.df, n))
        spread = root @ (rng.standard_normal((root.shape[-1], n)) * noise)
        return self._flat(self._estimate.posterior.mean[..., None] + spread).T

    @property
    def _root(self) -> Array:
        if self._estimate.posterior.root is None:
            raise DataError(f"Past {MAX_HESSIAN:,} coefficients, a posterior has only its mean.")
        if np.isnan(self._quality.dispersion):
            raise DataError("No rows are left over to estimate the noise. Add rows, or a prior.")
        return self._estimate.posterior.root

    def _flat(self, by_output: Array) -> Array:
        raw = raw_coefficients(by_output, self._terms)[:, 0 if self._terms.intercept else 1 :]
        return raw.reshape(-1, raw.shape[-1])

    def _is_exact(self, problem: Problem) -> bool:
        likelihood = problem.likelihood
        linear = isinstance(likelihood, FamilyLikelihood) and isinstance(likelihood.link, Identity)
        return linear and likelihood.canonical and not self._estimate.lasso.any()

    def _chain(self, problem: Problem, n: int, rng: np.random.Generator) -> Array:
        estimate, dispersion = self._estimate, self._quality.dispersion
        active, link = estimate.active, getattr(problem.likelihood, "link", None)
        firth = Firth(problem, dispersion, isinstance(link, Identity | Power))
        surface = firth if self._prior == "jeffreys" else problem
        objective = Penalised(surface, Penalty(estimate.ridge[active], estimate.lasso[active]))
        start, root = objective.point_of(estimate.posterior.mean[:, active]), self._root[:, active]
        root = objective.point_root(root * np.sqrt(dispersion), dispersion)
        draws = hamiltonian(objective, start, root, dispersion, n, rng)
        return widen(np.stack([objective.coef_of(draw) for draw in draws], axis=-1), active)
