HOMES: dict[str, str] = {
    "GaussianClassifier": "models.gaussian_classifier:GaussianClassifier",
    "NaiveBayes": "models.naive_bayes:NaiveBayes",
    "GaussianMixture": "models.gaussian_mixture:GaussianMixture",
    "Mixture": "models.mixture:Mixture",
    "Product": "distributions.parts:Product",
    "NormalPart": "distributions.parts:NormalPart",
    "LevelPart": "distributions.parts:LevelPart",
    "LawPart": "distributions.laws:LawPart",
    "Gaussians": "distributions.gaussians:Gaussians",
    "GroupMoments": "data.moments:GroupMoments",
    "ColumnBasis": "solvers.redundancy:Basis",
}
