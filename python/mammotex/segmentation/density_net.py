"""Dense-tissue estimation by a convolutional network that is robust to vendor processing.

The input is the breast's bounding box at a fixed size, so no pixel size is needed. Intensities are
blended with their ranks, which are invariant to the tone curve. `tools/networks` trains it.
"""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.morphology import apply_masked_gaussian, make_disc
from mammotex.imaging.resampling import resize_by_area, resize_mask
from mammotex.networks.inference import (
    MIN_INPUT_SIDE,
    apply_sigmoid,
    load_training_fingerprints,
    run_network,
)

SHAPE = 160, 112
# Finer than 8-bit levels even where one bright clip stretches the range.
RANK_BINS = 4096
# The weight of the image's own tone curve, from 0 (only ranks) to 1. At 0, faint tissue looks
# dense; at 1, the result depends on the vendor's processing.
TONE = 0.6
# Intensities are scaled so that these quantiles of the breast align with their ranks. The darkest
# fifth is the thin periphery, whose intensity depends on the vendor.
ANCHOR_QUANTILES, INTENSITY_RANGE = (0.2, 0.5, 0.98), (-1.5, 2.0)
# The detail channel is the residual of a blur of about a twentieth of the breast's width.
DETAIL_SIGMA, DETAIL_GAIN = 5, 3
# The network's map has a quarter of its input's resolution. Detail is added to the logits before
# thresholding, so that the mask's edge follows the strands. The dense area does not change.
DETAIL_LOGIT_GAIN, OUTLINE_SIGMA = 0.8, 0.8
# The skin is also bright, so its logits are lowered to make it the last to be marked dense.
SKIN_DEPTH, SKIN_LOGIT_OFFSET = 3, -3.0


def standardise_intensities(values: np.ndarray, tone: float) -> np.ndarray:
    """Blend the ranks of `values`, from −1 to 1, with the rescaled `values`, weighted by `tone`.

    Tied values get their mean rank.
    """
    min_value = values.min()
    value_range = max(values.max() - min_value, 1e-6)
    bins = ((values - min_value) * ((RANK_BINS - 1) / value_range)).astype(np.intp)
    counts = np.bincount(bins)
    cumulative = np.cumsum(counts) / len(values)
    ranks = 2 * cumulative - counts / len(values) - 1
    low, middle, high = np.searchsorted(cumulative, ANCHOR_QUANTILES).tolist()
    gain = 2 * (ANCHOR_QUANTILES[-1] - ANCHOR_QUANTILES[0]) / max(high - low, 1)
    levels = ((np.arange(len(counts)) - middle) * gain).clip(*INTENSITY_RANGE)
    return (ranks + tone * (levels - ranks)).astype(np.float32)[bins]


def build_input_channels(image: np.ndarray, breast: np.ndarray, tone: float = TONE) -> np.ndarray:
    """Return the intensity, detail and mask channels for the breast's bounding box at `SHAPE`."""
    channels = np.zeros((3, *SHAPE), np.float32)
    intensities = channels[0]
    intensities[breast] = standardise_intensities(image[breast], tone)
    blurred = apply_masked_gaussian(intensities, breast, DETAIL_SIGMA)
    channels[1] = DETAIL_GAIN * (intensities - blurred) * breast
    channels[2] = breast
    return channels


@dataclass(frozen=True)
class DensityNet:
    """A small convolutional network, trained for consistent results across scanners."""

    least_side: ClassVar[int] = MIN_INPUT_SIDE
    learnt_from = staticmethod(load_training_fingerprints)

    def find(self, mammogram: Mammogram, masks: Masks) -> np.ndarray:
        image = mammogram.thumbnail
        breast_mask, dense = resize_mask(masks.breast, image.shape), np.zeros(image.shape, bool)
        left, top, width, height = cv2.boundingRect(breast_mask.view(np.uint8))
        box = np.s_[top : top + height, left : left + width]
        if not breast_mask.any() or not (box_mask := resize_mask(breast_mask[box], SHAPE)).any():
            return dense
        channels = build_input_channels(resize_by_area(image[box], SHAPE), box_mask)
        logits = resize_by_area(run_network("density_net", channels, "maps")[0][0], SHAPE)
        # The expected area sets the threshold: it is more stable than the count of positive logits.
        dense_fraction = apply_sigmoid(logits[box_mask]).mean()
        is_interior = cv2.erode(box_mask.view(np.uint8), make_disc(SKIN_DEPTH)) > 0
        detail = DETAIL_LOGIT_GAIN * cv2.GaussianBlur(channels[1], (0, 0), OUTLINE_SIGMA)
        logits += np.where(is_interior, detail, np.float32(SKIN_LOGIT_OFFSET))
        logits = cv2.resize(logits, (width, height))
        breast_logits = logits[breast_mask[box]]
        fat_count = min(round((1 - dense_fraction) * len(breast_logits)), len(breast_logits) - 1)
        dense[box] = logits >= np.partition(breast_logits, fat_count)[fat_count]
        return dense
