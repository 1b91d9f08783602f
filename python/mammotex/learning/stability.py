"""Feature importance over the cross-validation folds, and its stability."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mammotex.learning.cross_validation import CrossValidationResult

MAX_TOP_FEATURES = 10  # a fold's top features are also limited to a quarter of those that it uses


def build_feature_rows(
    names: Sequence[str], X: np.ndarray, result: CrossValidationResult
) -> list[dict[str, Any]]:
    """Return a row for each feature that a fold used, by descending selection count and weight.

    `chosen` is the fraction of folds that selected it, and `top` the fraction in which it has one
    of the largest weights. `weight` and `weight_sd` are over all folds, with 0 where it was not
    selected. `correlation` is with the out-of-fold expected class index, so it needs no weights.
    """
    fits, n_features = result.fits, len(names)
    has_weights = all(fit.weights is not None for fit in fits)
    selected_counts, top_counts, weight_sums, square_sums = np.zeros((4, n_features))
    for fit in fits:
        selected_counts[fit.columns] += 1
        if fit.weights is not None:
            top_counts[fit.columns[_find_top_features(fit.weights)]] += 1
            weight_sums[fit.columns] += fit.weights
            square_sums[fit.columns] += np.square(fit.weights)
    weight = weight_sums / len(fits)
    weight_sd = np.sqrt((square_sums / len(fits) - weight**2).clip(0))

    used = np.flatnonzero(selected_counts)
    expected_class = result.probabilities.mean(axis=0) @ np.arange(result.probabilities.shape[2])
    correlation = np.zeros(n_features)
    correlation[used] = _compute_correlations(X[:, used], expected_class)
    order = np.lexsort([-np.abs(correlation[used]), -np.abs(weight[used]), -selected_counts[used]])
    return [
        {
            "feature": names[column],
            "chosen": float(selected_counts[column] / len(fits)),
            "top": float(top_counts[column] / len(fits)) if has_weights else None,
            "weight": float(weight[column]) if has_weights else None,
            "weight_sd": float(weight_sd[column]) if has_weights else None,
            "correlation": float(correlation[column]),
        }
        for column in used[order].tolist()
    ]


def compute_feature_stability(result: CrossValidationResult, n_features: int) -> float | None:
    """Return the folds' agreement on the selected features, or on the top ones if all are selected.

    It is the estimator of Nogueira, Sechidis and Brown (JMLR 2018): one minus the mean variance of
    the selection indicator, relative to random selection. 1 is full agreement, and 0 is chance.
    """
    subsets = [fit.columns for fit in result.fits]
    if all(len(columns) == n_features for columns in subsets):
        subsets = [_find_top_features(f.weights) for f in result.fits if f.weights is not None]
    if len(subsets) < 2 or n_features < 2:
        return None
    frequencies = np.bincount(np.concatenate(subsets), minlength=n_features) / len(subsets)
    variance = np.mean(frequencies * (1 - frequencies)) * len(subsets) / (len(subsets) - 1)
    return float(1 - variance / (frequencies.mean() * (1 - frequencies.mean())))


def _find_top_features(weights: np.ndarray) -> np.ndarray:
    count = max(1, min(MAX_TOP_FEATURES, len(weights) // 4))
    return np.argsort(-np.abs(weights), kind="stable")[:count]


def _compute_correlations(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    scale = X.std(axis=0) * y.std()
    covariance = (y - y.mean()) @ X / len(y)
    return np.divide(covariance, scale, out=np.zeros(len(scale)), where=scale > 0).clip(-1, 1)
