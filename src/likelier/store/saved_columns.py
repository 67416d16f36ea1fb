"""What a model file says of the training table: its columns, their moments, and the imputer."""

from likelier.data.column_moments import ColumnMoments
from likelier.data.imputer import Imputer
from likelier.data.schema import Schema
from likelier.data.wall_clock import UTC, Clock, is_zone
from likelier.store.document import Document, Plain


def write_columns(schema: Schema) -> Plain:
    categories = zip(schema.categorical, schema.levels)
    return {
        "names": schema.features,
        "named": schema.named,
        "sparse": schema.sparse,
        "numeric": schema.numeric,
        "dates": tuple(schema.dates),
        "clocks": [{"zones": clock.zones} for clock in schema.dates.values()],
        "categorical": [{"name": name, "levels": levels} for name, levels in categories],
        "roles": schema.roles,
        "classes": schema.classes,
        "missing": schema.missing,
    }


def read_columns(columns: Document) -> Schema:
    categories, roles = columns.sections("categorical"), columns.section("roles")
    schema = Schema(
        features=tuple(columns.list_of("names", str)),
        named=columns.flag("named"),
        sparse=columns.flag("sparse"),
        numeric=tuple(columns.list_of("numeric", str)),
        dates=_read_dates(columns),
        categorical=tuple(each.text("name") for each in categories),
        levels=tuple(each.levels("levels") for each in categories),
        roles={role: roles.text(role) if role in roles else None for role in roles.plain},
        classes=columns.levels("classes") if "classes" in columns else None,
        missing=columns.text("missing"),
    )
    used = schema.numeric + schema.categorical
    listed = len(set(used).intersection(schema.features)) == len(used)
    columns.require(listed, "names", "does not list each numeric and categorical column once")
    return schema


def _read_dates(columns: Document) -> dict[str, Clock]:
    names = columns.list_of("dates", str)
    if "clocks" not in columns:
        return dict.fromkeys(names, UTC)
    clocks = [Clock(tuple(each.list_of("zones", str))) for each in columns.sections("clocks")]
    columns.require(len(clocks) == len(names), "clocks", "does not have one entry for each date")
    known = all(is_zone(clock.zone) for clock in clocks if clock.zone is not None)
    columns.require(known, "clocks", "names a time zone that is unknown here")
    return dict(zip(names, clocks))


def write_column_moments(spread: ColumnMoments) -> Plain:
    return {
        "observed_weights": spread.weight,
        "means": spread.mean,
        "sums_of_squares": spread.scatter,
        "missing_weights": spread.absent,
    }


def read_column_moments(moments: Document, d: int) -> ColumnMoments:
    return ColumnMoments(
        moments.array("observed_weights", d),
        moments.array("means", d),
        moments.array("sums_of_squares", d),
        moments.array("missing_weights", d),
    )


def write_imputer(imputer: Imputer | None) -> Plain | None:
    if imputer is None:
        return None
    normal = {"mean": imputer.mean, "covariance": imputer.covariance}
    return {"rows": imputer.weight, **normal, "level_effects": imputer.effects}


def read_imputer(document: Document, d: int, levels: int = 0) -> Imputer | None:
    """From the key `imputer`, which may be null."""
    if "imputer" not in document:
        return None
    imputer = document.section("imputer")
    covariance = imputer.array("covariance", d, d) if "covariance" in imputer else None
    effects = imputer.array("level_effects", levels, d) if "level_effects" in imputer else None
    return Imputer(imputer.number("rows"), imputer.array("mean", d), covariance, effects)
