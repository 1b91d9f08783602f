"""The input of a descriptor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mammotex.texture.lattice import Box
from mammotex.texture.operator import Operator

MAX_INTENSITY = 255


@dataclass(frozen=True, eq=False)
class Region:
    """An image, the mask to describe, and lazily computed codes. Treat all of them as read-only.

    Attributes
    ----------
    image
        float32 intensities from 0 to 255.
    mask
        A boolean array that selects the pixels to describe.
    pixel_mm
        The pixel size, in millimetres.
    operators
        The block's operators, by the name to use in feature names.
    masks
        The image's other masks, of the same shape. For a mammogram, this is a `Masks`.

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> image = np.full((4, 4), 100, np.float32)
    >>> region = mammotex.Region(image, image > 0, pixel_mm=0.2)
    >>> region.histogram(mammotex.Operator(mammotex.Circle(1, 4), mammotex.LBP())).tolist()
    [[0, 0, 0, 0, 16, 0]]
    """

    image: np.ndarray
    mask: np.ndarray
    pixel_mm: float
    operators: dict[str, Operator] = field(default_factory=dict)
    masks: Any = None
    _parent_and_box: tuple[Region, Box] | None = field(default=None, repr=False)
    _cache: dict[tuple[str, Operator], np.ndarray] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def whole(self) -> Region:
        """The full region that this window was cropped from, or this region if it is not a crop."""
        return self._parent_and_box[0].whole if self._parent_and_box else self

    def crop(self, box: Box) -> Region:
        """Return the subregion in `box`. Its codes are a slice of this region's codes."""
        masks = None if self.masks is None else self.masks.crop(box)
        return Region(
            self.image[box], self.mask[box], self.pixel_mm, self.operators, masks, (self, box)
        )

    def codes(self, operator: Operator) -> np.ndarray:
        """Return `operator.encode` for this region. The result is cached."""
        if self._parent_and_box:
            parent, box = self._parent_and_box
            return parent.codes(operator)[:, *box]
        return self._get_or_compute("codes", operator, operator.encode)

    def histogram(self, operator: Operator) -> np.ndarray:
        """Return `operator.histogram` for this region. The result is cached."""
        if self._parent_and_box:
            planes = self.codes(operator)[:, self.mask]
            return np.array([np.bincount(plane, minlength=operator.n_bins) for plane in planes])
        return self._get_or_compute("histogram", operator, operator.histogram)

    def _get_or_compute(
        self, kind: str, operator: Operator, compute: Callable[..., np.ndarray]
    ) -> np.ndarray:
        if (kind, operator) not in self._cache:
            self._cache[kind, operator] = compute(self.image, self.mask)
        return self._cache[kind, operator]
