"""The choices that classifiers and mixtures offer, so that an editor can list them."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from likelier.distributions.base import Distribution

CovarianceName: TypeAlias = (
    Literal["full", "tied", "diag", "spherical", "tied-diag", "tied-spherical"]
    | Literal["EII", "VII", "EEI", "VEI", "EVI", "VVI"]
    | Literal["EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"]
)
CovarianceType: TypeAlias = CovarianceName | Literal["auto"] | list[CovarianceName]
ColumnKind: TypeAlias = (
    Literal[
        "gaussian",
        "normal",
        "categorical",
        "bernoulli",
        "exponential",
        "gamma",
        "multinomial",
        "poisson",
    ]
    | type[Distribution]
)
ColumnKinds: TypeAlias = ColumnKind | Mapping[str, ColumnKind] | Mapping[int, ColumnKind] | None
Priors: TypeAlias = ArrayLike | Mapping[str, float] | Mapping[int, float] | None
Shrinkage: TypeAlias = float | Literal["auto"] | None
Counts: TypeAlias = int | Sequence[int] | Literal["auto"]
Starts: TypeAlias = int | Literal["auto"]
Criterion: TypeAlias = Literal["bic", "icl"]
MissingCells: TypeAlias = Literal["integrate", "drop", "error"]
