"""Linear classifiers that have no probabilities: the perceptron, and losses of the margin."""
