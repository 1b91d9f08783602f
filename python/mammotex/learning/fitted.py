"""The fitted state of the selector, classifier, calibration and outlier detector."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mammotex.learning.calibration import Calibration
from mammotex.learning.decision_functions import Decision
from mammotex.learning.outlier_detection import OutlierDetector
from mammotex.learning.scaling import Scaler


@dataclass(frozen=True)
class FittedLearner:
    """The result of fitting a `LearningPlan` to one training set.

    `columns` are the indices of the selected features, and `chosen` holds the tuned parameters.
    `profile` holds the best inner score for each value of a tuned selector parameter. `merging` is
    a (classes, merged classes) indicator matrix.
    """

    columns: np.ndarray
    scaler: Scaler
    decision: Decision
    calibration: Calibration
    outlier_detector: OutlierDetector
    chosen: dict[str, Any]
    profile: dict[str, dict[Any, float]] = field(default_factory=dict)
    merging: np.ndarray | None = None
    converged: bool = True

    def standardise_features(self, X: np.ndarray) -> np.ndarray:
        return self.scaler.apply(X[:, self.columns])

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibrate_scores(self.decision.scores(self.standardise_features(X)))

    def calibrate_scores(self, scores: np.ndarray) -> np.ndarray:
        probabilities = self.calibration.apply(scores)
        return probabilities if self.merging is None else probabilities @ self.merging

    def compute_distance(self, X: np.ndarray) -> np.ndarray:
        z_scores = self.scaler.compute_z_scores(X[:, self.columns])
        return self.outlier_detector.compute_distance(z_scores)

    def is_outlier(self, X: np.ndarray) -> np.ndarray:
        return self.compute_distance(X) > 1


def pool_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Return the normalised geometric mean over views of (..., views, classes) `probabilities`.

    One patient's views are strongly correlated, so log probabilities are averaged, not summed.
    """
    mean = np.exp(np.log(probabilities + 1e-12).mean(axis=-2))
    return mean / mean.sum(axis=-1, keepdims=True)
