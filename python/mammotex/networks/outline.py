"""The outline network: what an image shows, and where the body and the muscle are.

Orientation, triage and the segmenter `outline-net` share its output. `tools/networks` trains it.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.resampling import resize_by_area
from mammotex.networks.inference import run_network

SHAPE = 144, 112
# The second channel stretches the darkest thirtieth of the range, where a film's skin line is.
SHADOW_GAIN = 30


class ImageKind(IntEnum):
    """The network's classes. The first five are one breast, by the position of its chest wall."""

    UPRIGHT = 0
    UPSIDE_DOWN = 1
    WALL_RIGHT = 2
    WALL_ABOVE = 3
    WALL_BELOW = 4
    IMPLANT = 5
    SEVERAL_BREASTS = 6
    NO_BREAST = 7


class OutlinePrediction(NamedTuple):
    """The probability of each `ImageKind`, and low-resolution logits that span the image."""

    kind_probabilities: np.ndarray
    body: np.ndarray
    muscle: np.ndarray


def build_input_channels(image: np.ndarray) -> np.ndarray:
    """Return the network's input for an image of `SHAPE`."""
    sorted_values = np.sort(image[::2, ::2], axis=None)
    low, high = sorted_values[len(sorted_values) // 100], sorted_values[-len(sorted_values) // 100]
    normalized = ((image - low) / max(high - low, 1e-3)).clip(0, 1.2)
    shadows = np.log1p(SHADOW_GAIN * normalized) / np.log1p(np.float32(SHADOW_GAIN))
    return 2 * np.stack([normalized, shadows], dtype=np.float32) - 1


def predict_outline(mammogram: Mammogram) -> OutlinePrediction:
    """Return the network's output. It runs once for as long as the pixels are unchanged."""
    return mammogram.memoize(_run_outline_network)


def _run_outline_network(mammogram: Mammogram) -> OutlinePrediction:
    channels = build_input_channels(resize_by_area(mammogram.thumbnail, SHAPE))
    maps, logits = run_network("outline_net", channels, "maps", "kinds")
    weights = np.exp(logits - logits.max())
    return OutlinePrediction(weights / weights.sum(), *maps)
