"""The scikit-learn interface that the built-in classifiers inherit."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mammotex.learning.decision_functions import Decision


def validate_training_data(estimator: Any, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, ...]:
    """Return the validated features, the sorted classes, and each row's class index."""
    estimator.check()
    features, labels = validate_data(estimator, X, y, dtype=np.float64, order="C")
    check_classification_targets(labels)
    classes, class_indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, '{classes[0]}'. Pass rows of at least 2 classes.")
    return features, classes, class_indices


class ArrayClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that predicts through its exported `Decision`, as a saved model does."""

    def _fit_decision(self, X: np.ndarray, y: np.ndarray) -> Decision:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, self.classes_, class_indices = validate_training_data(self, X, y)
        self.decision_ = self._fit_decision(features, class_indices)
        return self

    def export(self) -> Decision:
        """Return the fitted decision function, as a model file stores it."""
        check_is_fitted(self)
        return self.decision_

    def _compute_scores(self, X: ArrayLike) -> np.ndarray:
        return self.export().scores(validate_data(self, X, reset=False, dtype=np.float64))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        scores = self._compute_scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        class_indices = self._compute_scores(X).argmax(axis=1)
        return self.classes_[class_indices]
