"""Resampling a segmented image to the scale of a feature block."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from mammotex.errors import ImageError
from mammotex.imaging.limits import check_image_size
from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.resampling import resize_bicubic
from mammotex.segmentation.measurements import get_pixel_size_status
from mammotex.texture.region import Region

TYPICAL_BREAST_MM2 = 15_000


class Scale(NamedTuple):
    """The keys of a feature block that determine its pixels. At most one size is specified."""

    pixel_mm: float | None = None
    breast_pixels: int | None = None
    median: bool = False
    resampling: str = "area"


def rescale_image(scale: Scale, mammogram: Mammogram, masks: Masks) -> Region:
    """Return the image and its masks at `scale`, as a region that covers the breast.

    With `breast_pixels`, the region's `pixel_mm` is that of a breast of typical area. It is NaN if
    neither `scale` nor the image has a pixel size.
    """
    shape: tuple[int, ...]
    if scale.breast_pixels:
        shape = _compute_shape_for_area(mammogram, masks, scale.breast_pixels)
        pixel_mm = (TYPICAL_BREAST_MM2 / scale.breast_pixels) ** 0.5
    elif scale.pixel_mm:
        if (status := get_pixel_size_status(mammogram, masks)).reason_code:
            raise ImageError(status.message, status.reason_code)
        shape, pixel_mm = mammogram.compute_shape_at(scale.pixel_mm), scale.pixel_mm
    else:
        shape, pixel_mm = mammogram.pixels.shape, mammogram.pixel_mm or math.nan
    if scale.median:
        mammogram = replace(mammogram, pixels=cv2.medianBlur(mammogram.pixels, 3))
    if scale.resampling == "area":
        image = mammogram.resample_by_area(shape)
    else:
        image = resize_bicubic(mammogram.pixels, shape)
    masks = masks.resize(shape)
    return Region(np.ascontiguousarray(image), masks.breast, pixel_mm, masks=masks)


def _compute_shape_for_area(
    mammogram: Mammogram, masks: Masks, breast_pixels: int
) -> tuple[int, int]:
    """Return the shape at which the breast covers `breast_pixels` square pixels."""
    row_count, width = mammogram.pixels.shape
    height = row_count * mammogram.aspect
    breast_fraction = np.count_nonzero(masks.breast) / masks.breast.size
    factor = np.sqrt(breast_pixels / (breast_fraction * height * width))
    shape = max(1, round(height * factor)), max(1, round(width * factor))
    check_image_size(
        *shape, f"At breast_pixels={breast_pixels} the image would be", "Check its mask."
    )
    return shape
