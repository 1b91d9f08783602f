"""Conversion of scores to probabilities, by multinomial regression on out-of-fold scores.

The parameters are a sharpness (inverse temperature), a bias for each class, and a mixing matrix
that is penalised toward zero. Mixing lets a middle class, which no binary classifier separates well
from the rest, be predicted where both adjacent classes have low scores.
"""

from typing import NamedTuple

import numpy as np

MIXING_PENALTY = 2.0  # the L2 penalty on the mixing matrix, equivalent to a few images
MAX_SHARPNESS = 100  # applies to standardised scores, and keeps the logits finite


def apply_softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


class Calibration(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, y: np.ndarray, use_mixing: bool = True) -> Calibration:
        from scipy.optimize import minimize

        n, k = scores.shape
        mean = scores.mean(axis=0)
        scale = np.std(scores - mean) or 1.0
        z = (scores - mean) / scale
        # As in Platt scaling, targets are smoothed, so separable classes do not get probability 1.
        targets = (np.eye(k)[y] * n + 1 / k) / (n + 1)

        def unpack_weights(theta: np.ndarray) -> np.ndarray:
            return theta[0] * np.eye(k) + theta[k + 1 :].reshape(k, k)

        def compute_loss_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
            p, mixing = apply_softmax(z @ unpack_weights(theta) + theta[1 : k + 1]), theta[k + 1 :]
            loss = MIXING_PENALTY / 2 * mixing @ mixing - (targets * np.log(p + 1e-300)).sum()
            weight_gradient, bias_gradient = z.T @ (p - targets), (p - targets).sum(axis=0)
            mixing_gradient = weight_gradient.ravel() + MIXING_PENALTY * mixing
            gradient = np.hstack([weight_gradient.trace(), bias_gradient, mixing_gradient])
            return loss / n, gradient / n

        # `theta` holds the sharpness, k biases, and the k × k mixing matrix.
        free, fixed = (None, None), (0, 0)
        bounds = [(0, MAX_SHARPNESS), *[free] * k, *[free if use_mixing else fixed] * k**2]
        start = np.eye(len(bounds))[0]
        theta = minimize(
            compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds
        ).x
        weights = unpack_weights(theta) / scale
        return cls(weights, theta[1 : k + 1] - mean @ weights)

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return apply_softmax(scores @ self.weights + self.bias)
