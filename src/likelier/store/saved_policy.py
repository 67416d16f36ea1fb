"""The document of a policy. Its costs and limits are parameters, and its model is a document."""

from likelier.decision.own_columns import OwnColumns
from likelier.decision.policy import Policy
from likelier.store.document import Document, Plain
from likelier.store.kinds import read_model, write_model
from likelier.store.saved_columns import read_columns, write_columns
from likelier.store.saved_profile import read_profile, write_profile


def write_policy(policy: Policy) -> Plain:
    costs = policy._own_columns.costs
    return {
        # A prefit model is among the parameters already.
        "model": None if policy.prefit else write_model(policy.model_),
        "target": getattr(policy, "_target", None),
        "class_shares": getattr(policy, "_sample_shares", None),
        "cost_columns": costs and {"columns": write_columns(costs.schema), **write_profile(costs)},
    }


def read_policy(policy: Policy, document: Document) -> None:
    if not policy.prefit:
        policy._fitted = read_model(document.section("model"))
    policy._target = document.text("target") if "target" in document else None
    if "cost_columns" in document:
        costs = document.section("cost_columns")
        profile = read_profile(costs, read_columns(costs.section("columns")))
        policy._own_columns = OwnColumns(costs=profile)
    policy._sample_shares = None
    if "class_shares" in document:
        policy._sample_shares = document.array("class_shares", len(policy.classes_))
