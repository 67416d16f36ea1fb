"""Mixture models: their estimators, and the search for the best start of EM."""
