"""Detection of rows outside the training distribution, from summary statistics."""

from typing import NamedTuple

import numpy as np

from mammotex.learning.folds import Split
from mammotex.learning.scaling import Scaler

MAX_AXES, MAX_ROWS = 32, 2000
# Z-scores are clipped to this, so that one rare code cannot make an image an outlier.
MAX_Z_SCORE = 8.0
# Added to the variance along every axis, so that low-variance axes do not dominate the distance.
VARIANCE_FLOOR = 0.05
DEFAULT_RANGE_MARGIN = 1.3


class OutlierDetector(NamedTuple):
    """A Mahalanobis distance of z-scores, on their principal `axes` plus one pooled residual.

    It detects an unusual combination of typical values, as when a scanner's sharpness differs.
    """

    axes: np.ndarray
    variances: np.ndarray
    limit: np.ndarray

    @classmethod
    def fit(
        cls, Z: np.ndarray, splits: list[Split], margin: float = DEFAULT_RANGE_MARGIN
    ) -> OutlierDetector:
        """Fit to the z-scores `Z`.

        `limit` comes from the test rows of `splits`, whose distances exceed those of training rows.
        """
        distances = []
        for train_rows, test_rows in splits:
            scaler = Scaler.fit(Z[train_rows])
            detector = cls._fit_axes(scaler.compute_z_scores(Z[train_rows]))
            distances.append(detector.compute_distance(scaler.compute_z_scores(Z[test_rows])))
        limit = margin * max(np.quantile(np.concatenate(distances), 0.99), 1.5)
        return cls._fit_axes(Z)._replace(limit=np.array(limit))

    @classmethod
    def _fit_axes(cls, Z: np.ndarray) -> OutlierDetector:
        """Return a detector whose `limit` is 1."""
        Z = Z[:: len(Z) // MAX_ROWS + 1].clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        n_rows, n_features = Z.shape
        moments = (Z.T @ Z if n_features <= n_rows else Z @ Z.T) / n_rows
        eigenvalues, eigenvectors = np.linalg.eigh(moments)
        principal = np.flatnonzero(eigenvalues > VARIANCE_FLOOR)[::-1][: min(MAX_AXES, n_rows // 5)]
        axes, variances = eigenvectors[:, principal], eigenvalues[principal]
        if n_features > n_rows:
            axes = Z.T @ axes / np.sqrt(n_rows * variances)
        residual = (eigenvalues.sum() - variances.sum()) / max(n_features - len(principal), 1)
        return cls(axes, np.append(variances, residual) + VARIANCE_FLOOR, np.array(1.0))

    def compute_distance(self, Z: np.ndarray) -> np.ndarray:
        """Return each row's distance as a multiple of `limit`. A value above 1 is an outlier."""
        Z = Z.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        projections = np.square(Z @ self.axes)
        residuals = np.square(Z).sum(axis=1) - projections.sum(axis=1)
        squared_distances = (np.column_stack([projections, residuals]) / self.variances).sum(axis=1)
        return np.sqrt(squared_distances.clip(0) / Z.shape[1]) / self.limit
