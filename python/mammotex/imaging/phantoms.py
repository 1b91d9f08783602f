"""Synthetic images that resemble mammograms, for demonstrations, tests and model verification.

They are no evidence of accuracy. Model files are verified against `get_probe_image()`, so its
pixels must never change; NumPy guarantees the random stream of `RandomState`.
"""

from functools import cache

import cv2
import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks


def phantom(
    density: float = 0.4, seed: int = 0, view: str = "MLO", pixel_mm: float = 0.4
) -> Mammogram:
    """Generate a synthetic 8-bit mammogram, 200 mm high and 140 mm wide.

    Parameters
    ----------
    density
        The approximate fraction of the breast that is dense tissue, from 0 to 1.
    seed
        The random seed for the breast's shape and texture.
    view
        The view. Only "MLO" includes a pectoral muscle.
    pixel_mm
        The pixel size, in mm.

    Returns
    -------
    Mammogram
        Integer intensities from 0 to 255 as float32, with the chest wall on the left.

    Examples
    --------
    >>> import mammotex
    >>> mammogram = mammotex.phantom(density=0.6, view="CC", pixel_mm=0.8)
    >>> mammogram.pixels.shape, mammogram.view, mammogram.pixel_mm
    ((250, 175), 'CC', 0.8)
    """
    return generate_phantom_with_masks(density, seed, view, pixel_mm)[0]


def generate_phantom_with_masks(
    density: float, seed: int, view: str, pixel_mm: float
) -> tuple[Mammogram, Masks]:
    """Return the result of `phantom`, and its ground-truth masks."""
    generator = np.random.RandomState(seed)
    shape = round(200 / pixel_mm), round(140 / pixel_mm)
    y, x = np.indices(shape, dtype=np.float32) * pixel_mm

    def generate_noise(scale_mm: float) -> np.ndarray:
        coarse = generator.standard_normal((round(200 / scale_mm), round(140 / scale_mm)))
        return cv2.resize(coarse.astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)

    radius_x, radius_y = generator.uniform(85, 115), generator.uniform(72, 84)
    centre_y = 108 if view == "MLO" else 100
    depth_mm = (1 - np.hypot(x / radius_x, (y - centre_y) / radius_y)) * radius_y
    if view == "MLO":
        depth_mm = np.maximum(depth_mm, np.minimum(58 + y / 5 - x, 120 - y))
    thickness = np.sqrt((depth_mm / 14).clip(0, 1))

    centre_distance = np.hypot(x - radius_x / 2, y - centre_y)
    glandular = generate_noise(14) + 0.5 * generate_noise(5) - centre_distance / 14
    threshold = np.quantile(glandular[depth_mm > 0], 1 - np.clip(density, 0.01, 0.99))
    dense = 0.5 + 0.5 * np.tanh(1.5 * (glandular - threshold))
    strands = np.exp(-((generate_noise(7) / 0.2) ** 2))
    fat = 105 + 14 * strands * (1 - dense)
    tissue = fat + dense * (70 + 7 * generate_noise(3)) + 2.5 * generate_noise(1)
    muscle = np.zeros(shape, np.float32)
    if view == "MLO":
        muscle = 0.5 + 0.5 * np.tanh((1 - x / 42 - y / 95) * 40)
        tissue += muscle * (185 + 2 * generate_noise(2) - tissue)
    pixels = np.rint(tissue * thickness).clip(0, 255).astype(np.float32)
    breast = (depth_mm > 0) & (muscle <= 0.5)
    masks = Masks(breast, (depth_mm > 0) & ~breast, breast & (dense > 0.5))
    return Mammogram(pixels, pixel_mm, view=view), masks


@cache
def get_probe_image() -> Mammogram:
    return phantom(0.4, seed=2018)
