"""A model's outputs for two generated images, which show whether a plugin or library has changed.

The pipeline's probe image pins the features and probabilities. A film with tape and a label pins
the masks.
"""

from typing import NamedTuple

import numpy as np

from mammotex.errors import ImageError
from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.resampling import resize_by_area
from mammotex.pipeline import Pipeline
from mammotex.segmentation.dense_tissue import add_dense_tissue
from mammotex.segmentation.segmenter import run_segmenter

# Other processors and library versions change each output by far less than its tolerance.
PROBABILITY_TOLERANCE = 0.02
FEATURE_TOLERANCE = 0.1  # in training standard deviations, as an RMS over one descriptor
MASK_TOLERANCE = 0.005  # as a fraction of the breast

FILM_SHAPE, FILM_PIXEL_MM = (320, 224), 0.625
MASK_GRID = (4, 2)


class ProbeOutputs(NamedTuple):
    """`features` are z-scores of the selected ones; `masks` are `compute_mask_fractions`."""

    features: np.ndarray
    probabilities: np.ndarray
    masks: np.ndarray


def generate_film_probe() -> Mammogram:
    """Return an oblique view. Stored models depend on its pixels, so they must never change.

    It is mostly fatty, because a dense fraction near 0.5 is insensitive to an estimator's logits.
    """
    y, x = np.ogrid[: FILM_SHAPE[0], : FILM_SHAPE[1]]
    depth = np.maximum(1 - np.hypot(x / 165, (y - 175) / 125), np.minimum(95 - x, 190 - y) / 125)
    strands = np.sin(x / 2.3 + 3 * np.sin(y / 11)) * np.sin(y / 3.1 + 2 * np.sin(x / 7))
    gland = np.exp(-((np.hypot(x - 95, (y - 180) / 1.3) / 28) ** 4))
    tissue = np.where(x / 65 + y / 150 < 1, 185 + strands, 105 + 6 * strands + 60 * gland)
    pixels = tissue * np.sqrt((6 * depth).clip(0, 1))
    pixels[:14, :200] = 210  # the tape
    pixels[270:300, 185:215] = 240  # the label
    return Mammogram(np.rint(pixels).astype(np.float32), FILM_PIXEL_MM)


def compute_mask_fractions(pipeline: Pipeline) -> np.ndarray:
    """Return the fraction of each cell of the film that is breast, muscle and dense: (3, cells).

    The fractions are 0 if the segmenter rejects the film.
    """
    film = generate_film_probe()
    try:
        masks = run_segmenter(pipeline.segmenter.plugin, film)
        masks = add_dense_tissue(pipeline.dense_tissue.plugin, film, masks)
    except ImageError:
        return np.zeros((3, np.prod(MASK_GRID)))
    arrays = (np.asarray(mask, float) for mask in (masks.breast, masks.pectoral, masks.dense))
    return np.array([resize_by_area(array, MASK_GRID).ravel() for array in arrays])


def detect_drift(saved: ProbeOutputs, current: ProbeOutputs, sources: np.ndarray) -> str:
    """Return the name of an output that differs by more than its tolerance, or "".

    `sources` is the index of each feature's descriptor.
    """
    if saved.masks.size:
        differences = np.abs(current.masks - saved.masks).sum(axis=1)
        if not (differences <= MASK_TOLERANCE * saved.masks[0].sum()).all():
            return "masks"
    squared_errors = np.bincount(sources, np.square(current.features - saved.features))
    if not (squared_errors <= FEATURE_TOLERANCE**2 * np.bincount(sources)).all():
        return "features"
    if not (np.abs(current.probabilities - saved.probabilities) <= PROBABILITY_TOLERANCE).all():
        return "probabilities"
    return ""
