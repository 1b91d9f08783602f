"""Selection by minimum redundancy and maximum relevance."""

import numpy as np

from mammotex import RankingSelector


class MRMR(RankingSelector):
    """Greedily select the highest ratio of F statistic to correlation with selected features."""

    def rank(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        centred = X - X.mean(axis=0)
        normalised = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
        between_class_variance = sum(
            normalised[y == c].sum(axis=0) ** 2 / np.sum(y == c) for c in np.unique(y)
        )
        relevance = between_class_variance / np.maximum(1 - between_class_variance, 1e-12)
        order, redundancy = [], np.full(X.shape[1], 1e-3)
        is_unselected = np.ones(X.shape[1], bool)
        while is_unselected.any():
            order.append(int(np.argmax(np.where(is_unselected, relevance / redundancy, -1))))
            is_unselected[order[-1]] = False
            redundancy += np.abs(normalised[:, order[-1]] @ normalised)
        return np.array(order)
