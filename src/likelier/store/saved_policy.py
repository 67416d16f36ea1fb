"""The document of a policy. Its costs and limits are parameters, and its model is a document."""

from likelier.decision.policy import Policy
from likelier.store.document import Document, Plain
from likelier.store.kinds import read_model, write_model


def write_policy(policy: Policy) -> Plain:
    return {
        # A prefit model is among the parameters already.
        "model": None if policy.prefit else write_model(policy.model_),
        "target": getattr(policy, "_target", None),
        "class_shares": getattr(policy, "_sample_shares", None),
    }


def read_policy(policy: Policy, document: Document) -> None:
    if not policy.prefit:
        policy._fitted = read_model(document.section("model"))
    policy._target = document.text("target") if "target" in document else None
    policy._sample_shares = None
    if "class_shares" in document:
        policy._sample_shares = document.array("class_shares", len(policy.classes_))
