"""Estimators that give each class, component or cluster a model of its own."""
