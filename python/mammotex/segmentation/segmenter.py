"""The segmenter protocol, and the pipeline's segmentation step."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mammotex.errors import ImageError, PluginError
from mammotex.imaging.mammogram import THUMBNAIL_SIDE, Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.resampling import fit_shape
from mammotex.segmentation.measurements import IMPLAUSIBLE_SIZE_FLAG, has_plausible_size
from mammotex.status import Reason

OBLIQUE_VIEWS = "MLO", "ML", "LM", "LMO"
# Masks are flagged if the muscle covers more than this fraction of the body, or the body more than
# this fraction of the image's far edge.
MAX_MUSCLE_FRACTION, MAX_EDGE_FRACTION = 0.4, 0.25


class Segmenter(Protocol):
    """Finds the breast and the pectoral muscle."""

    def segment(self, mammogram: Mammogram) -> Masks:
        """Return masks that span the image, at any resolution.

        After the standard preprocessors, the chest wall is on the left and no black border remains.
        """


@dataclass(frozen=True)
class FullImage:
    """Selects every pixel. It marks no muscle and no dense tissue."""

    def segment(self, mammogram: Mammogram) -> Masks:
        shape = fit_shape(mammogram.pixels.shape, THUMBNAIL_SIDE, mammogram.aspect)
        return Masks(np.ones(shape, bool), np.zeros(shape, bool), np.zeros(shape, bool))


def segment_image(segmenter: Segmenter, mammogram: Mammogram) -> Masks:
    """Return the segmenter's masks, or else the supplied ones with the segmenter's flags."""
    if (labels := mammogram.get_supplied_labels()) is None:
        return _estimate_masks(segmenter, mammogram)
    supplied = replace(Masks.from_label_map(np.ascontiguousarray(labels)), flags=mammogram.flags)
    if not supplied.breast.any():
        message = "Preprocessing cropped away the supplied mask. Check the mask and the recipe."
        raise ImageError(message, Reason.EMPTY_MASK)
    if mammogram.is_whole_breast is False:  # such as a crop, for which the flags have no meaning
        return supplied
    try:
        return replace(supplied, flags=_estimate_masks(segmenter, mammogram).flags)
    except ImageError:
        return supplied


def _estimate_masks(segmenter: Segmenter, mammogram: Mammogram) -> Masks:
    masks = run_segmenter(segmenter, mammogram)
    flags = (*masks.flags, *mammogram.flags)
    if mammogram.is_whole_breast and not has_plausible_size(mammogram, masks):
        flags += (IMPLAUSIBLE_SIZE_FLAG,)
    return replace(masks, flags=flags)


def run_segmenter(segmenter: Segmenter, mammogram: Mammogram) -> Masks:
    """Return the segmenter's masks, validated and made consistent with each other."""
    masks = segmenter.segment(mammogram)
    arrays = [masks.breast, masks.pectoral, masks.dense] if isinstance(masks, Masks) else []
    shapes = {np.shape(array) for array in arrays if array is not None}
    if len(shapes) != 1 or len(shapes.pop()) != 2:
        raise PluginError(
            f"The segmenter {type(segmenter).__name__} must return a mammotex.Masks whose masks "
            "are 2-D and of one shape."
        )
    pectoral = np.asarray(masks.pectoral, bool)
    breast = np.asarray(masks.breast, bool) & ~pectoral
    if not breast.any():
        message = "The segmenter found no breast. Check the image, or supply a mask."
        raise ImageError(message, Reason.EMPTY_MASK)
    dense = None if masks.dense is None else np.asarray(masks.dense, bool) & breast
    return replace(masks, breast=breast, pectoral=pectoral, dense=dense)


def get_shape_flags(body: np.ndarray, muscle: np.ndarray) -> list[str]:
    flags = []
    if np.count_nonzero(muscle) > MAX_MUSCLE_FRACTION * np.count_nonzero(body):
        flags.append("muscle-large")
    if body[:, -1].mean() > MAX_EDGE_FRACTION:
        flags.append("breast-cut-off")
    return flags
