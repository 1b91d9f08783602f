"""The protocols of selectors and classifiers. Both are scikit-learn estimators.

A `random_state` that a recipe leaves as None is set from the run's seed. An optional `check()`
raises `ValueError` for invalid parameters, and an optional `max_rows` is the maximum number of
training images. Both are used before any image is read.
"""

import inspect
from annotationlib import Format
from contextlib import suppress
from typing import Any, NoReturn, Protocol

import numpy as np

from mammotex.learning.decision_functions import Decision

# Added before the logarithm, because probabilities that are vote fractions can be exactly 0.
PROBABILITY_OFFSET = 0.01


class Selector(Protocol):
    """The protocol of a feature selector, which receives unscaled features.

    If `fit` has a `sources` parameter, it receives an identifier of each column's descriptor.

    See Also
    --------
    RankingSelector : A base class that implements this protocol from a ranking.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Any:
        """Fit to `X`, of shape (rows, features), and the class indices `y`."""

    def get_support(self) -> np.ndarray:
        """Return a boolean mask of the selected columns."""


class Classifier(Protocol):
    """The protocol of a classifier, which receives standardised, clipped features.

    Classes are indexed from 0, in their order. Scores come from the first method that it has of
    `decision_function`, `predict_proba` and `predict`. An optional `export()` returns a `Decision`
    for the model file to store.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Any:
        """Fit to `X`, of shape (rows, features), and the class indices `y`."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the class index of each row of `X`."""


class _DataAccessed(BaseException):
    """Not an `Exception`, so that an estimator's own error handling does not intercept it."""


class _InaccessibleData:
    """An argument for `fit` that raises `_DataAccessed` when it is used."""

    def _interrupt(self, *_: object) -> NoReturn:
        raise _DataAccessed

    __getattr__ = __len__ = __iter__ = _interrupt


def check_parameters(estimator: Any) -> None:
    """Raise `ValueError` for parameters that `fit` would reject regardless of the data."""
    if hasattr(estimator, "check"):
        estimator.check()
    elif estimator.fit.__module__.startswith("sklearn."):
        # Its `fit` validates the parameters first, and is interrupted when it reaches the data.
        with suppress(_DataAccessed):
            estimator.fit(_InaccessibleData(), _InaccessibleData())


def fit_selector(selector: Any, X: np.ndarray, y: np.ndarray, sources: np.ndarray) -> None:
    signature = inspect.signature(selector.fit, annotation_format=Format.FORWARDREF)
    accepts_sources = "sources" in signature.parameters
    selector.fit(X, y, **({"sources": sources} if accepts_sources else {}))


def fit_decision(classifier: Any, X: np.ndarray, y: np.ndarray) -> Decision:
    classifier.fit(X, y)
    if hasattr(classifier, "export"):
        return classifier.export()
    return RefittedClassifier(classifier, X, y)


class RefittedClassifier:
    """The `Decision` of a classifier without `export`. A model file stores its training set."""

    def __init__(self, classifier: Any, X: np.ndarray, y: np.ndarray) -> None:
        self.classifier, self.X, self.y = classifier, X, y

    @property
    def importances(self) -> np.ndarray | None:
        if hasattr(self.classifier, "coef_"):
            return np.linalg.norm(np.atleast_2d(self.classifier.coef_), axis=0)
        return getattr(self.classifier, "feature_importances_", None)

    def scores(self, X: np.ndarray) -> np.ndarray:
        if hasattr(self.classifier, "decision_function"):
            values = np.asarray(self.classifier.decision_function(X), float)
            return np.column_stack([-values, values]) if values.ndim == 1 else values
        if hasattr(self.classifier, "predict_proba"):
            return np.log(self.classifier.predict_proba(X) + PROBABILITY_OFFSET)
        return np.eye(self.y.max() + 1)[self.classifier.predict(X)]
