"""Models and their parameters, as they are typed on a command line."""

import ast
from typing import Any

import likelier as lk
from likelier.errors import listing

PREDICTORS = {
    "auto-classifier": "AutoClassifier",
    "auto-regressor": "AutoRegressor",
    "linear": "LinearRegression",
    "glm": "GLM",
    "logistic": "LogisticRegression",
    "ordinal": "OrdinalRegression",
    "gaussian": "GaussianClassifier",
    "naive-bayes": "NaiveBayes",
    "perceptron": "Perceptron",
    "linear-classifier": "LinearClassifier",
    "regression-mixture": "RegressionMixture",
}
CLUSTERINGS = {
    "auto": "AutoMixture",
    "gaussian-mixture": "GaussianMixture",
    "mixture": "Mixture",
    "kmeans": "KMeans",
}
_CALLABLE = ("NormalPrior", "LaplacePrior", "ElasticNetPrior", "Tweedie", "range")
_WORDS = {"true": True, "false": False, "none": None}


def model_named(name: str, models: dict[str, str]) -> Any:
    """By its short name or its class's, whatever the case and hyphens."""
    wanted = "".join(filter(str.isalpha, name.lower()))
    for short, class_name in models.items():
        if wanted in (short.replace("-", ""), class_name.lower()):
            return getattr(lk, class_name)()
    raise ValueError(f"--model must be one of {listing(models, 20)}, not {name!r}.")


def configure(model: Any, settings: dict[str, Any], assignments: list[str]) -> None:
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, as in max_iter=500, not {assignment!r}.")
        settings[name.strip().replace("-", "_")] = read_value(value)
    known = model.get_params()
    if unknown := [name for name in settings if name not in known]:
        raise ValueError(
            f"{type(model).__name__} has no parameter {listing(unknown)}. It has "
            f"{listing(known, 30)}; --model chooses another model."
        )
    model.set_params(**settings)


def read_value(text: str) -> Any:
    """A Python literal, a prior, a Tweedie family or a range; anything else is text.

    >>> read_value("NormalPrior(2, standardize=False)"), read_value("none"), read_value("tied")
    (NormalPrior(scale=2, standardize=False), None, 'tied')
    """
    if text.strip().lower() in _WORDS:
        return _WORDS[text.strip().lower()]
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        if not isinstance(tree, ast.Call):
            return ast.literal_eval(tree)
        called = {name.lower(): name for name in _CALLABLE}[
            ast.unparse(tree.func).lower().removeprefix("lk.")
        ]
        arguments = [ast.literal_eval(argument) for argument in tree.args]
        options = {str(option.arg): ast.literal_eval(option.value) for option in tree.keywords}
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        return text
    try:
        build: Any = range if called == "range" else getattr(lk, called)
        return build(*arguments, **options)
    except TypeError as error:
        raise ValueError(f"Cannot read {text!r}: {error}.") from None


def read_count(text: str) -> int | range | str:
    low, dash, high = text.partition("-")
    if low.isdecimal() and (high.isdecimal() or not dash):
        return range(int(low), int(high) + 1) if dash else int(low)
    if text != "auto":
        raise ValueError(f"--k must be auto, a count, or a range such as 2-8, not {text!r}.")
    return text
