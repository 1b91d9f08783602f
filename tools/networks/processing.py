"""Random imitations of what detectors, film and vendors' software do to a picture."""

import cv2
import numpy as np
from numpy.random import Generator

from mammotex.imaging.morphology import apply_masked_gaussian


def smooth_noise(shape: tuple[int, ...], cells: int, random: Generator) -> np.ndarray:
    """Noise of deviation about 1, with so many independent cells along each side."""
    coarse = random.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def processed(picture: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """The picture as another unit might show it, from 0 to 1. Sizes suit about 160 rows."""
    low, high = np.percentile(picture[body][::5], [1, 99.5])
    spread = max(high - low, 1e-3)
    grey = ((picture - low) / spread).astype(np.float32)
    if random.random() < 0.5:
        grey = (grey.clip(-0.2) + 0.2) ** np.float32(np.exp(random.uniform(-0.6, 0.6))) - 0.2
    for chance, change in (
        (0.6, _bands),
        (0.6, _rim),
        (0.3, _heel),
        (0.3, clahe),
        (0.6, _detector),
    ):
        if random.random() < chance:
            grey = change(grey, body, random).astype(np.float32)
    return _windowed(grey, body, random)


def _bands(grey: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """Multiscale enhancement: each band has a gain, and faint detail may gain more than strong."""
    power, tilt = random.uniform(0.65, 1.1), random.uniform(-0.3, 0.55)
    result = np.zeros_like(grey)
    for sigma, height in ((1.5, 1.0), (5, 0.6), (16, 0.0)):
        smooth = apply_masked_gaussian(grey, body, sigma)
        band = (grey - smooth) * body
        size = np.abs(band[body][::5]).mean() + 1e-6
        gain = np.exp(tilt * height + random.normal(0, 0.15))
        result += gain * size * np.sign(band) * (np.abs(band) / size) ** np.float32(power)
        grey = np.where(body, smooth, grey)
    mean = grey[body].mean()
    return np.where(body, result + mean + (grey - mean) * np.exp(-2 * max(tilt, -0.1)), grey)


def _rim(grey: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """The breast thins toward the skin. Film shows that; digital units even it out, and some draw
    the skin as a bright line."""
    depth = cv2.distanceTransform(body.view(np.uint8), cv2.DIST_L2, 3).clip(max=200)
    rim = np.exp(-depth / random.uniform(3, 22)) * body
    if random.random() < 0.5:
        ring = np.minimum(depth / 2, 20).astype(np.intp)
        means = np.bincount(ring[body], grey[body]) / np.maximum(np.bincount(ring[body]), 1)
        lift = np.interp(depth, 2 * np.arange(len(means)) + 1, (means.max() - means))
        grey = grey + random.uniform(0.2, 0.8) * lift * body
    else:
        grey = grey - random.uniform(-0.1, 0.9) * rim
    if random.random() < 0.3:
        grey = grey + random.uniform(0, 0.8) * np.exp(-depth / random.uniform(0.7, 2)) * body
    return grey


def _heel(grey: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """Uneven exposure, and a paddle that tilts."""
    return grey + random.uniform(0, 0.1) * smooth_noise(grey.shape, 2, random) * body


def clahe(grey: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """On a picture whose breast takes only a part of the grey range, as in a file."""
    floor = random.uniform(0, 0.5)
    shown = (floor + (grey - grey[body].min()) / np.ptp(grey[body]).clip(1e-3) * (1 - floor)) * body
    tiles = tuple(random.integers(3, 9, 2).tolist())
    equaliser = cv2.createCLAHE(random.uniform(1, 4), tiles)
    shown = equaliser.apply((shown.clip(0, 1) * random.uniform(140, 255)).astype(np.uint8))
    return np.where(body, shown / np.float32(255), grey)


def _detector(grey: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """Blur or sharpening, and noise."""
    blurred = cv2.GaussianBlur(grey, (0, 0), random.uniform(0.5, 1.1))
    grey = grey + random.uniform(-1.2, 1) * (blurred - grey)
    return grey + 0.035 * random.random() ** 2 * random.standard_normal(grey.shape, np.float32)


def _windowed(grey: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """A window that may clip either end, and few grey levels."""
    clipped = [random.uniform(0, most) if random.random() < 0.25 else 0 for most in (18, 12)]
    low, high = np.percentile(grey[body][::3], [clipped[0], 100 - clipped[1]])
    grey = ((grey - low) / max(high - low, 1e-3)).clip(0, 1)
    if random.random() < 0.2:
        levels = random.uniform(30, 120)
        grey = np.rint(grey * levels) / levels
    return grey.astype(np.float32)
