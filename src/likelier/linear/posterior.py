"""The posterior of a linear model's coefficients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likelier.arrays import Array
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError
from likelier.inputs import Seed, TrainingData
from likelier.linear.conclusion import posterior_precision
from likelier.linear.covariance import Covariance
from likelier.linear.driver import Solved
from likelier.linear.fit import Fit
from likelier.optimize.curvature import factorise
from likelier.optimize.hamiltonian import hamiltonian


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Coefficients in the order of `names`: any intercept and then the terms, class by class."""

    _fit: Fit
    _solve: Callable[[TrainingData], Solved]

    def __repr__(self) -> str:
        return f"Posterior(mean={self.mean!r})"

    @property
    def names(self) -> list[str]:
        terms = self._fit.terms
        names = ["Intercept"] * terms.intercept + terms.names
        if self._fit.outcome.has_terms().sum() == 1:
            return names
        return [f"{c}:{name}" for c in (terms.schema.classes or ())[1:] for name in names]

    @property
    def mean(self) -> Array:
        return self._flat(self._fit.posterior.mean)

    @property
    def covariance(self) -> Array:
        """With a Gaussian's noise estimated, the scale matrix of a Student-t, as R's `vcov` is."""
        return self._fit.statistics.dispersion * self._covariance.dense().matrix(self._flat)

    def sample(
        self, n: int = 1, data: TrainingData | None = None, random_state: Seed = None
    ) -> Array:
        """`n` × coefficients.

        Draws are exact for a Gaussian outcome under a flat or normal prior, and otherwise come
        from a normal approximation. Given `data`, the training rows as `summary` takes them, they
        come from Hamiltonian Monte Carlo instead, with any dispersion held at its estimate.
        """
        rng, fit, covariance = np.random.default_rng(random_state), self._fit, self._covariance
        if data is not None:
            with one_blas_thread:
                solved = self._solve(data)
                if not fit.outcome.is_least_squares or solved.problem.penalty.lasso.any():
                    return self._flat(self._chain(solved, n, rng))
        noise, df = np.full(n, fit.statistics.dispersion), fit.statistics.df
        noise = noise * df / rng.chisquare(df, n) if df < np.inf else noise
        return self._flat(
            fit.posterior.mean + covariance.draw(rng, n) * np.sqrt(noise)[:, None, None]
        )

    @property
    def _covariance(self) -> Covariance:
        if (covariance := self._fit.posterior.covariance) is None:
            raise DataError(
                "The model is too wide for a Hessian, so a posterior has only its mean."
            )
        if np.isnan(self._fit.statistics.dispersion):
            raise DataError("No rows are left over to estimate the noise. Add rows, or a prior.")
        return covariance

    def _flat(self, coef: Array) -> Array:
        terms, outputs = self._fit.terms, self._fit.outcome.has_terms()
        shown = terms.reported(coef)[..., outputs, 0 if terms.intercept else 1 :]
        return shown.reshape(*shown.shape[:-2], -1)

    def _chain(self, solved: Solved, n: int, rng: np.random.Generator) -> Array:
        problem, statistics = solved.problem, self._fit.statistics
        root = factorise(posterior_precision(solved, statistics.deviance)).root.T
        scaled, dispersion = root * np.sqrt(statistics.dispersion), statistics.dispersion
        return problem.own_coef(
            hamiltonian(problem.objective, solved.found.point, scaled, dispersion, n, rng)
        )
