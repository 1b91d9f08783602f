"""Region plugins, which select the part of the breast that a feature block describes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mammotex.checks import check_positive
from mammotex.errors import ImageError, PluginError
from mammotex.imaging.limits import NO_PIXEL_SIZE_MESSAGE
from mammotex.imaging.masks import Masks
from mammotex.status import Reason


class RegionPicker(Protocol):
    """The protocol of a region plugin, which selects the pixels that a feature block describes.

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> class UpperHalf:
    ...     def select(self, masks, pixel_mm):
    ...         rows = np.arange(len(masks.breast))[:, None]
    ...         return masks.breast & (rows < len(rows) // 2)
    >>> masks = mammotex.Masks(breast=np.ones((4, 3), bool), pectoral=np.zeros((4, 3), bool))
    >>> int(UpperHalf().select(masks, pixel_mm=0.4).sum())
    6
    """

    def select(self, masks: Masks, pixel_mm: float) -> np.ndarray:
        """Return the mask of the region.

        Parameters
        ----------
        masks
            The image's masks at the block's resolution, with the chest wall on the left.
        pixel_mm
            The pixel size of `masks`, in mm, or NaN if it is unknown.

        Returns
        -------
        numpy.ndarray
            A boolean array with the shape of `masks.breast`.
        """


def select_region_mask(picker: RegionPicker, masks: Masks, pixel_mm: float) -> np.ndarray:
    """Return the mask that `picker` selects. If it is invalid, raise an error naming `picker`."""
    name = type(picker).__name__
    if not masks.breast.any():
        raise ImageError(
            "The image's breast mask is empty at the recipe's pixel size. Check the image's pixel "
            "size.",
            Reason.EMPTY_MASK,
        )
    mask = np.asarray(picker.select(masks, pixel_mm))
    if mask.shape != masks.breast.shape or mask.dtype != bool:
        raise PluginError(
            f"The region {name} must return a boolean mask of shape {masks.breast.shape}, not "
            f"{mask.dtype} of shape {mask.shape}."
        )
    if not mask.any():
        raise ImageError(
            f"The image has an empty mask for the region {name}. Check the image's segmentation.",
            Reason.EMPTY_MASK,
        )
    return mask


@dataclass(frozen=True)
class Breast:
    """The full breast, without the pectoral muscle."""

    def select(self, masks: Masks, pixel_mm: float) -> np.ndarray:
        return masks.breast


@dataclass(frozen=True)
class Disc:
    """The fibroglandular disc (Rampun et al. 2018): a square as wide as the breast is deep."""

    def select(self, masks: Masks, pixel_mm: float) -> np.ndarray:
        wall_column = np.argmax((masks.breast | masks.pectoral).any(axis=0))
        # In a small breast the axilla can extend beyond the nipple, so the top quarter is ignored.
        breast_rows = np.flatnonzero(masks.breast.any(axis=1))
        first_row = breast_rows[len(breast_rows) // 4]
        tip_column = np.flatnonzero(masks.breast[first_row:].any(axis=0))[-1]
        width = tip_column - wall_column + 1
        tip_rows = np.flatnonzero(masks.breast[:, tip_column])
        tip_rows = np.split(tip_rows, np.flatnonzero(np.diff(tip_rows) > 1) + 1)[-1]
        top = tip_rows[len(tip_rows) // 2] - width // 2
        rows = np.arange(len(masks.breast))[:, None]
        return masks.breast & (rows >= top) & (rows < top + width)


@dataclass(frozen=True)
class Inner:
    """The breast without a margin under the skin: `margin_mm`, up to a quarter of its depth."""

    margin_mm: float = 8

    def __post_init__(self) -> None:
        check_positive("margin_mm", self.margin_mm)

    def select(self, masks: Masks, pixel_mm: float) -> np.ndarray:
        if np.isnan(pixel_mm):
            raise ImageError(
                f"The region 'inner' has a margin in millimetres. {NO_PIXEL_SIZE_MESSAGE}",
                Reason.NO_PIXEL_SIZE,
            )
        margin = min(self.margin_mm / pixel_mm, masks.depth[masks.breast].max() / 4)
        return masks.breast & (masks.depth > margin)
