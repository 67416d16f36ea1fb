"""Choosing among models by what their decisions cost."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from likelier.decision.budget import Spending
from likelier.decision.loss import AsymmetricLoss, CostTable, Shares
from likelier.decision.policy import Policy
from likelier.inputs import ColumnLike, TableLike


@dataclass(eq=False)
class CostScorer:
    """A scorer, with the methods by which scikit-learn decides whether to pass it weights."""

    settings: dict[str, Any]
    weights_request: bool | str | None = True

    def __call__(
        self,
        model: BaseEstimator,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
    ) -> float:
        policy = Policy(model, prefit=True, **self.settings)
        policy._fit(X, y, {"sample_weight": sample_weight}, held_out=True)
        return policy.score(X, y, sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Under metadata routing: whether to take weights, or the name that they come under."""
        self.weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="cost_scorer")
        request.score.add_request(param="sample_weight", alias=self.weights_request)
        return request

    def _accept_sample_weight(self) -> bool:
        return True


def cost_scorer(
    loss: CostTable | AsymmetricLoss | None = None,
    base_rate: Shares | None = None,
    capacity: Shares | None = None,
    *,
    abstain: float | str | None = None,
    spend: Spending | None = None,
    budget: float | None = None,
) -> CostScorer:
    """A `scoring=` for `GridSearchCV`: minus the cost, for one row, of a model's best decisions.

    Where a model does not keep its training class shares, a base rate takes them from the scored
    fold, as stratified folds allow. The same fold shows how far class weights have bent the model.
    Under metadata routing, the scorer asks for `sample_weight`. A budget is for each scored fold.
    """
    limits = {"capacity": capacity, "spend": spend, "budget": budget}
    return CostScorer({"loss": loss, "base_rate": base_rate, "abstain": abstain, **limits})
