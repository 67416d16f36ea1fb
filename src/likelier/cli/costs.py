"""The file that describes a policy: its costs, base rate and limits."""

import tomllib
from pathlib import Path
from typing import Any

import likelier as lk
from likelier.errors import DataError, listing

MAX_BYTES = 1_000_000
_TABLES = ("loss", "base_rate", "capacity", "spend", "budget")


def read_costs(path: str) -> dict[str, Any]:
    """The arguments of `Policy` that the file gives."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise DataError(f"{path} is over the {MAX_BYTES:,} bytes that a costs file may have.")
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} must be TOML, saved as UTF-8: {error}.") from None
    if strange := [
        k for k, table in tables.items() if k not in _TABLES or not isinstance(table, dict)
    ]:
        raise DataError(
            f"{path} has {listing(strange)}, but may only have the tables {listing(_TABLES)}."
        )
    if "loss" not in tables:
        raise DataError(
            f"{path} needs a [loss] table, with a cost or a table of costs for each action."
        )
    if "budget" in tables:
        if tables["budget"].keys() != {"total"}:
            raise DataError(f"In {path}, [budget] has one key, as in total = 20_000.")
        if not tables.get("spend"):
            raise DataError(
                f"{path} has a [budget], so it needs a [spend] table too, with what each action "
                "takes from it."
            )
        tables["budget"] = tables["budget"]["total"]
    return tables


def policy_over(model: object, costs: dict[str, Any], *, prefit: bool = False) -> Any:
    from sklearn.base import is_classifier

    if not is_classifier(model):
        if costs["loss"].keys() != {"under", "over"}:
            raise DataError(
                f"{type(model).__name__} predicts an amount, so [loss] must have just `under` and "
                "`over`: the cost of each unit too few, and of each too many."
            )
        costs = costs | {"loss": lk.AsymmetricLoss(**costs["loss"])}
    return lk.Policy(model, **costs, prefit=prefit)
