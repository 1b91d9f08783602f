"""The tissue masks of a mammogram."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from mammotex.imaging.morphology import dilate_mask
from mammotex.imaging.resampling import resize_mask

BACKGROUND, FAT, DENSE, PECTORAL = range(4)


@dataclass(frozen=True, eq=False)
class Masks:
    """Boolean masks of one shape. They span the full image, at any resolution.

    Attributes
    ----------
    breast
        The breast, without the pectoral muscle.
    pectoral
        The pectoral muscle.
    dense
        The dense tissue within `breast`. If a segmenter leaves it as None, the recipe's
        `dense_tissue` estimator fills it in.
    flags
        Quality flags for the result tables, such as "muscle-unclear".

    Examples
    --------
    >>> import mammotex, numpy as np
    >>> masks = mammotex.Masks.from_label_map(np.array([[3, 2, 1, 0]]))
    >>> masks.breast
    array([[False,  True,  True, False]])
    """

    breast: np.ndarray
    pectoral: np.ndarray
    dense: np.ndarray | None = None
    flags: tuple[str, ...] = ()

    @classmethod
    def from_label_map(cls, labels: np.ndarray) -> Self:
        """Invert `to_label_map`. If no pixel is dense, `dense` is None."""
        dense = labels == DENSE
        return cls(dense | (labels == FAT), labels == PECTORAL, dense if dense.any() else None)

    def to_label_map(self) -> np.ndarray:
        """Return one uint8 array: 0 background, 1 fat, 2 dense and 3 pectoral."""
        labels = self.breast.view(np.uint8) + self.pectoral.view(np.uint8) * np.uint8(PECTORAL)
        return labels if self.dense is None else labels + self.dense.view(np.uint8)

    def resize(self, shape: tuple[int, ...]) -> Self:
        """Return the masks resampled to `shape`."""
        if shape == self.breast.shape:
            return self
        breast = resize_mask(self.breast, shape)
        if self.pectoral.any():
            pectoral = resize_mask(self.breast | self.pectoral, shape) & ~breast
            pectoral &= resize_mask(dilate_mask(self.pectoral, 1), shape)
        else:  # as in most CC views
            pectoral = np.zeros_like(breast)
        dense = None if self.dense is None else resize_mask(self.dense, shape) & breast
        return replace(self, breast=breast, pectoral=pectoral, dense=dense)

    def crop(self, box: tuple[slice, slice]) -> Self:
        """Return the masks within `box`. `depth` is still measured from the skin."""
        dense = None if self.dense is None else self.dense[box]
        cropped = replace(self, breast=self.breast[box], pectoral=self.pectoral[box], dense=dense)
        vars(cropped)["depth"] = self.depth[box]
        return cropped

    @cached_property
    def depth(self) -> np.ndarray:
        """Each pixel's distance from the skin, in pixels. The image's border is not skin."""
        body = (self.breast | self.pectoral).view(np.uint8).copy()
        body[:, : np.argmax(body.any(axis=0))] = 1
        depth = cv2.distanceTransform(body, cv2.DIST_L2, 5)
        return cv2.threshold(depth, max(body.shape), 0, cv2.THRESH_TRUNC, depth)[1]
