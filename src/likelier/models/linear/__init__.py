"""Estimators that rest on linear scores."""
