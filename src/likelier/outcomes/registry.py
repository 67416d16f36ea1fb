"""Every family, by the name that users give it."""

from typing import Literal, TypeAlias

from likelier.errors import listing
from likelier.outcomes.binomial import BinomialOutcome
from likelier.outcomes.column_family import ColumnFamily, Waits, WordCounts
from likelier.outcomes.count import NegativeBinomialOutcome, PoissonOutcome, QuasiPoissonOutcome
from likelier.outcomes.family import OwnFamily, VarianceAndDeviance
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.positive import GammaOutcome, InverseGaussianOutcome, LogNormalOutcome
from likelier.outcomes.real import GaussianOutcome, StudentTOutcome
from likelier.outcomes.tweedie import EstimatedTweedie, Tweedie

FamilyName: TypeAlias = Literal[
    "gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian"
]
FamilyLike: TypeAlias = (
    FamilyName | Literal["student_t", "lognormal", "quasi_poisson"] | Outcome | VarianceAndDeviance
)

_BY_POWER: dict[float, Outcome] = {
    0: GaussianOutcome(),
    1: PoissonOutcome(),
    2: GammaOutcome(),
    3: InverseGaussianOutcome(),
}
FAMILIES: dict[str, Outcome] = {
    outcome.name: outcome
    for outcome in (*_BY_POWER.values(), BinomialOutcome(), NegativeBinomialOutcome())
}
"""Those that a mixture's components may have too."""
GLM_FAMILIES: dict[str, Outcome] = FAMILIES | {
    outcome.name: outcome
    for outcome in (StudentTOutcome(), LogNormalOutcome(), QuasiPoissonOutcome())
}
COLUMN_FAMILIES: dict[str, ColumnFamily] = {
    "bernoulli": BinomialOutcome(),
    "exponential": Waits(),
    "gamma": GammaOutcome(),
    "multinomial": WordCounts(),
    "poisson": PoissonOutcome(),
}


def as_outcome(family: object, link: str | None = None) -> Outcome:
    if isinstance(family, str):
        family = GLM_FAMILIES.get(family, family)
    if isinstance(family, Tweedie):
        family = EstimatedTweedie() if family.power is None else _BY_POWER.get(family.power, family)
    if isinstance(family, Outcome):
        return family.linked(link)
    if isinstance(family, VarianceAndDeviance):
        return OwnFamily(family).linked(link)
    raise ValueError(
        f"family must be one of {listing(GLM_FAMILIES, 20)}, lk.Tweedie(), or an object with "
        f"`variance` and `deviance`, not {family!r}."
    )
