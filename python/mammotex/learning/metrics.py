"""Classification metrics, with confidence intervals from a bootstrap over patients.

A row of NaN probabilities is an unclassified image. It counts as an error in every accuracy, and in
every sensitivity and specificity except the pairwise ones. The agreement, ranking and calibration
metrics exclude it.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

RESAMPLE_COUNT = 1000
EPSILON = 1e-12
CHUNK_SIZE = 2**21  # resamples are processed in chunks of at most this many elements


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    zeros = np.zeros(np.shape(numerator))
    return np.divide(numerator, denominator, out=zeros, where=denominator > EPSILON)


def score_confusion_matrices(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the metrics of confusion matrices of shape (..., true, predicted).

    An extra last column counts unclassified images. Means over classes omit absent classes.
    """
    k = counts.shape[-2]
    support, classified = counts.sum(axis=-1), counts[..., :k]
    correct = np.diagonal(classified, axis1=-2, axis2=-1)

    p_joint = _divide_or_zero(classified, classified.sum(axis=(-2, -1), keepdims=True))
    p_true, p_predicted = p_joint.sum(axis=-1), p_joint.sum(axis=-2)
    p_correct = np.diagonal(p_joint, axis1=-2, axis2=-1)
    p_chance = p_true[..., :, None] * p_predicted[..., None, :]
    distances = np.abs(np.arange(k)[:, None] - np.arange(k))

    def compute_kappa(cost: np.ndarray) -> np.ndarray:
        """Return Cohen's weighted κ (1968), 1 − cost / expected cost; NaN if the latter is 0."""
        expected_cost = (p_chance * cost).sum((-2, -1))
        kappa = _divide_or_zero(((p_chance - p_joint) * cost).sum((-2, -1)), expected_cost)
        return np.where(expected_cost > EPSILON, kappa, np.nan)

    recalls = _divide_or_zero(correct, support)
    f1_scores = _divide_or_zero(2 * p_correct, p_true + p_predicted)
    covariance = p_correct.sum(-1) - (p_true * p_predicted).sum(-1)
    variance_product = (1 - (p_true**2).sum(-1)) * (1 - (p_predicted**2).sum(-1))
    scores = {
        "accuracy": _divide_or_zero(correct.sum(-1), support.sum(-1)),
        "balanced_accuracy": _divide_or_zero(recalls.sum(-1), (support > 0).sum(-1)),
        "kappa": compute_kappa(distances > 0),
        "kappa_linear": compute_kappa(distances),
        "kappa_quadratic": compute_kappa(distances**2),
        "f1": _divide_or_zero(f1_scores.sum(-1), (p_true + p_predicted > 0).sum(-1)),
        "mcc": _divide_or_zero(covariance, np.sqrt(variance_product.clip(0))),
    }
    if k == 4:  # BI-RADS, whose upper two classes are dense
        correct_fatty = classified[..., :2, :2].sum((-2, -1))
        correct_dense = classified[..., 2:, 2:].sum((-2, -1))
        scores["dense_accuracy"] = _divide_or_zero(correct_fatty + correct_dense, support.sum(-1))
        scores["dense_sensitivity"] = _divide_or_zero(correct_dense, support[..., 2:].sum(-1))
        scores["dense_specificity"] = _divide_or_zero(correct_fatty, support[..., :2].sum(-1))
    return scores


def get_predicted_classes(probabilities: np.ndarray) -> np.ndarray:
    """Return the argmax along the last axis, or the number of classes for an unclassified row."""
    is_unclassified = np.isnan(probabilities[..., 0])
    return np.where(is_unclassified, probabilities.shape[-1], probabilities.argmax(axis=-1))


def draw_bootstrap_weights(n_patients: int, seed: int) -> np.ndarray:
    """Return each patient's multiplicity in each resample. Row 0 is the original sample.

    A single patient gets only row 0, because resampling would give an interval of zero width.
    """
    count = RESAMPLE_COUNT if n_patients > 1 else 0
    rng = np.random.default_rng(seed)
    resamples = rng.multinomial(n_patients, [1 / n_patients] * n_patients, count)
    return np.vstack([np.ones(n_patients), resamples], dtype=np.float32)


def count_confusion_matrices(
    y: np.ndarray, probabilities: np.ndarray, patients: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each resample's confusion matrix, summed over the repeats of `probabilities`."""
    k, n_patients = probabilities.shape[2], weights.shape[1]
    cells = (patients * k + y) * (k + 1) + get_predicted_classes(probabilities)
    counts = np.bincount(cells.ravel(), minlength=n_patients * k * (k + 1)).reshape(n_patients, -1)
    return (weights @ counts.astype(np.float32)).astype(float).reshape(-1, k, k + 1)


def compute_weighted_auc(
    scores: np.ndarray, is_positive: np.ndarray, patients: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the area under the ROC curve for each row of patient `weights`.

    It is the fraction of (positive, negative) pairs in which the positive scores higher. A tie
    counts as half. It is NaN if there is no such pair.
    """
    order = np.argsort(scores[~is_positive])
    negative_scores, negative_patients = scores[~is_positive][order], patients[~is_positive][order]
    positive_scores, positive_patients = scores[is_positive], patients[is_positive]
    left, right = (np.searchsorted(negative_scores, positive_scores, s) for s in ("left", "right"))
    areas = []
    for chunk in np.array_split(weights, len(weights) * len(scores) // CHUNK_SIZE + 1):
        cumulative = np.zeros((len(chunk), len(negative_patients) + 1))
        np.cumsum(chunk[:, negative_patients], axis=1, dtype=float, out=cumulative[:, 1:])
        positives = chunk[:, positive_patients]
        concordant = (positives * (cumulative[:, left] + cumulative[:, right])).sum(axis=1) / 2
        pair_counts = cumulative[:, -1] * positives.sum(axis=1)
        areas.append(np.where(pair_counts > 0, _divide_or_zero(concordant, pair_counts), np.nan))
    return np.concatenate(areas)


def compute_interval(values: np.ndarray) -> list[float | None]:
    """Return the 95% percentile interval of the resamples `values[1:]`, or two Nones if empty."""
    if not np.isfinite(values[1:]).any():
        return [None, None]
    return np.nanpercentile(values[1:], [2.5, 97.5]).tolist()


def compute_scores(
    y: np.ndarray,
    probabilities: np.ndarray,
    patients: np.ndarray,
    weights: np.ndarray,
    classes: Sequence[str],
) -> dict[str, Any]:
    """Return all metrics of (repeats, rows, classes) `probabilities`, pooled over the repeats.

    A metric that is undefined for these rows, such as AUC with a single class, is None.
    """
    repeats, _, k = probabilities.shape
    matrices = count_confusion_matrices(y, probabilities, patients, weights)
    resampled = score_confusion_matrices(matrices)

    pooled = probabilities.reshape(-1, k)
    has_class = np.isfinite(pooled[:, 0])
    pooled, y_true = pooled[has_class], np.tile(y, repeats)[has_class]
    patients = np.tile(patients, repeats)[has_class]
    areas = np.array(
        [compute_weighted_auc(pooled[:, c], y_true == c, patients, weights) for c in range(k)]
    )
    area_counts = np.isfinite(areas).sum(axis=0)
    mean_areas = _divide_or_zero(np.nansum(areas, axis=0), area_counts)
    resampled["auc"] = np.where(area_counts, mean_areas, np.nan)
    if k == 4:
        p_dense = pooled[:, 2:].sum(axis=1)
        resampled["dense_auc"] = compute_weighted_auc(p_dense, y_true >= 2, patients, weights)

    counts = matrices[0].round().astype(int)
    losses = -np.log(pooled[np.arange(len(pooled)), y_true] + EPSILON)
    bins = compute_reliability_bins(pooled, y_true)
    calibration_errors = [b.size * abs(b.confidence - b.accuracy) for b in bins]
    return {
        **{name: _get_finite_or_none(values[0]) for name, values in resampled.items()},
        "log_loss": _divide_or_none(losses.sum(), len(pooled)),
        "calibration_error": _divide_or_none(sum(calibration_errors), len(pooled)),
        "intervals": {name: compute_interval(values) for name, values in resampled.items()},
        "per_class": {
            name: _score_one_vs_rest(counts, c) | {"auc": _get_finite_or_none(areas[c, 0])}
            for c, name in enumerate(classes)
        },
        "pairwise": {
            f"{classes[a]} vs {classes[b]}": _score_class_pair(counts, a, b)
            for a, b in combinations(range(k), 2)
        },
        "confusion": counts[:, :k].tolist(),
        "without_class": counts[:, k].tolist(),
    }


def _get_finite_or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _divide_or_none(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None


def _score_one_vs_rest(counts: np.ndarray, c: int) -> dict[str, float | None]:
    rest = np.delete(counts, c, axis=0)
    return {
        "sensitivity": _divide_or_none(counts[c, c], counts[c].sum()),
        "specificity": _divide_or_none(rest[:, :-1].sum() - rest[:, c].sum(), rest.sum()),
        "f1": _divide_or_none(2 * counts[c, c], counts[c, :-1].sum() + counts[:, c].sum()),
    }


def _score_class_pair(counts: np.ndarray, a: int, b: int) -> dict[str, float | None]:
    return {
        "sensitivity": _divide_or_none(counts[a, a], counts[a, a] + counts[a, b]),
        "specificity": _divide_or_none(counts[b, b], counts[b, b] + counts[b, a]),
    }


class ReliabilityBin(NamedTuple):
    """The mean confidence, the accuracy and the number of the rows in one bin of confidence."""

    confidence: float
    accuracy: float
    size: int


def compute_reliability_bins(probabilities: np.ndarray, y: np.ndarray) -> list[ReliabilityBin]:
    """Group the rows into 10 equal-width bins of confidence, and return the non-empty bins."""
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    bin_indices = np.minimum(confidence * 10, 9).astype(int)
    return [
        ReliabilityBin(float(confidence[m].mean()), float(is_correct[m].mean()), int(m.sum()))
        for m in (bin_indices == index for index in np.unique(bin_indices))
    ]


def run_t_tests(differences: np.ndarray, n_folds: int) -> dict[str, float]:
    """Run two-sided t-tests on accuracy `differences`, one value for each fold of each repeat.

    The uncorrected paired test treats folds as independent, so its type I error is inflated. Nadeau
    and Bengio (2003) increase the variance by the ratio of test to training rows.
    """
    from scipy.special import stdtr

    n, mean, variance = len(differences), differences.mean(), differences.var(ddof=1)
    results: dict[str, float] = {}
    for name, factor in (("paired", 1 / n), ("corrected", 1 / n + 1 / (n_folds - 1))):
        t = mean / max(np.sqrt(variance * factor), EPSILON)
        results |= {f"t_{name}": float(t), f"p_{name}": float(2 * stdtr(n - 1, -abs(t)))}
    return results
