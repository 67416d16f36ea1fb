"""Models with linear scores and a likelihood: their one fit, and their estimators."""
