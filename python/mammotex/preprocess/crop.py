"""Cropping an image's black borders."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.preprocess.preprocessor import AnyResolution

# Content is this much brighter than the darkest border pixel.
_MIN_CONTRAST = 0.25
# A row or column with less than this fraction of the fullest one's content is border.
_MIN_CONTENT_FRACTION = 0.005


@dataclass(frozen=True)
class CropBorders(AnyResolution):
    """Crops black borders, but no pixel of a supplied mask."""

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        # Two passes, because black padding may surround a border that is only dark.
        for _ in range(2):
            border_level = _get_border_level(mammogram.pixels)
            content = np.greater(mammogram.pixels, border_level + _MIN_CONTRAST).view(np.uint8)
            if (labels := mammogram.get_supplied_labels()) is not None:
                content |= labels > 0
            rows, columns = (_find_content_indices(content, axis) for axis in (1, 0))
            if not rows.size:
                break
            mammogram = mammogram.crop(*(slice(i[0], i[-1] + 1) for i in (rows, columns)))
            if _get_border_level(mammogram.pixels) <= border_level:
                break
        return mammogram


def _get_border_level(pixels: np.ndarray) -> float:
    """Return the minimum of the outermost rows and columns."""
    return float(min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()))


def _find_content_indices(content: np.ndarray, axis: int) -> np.ndarray:
    counts = cv2.reduce(content, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
    return np.flatnonzero(counts > _MIN_CONTENT_FRACTION * counts.max())
