"""Separation of tissue from background by intensity. Released models depend on every constant."""

import cv2
import numpy as np

from mammotex.imaging.morphology import keep_largest_component, make_disc, open_mask


def _compute_otsu_threshold(values: np.ndarray) -> float:
    max_value = max(float(values.max()), 1e-6)
    scaled = (values * (255 / max_value)).astype(np.uint8)
    return (cv2.threshold(scaled, 0, 1, cv2.THRESH_OTSU)[0] + 1) * max_value / 255


def estimate_intensity_levels(image: np.ndarray) -> tuple[float, float, float]:
    """Return the background intensity, the tissue intensity, and a threshold between them."""
    low = float(np.percentile(image[::2, ::2], 1))
    roots = np.sqrt(np.maximum(image - low, 0))
    threshold = low + _compute_otsu_threshold(roots) ** 2
    dark, bright = image[image < threshold], image[image >= threshold]
    if not (bright.size and dark.size):
        return low, low, threshold
    return float(np.percentile(dark, 40)), float(np.median(bright)), threshold


def find_body_core(image: np.ndarray, threshold: float) -> np.ndarray:
    """Return the thick, bright part of the body. Uniform or saturated bars have little weight."""
    side = max(image.shape)
    bright = open_mask(image >= threshold, make_disc(0.015 * side))
    has_texture = np.abs(cv2.Laplacian(image, cv2.CV_32F)) > 0.002 * threshold
    is_saturated = image > 0.96 * image.max()
    return keep_largest_component(bright, np.where(is_saturated | ~has_texture, 0.05, 1.0))


def is_chest_wall_right(image: np.ndarray) -> bool:
    """Return whether the chest wall, where the body is thick and ends abruptly, is on the right."""
    background, tissue, threshold = estimate_intensity_levels(image)
    visible = image > min(threshold, background + 0.15 * (tissue - background))
    body = keep_largest_component(
        open_mask(visible, make_disc(0.02 * max(image.shape))), find_body_core(image, threshold)
    )
    columns = np.flatnonzero(body.any(axis=0))
    if not columns.size:
        return False
    # Upper rows have more weight, because they contain the muscle in an oblique view.
    column_mass = np.linspace(1, 0, len(body)) ** 2 @ ((image - background) * body)
    column_mass = column_mass[columns[0] : columns[-1] + 1]
    edge_width = max(1, len(column_mass) // 12)
    return bool(column_mass[-edge_width:].sum() > column_mass[:edge_width].sum())
