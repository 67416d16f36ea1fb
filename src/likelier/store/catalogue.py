"""The only classes that a model file can hold. A file names a tag here, never a module.

Tags, and the fields and attributes behind them, are the file format: changing one needs a new
format version and a migration.
"""

from importlib import import_module

from likelier.store import tags_generative, tags_geometric

HOMES = (
    {
        # Estimators
        "GLM": "models.glm:GLM",
        "LinearRegression": "models.regression:LinearRegression",
        "LogisticRegression": "models.logistic:LogisticRegression",
        "Policy": "decision.policy:Policy",
        "AsymmetricLoss": "decision.loss:AsymmetricLoss",
        # Tables and terms
        "Schema": "data.schema:Schema",
        "Spread": "data.spread:Spread",
        "Filler": "data.filling:Filler",
        "Terms": "data.terms:Terms",
        "Formula": "data.formula:Formula",
        "Variable": "data.formula:Variable",
        "Standardized": "data.bases:Standardized",
        "Polynomial": "data.bases:Polynomial",
        "Spline": "data.bases:Spline",
        # Families and priors
        "GaussianFamily": "distributions.families:Gaussian",
        "BinomialFamily": "distributions.families:Binomial",
        "PoissonFamily": "distributions.families:Poisson",
        "NegativeBinomialFamily": "distributions.families:NegativeBinomial",
        "GammaFamily": "distributions.families:Gamma",
        "InverseGaussianFamily": "distributions.families:InverseGaussian",
        "Tweedie": "distributions.families:Tweedie",
        "NormalPrior": "distributions.priors:NormalPrior",
        "LaplacePrior": "distributions.priors:LaplacePrior",
        "ElasticNetPrior": "distributions.priors:ElasticNetPrior",
        # Fits of linear models
        "Coefficients": "solvers.estimate:Coefficients",
        "Estimate": "solvers.estimate:Estimate",
        "Target": "solvers.task:Target",
        "Extremes": "solvers.scales:Extremes",
        "Reduced": "solvers.least_squares:Reduced",
        "Quality": "models.inference:Quality",
        "Scorer": "models.scored:Scorer",
    }
    | tags_generative.HOMES
    | tags_geometric.HOMES
)
_TAGS = {f"likelier.{home}": tag for tag, home in HOMES.items()}


def tag_of(kind: type) -> str | None:
    return _TAGS.get(f"{kind.__module__}:{kind.__qualname__}")


def class_of(tag: str) -> type:
    module, name = HOMES[tag].split(":")
    return getattr(import_module(f"likelier.{module}"), name)
