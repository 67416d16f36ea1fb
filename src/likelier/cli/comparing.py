"""`likelier compare`: several models, or several formulas, on the same held-out rows."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from sklearn.base import clone, is_classifier

import likelier as lk
from likelier.cli import choices, console
from likelier.cli.costs import policy_over, read_costs
from likelier.cli.fitting import chosen_model
from likelier.cli.read_options import table_from
from likelier.data.column_subset import Without
from likelier.data.opening import open_table
from likelier.data.table import Table

_RIVALS = {True: ("logistic", "naive-bayes"), False: ("linear",)}
"""What the default model is compared with, by whether the target has classes."""
_ROLE_FLAGS = {"y": "target", "sample_weight": "weight"} | {
    role: role for role in ("exposure", "offset", "trials")
}


def compare(args: Namespace) -> None:
    costs = read_costs(args.costs) if args.costs else None
    table = open_table(table_from(args, args.data))
    models = _candidates(args, table)
    if costs:
        models = {k: policy_over(getattr(m, "model", m), costs) for k, m in models.items()}
    roles = {"exposure": args.exposure, "offset": args.offset, "trials": args.trials}
    result = lk.compare(
        models,
        Without(table, args.ignore) if args.ignore else table,
        args.target,
        int(args.cv) if args.cv.isdecimal() else args.cv,
        groups=args.groups,
        metric=args.metric,
        sample_weight=args.weight,
        **roles,
    )
    if args.json:
        console.show_json({"best": result.best, **console.reworded(result).to_dict()})
    else:
        console.show(console.reworded(result))


def _candidates(args: Namespace, table: Table) -> dict[str, Any]:
    """Each model that takes a formula is tried with each one."""
    given = [*args.files, *args.model]
    names = [n for each in given for n in ([each] if Path(each).is_file() else each.split(","))]
    files = [name for name in names if Path(name).suffix or Path(name).is_file()]
    models = {name: _unfitted(args, name) for name in files}
    kinds: list[str | None] = [name for name in names if name not in files]
    if not (kinds or args.formula or files):
        default = _built(args, table, None, None)
        written = args.family or args.link or args.exposure or args.offset or args.trials
        rivals = ("glm",) if written else _RIVALS[is_classifier(default)]
        own = next(k for k, name in choices.PREDICTORS.items() if name == type(default).__name__)
        kinds = [*dict.fromkeys([own, *rivals])]
    for kind in kinds or [None] * bool(args.formula):
        takes = kind is None or "formula" in _built(args, table, kind, None).get_params()
        for formula in args.formula if takes and args.formula else [None]:
            label = ": ".join(filter(None, [kind, formula]))
            models[label] = _built(args, table, kind, formula)
    return models


def _built(args: Namespace, table: Table, kind: str | None, formula: str | None) -> Any:
    target = args.target or next((f.partition("~")[0].strip() for f in args.formula), None)
    own = {"model": kind, "formula": formula, "target": args.target if formula else target}
    model, settings = chosen_model(Namespace(**vars(args) | own), table)
    settings["categorical"], known = args.categorical or None, model.get_params()
    choices.configure(model, {k: v for k, v in settings.items() if v and k in known}, [])
    return model


def _unfitted(args: Namespace, path: str) -> Any:
    """A saved model's settings and roles. Its fit has seen rows that the folds may hold out."""
    saved = lk.load(path)
    model = getattr(saved, "model_", saved)
    for role, flag in _ROLE_FLAGS.items():
        setattr(args, flag, getattr(args, flag) or model.schema_.roles.get(role))
    return (
        clone(model)
        if model is saved
        else clone(saved).set_params(model=clone(model), prefit=False)
    )
