HOMES: dict[str, str] = {
    "GaussianClassifier": "models.gaussian_classifier:GaussianClassifier",
    "NaiveBayes": "models.naive_bayes:NaiveBayes",
    "Product": "distributions.parts:Product",
    "NormalPart": "distributions.parts:NormalPart",
    "LevelPart": "distributions.parts:LevelPart",
    "LawPart": "distributions.laws:LawPart",
    "Gaussians": "distributions.gaussians:Gaussians",
    "GroupMoments": "data.moments:GroupMoments",
    "ColumnBasis": "solvers.redundancy:Basis",
}
