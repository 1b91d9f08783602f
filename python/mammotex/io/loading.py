"""Opening any supported image. A file's format is detected by its content, not by its name."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mammotex.errors import ImageError, Unsuitable
from mammotex.imaging.mammogram import Mammogram
from mammotex.io.raster import is_raster
from mammotex.io.readers import (
    ArrayReader,
    ImageReader,
    MammogramReader,
    RasterReader,
    translate_decoder_errors,
)
from mammotex.status import Reason

if TYPE_CHECKING:
    from pydicom import Dataset

type ImageLike = str | os.PathLike[str] | np.ndarray | Dataset | Mammogram

IMAGE_SUFFIXES = {".dcm", ".dicom", ".dic", ".png", ".pgm", ".tif", ".tiff", ".jpg", ".jpeg"}
_PREAMBLE_BYTES, _DICOM_PREFIX = 128, b"DICM"  # PS3.10 7.1


def is_dicom(content: bytes) -> bool:
    """Whether a file has the DICOM prefix, or starts with an early tag of group 2 or 8."""
    starts_with_tag = (
        content[:2] in (b"\2\0", b"\x08\0") and content[3:4] == b"\0" and content[2] < 0x20
    )
    return starts_with_tag or content.startswith(_DICOM_PREFIX, _PREAMBLE_BYTES)


def open_image(image: ImageLike) -> ImageReader:
    """Return a reader, which has parsed the header only. pydicom is imported only for DICOM."""
    if isinstance(image, str | os.PathLike):
        return _open_file(Path(image))
    if isinstance(image, Mammogram):
        return MammogramReader(image)
    if "pydicom" in sys.modules and isinstance(image, sys.modules["pydicom"].Dataset):
        from mammotex.io.dicom.reader import DicomReader

        return DicomReader(image)
    return ArrayReader(image)


def _open_file(path: Path) -> ImageReader:
    with translate_decoder_errors():
        if path.exists() and not path.is_file():
            raise Unsuitable("The path is not a regular file.", Reason.NOT_AN_IMAGE)
        with path.open("rb") as file:
            signature = file.read(_PREAMBLE_BYTES + len(_DICOM_PREFIX))
    if is_dicom(signature):
        from mammotex.io.dicom.reader import DicomReader

        return DicomReader.from_file(path)
    if is_raster(signature):
        return RasterReader(path)
    if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("._"):
        message = f"The file is empty, or is not a {path.suffix.lower()} image. Copy it again."
        raise ImageError(message, Reason.CORRUPT_FILE)
    raise Unsuitable("The file is not a DICOM, PNG, TIFF, PGM or JPEG image.", Reason.NOT_AN_IMAGE)


def read_mammogram(
    path: ImageLike, pixel_mm: float | None = None, bit_depth: int | None = None
) -> Mammogram:
    """Read an image at full resolution, without triage or preprocessing.

    Parameters
    ----------
    path
        A DICOM, PNG, TIFF, PGM or JPEG file, a pydicom Dataset, or an array of stored values.
    pixel_mm
        The pixel size in mm, if the image specifies none.
    bit_depth
        The bit depth, if the image specifies no window.

    Returns
    -------
    Mammogram
        Intensities from 0 to 255, and the header's metadata. Names and birth dates are never read.

    Examples
    --------
    >>> import mammotex, numpy as np
    >>> mammogram = mammotex.read_mammogram(np.array([[0, 4095]], np.uint16), pixel_mm=0.1)
    >>> mammogram.pixels, mammogram.bit_depth
    (array([[  0., 255.]], dtype=float32), 12)
    """
    try:
        reader = open_image(path)
        return reader.read(bit_depth, pixel_mm=reader.metadata.get("pixel_mm") or pixel_mm)
    except ImageError as error:
        if isinstance(path, str | os.PathLike):
            raise error.with_prefix(path) from error
        raise
