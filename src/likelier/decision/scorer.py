"""Choosing among models by what their decisions cost."""

from collections.abc import Callable
from functools import partial
from typing import Any

from likelier.decision.policy import Policy


def cost_scorer(
    loss: Any = None, base_rate: Any = None, capacity: Any = None, *, abstain: Any = None
) -> Callable[..., float]:
    """A `scoring=` for `GridSearchCV`: minus the cost, for one row, of a model's best decisions.

    Where a model does not keep its training class shares, a base rate takes them from the scored
    fold, as stratified folds allow.
    """
    return partial(
        _score, {"loss": loss, "base_rate": base_rate, "capacity": capacity, "abstain": abstain}
    )


def _score(
    settings: dict[str, Any], model: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    return (
        Policy(model, prefit=True, **settings).fit(X, y, sample_weight).score(X, y, sample_weight)
    )
