"""Morphology and filtering within masks."""

import cv2
import numpy as np


def make_disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)


def dilate_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), make_disc(radius)) > 0


def keep_largest_component(mask: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the 4-connected component with the largest area, or the largest sum of `weights`."""
    component_count, components = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)
    if component_count <= 2:  # the background counts as a component
        return components == 1
    sizes = np.bincount(
        components.ravel().astype(np.intp), weights if weights is None else weights.ravel()
    )
    return components == 1 + np.argmax(sizes[1:])


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Return `mask` with its holes filled."""
    padded = np.pad(mask.astype(np.uint8), 1)
    cv2.floodFill(padded, None, (0, 0), (2,))
    return padded[1:-1, 1:-1] != 2


def apply_masked_gaussian(values: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Blur `values` by normalized convolution, so that pixels outside `mask` have no effect."""
    weight = mask.astype(np.float32)
    stacked = cv2.merge([values.astype(np.float32, copy=False) * weight, weight])
    height, width = mask.shape
    step = max(1, int(sigma / 2))  # a large `sigma` is applied on a downsampled grid
    if step > 1:
        size = max(1, width // step), max(1, height // step)
        stacked = cv2.resize(stacked, size, interpolation=cv2.INTER_AREA)
    stacked = cv2.GaussianBlur(stacked, (0, 0), sigma / step, borderType=cv2.BORDER_CONSTANT)
    if step > 1:
        stacked = cv2.resize(stacked, (width, height), interpolation=cv2.INTER_LINEAR)
    return stacked[..., 0] / np.maximum(stacked[..., 1], 1e-6)


def open_mask(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Return the morphological opening of `mask`. Pixels beyond the image count as background."""
    pixels = mask.astype(np.uint8)
    return cv2.morphologyEx(pixels, cv2.MORPH_OPEN, kernel, borderValue=(0,)) > 0
