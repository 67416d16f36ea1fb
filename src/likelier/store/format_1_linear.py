"""The part of the migration from format 1 that concerns models with linear terms."""

import numpy as np

from likelier.store.document import Plain

_FAMILIES = {
    "GaussianFamily": "gaussian",
    "BinomialFamily": "binomial",
    "PoissonFamily": "poisson",
    "NegativeBinomialFamily": "negative_binomial",
    "GammaFamily": "gamma",
    "InverseGaussianFamily": "inverse_gaussian",
    "Tweedie": "tweedie",
}


class Record(dict):
    """An object of format 1: its state by name, and its tag."""

    def __init__(self, tag: str, state: Plain) -> None:
        super().__init__(state)
        self.tag = tag


def listed(items: object) -> list:
    """A forged range would be spelt out by `list`."""
    if not isinstance(items, tuple):
        raise ValueError(f"it has a {type(items).__name__} in place of a tuple")
    return list(items)


def column_moments(spread: Record) -> Plain:
    return {
        "observed_weights": spread["weight"],
        "means": spread["mean"],
        "sums_of_squares": spread["scatter"],
        "missing_weights": spread["absent"],
    }


def imputer(filler: Record | None) -> Plain | None:
    if filler is None:
        return None
    return {"rows": filler["weight"], "mean": filler["mean"], "covariance": filler["covariance"]}


def _basis(old: Record) -> Plain:
    if old.tag == "Standardized":
        return {"kind": "scale", "mean": old["mean"], "sd": old["sd"]}
    if old.tag == "Polynomial":
        constants = {key: listed(old[key]) for key in ("centres", "norms")}
        return {"kind": "powers" if old["raw"] else "poly", "degree": old["degree"]} | constants
    kept = {key: old[key] for key in ("degree", "lower_bound", "upper_bound")}
    return kept | {
        "kind": "bs",
        "knots": listed(old["knots"]),
        "include_intercept": bool(old["include_intercept"]),
    }


def _variable(old: Record) -> Plain:
    kind = "category" if old["is_category"] else "column" if old["is_column"] else "expression"
    basis = old["basis"] and _basis(old["basis"])
    return {"text": old["text"], "kind": kind, "baseline": old["baseline"], "basis": basis}


def _terms(model: Record) -> Plain:
    old = model["terms_"]
    formula = old["formula"] and {
        "response": old["formula"]["response"] and _variable(old["formula"]["response"]),
        "variables": list(map(_variable, listed(old["formula"]["variables"]))),
        "terms": [{"variables": listed(term)} for term in listed(old["formula"]["terms"])],
    }
    return {
        "intercept": old["intercept"],
        "formula": formula,
        "levels": [{"weights": weights} for weights in listed(old["level_weights"])],
        "missing_shares": old["missing_shares"],
        "moments": column_moments(old["spread"]),
        "imputer": imputer(old["filler"]),
    }


def _outcome(family: Record, link: str, theta_se: float = np.nan) -> Plain:
    return {"family": _FAMILIES[family.tag], "link": link, "theta_se": theta_se} | family


def _normal(old: Record) -> Plain:
    covariance = None if old["root"] is None else {"root": old["root"].transpose(2, 0, 1)}
    return {"coefficients": old["mean"], "covariance": covariance}


def _search(old: Record) -> Plain:
    return {
        "converged": old["converged_"],
        "iterations": old["n_iter_"],
        "history": old["history_"],
    }


def glm(old: Record) -> Plain:
    estimate, quality = old["estimate_"], old["quality_"]
    mode, posterior = estimate["mode"], estimate["posterior"]
    if old.tag == "LogisticRegression":
        outcome = {"family": "softmax", "class_shares": old["class_prior_"]}
    else:
        outcome = _outcome(old["family_"], old["link_"], old.get("theta_se_", np.nan))
    statistics = {
        key: quality[key] for key in ("dispersion", "df_residual", "log_likelihood", "n_parameters")
    }
    statistics |= {
        "weight": quality["rows"],
        "deviance": estimate["deviance"],
        "df_dispersion": quality["df"],
    }
    statistics |= {
        "log_marginal_likelihood": quality["marginal"],
        "r_squared": old.get("r_squared_"),
    }
    return _normal(mode) | {
        "terms": _terms(old),
        "outcome": outcome,
        "intercepts": np.ravel(old["intercept_"])[-len(mode["mean"]) :],
        "estimated": np.broadcast_to(estimate["active"], mode["mean"].shape),
        "has_prior": bool(estimate["ridge"].any() or estimate["lasso"].any()),
        "posterior": None if posterior is mode else _normal(posterior),
        "statistics": statistics | _search(old),
    }


def linear_regression(old: Record) -> Plain:
    if (reduced := old.get("reduced_")) is None:
        return glm(old)
    target = dict(reduced["target"])
    resume = {
        "root": reduced["root"],
        "target_shift": reduced["shift"],
        "target": target | {"least_weight": target["lightest"]},
        "ranges": reduced["extremes"] and dict(reduced["extremes"]),
        # Its weights were never scaled, and these sums keep them so.
        "weight_scale": 1.0,
        "squared_weight": target["repeats"],
    }
    return glm(old) | {"resume": resume}


def planes(old: Record) -> Plain:
    names = "margin", "training_error", "objective", "duality_gap"
    progress = old.get("progress_")
    return {
        "terms": _terms(old),
        "coefficients": old["_point"]["coef"]["mean"],
        "intercepts": old["intercept_"],
        "statistics": {name: old.get(f"{name}_") for name in names} | _search(old),
        "resume": progress and {"weights": progress["coefs"], "rows_seen": progress["time"]},
    }


def regressions(old: Record) -> Plain:
    components = old["components_"]
    return {
        "terms": _terms(old),
        "outcome": _outcome(components["family"], components["link"]),
        "coefficients": np.column_stack([components["coef"][:, 0], old["coef_"]]),
        "intercepts": old["intercept_"],
        "spreads": components["spread"],
    }
