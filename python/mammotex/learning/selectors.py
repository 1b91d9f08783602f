"""Selectors that rank all features once, so that tuning the number of features needs no refit."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from mammotex.checks import check_number
from mammotex.learning.base import validate_training_data
from mammotex.learning.decision_functions import Kernel
from mammotex.learning.gram import MAX_ROWS, TUNING_STEPS_PER_ROW, GramMatrix, build_class_signs
from mammotex.learning.scaling import Scaler


class RankingSelector(SelectorMixin, BaseEstimator):
    """The base class of selectors that keep the top features of a ranking.

    A subclass implements `rank`, which must not depend on the parameters that `sizes` names. Tuning
    then ranks once for all values of those parameters.

    Parameters
    ----------
    n_features
        The number of features to select; by default, half of them.

    Attributes
    ----------
    order_
        The column indices, best first.

    Examples
    --------
    >>> import mammotex
    >>> class HighestVariance(mammotex.RankingSelector):
    ...     def rank(self, X, y):
    ...         return (-X.var(axis=0)).argsort()
    >>> HighestVariance(1).fit([[0, 0], [1, 5]], ["A", "B"]).get_support().tolist()
    [False, True]
    """

    sizes: ClassVar[tuple[str, ...]] = ("n_features",)

    def __init__(self, n_features: int | None = None) -> None:
        self.n_features = n_features

    def rank(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the column indices of `X`, best first. `y` holds class indices from 0."""
        raise NotImplementedError

    def check(self) -> None:
        check_number("n_features", self.n_features, 1, 1e9, integer=True, choices=[None])

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, _, class_indices = validate_training_data(self, X, y)
        self.order_ = np.asarray(self.rank(features, class_indices))
        return self

    def _count_selected(self) -> int:
        return self.n_features or max(1, self.n_features_in_ // 2)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, bool)
        mask[self.order_[: self._count_selected()]] = True
        return mask

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class DPS(RankingSelector):
    """Dominant pattern set, which selects the most frequent patterns.

    Features are ranked by the sum of their absolute values, so they must be unscaled.

    Parameters
    ----------
    percent
        The percentage of the sum over all features that the selected features must reach.
    n_features
        The number of features to select. It overrides `percent`.

    Examples
    --------
    >>> import mammotex
    >>> histograms = [[0.1, 0.6, 0.3], [0.1, 0.5, 0.4]]
    >>> mammotex.DPS(percent=80).fit(histograms, ["A", "B"]).get_support().tolist()
    [False, True, True]
    """

    sizes = ("percent", "n_features")

    def __init__(self, percent: float = 99.0, n_features: int | None = None) -> None:
        self.percent = percent
        self.n_features = n_features

    def check(self) -> None:
        super().check()
        check_number("percent", self.percent, 1e-9, 100)

    def fit(self, X: ArrayLike, y: ArrayLike, sources: ArrayLike | None = None) -> Self:
        """Rank the columns. Those with equal `sources` are first normalised to a total of 1."""
        totals = np.abs(validate_training_data(self, X, y)[0]).sum(axis=0)
        if sources is not None:
            source_indices = np.unique(sources, return_inverse=True)[1]
            totals /= np.maximum(np.bincount(source_indices, totals), 1e-300)[source_indices]
        self.order_ = np.argsort(-totals, kind="stable")
        self.cumulative_ = np.cumsum(totals[self.order_])
        return self

    def _count_selected(self) -> int:
        threshold = self.cumulative_[-1] * self.percent / 100 * (1 - 1e-12)
        return self.n_features or int(np.searchsorted(self.cumulative_, threshold)) + 1


class RFE(RankingSelector):
    """Recursive feature elimination with a linear SVM.

    Parameters
    ----------
    n_features
        The number of features to select; by default, half of them.
    step
        The fraction of the remaining features that each iteration removes.
    C
        The SVM's cost. It is divided by the number of remaining features, so that the
        regularisation is equally strong in every iteration.

    Examples
    --------
    >>> import mammotex
    >>> X, y = [[0, 0], [1, 0], [0, 1], [1, 1]], ["A", "A", "B", "B"]
    >>> mammotex.RFE(n_features=1).fit(X, y).get_support().tolist()
    [False, True]
    """

    max_rows = MAX_ROWS

    def __init__(self, n_features: int | None = None, step: float = 0.1, C: float = 1.0) -> None:
        self.n_features = n_features
        self.step = step
        self.C = C

    def check(self) -> None:
        super().check()
        check_number("step", self.step, 0, 0.9)
        check_number("C", self.C, 1e-30, 1e30)

    def rank(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(Scaler.fit(X).apply(X).T)
        class_signs, gram = build_class_signs(y.max() + 1, "ovr"), GramMatrix(columns.T)
        gram.set_kernel(Kernel("linear"))
        order, n_remaining = np.arange(len(columns)), len(columns)
        while n_remaining > 1:
            path = gram.solve_path(y, class_signs, [self.C / n_remaining], TUNING_STEPS_PER_ROW)
            weights = np.square(columns[order[:n_remaining]] @ path.coefficients[0]).sum(axis=1)
            order[:n_remaining] = order[:n_remaining][np.argsort(-weights, kind="stable")]
            n_kept = n_remaining - max(1, int(self.step * n_remaining))
            gram.remove_features(columns[order[n_kept:n_remaining]].T)
            n_remaining = n_kept
        return order


class FIR(RankingSelector):
    """Feature importance ranking by a random forest.

    Parameters
    ----------
    n_features
        The number of features to select; by default, half of them.
    n_trees
        The number of trees in the forest.
    random_state
        The forest's seed.

    Examples
    --------
    >>> import mammotex
    >>> X, y = [[0, 0], [1, 0], [0, 1], [1, 1]] * 5, ["A", "A", "B", "B"] * 5
    >>> mammotex.FIR(1, n_trees=20, random_state=0).fit(X, y).get_support().tolist()
    [False, True]
    """

    def __init__(
        self, n_features: int | None = None, n_trees: int = 200, random_state: int | None = None
    ) -> None:
        self.n_features = n_features
        self.n_trees = n_trees
        self.random_state = random_state

    def check(self) -> None:
        super().check()
        check_number("n_trees", self.n_trees, 1, 1e5, integer=True)

    def rank(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(self.n_trees, random_state=self.random_state)
        importances = forest.fit(Scaler.fit(X).apply(X), y).feature_importances_
        return np.argsort(-importances, kind="stable")
