"""Selectors, classifiers, tuning, cross-validation and metrics, on feature matrices only."""
