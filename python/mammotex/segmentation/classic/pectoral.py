"""Detection of the pectoral muscle, a bright wedge in the top corner at the chest wall.

Gently curved lines from the top edge to the chest wall are scored by the edge along them, first on
a coarse grid and then on a fine one. Lengths are in pixels of an image whose longer side is 320.
Released models depend on every constant here.

A curve is a row of (top, foot, bulge): it meets the top edge at x = top and the chest wall at
y = foot, and x = top·(1 − t)·(1 + bulge·t), where t = y / foot.
"""

from typing import NamedTuple

import cv2
import numpy as np

from mammotex.imaging.morphology import apply_masked_gaussian

TOP, FOOT = 0, 1

# These margins exclude the skin's own edge, and film glare along the chest wall.
SKIN_MARGIN, WALL_MARGIN = 3, 6
# The first blur suppresses strands. The second estimates the slow decrease toward the skin.
EDGE_SIGMA, TREND_SIGMA = 1.8, 8
# A gradient of this fraction of the median intensity per pixel gives half the maximum response.
HALF_SATURATION_GRADIENT = 0.015
# The wedge is compared with the pixel this far beyond its edge, up to this contrast.
CONTRAST_OFFSET, MAX_CONTRAST = 6, 0.3

# A curve is sampled at these fractions of its height.
SAMPLE_FRACTIONS = np.linspace(0.02, 0.98, 32, dtype=np.float32)
# A gradient along a curve indicates that it crosses another structure.
TANGENTIAL_PENALTY = 0.7
CONTRAST_WEIGHT = 0.15
# Short curves match by chance, so scores grow slowly with the wedge's size.
TYPICAL_TOP, SIZE_EXPONENT = 60, 0.25

# The coarse grid. `FOOT_STEP` is a fraction of the image's height.
MIN_TOP, TOP_STEP = 8, 4
FOOT_STEP, FOOT_STEPS = 0.04, np.arange(3, 24)
BULGES = np.arange(-0.3, 1, 0.25)
MIN_STEEPNESS = 0.8
REFINED_CURVE_COUNT = 6

# A skin fold within the muscle can be sharper than the muscle's own edge. An outer curve replaces
# the current one if it has this evidence, and lies beyond it by these gaps, from top to bottom.
MIN_OUTER_EVIDENCE, MIN_OUTER_GAPS, MAX_OUTER_ATTEMPTS = 0.22, np.array([-2, 4, 10, 12, 12, 12]), 2


class Muscle(NamedTuple):
    """A muscle's mask. `evidence` ranges from about 0 (no edge) to 1 (a sharp edge throughout)."""

    mask: np.ndarray
    evidence: float


def _evaluate_curves(curves: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each curve's x and dx/dy at the coordinates `y`."""
    top, foot, bulge = curves.T[..., None]
    t = y / foot
    return top * (1 - t) * (1 + bulge * t), top * (bulge * (1 - 2 * t) - 1) / foot


def _make_parameter_grid(*axes: np.ndarray) -> np.ndarray:
    return np.stack([axis.ravel() for axis in np.meshgrid(*axes)], axis=1, dtype=np.float32)


def _compute_edge_field(image: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return three channels: the x and y gradients, saturated to a magnitude of 1, and a contrast.

    The contrast is the row's mean from the chest wall to the pixel, minus the intensity beyond it.
    """
    interior = cv2.erode(body.view(np.uint8), np.ones((2 * SKIN_MARGIN + 1,) * 2, np.uint8)) > 0
    smoothed = apply_masked_gaussian(image / np.median(image[body]), body, EDGE_SIGMA)
    sobel_gain = 8
    gradients = [
        cv2.Sobel(smoothed, cv2.CV_32F, dx, dy) / sobel_gain for dx, dy in ((1, 0), (0, 1))
    ]
    x, y = (
        (gradient - apply_masked_gaussian(gradient, interior, TREND_SIGMA)) * interior
        for gradient in gradients
    )
    wall_weight = np.minimum(1, np.arange(1, body.shape[1] + 1) / WALL_MARGIN)
    gain = wall_weight / (np.hypot(x, y) + HALF_SATURATION_GRADIENT)
    wedge_mean = np.cumsum(smoothed * body, axis=1) / np.maximum(np.cumsum(body, axis=1), 1)
    outer_intensity = np.roll(smoothed, -CONTRAST_OFFSET, axis=1)
    contrast = (wedge_mean - outer_intensity).clip(max=MAX_CONTRAST) * interior
    return np.dstack([x * gain, y * gain, contrast]).astype(np.float32)


def _score_curves(field: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each curve's score, and its evidence: the mean decrease in intensity across it."""
    y = curves[:, [FOOT]] * SAMPLE_FRACTIONS
    x, slope = _evaluate_curves(curves, y)
    gradient_x, gradient_y, contrast = cv2.split(cv2.remap(field, x, y, cv2.INTER_LINEAR))
    normal, tangential = gradient_y * slope - gradient_x, np.abs(gradient_x * slope + gradient_y)
    response = (normal - TANGENTIAL_PENALTY * tangential) / np.sqrt(slope * slope + 1)
    evidence = response.mean(axis=1)
    size_weight = (curves[:, TOP] / TYPICAL_TOP * curves[:, FOOT] / len(field)) ** SIZE_EXPONENT
    return evidence * size_weight + CONTRAST_WEIGHT * contrast.mean(axis=1), evidence


def _make_coarse_curves(body: np.ndarray) -> np.ndarray:
    """Return the curves that start within the top sixth of `body` and are not nearly horizontal."""
    max_column = np.flatnonzero(body[: max(1, len(body) // 6)].any(axis=0)).max(initial=12)
    tops = np.arange(MIN_TOP, max_column + CONTRAST_OFFSET, TOP_STEP)
    curves = _make_parameter_grid(tops, FOOT_STEPS * (FOOT_STEP * len(body)), BULGES)
    min_foot = MIN_STEEPNESS * np.minimum(curves[:, TOP], curves[:, FOOT].max())
    return curves[curves[:, FOOT] > min_foot]


def _refine_curves(
    field: np.ndarray, curves: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the best curve within about one coarse step of the top `curves`, and its evidence."""
    step = FOOT_STEP * len(field)
    offsets = _make_parameter_grid(
        np.linspace(-3, 3, 5), np.linspace(-step, step, 7), np.linspace(-0.16, 0.16, 5)
    )
    best_curves = curves[np.argsort(-scores, kind="stable")[:REFINED_CURVE_COUNT]]
    fine_curves = (best_curves[:, None] + offsets).reshape(-1, 3)
    fine_scores, evidence = _score_curves(field, fine_curves)
    best_index = np.argmax(fine_scores)
    return fine_curves[[best_index]], float(evidence[best_index])


def _is_outside_curve(curves: np.ndarray, inner_curve: np.ndarray) -> np.ndarray:
    y = np.linspace(0, 0.9, len(MIN_OUTER_GAPS), dtype=np.float32) * inner_curve[0, FOOT]
    min_x = _evaluate_curves(inner_curve, y)[0] + MIN_OUTER_GAPS
    has_gap = (_evaluate_curves(curves, y)[0] > min_x).all(axis=1)
    return has_gap & (curves[:, FOOT] > inner_curve[0, FOOT])


def find_muscle(image: np.ndarray, body: np.ndarray) -> Muscle:
    """Return the most likely muscle. The chest wall must be the left edge of `image`."""
    field, curves = _compute_edge_field(image, body), _make_coarse_curves(body)
    scores = _score_curves(field, curves)[0]
    curve, evidence = _refine_curves(field, curves, scores)
    for _ in range(MAX_OUTER_ATTEMPTS):
        is_outside = _is_outside_curve(curves, curve)
        if not is_outside.any():
            break
        outer_curve, outer_evidence = _refine_curves(field, curves[is_outside], scores[is_outside])
        if outer_evidence < MIN_OUTER_EVIDENCE:
            break
        curve, evidence = outer_curve, outer_evidence

    edge_x = _evaluate_curves(curve, np.arange(min(len(body), int(curve[0, FOOT]))))[0][0]
    mask = np.zeros_like(body)
    mask[: len(edge_x)] = np.arange(body.shape[1]) + 0.5 < edge_x[:, None]
    return Muscle(mask & body, evidence)
