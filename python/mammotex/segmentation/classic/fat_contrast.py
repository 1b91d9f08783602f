"""Dense-tissue estimation by a perceptron that scores each pixel relative to the local fat level.

Its inputs compare a pixel with the fat at the same distance from the skin, which accounts for the
breast thinning there. All are ratios, so gain does not matter, and the breast is scaled to a fixed
area, so no pixel size is needed. Lengths are in pixels at that scale.

The weights were fitted to 44 DDSM films with drawn masks. Released models depend on them, and on
every constant here.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.morphology import apply_masked_gaussian
from mammotex.imaging.resampling import resize_by_area
from mammotex.segmentation.fat_level import estimate_fat_level

# The breast is scaled to this many pixels, unless it covers less than a fiftieth of the image.
BREAST_AREA, MIN_COVERAGE = 9000, 0.02
SKIN_DEPTH, RIM_DEPTHS, MAX_DEPTH = 2.0, (1, 3.5), 30
BACKGROUND_PERCENTILE = 30
# The intensity above fat is smoothed at four scales, from a strand to an entire gland.
SIGMAS = 1, 2.5, 6, 14
# As fractions of the breast's median intensity: the contrast above which the response is
# logarithmic, and the offsets added to the peak contrast and to the roughness.
CONTRAST_KNEE, MIN_CONTRAST, MIN_ROUGHNESS = 0.1, 0.03, 0.002
# The penalised perceptron is underconfident, which would bias every density toward the mean.
SHARPENING = 1.5
OUTLINE_SIGMA = 0.7


class Perceptron(NamedTuple):
    """A network with one ReLU hidden layer, whose output is the logit that a pixel is dense."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        activations = np.maximum(features @ self.hidden + self.hidden_bias, 0)
        return activations @ self.output + self.output_bias


@cache
def _load_perceptron() -> Perceptron:
    weights = json.loads((files(__package__) / "fat_contrast.json").read_text())
    return Perceptron(*(np.array(weights[name], np.float32) for name in Perceptron._fields))


def _normalize_intensities(image: np.ndarray, masks: Masks) -> np.ndarray:
    """Rescale `image` so that the background is 0 and the breast's median is 1."""
    background = image[masks.depth == 0]
    black_level = np.percentile(background, BACKGROUND_PERCENTILE) if background.size else 0
    intensities = np.maximum(image - black_level, 0)
    return intensities / max(np.median(intensities[masks.breast]), 1e-3)


def _compute_pixel_features(image: np.ndarray, masks: Masks) -> np.ndarray:
    """Return the perceptron's input matrix, with one row per breast pixel."""
    breast, depth, intensities = masks.breast, masks.depth, _normalize_intensities(image, masks)
    interior = breast & (depth > min(SKIN_DEPTH, np.median(depth[breast]) - 1))

    def blur_interior(values: np.ndarray, sigma: float) -> np.ndarray:
        return apply_masked_gaussian(values, interior, sigma)

    fat_level = np.zeros(breast.shape, np.float32)
    fat_level[breast] = estimate_fat_level(intensities[breast], depth[breast])
    excess = intensities - fat_level
    fine, medium, coarse, wide = (blur_interior(excess, sigma) for sigma in SIGMAS)
    peak_contrast = np.percentile(medium[interior], 95) + MIN_CONTRAST
    contrast = [np.arcsinh(level[breast] / CONTRAST_KNEE) for level in (fine, medium, coarse)]
    contrast += [level[breast] / peak_contrast for level in (fine, medium, coarse, wide)]
    roughness = [
        np.log(blur_interior(np.abs(excess - fine), sigma=4)[breast] + MIN_ROUGHNESS),
        np.log(blur_interior(np.abs(fine - medium), sigma=5)[breast] + MIN_ROUGHNESS),
    ]
    peak_intensity = np.percentile(intensities[breast], 97)
    brightness = blur_interior(intensities, sigma=2.5)[breast] / peak_intensity
    rows, columns = np.nonzero(breast)
    position = [
        np.minimum(depth[breast], MAX_DEPTH) / MAX_DEPTH,
        (columns - columns.min()) / (np.ptp(columns) + 1),
        np.abs(rows - rows.mean()) / (rows.std() + 1),
    ]
    # Fat has thin bright strands, so most of its pixels are below the local mean.
    context = [
        blur_interior(np.sign(excess - medium), sigma=8)[breast],
        blur_interior(np.sign(fine - coarse), sigma=14)[breast],
        blur_interior(excess, sigma=30)[breast],
    ]
    # A bright rim indicates thickness equalization, which digital scanners apply.
    rim = breast & (depth > RIM_DEPTHS[0]) & (depth <= RIM_DEPTHS[1])
    rim_intensity = np.full(len(rows), np.median(intensities[rim if rim.any() else breast]))
    features = [*contrast, *roughness, brightness, *position, *context, rim_intensity]
    return np.column_stack(features).astype(np.float32)


@dataclass(frozen=True)
class FatContrast:
    """Intensity relative to fat at the same depth. Fitted to film; fails on digital images."""

    def find(self, mammogram: Mammogram, masks: Masks) -> np.ndarray:
        image = mammogram.thumbnail
        scale = np.sqrt(BREAST_AREA / max(masks.breast.mean(), MIN_COVERAGE) / image.size)
        shape = max(1, round(image.shape[0] * scale)), max(1, round(image.shape[1] * scale))
        scaled_masks = masks.resize(shape)
        if not scaled_masks.breast.any():
            return np.zeros_like(masks.breast)
        logits = np.zeros(shape, np.float32)
        features = _compute_pixel_features(resize_by_area(image, shape), scaled_masks)
        logits[scaled_masks.breast] = _load_perceptron().compute_logits(features)
        # The expected area sets the threshold: it is more stable than the count of positive logits.
        dense_fraction = np.mean(0.5 + 0.5 * np.tanh(SHARPENING * logits[scaled_masks.breast] / 2))
        logits = resize_by_area(
            apply_masked_gaussian(logits, scaled_masks.breast, OUTLINE_SIGMA), masks.breast.shape
        )
        return masks.breast & (logits > np.quantile(logits[masks.breast], 1 - dense_fraction))
