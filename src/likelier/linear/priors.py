"""Priors on a linear model's coefficients. The intercept is never shrunk."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, final


def _require_positive(**scales: float) -> None:
    for name, scale in scales.items():
        if not scale > 0:
            raise ValueError(f"A prior's {name} must be positive, not {scale!r}.")


@final
@dataclass(frozen=True)
class NormalPrior:
    """Each coefficient is normal about zero, which gives ridge regression.

    Parameters
    ----------
    scale : float
        The prior's standard deviation. Where the noise is estimated, it counts in noise sds.
    standardize : bool
        Whether `scale` applies to the effect of one sd of a term, or else of one raw unit.

    Examples
    --------
    >>> NormalPrior(2.5)
    NormalPrior(scale=2.5, standardize=True)
    """

    scale: float = 1.0
    _: KW_ONLY
    standardize: bool = True
    laplace_scale = math.inf

    def __post_init__(self) -> None:
        _require_positive(scale=self.scale)

    @property
    def normal_scale(self) -> float:
        return self.scale


@final
@dataclass(frozen=True)
class LaplacePrior:
    """Each coefficient has a density in `exp(-|b| / scale)`, which gives the lasso.

    `scale` and `standardize` count as in `NormalPrior`.
    """

    scale: float = 1.0
    _: KW_ONLY
    standardize: bool = True
    normal_scale = math.inf

    def __post_init__(self) -> None:
        _require_positive(scale=self.scale)

    @property
    def laplace_scale(self) -> float:
        return self.scale


@final
@dataclass(frozen=True)
class ElasticNetPrior:
    """The product of a `NormalPrior` and a `LaplacePrior`, which gives the elastic net."""

    normal_scale: float = 1.0
    laplace_scale: float = 1.0
    _: KW_ONLY
    standardize: bool = True

    def __post_init__(self) -> None:
        _require_positive(normal_scale=self.normal_scale, laplace_scale=self.laplace_scale)


ScalePrior: TypeAlias = NormalPrior | LaplacePrior | ElasticNetPrior
Prior: TypeAlias = ScalePrior | Literal["auto", "jeffreys", "evidence"] | None


def is_flat(prior: Prior) -> bool:
    """Whether the rows alone must identify the coefficients."""
    return prior in (None, "auto", "jeffreys")


def check_prior(prior: object) -> None:
    if not (isinstance(prior, ScalePrior) or prior in (None, "auto", "jeffreys", "evidence")):
        raise ValueError(
            "prior must be 'auto', None, 'jeffreys', 'evidence', or a NormalPrior, LaplacePrior or "
            f"ElasticNetPrior, not {prior!r}."
        )
