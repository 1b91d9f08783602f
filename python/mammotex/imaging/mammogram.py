"""The image type of the pipeline."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from mammotex.checks import check_number
from mammotex.errors import ImageError, UsageError
from mammotex.imaging.limits import NO_PIXEL_SIZE_MESSAGE, check_image_size
from mammotex.imaging.resampling import fit_shape, resize_bicubic, resize_by_area
from mammotex.imaging.transform import ImageTransform
from mammotex.status import Reason

THUMBNAIL_SIDE = 320
_MIN_REDUCED_SIDE = 1000
_UNSET_TRANSFORM = ImageTransform.from_file_shape((0, 0))


@dataclass(frozen=True, eq=False)
class Mammogram:
    """An image, its metadata, and the transform back to its file's pixel grid.

    Treat it as immutable. Change the intensities with `dataclasses.replace(mammogram, pixels=...)`,
    and the geometry with `crop`, `flip`, `rotate` and `transpose`, which update `transform`.

    Attributes
    ----------
    pixels
        Intensities from 0 to 255 as float32, of shape (rows, columns). Dense tissue is bright.
    pixel_mm
        The width of a pixel in mm, or None if it is unknown.
    laterality, view
        "L" or "R", and an abbreviation such as "CC" or "MLO". Each is empty if it is unknown.
    patient_id, exam_id, instance_id
        DICOM's `PatientID`, `StudyInstanceUID` and `SOPInstanceUID`, or empty.
    aspect
        The height of a pixel divided by its width.
    bit_depth
        The bit depth by which the stored values were scaled, or None if the file has a window.
    quarter_turns
        The anticlockwise quarter turns that make the image upright, according to its header.
    transform
        The mapping from the file's pixel grid to `pixels`. Supplied masks enter, and label maps
        leave, through it.
    pixel_digest
        A hash of the file's stored values, which identifies duplicates.
    supplied_labels
        The label map of the user's mask on the file's grid, or None. See `get_supplied_labels`.
    is_whole_breast
        The result of `reject-non-breast`, or None if that has not run. It can be False only for
        an image with a supplied mask. If it is True, the pixel size is checked for plausibility.
    flags
        The flags that preprocessors have added, such as "turned". They reach the result tables.

    Examples
    --------
    >>> import mammotex
    >>> original = mammotex.phantom()
    >>> changed = original.crop(slice(100, 400), slice(0, 200)).rotate(1)
    >>> changed.pixels.shape
    (200, 300)
    >>> bool((changed.transform.apply(original.pixels) == changed.pixels).all())
    True
    """

    pixels: np.ndarray
    pixel_mm: float | None = None
    laterality: str = ""
    view: str = ""
    patient_id: str = ""
    exam_id: str = ""
    instance_id: str = ""
    aspect: float = 1.0
    bit_depth: int | None = None
    quarter_turns: int = 0
    _: KW_ONLY
    transform: ImageTransform = _UNSET_TRANSFORM
    pixel_digest: str = ""
    supplied_labels: np.ndarray | None = field(default=None, repr=False)
    is_whole_breast: bool | None = None
    flags: tuple[str, ...] = ()
    # `dataclasses.replace` passes this on, so memoized values outlive a change of metadata.
    _memo: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.transform is _UNSET_TRANSFORM and np.ndim(self.pixels) >= 2:
            transform = ImageTransform.from_file_shape(np.shape(self.pixels)[:2])
            object.__setattr__(self, "transform", transform)
        if self._memo.get("pixels") is not self.pixels or self._memo["aspect"] != self.aspect:
            object.__setattr__(self, "_memo", {"pixels": self.pixels, "aspect": self.aspect})

    def crop(self, rows: slice, columns: slice) -> Self:
        """Return the part `pixels[rows, columns]`. The slices must have no step."""
        if not all(isinstance(part, slice) and part.step in (None, 1) for part in (rows, columns)):
            raise UsageError(f"crop takes two slices without a step, not {rows!r} and {columns!r}.")
        cropped = self._select(rows, columns)
        if not cropped.pixels.size:
            message = f"Cropping to {rows} and {columns} leaves no pixels. Check the preprocessors."
            raise ImageError(message, Reason.TOO_SMALL)
        return self if cropped.pixels.shape == self.pixels.shape else cropped

    def flip(self, axis: int = 1) -> Self:
        """Return the image flipped from left to right, or with `axis=0` from top to bottom."""
        check_number("axis", axis, 0, 1, integer=True)
        forward, backward = slice(None), slice(None, None, -1)
        return self._select(forward, backward) if axis else self._select(backward, forward)

    def transpose(self) -> Self:
        """Return the image with its rows and columns exchanged."""
        return replace(
            self,
            pixels=np.ascontiguousarray(self.pixels.T),
            pixel_mm=self.pixel_mm and self.pixel_mm * self.aspect,
            aspect=1 / self.aspect,
            transform=self.transform.transpose(),
        )

    def rotate(self, quarter_turns: int = 1) -> Self:
        """Return the image rotated anticlockwise by `quarter_turns` times 90°, as `np.rot90`."""
        check_number("quarter_turns", quarter_turns, integer=True)
        match quarter_turns % 4:
            case 1:
                return self.flip(1).transpose()
            case 2:
                flipped = self.flip(0).flip(1)
                return replace(flipped, pixels=np.ascontiguousarray(flipped.pixels))
            case 3:
                return self.flip(0).transpose()
        return self

    def _select(self, rows: slice, columns: slice) -> Self:
        transform = self.transform.select(rows, columns)
        return replace(self, pixels=self.pixels[rows, columns], transform=transform)

    def get_supplied_labels(self) -> np.ndarray | None:
        """Return the label map of the user's mask on the grid of `pixels`, or None."""
        return None if self.supplied_labels is None else self.transform.apply(self.supplied_labels)

    def memoize[T](self, function: Callable[[Mammogram], T]) -> T:
        """Return `function(self)`, which is computed once for as long as the pixels are unchanged.

        `function` must depend on `pixels` and `aspect` alone.
        """
        if function not in self._memo:
            self._memo[function] = function(self)
        return self._memo[function]

    @property
    def thumbnail(self) -> np.ndarray:
        """The image in square pixels, with 320 of them along its longer side."""
        return self.memoize(_compute_thumbnail)

    def resample_by_area(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the pixels downsampled to `shape` by area, or upsampled bicubically."""
        if shape[0] > len(self.pixels):
            return resize_bicubic(np.ascontiguousarray(self.pixels), shape)
        reduced = self.memoize(_average_blocks)
        return resize_by_area(reduced if shape[0] <= len(reduced) else self.pixels, shape)

    def compute_shape_at(self, pixel_mm: float) -> tuple[int, int]:
        """Return the image's height and width in square pixels of `pixel_mm`."""
        if self.pixel_mm is None:
            raise ImageError(NO_PIXEL_SIZE_MESSAGE, Reason.NO_PIXEL_SIZE)
        height, width = self.pixels.shape
        scale = self.pixel_mm / pixel_mm
        shape = max(1, round(height * scale * self.aspect)), max(1, round(width * scale))
        check_image_size(*shape, f"At {pixel_mm:g} mm the image would be", "Check its pixel size.")
        return shape


def _compute_thumbnail(mammogram: Mammogram) -> np.ndarray:
    shape = fit_shape(mammogram.pixels.shape, THUMBNAIL_SIDE, mammogram.aspect)
    return mammogram.resample_by_area(shape)


def _average_blocks(mammogram: Mammogram) -> np.ndarray:
    """Downsample a large image by an integer factor, to between 1000 and 2000 pixels a side."""
    pixels = mammogram.pixels
    factor = min(max(pixels.shape) // _MIN_REDUCED_SIDE, *pixels.shape)
    if factor < 2:
        return np.ascontiguousarray(pixels)
    height, width = (side // factor for side in pixels.shape)
    covered = pixels[: height * factor, : width * factor]
    # A flipped view is downsampled in memory order, which avoids a copy at full size.
    step = -1 if covered.strides[1] < 0 else 1
    return np.ascontiguousarray(resize_by_area(covered[:, ::step], (height, width))[:, ::step])
