"""Conversion of stored pixel values to intensities from 0 to 255, without rounding."""

from collections.abc import Callable
from typing import NamedTuple, Self

import cv2
import numpy as np

from mammotex.errors import ImageError
from mammotex.status import Reason

COLOUR_MESSAGE = "The image is in colour. Save the mammogram as grayscale."
STANDARD_BIT_DEPTHS = (8, 10, 12, 14, 16)
# A pixel is coloured if its channels differ by more than `_MAX_CHANNEL_SPREAD` of the image's
# maximum. Up to `_MAX_COLOURED_FRACTION` of them may be, to allow tinted film and coloured marks.
_MAX_COLOURED_FRACTION, _MAX_CHANNEL_SPREAD = 0.1, 0.15
_CHUNK_ROWS = 16


def infer_bit_depth(max_value: float) -> int:
    """Return the smallest standard bit depth for `max_value`. 14-bit files often use only 12."""
    return next(
        (bits for bits in STANDARD_BIT_DEPTHS if max_value < 2**bits), int(max_value).bit_length()
    )


class BitDepthScale(NamedTuple):
    """The linear map for values without a window: intensity = (value − `black_level`) × `gain`."""

    black_level: float
    gain: float
    bit_depth: int

    @classmethod
    def from_range(
        cls, low: float, high: float, bit_depth: int | None, is_inverted: bool, is_integer: bool
    ) -> Self:
        """Return the scale for values from `low` to `high`. A `bit_depth` of None is inferred.

        Unless `is_integer`, values that do not exceed 1 are treated as fractions of white.
        """
        unit = 255 if high <= 1 and not is_integer else 1
        black_level = min(low, 0)
        max_value = (high - black_level) * unit
        if is_inverted:
            full_scale = 2 ** max(infer_bit_depth(max_value), bit_depth or 0) - 1
            max_value = full_scale - (low - black_level) * unit
            black_level = black_level + full_scale / unit
        if bit_depth is not None and max_value >= 2**bit_depth:
            raise ImageError(
                f"The image contains the value {max_value:g}, which exceeds {bit_depth} bits. "
                "Increase --bit-depth.",
                Reason.BIT_DEPTH_EXCEEDED,
            )
        bit_depth = bit_depth or infer_bit_depth(max_value)
        gain = (-unit if is_inverted else unit) * 255 / (2**bit_depth - 1)
        return cls(black_level, gain, bit_depth)

    def convert_to_intensities(self, values: np.ndarray) -> np.ndarray:
        return (values - float(self.black_level)) * self.gain


def scale_by_bit_depth(
    stored: np.ndarray, bit_depth: int | None, is_inverted: bool = False
) -> tuple[np.ndarray, int]:
    """Return the intensities of the `stored` values, and the bit depth that was assumed."""
    check_finite(stored)
    is_integer = stored.dtype.kind != "f"
    low, high = float(stored.min()), float(stored.max())
    scale = BitDepthScale.from_range(low, high, bit_depth, is_inverted, is_integer)
    if is_integer and (scale.black_level, scale.gain) == (0, 1):
        return stored.astype(np.float32), scale.bit_depth
    return apply_intensity_transform(stored, scale.convert_to_intensities), scale.bit_depth


def check_finite(stored: np.ndarray) -> None:
    if stored.dtype.kind == "f" and not np.isfinite(stored).all():
        raise ImageError(
            "The image has NaN or infinite pixels. Replace them, and save it again.",
            Reason.INVALID_PIXELS,
        )


def _has_small_integer_dtype(stored: np.ndarray) -> bool:
    return stored.dtype.kind != "f" and stored.itemsize <= 2


def get_unique_values(stored: np.ndarray) -> np.ndarray:
    """Return the unique values of an 8-bit or 16-bit integer array; any other array unchanged."""
    if not _has_small_integer_dtype(stored):
        return stored
    unsigned, bin_count = stored.view(f"u{stored.itemsize}"), 1 << 8 * stored.itemsize
    counts = cv2.calcHist([unsigned], [0], None, [bin_count], [0, bin_count])
    return np.flatnonzero(counts).astype(unsigned.dtype).view(stored.dtype)


def apply_intensity_transform(
    stored: np.ndarray, transform: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return `transform(stored)` as float32 from 0 to 255, by a lookup table up to 16 bits."""
    if not _has_small_integer_dtype(stored):
        return transform(stored).clip(0, 255).astype(np.float32)
    unsigned = stored.view(f"u{stored.itemsize}")
    domain = np.arange(int(unsigned.max()) + 1, dtype=unsigned.dtype).view(stored.dtype)
    lookup_table = transform(domain).clip(0, 255).astype(np.float32)
    intensities = np.empty(stored.shape, np.float32)
    # Chunks limit memory use, because `take` first converts its indices to 64 bits.
    for row in range(0, len(intensities), _CHUNK_ROWS):
        chunk = slice(row, row + _CHUNK_ROWS)
        lookup_table.take(unsigned[chunk], out=intensities[chunk], mode="wrap")
    return intensities


def convert_to_grayscale(pixels: np.ndarray) -> np.ndarray:
    """Return one channel of a grayscale image. Raise `ImageError` if `pixels` is in colour."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return np.ascontiguousarray(pixels[..., 0])
    red, green, blue = (pixels[::4, ::4, channel].astype(np.float32) for channel in range(3))
    channel_max = np.maximum(np.maximum(red, green), blue)
    spread = channel_max - np.minimum(np.minimum(red, green), blue)
    if (spread > _MAX_CHANNEL_SPREAD * channel_max.max()).mean() > _MAX_COLOURED_FRACTION:
        raise ImageError(COLOUR_MESSAGE, Reason.COLOUR_IMAGE)
    return np.ascontiguousarray(pixels[..., 1])
