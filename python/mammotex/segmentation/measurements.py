"""Areas and percent density, and the plausibility of the pixel size."""

from typing import NamedTuple

import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.status import OK, Reason, Status

IMPLAUSIBLE_SIZE_FLAG = "pixel-size-implausible"
# The largest detectors are 24×30 cm, and the smallest breasts cover about 25 cm².
MIN_BREAST_CM2, MAX_BREAST_CM2, MAX_BREAST_HEIGHT_MM = 15, 700, 360


class Measurements(NamedTuple):
    """The areas are None if the pixel size is unknown or implausible."""

    breast_cm2: float | None = None
    dense_cm2: float | None = None
    percent_density: float | None = None


def measure_breast(mammogram: Mammogram, masks: Masks) -> Measurements:
    fraction = float(np.count_nonzero(np.asarray(masks.dense)) / np.count_nonzero(masks.breast))
    if mammogram.pixel_mm is None or IMPLAUSIBLE_SIZE_FLAG in masks.flags:
        return Measurements(None, None, 100 * fraction)
    area = _compute_breast_cm2(mammogram, masks, mammogram.pixel_mm)
    return Measurements(area, area * fraction, 100 * fraction)


def has_plausible_size(mammogram: Mammogram, masks: Masks) -> bool:
    """Whether a whole breast can have this size. It is True if the pixel size is unknown."""
    if mammogram.pixel_mm is None:
        return True
    area = _compute_breast_cm2(mammogram, masks, mammogram.pixel_mm)
    row_count = masks.breast.any(axis=1).mean() * len(mammogram.pixels)
    height_mm = row_count * mammogram.pixel_mm * mammogram.aspect
    return bool(MIN_BREAST_CM2 <= area <= MAX_BREAST_CM2 and height_mm <= MAX_BREAST_HEIGHT_MM)


def get_pixel_size_status(mammogram: Mammogram, masks: Masks) -> Status:
    """Return an "ok" status, which has a reason if the masks are flagged for their size."""
    if mammogram.pixel_mm is None or IMPLAUSIBLE_SIZE_FLAG not in masks.flags:
        return OK
    return Status(
        "ok",
        Reason.IMPLAUSIBLE_PIXEL_SIZE,
        f"At a pixel size of {mammogram.pixel_mm / mammogram.transform.step:g} mm, the breast "
        f"would not cover {MIN_BREAST_CM2} to {MAX_BREAST_CM2} cm², or would be over "
        f"{MAX_BREAST_HEIGHT_MM // 10} cm high. Correct the pixel size to get areas, or features "
        "in millimetres.",
    )


def _compute_breast_cm2(mammogram: Mammogram, masks: Masks, pixel_mm: float) -> float:
    fraction = np.count_nonzero(masks.breast) / masks.breast.size
    return float(fraction * mammogram.pixels.size * pixel_mm**2 * mammogram.aspect / 100)
