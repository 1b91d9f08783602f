"""Feature standardisation."""

from typing import NamedTuple

import numpy as np

# Without clipping, the K function of one rare code would dominate every distance.
MAX_Z_SCORE = 3.0


class Scaler(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray) -> Scaler:
        """Fit to `X`. A column that is constant up to rounding error gets a scale of 1."""
        mean, deviation = X.mean(axis=0), X.std(axis=0)
        return cls(mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0))

    def compute_z_scores(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean) / self.scale

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Return the clipped z-scores of `X`, which are the input of classifiers."""
        return self.compute_z_scores(X).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
