"""Readers, which give an image's metadata at once and decode its pixels on request.

`loading.open_image` selects the reader for a file, an array, a pydicom Dataset or a `Mammogram`.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mammotex.errors import ImageError, describe_error
from mammotex.imaging.limits import check_image_size
from mammotex.imaging.mammogram import Mammogram
from mammotex.io.intensity import convert_to_grayscale, scale_by_bit_depth
from mammotex.io.raster import decode_raster
from mammotex.status import Reason
from mammotex.storage.hashing import hash_values
from mammotex.texture.arrays import convert_to_image

MAX_FILE_BYTES = 2**30
_MAX_INTENSITY = 256  # 255, with a margin for rounding
_METADATA_FIELDS = (
    *("pixel_mm", "aspect", "laterality", "view", "quarter_turns"),
    *("patient_id", "exam_id", "instance_id"),
)


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert a library's exception to an `ImageError`, and suppress its warnings.

    Their text can quote paths and tag values, so it is kept out of the tables and reports. It
    remains in the exception's cause, which `--verbose` logs.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ImageError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            message = f"The file cannot be read ({describe_error(error)}). Check the path."
            is_missing = isinstance(error, FileNotFoundError)
            reason_code = Reason.MISSING_FILE if is_missing else Reason.UNREADABLE_FILE
            raise ImageError(message, reason_code) from error
        raise ImageError(
            f"The file is damaged or truncated ({type(error).__name__}). Export or copy it again, "
            "or pass --verbose for the decoder's message.",
            Reason.CORRUPT_FILE,
        ) from error


def read_file_bytes(path: Path) -> bytes:
    with translate_decoder_errors():
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            message = f"The file has {size:,} bytes; the limit is 1 GiB. Export a single image."
            raise ImageError(message, Reason.TOO_LARGE)
        return path.read_bytes()


def build_mammogram(stored: np.ndarray, pixels: np.ndarray, bit_depth: int | None) -> Mammogram:
    """Return an image without metadata, from a file's `stored` values and their intensities."""
    pixel_digest = hash_values(stored.shape, np.ascontiguousarray(stored))
    return Mammogram(pixels, bit_depth=bit_depth, pixel_digest=pixel_digest)


class ImageReader:
    """The base class of readers.

    Attributes
    ----------
    metadata
        The header's values for fields of `Mammogram`.
    scanner
        The manufacturer and model.
    visit
        The study date and the patient's age, which distinguish patients who share an id.
    reducible_shape
        The image's shape if its codec can decode it faster at a lower resolution, or else None.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.metadata: dict[str, Any] = {}
        self.scanner = self.visit = ""
        self.reducible_shape: tuple[int, int] | None = None

    @cached_property
    def content(self) -> bytes:
        """The file's bytes. They are read once, so their hash identifies what is decoded."""
        return read_file_bytes(self.path) if self.path else b""

    def check_header(self) -> None:
        """Raise `Unsuitable` if the header shows that the image must not be classified."""

    def read(self, bit_depth: int | None = None, step: int = 1, **overrides: Any) -> Mammogram:
        """Decode the pixels, downsampled by `step` (a power of two) if the codec supports it.

        `transform.step` of the result is the factor applied. `overrides` replace `metadata`.
        """
        with translate_decoder_errors():
            decoded = self._decode(bit_depth, step)
        metadata = self.metadata | overrides
        if metadata.get("pixel_mm"):
            metadata["pixel_mm"] *= decoded.transform.step
        return replace(decoded, **metadata)

    def _decode(self, bit_depth: int | None, step: int) -> Mammogram:
        raise NotImplementedError


class RasterReader(ImageReader):
    """A PNG, TIFF, PGM or JPEG file."""

    def _decode(self, bit_depth: int | None, step: int) -> Mammogram:
        values, is_inverted = decode_raster(self.content)
        stored = convert_to_grayscale(values)
        return build_mammogram(stored, *scale_by_bit_depth(stored, bit_depth, is_inverted))


class ArrayReader(ImageReader):
    """An array, which is read like a raster file with the same values."""

    def __init__(self, image: Any) -> None:
        super().__init__()
        self._stored = _convert_to_plane(image)

    def _decode(self, bit_depth: int | None, step: int) -> Mammogram:
        return build_mammogram(self._stored, *scale_by_bit_depth(self._stored, bit_depth))


class MammogramReader(ImageReader):
    """A `Mammogram`, whose grid is taken as the file's. Its pixels are scaled only if over 255."""

    def __init__(self, mammogram: Mammogram) -> None:
        super().__init__()
        self.metadata = {name: getattr(mammogram, name) for name in _METADATA_FIELDS}
        self._pixels = _convert_to_plane(mammogram.pixels).astype(np.float32, copy=False)
        self._bit_depth = mammogram.bit_depth

    def _decode(self, bit_depth: int | None, step: int) -> Mammogram:
        if self._pixels.max() > _MAX_INTENSITY:
            return build_mammogram(self._pixels, *scale_by_bit_depth(self._pixels, bit_depth))
        return build_mammogram(self._pixels, self._pixels, self._bit_depth)


def _convert_to_plane(image: Any) -> np.ndarray:
    """Return a 2-D array from one that may have colour channels, or more axes of length 1."""
    array = np.asarray(image)
    if array.ndim > 2:
        array = array.squeeze()
    if array.ndim == 3 and array.shape[2] <= 4:
        array = convert_to_grayscale(array)
    array = convert_to_image(array)
    check_image_size(array.shape[0], array.shape[1], "The array has")
    return array
