"""Ordinal logistic regression, which models density classes as intervals of one latent variable."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit

from mammotex.checks import check_number
from mammotex.learning.base import ArrayClassifier
from mammotex.learning.decision_functions import CumulativeLogit


class Ordinal(ArrayClassifier):
    """Proportional-odds logistic regression, for labels whose sort order is the class order.

    Time and memory are linear in the number of rows.

    Parameters
    ----------
    alpha
        The strength of the ridge penalty.
    focus
        Each column is scaled by `(|r| / max |r|) ** focus` during fitting, where r is its
        correlation with the class. This penalises weakly correlated features more, so the model
        depends on the few strong ones, which tend to generalise to other sites. 0 disables it.

    Examples
    --------
    >>> import mammotex
    >>> X, y = [[-3], [-2], [0], [0.5], [2], [3]], ["A", "A", "B", "B", "C", "C"]
    >>> mammotex.Ordinal(alpha=0.1).fit(X, y).predict([[-2.5], [0], [2.5]]).tolist()
    ['A', 'B', 'C']
    """

    needs_order = True

    def __init__(self, alpha: float = 30.0, focus: float = 0.0) -> None:
        self.alpha = alpha
        self.focus = focus

    def check(self) -> None:
        check_number("alpha", self.alpha, 1e-9, 1e12)
        check_number("focus", self.focus, 0, 10)

    def _fit_decision(self, X: np.ndarray, y: np.ndarray) -> CumulativeLogit:
        if not self.focus:
            return self._fit_proportional_odds(X, y)
        # These are proportional to |r|; the common factor cancels below.
        correlations = np.abs((y - y.mean()) @ X) / np.maximum(X.std(axis=0), 1e-12)
        scales = (correlations / max(correlations.max(), 1e-12)) ** self.focus
        weights, cuts = self._fit_proportional_odds(X * scales, y)
        return CumulativeLogit(weights * scales, cuts)

    def _fit_proportional_odds(self, X: np.ndarray, y: np.ndarray) -> CumulativeLogit:
        n_rows, n_features = X.shape
        counts = np.bincount(y)
        mean = X.mean(axis=0)

        # `theta` holds the weights, the first cut and the log gaps, so the cuts always increase.
        def unpack_cuts(theta: np.ndarray) -> np.ndarray:
            return np.cumsum(np.append(theta[n_features], np.exp(theta[n_features + 1 :])))

        def compute_loss_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
            weights, gaps = theta[:n_features], np.exp(theta[n_features + 1 :])
            edges = np.concatenate([[-np.inf], unpack_cuts(theta), [np.inf]])
            latent = X @ weights - mean @ weights
            logits_above, logits_below = latent - edges[y + 1], edges[y] - latent
            loss = np.logaddexp(0, logits_above).sum() + np.logaddexp(0, logits_below).sum()
            loss += self.alpha / 2 * weights @ weights - counts[1:-1] @ np.log(-np.expm1(-gaps))
            p_above, p_below = expit(logits_above), expit(logits_below)
            cut_gradient = np.bincount(y, p_below)[1:] - np.bincount(y, p_above)[:-1]
            gap_gradient = np.cumsum(cut_gradient[::-1])[::-1]
            gap_gradient[1:] = (gap_gradient[1:] - counts[1:-1] / np.expm1(gaps)) * gaps
            residuals = p_above - p_below
            weight_gradient = residuals @ X - residuals.sum() * mean + self.alpha * weights
            return loss / n_rows, np.concatenate([weight_gradient, gap_gradient]) / n_rows

        cumulative_fractions = np.cumsum(counts)[:-1] / n_rows
        logits = np.log(cumulative_fractions / (1 - cumulative_fractions))
        start = np.concatenate([np.zeros(n_features), logits[:1], np.log(np.diff(logits))])
        bounds = [(None, None)] * (n_features + 1) + [(-12, 6)] * (len(counts) - 2)
        theta = minimize(
            compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds
        ).x
        return CumulativeLogit(theta[:n_features], unpack_cuts(theta) + mean @ theta[:n_features])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return np.exp(self._compute_scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on unordered classes
        return tags
