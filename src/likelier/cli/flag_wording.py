"""The library's messages name Python's arguments. On a command line they must name its flags."""

import re
import shlex
from collections.abc import Callable

from likelier.cli.choices import CLUSTERINGS, PREDICTORS

_SHORT_NAMES = {name: short for short, name in (PREDICTORS | CLUSTERINGS).items()}
_FLAGS = {
    **{name: name for name in ("family", "link", "exposure", "offset", "trials", "formula")},
    **{name: name.replace("_", "-") for name in ("date_format", "skip_rows", "metric", "groups")},
    **{"sample_weight": "weight", "n_clusters": "k", "n_components": "k"},
}
_SETTINGS = (
    *("prior", "missing", "covariance_type", "shrinkage", "distributions", "standardize", "zeros"),
    *("dispersion", "max_iter", "order", "interactions"),
)
_PHRASES = {
    "lk.config(memory=...)": "--memory",
    "pandas.to_datetime": "--date-format",
    "use policy.at_prices(reference_table)": "give a count in [capacity]",
    "skip_rows or delimiter": "--skip-rows or --delimiter",
    "`predict_dist` is": "The intervals are",
    "`anomalies` finds": "likelier predict marks",
    "; see `shrinkage_`": "",
    ", or wrap a classifier in scikit-learn's CalibratedClassifierCV": "",
    "loss=lk.AsymmetricLoss(under, over)": "`under` and `over` in [loss]",
    " Pass plug_in=True to accept that.": "",
    "Standard errors, predict_dist and posterior_.sample": "Standard errors and intervals",
    "Give a GLM dispersion=": "Give --model glm with --set dispersion=",
    'lk.GLM("student_t")': "--family student_t",
    "lk.Tweedie(), or an object with `variance` and `deviance`": "'tweedie' or 'Tweedie(P)'",
    "lk.Tweedie()": "--family tweedie",
    ", or a splitter such as GroupKFold": "",
    "aise max_iter or tol, or lower C": "aise --set max_iter=N or tol=X, or lower --set C=X",
    "aise max_iter": "aise --set max_iter=N",
    "set standardize=True": "give --set standardize=true",
    "Give cv": "Give --cv",
    "cv must": "--cv must",
}
_MODEL = "|".join(_SHORT_NAMES)
_VALUE = r"""'[^']*'|"[^"]*"|[\w.]*\w"""


def flag(name: str, value: str | None = None) -> str:
    """How an argument or a parameter is given to the command.

    >>> flag("family", "gamma"), flag("zeros", "~ 1"), flag("sample_weight")
    ('--family gamma', "--set 'zeros=~ 1'", '--weight')
    """
    if name in _FLAGS:
        return f"--{_FLAGS[name]}" + (f" {shlex.quote(value)}" if value else "")
    return f"--set {shlex.quote(f'{name}={value or str()}')}"


def _argument(found: re.Match[str]) -> str:
    value = found["value"]
    return flag(found["name"], value[1:-1] if value and value[0] in "'\"" else value)


def _models(found: re.Match[str]) -> str:
    return re.sub(rf"(?:lk\.)?\b({_MODEL})\b", lambda m: f"--model {_SHORT_NAMES[m[1]]}", found[0])


_RULES: dict[str, Callable[[re.Match[str]], str]] = {
    # What a message quotes is the user's own text, and so is a flag's value.
    r"""(?<![\w=])(?:'[^']*'|"[^"]*")(?!\w)|--set \S+""": lambda found: found[0],
    "|".join(map(re.escape, _PHRASES)): lambda found: _PHRASES[found[0]],
    r"lk\.read\(\.\.\., .*?\) or (?=--)": lambda _: "",
    rf"(?:(?<=[Uu]se )|(?<=try )|(?=lk\.))(?:(?:lk\.)?(?:{_MODEL})\b(?: or )?)+": _models,
    rf"\b(?P<name>{'|'.join([*_FLAGS, *_SETTINGS])})=(?P<value>{_VALUE})?": _argument,
    rf"`(?:{'|'.join([*_FLAGS, *_SETTINGS])})`|\b(?:sample_weight|skip_rows)\b": (
        lambda found: flag(found[0].strip("`")).removesuffix("=")
    ),
}
_ANY_RULE = re.compile("|".join(f"(?P<rule{at}>{rule})" for at, rule in enumerate(_RULES)))


def in_flags(message: str) -> str:
    """
    >>> in_flags("Column 'link=x' is odd. Use lk.Mixture, or missing='drop'.")
    "Column 'link=x' is odd. Use --model mixture, or --set missing=drop."
    """
    rewrites = list(_RULES.values())
    return _ANY_RULE.sub(lambda found: rewrites[int(str(found.lastgroup)[4:])](found), message)
