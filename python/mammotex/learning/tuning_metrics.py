"""Metrics that rank parameter candidates by their scores on the inner folds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Scores that sum to a constant have a singular covariance. A ridge of this fraction of their mean
# square makes it invertible, with a negligible effect on the result.
RELATIVE_RIDGE, MIN_RIDGE = 1e-9, 1e-100


class Metric(NamedTuple):
    """A metric that is accumulated over folds, so that no scores are stored.

    `compute_sums` maps (candidates, rows, classes) scores and the class indices to additive
    statistics. `compute_score` maps their total and the row count to one value per candidate.
    Higher is better, and NaN sums give NaN.
    """

    compute_sums: Callable[[np.ndarray, np.ndarray], np.ndarray]
    compute_score: Callable[[np.ndarray, int], np.ndarray]


def _count_correct(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (scores.argmax(axis=2) == y).sum(axis=1, dtype=float)


def _compute_accuracy(correct_counts: np.ndarray, row_count: int) -> np.ndarray:
    return correct_counts / row_count


def _compute_cross_products(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return VᵀV for each candidate. A row of V is the k scores, the k class indicators and a 1."""
    n_candidates, n_rows, k = scores.shape
    indicators = np.column_stack([np.eye(k)[y], np.ones(n_rows)])
    V = np.concatenate([scores, np.broadcast_to(indicators, (n_candidates, n_rows, k + 1))], axis=2)
    return V.swapaxes(1, 2) @ V


def _compute_brier_skill(cross_products: np.ndarray, row_count: int) -> np.ndarray:
    """Return the fraction of the Brier score that the best linear map of the scores removes.

    The Brier score (Brier 1950) is the squared error of probabilities against class indicators Y.
    Predicting the class frequencies scores tr Cov(Y). Least squares on the scores S reduces that by
    tr Cov(Y, S) Cov(S)⁻¹ Cov(S, Y), so the ratio is that regression's pooled R². It is far less
    noisy than accuracy, and invariant to the scale and offsets that calibration corrects.
    """
    k = cross_products.shape[-1] // 2
    scores, classes = slice(0, k), slice(k, 2 * k)
    is_missing = np.isnan(cross_products).any(axis=(-2, -1))
    moments = np.nan_to_num(cross_products) / row_count
    means = moments[..., -1, :]
    covariance = moments - means[..., :, None] * means[..., None, :]

    ridge = RELATIVE_RIDGE * _compute_traces(moments[..., scores, scores]) + MIN_RIDGE
    score_covariance = covariance[..., scores, scores] + ridge[..., None, None] * np.eye(k)
    cross_covariance = covariance[..., scores, classes]
    coefficients = np.linalg.solve(score_covariance, cross_covariance)
    explained_variance = (coefficients * cross_covariance).sum(axis=(-2, -1))
    total_variance = _compute_traces(covariance[..., classes, classes])
    return explained_variance / np.where(is_missing, np.nan, total_variance)


def _compute_traces(matrices: np.ndarray) -> np.ndarray:
    return np.trace(matrices, axis1=-2, axis2=-1)


METRICS = {
    "brier": Metric(_compute_cross_products, _compute_brier_skill),
    "accuracy": Metric(_count_correct, _compute_accuracy),
}
