"""Tags of the k-means and linear classifier models."""

HOMES: dict[str, str] = {
    "KMeans": "models.kmeans:KMeans",
    "LinearClassifier": "models.linear_classifier:LinearClassifier",
    "Perceptron": "models.perceptron:Perceptron",
    "PerceptronProgress": "solvers.perceptron:Progress",
}
