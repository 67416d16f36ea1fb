"""A row's distribution in each class or component, which classifiers and mixtures share."""
