"""Resampling of images and masks."""

import cv2
import numpy as np


def resize_bicubic(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize bicubically, with a low-pass filter when downsampling.

    Overshoot is clipped to 0–255, or to the range of `pixels` where that is wider.
    """
    if pixels.shape == shape:
        return pixels
    factor = min(pixels.shape[0] / shape[0], pixels.shape[1] / shape[1])
    if factor > 1:
        # Combined with the input's pixel footprint, this gives the footprint of the output's.
        pixels = cv2.GaussianBlur(pixels, (0, 0), np.sqrt((factor**2 - 1) / 8))
    low, high = cv2.minMaxLoc(pixels)[:2]
    resized = cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return resized.clip(min(low, 0), high if high > 256 else 255)  # 256 allows for rounding


def resize_by_area(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Downsample by area averaging, or upsample bilinearly."""
    is_smaller = shape[0] <= pixels.shape[0] and shape[1] <= pixels.shape[1]
    interpolation = cv2.INTER_AREA if is_smaller else cv2.INTER_LINEAR
    return cv2.resize(pixels, shape[::-1], interpolation=interpolation)


def fit_shape(shape: tuple[int, ...], side: int, aspect: float = 1.0) -> tuple[int, int]:
    """Return the shape in square pixels with the same proportions, whose longer side is `side`."""
    height, width = shape[0] * aspect, shape[1]
    scale = side / max(height, width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if mask.shape == shape:
        return mask
    return resize_by_area(mask.astype(np.uint8) * np.uint8(255), shape) > 127
