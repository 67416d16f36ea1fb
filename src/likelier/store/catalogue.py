"""The only classes that a model file can hold. A file names a tag here, never a module.

Tags, and the fields and attributes behind them, are the file format: changing one needs a new
format version and a migration.
"""

from importlib import import_module

HOMES = {
    # Estimators
    "GLM": "models.linear.glm:GLM",
    "LinearRegression": "models.linear.regression:LinearRegression",
    "LogisticRegression": "models.linear.logistic:LogisticRegression",
    "Policy": "decision.policy:Policy",
    "AsymmetricLoss": "decision.loss:AsymmetricLoss",
    # Tables and terms
    "Schema": "data.schema:Schema",
    "Spread": "data.spread:Spread",
    "Filler": "data.filling:Filler",
    "Terms": "data.linear.terms:Terms",
    "Formula": "data.linear.formula:Formula",
    "Variable": "data.linear.formula:Variable",
    "Standardized": "data.linear.bases:Standardized",
    "Polynomial": "data.linear.bases:Polynomial",
    "Spline": "data.linear.bases:Spline",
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
    "Coefficients": "solvers.linear.estimate:Coefficients",
    "Estimate": "solvers.linear.estimate:Estimate",
    "Target": "solvers.linear.task:Target",
    "Extremes": "solvers.linear.scales:Extremes",
    "Reduced": "solvers.linear.least_squares:Reduced",
    "Quality": "models.linear.inference:Quality",
    "Scorer": "models.linear.scored:Scorer",
    # Classes and mixtures
    "GaussianClassifier": "models.groups.gaussian_classifier:GaussianClassifier",
    "NaiveBayes": "models.groups.naive_bayes:NaiveBayes",
    "GaussianMixture": "models.groups.gaussian_mixture:GaussianMixture",
    "Mixture": "models.groups.mixture:Mixture",
    "RegressionMixture": "models.groups.regression_mixture:RegressionMixture",
    "Regressions": "solvers.mixtures.regressions:Regressions",
    "Product": "distributions.parts:Product",
    "NormalPart": "distributions.parts:NormalPart",
    "LevelPart": "distributions.parts:LevelPart",
    "LawPart": "distributions.laws:LawPart",
    "Gaussians": "distributions.gaussians:Gaussians",
    "GroupMoments": "data.moments:GroupMoments",
    "ColumnBasis": "solvers.mixtures.redundancy:Basis",
    # k-means and classifiers by margin
    "KMeans": "models.groups.kmeans:KMeans",
    "LinearClassifier": "models.linear.linear_classifier:LinearClassifier",
    "Perceptron": "models.linear.perceptron:Perceptron",
    "PerceptronProgress": "solvers.margins.perceptron:Progress",
}

_TAGS = {f"likelier.{home}": tag for tag, home in HOMES.items()}


def tag_of(kind: type) -> str | None:
    return _TAGS.get(f"{kind.__module__}:{kind.__qualname__}")


def class_of(tag: str) -> type:
    module, name = HOMES[tag].split(":")
    return getattr(import_module(f"likelier.{module}"), name)
