"""Adaptation of a fitted model's class boundaries to other readers' labels, from a few patients.

The parameters are a shift for each boundary and one sharpness factor. The prior on the shifts is a
mixture of a narrow and a wide normal, because readers either agree with a model or differ greatly.
The shifts are therefore small if the labels are consistent with the model, and large otherwise.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mammotex.learning.calibration import Calibration
from mammotex.learning.decision_functions import CumulativeLogit
from mammotex.learning.fitted import FittedLearner
from mammotex.learning.folds import make_splits

# The standard deviation of a shift, in logits, for each of the prior's equally weighted components.
SHIFT_PRIOR_SDS = (0.2, 2.0)
# A reader's bias is similar at all boundaries, so a boundary beside an absent class shifts too.
SHIFT_CORRELATION = 0.5
LOG_SHARPNESS_PRIOR_SD = 0.3
MIN_CUT_GAP = 0.1  # between an ordinal model's cuts, in logits, so that every class stays possible
# The assumed fraction of random labels. It limits how far one wrong label can move a boundary.
LABEL_NOISE = 0.01
FINITE_DIFFERENCE_STEP = 1e-5


class LabelledFeatures(NamedTuple):
    """A feature matrix, with each row's class index in the model and its patient index."""

    X: np.ndarray
    y: np.ndarray
    patients: np.ndarray

    def select_rows(self, rows: np.ndarray) -> LabelledFeatures:
        return LabelledFeatures(self.X[rows], self.y[rows], self.patients[rows])


def adapt_boundaries(fitted: FittedLearner, data: LabelledFeatures) -> FittedLearner:
    """Return `fitted` with its boundaries at their posterior mean. Each patient has weight 1."""
    if not len(data.y):
        return fitted
    predict = _make_predictor(fitted, data.X)
    _, patients, view_counts = np.unique(data.patients, return_inverse=True, return_counts=True)
    row_weights, n_boundaries = 1 / view_counts[patients], len(fitted.calibration.bias) - 1
    modes = [
        _find_posterior_mode(predict, data.y, row_weights, _build_covariance(sd, n_boundaries))
        for sd in SHIFT_PRIOR_SDS
    ]
    log_evidence = np.array([mode.log_evidence for mode in modes])
    weights = np.exp(log_evidence - log_evidence.max())
    adjustment = np.average([mode.adjustment for mode in modes], axis=0, weights=weights)
    return _apply_adjustment(fitted, adjustment)


def cross_validate_adaptation(
    fitted: FittedLearner, data: LabelledFeatures, folds: np.ndarray
) -> np.ndarray:
    """Return each row's probabilities from a model that is adapted without the row's fold."""
    probabilities = fitted.predict_proba(data.X)
    for train_rows, test_rows in make_splits(folds):
        adapted = adapt_boundaries(fitted, data.select_rows(train_rows))
        probabilities[test_rows] = adapted.predict_proba(data.X[test_rows])
    return probabilities


def _apply_adjustment(fitted: FittedLearner, adjustment: np.ndarray) -> FittedLearner:
    """Apply `adjustment`: each boundary's shift toward dense, followed by the log sharpness."""
    shifts, sharpness = adjustment[:-1], np.exp(adjustment[-1])
    if isinstance(fitted.decision, CumulativeLogit):
        cuts = fitted.decision.cuts + shifts
        min_offsets = MIN_CUT_GAP * np.arange(len(cuts))
        increasing_cuts = np.maximum.accumulate(cuts - min_offsets) + min_offsets
        decision = CumulativeLogit(sharpness * fitted.decision.weights, sharpness * increasing_cuts)
        return replace(fitted, decision=decision)
    # Other models have no cuts. A shift changes the logit difference of two adjacent classes.
    weights, bias = fitted.calibration
    bias = bias - np.append(0, np.cumsum(shifts))
    return replace(fitted, calibration=Calibration(sharpness * weights, sharpness * bias))


def _make_predictor(fitted: FittedLearner, X: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from an adjustment to the probabilities of `X`. Constants are reused."""
    Z = fitted.standardise_features(X)
    scores = fitted.decision.scores(Z)

    def predict_proba(adjustment: np.ndarray) -> np.ndarray:
        adjusted = _apply_adjustment(fitted, adjustment)
        is_unchanged = adjusted.decision is fitted.decision
        p = adjusted.calibrate_scores(scores if is_unchanged else adjusted.decision.scores(Z))
        return (1 - LABEL_NOISE) * p + LABEL_NOISE / p.shape[1]

    return predict_proba


def _build_covariance(shift_sd: float, n_boundaries: int) -> np.ndarray:
    """Return the prior covariance of an adjustment."""
    correlation = SHIFT_CORRELATION + (1 - SHIFT_CORRELATION) * np.eye(n_boundaries)
    covariance = np.zeros((n_boundaries + 1,) * 2)
    covariance[:-1, :-1] = shift_sd**2 * correlation
    covariance[-1, -1] = LOG_SHARPNESS_PRIOR_SD**2
    return covariance


class _PosteriorMode(NamedTuple):
    adjustment: np.ndarray
    log_evidence: float


def _find_posterior_mode(
    predict: Callable[[np.ndarray], np.ndarray],
    y: np.ndarray,
    row_weights: np.ndarray,
    covariance: np.ndarray,
) -> _PosteriorMode:
    """Return the most probable adjustment under one normal prior, and that prior's log evidence.

    The evidence is Laplace's approximation, with the Fisher information F as the curvature: the
    posterior density at its mode, divided by √det(I + F·covariance).
    """
    # The optimiser works in whitened coordinates, where the prior is a standard normal.
    cholesky, rows = np.linalg.cholesky(covariance), np.arange(len(y))

    def compute_loss(z: np.ndarray) -> float:
        return z @ z / 2 - row_weights @ np.log(predict(cholesky @ z)[rows, y])

    optimum = minimize(compute_loss, np.zeros(len(cholesky)), method="L-BFGS-B")
    adjustment, step = cholesky @ optimum.x, FINITE_DIFFERENCE_STEP
    p = predict(adjustment)
    jacobian = np.array([(predict(adjustment + step * axis) - p) / step for axis in cholesky.T])
    information = np.einsum("aik,bik->ab", jacobian * row_weights[:, None] / p, jacobian)
    log_determinant = np.linalg.slogdet(np.eye(len(cholesky)) + information)[1]
    return _PosteriorMode(adjustment, -optimum.fun - log_determinant / 2)
