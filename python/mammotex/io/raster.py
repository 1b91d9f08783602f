"""Decoding of PGM, PNG, TIFF and JPEG files. Their dpi is ignored: it is seldom the scanner's.

Each file's declared size is checked before its pixels are decoded. Pillow would reduce 16-bit
colour to 8 bits, rescale PGM, and reject 12-bit JPEG and float64 TIFF, so other libraries decode.
"""

import io
import math
import struct
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import cv2
import numpy as np

from mammotex.errors import ImageError, Unsuitable
from mammotex.imaging.limits import check_image_size
from mammotex.io.intensity import COLOUR_MESSAGE
from mammotex.io.jpeg import TRUNCATED_MESSAGE, decode_jpeg, read_jpeg_shape
from mammotex.status import Reason

PNG_SIGNATURE = b"\x89PNG"
_PNG_SIZE_OFFSET = 16  # in the IHDR chunk, which comes first
_MAX_PREVIEWS = 16  # a TIFF with more extra pages is a stack, however small they are
_STACK_MESSAGE = "The file is a stack of images. Save each mammogram as a separate file."


class Raster(NamedTuple):
    """`values` has the shape (rows, columns[, channels]). If `inverted`, 0 is white."""

    values: np.ndarray
    inverted: bool = False


def _decode_png_file(content: bytes) -> Raster:
    import imagecodecs

    width, height = struct.unpack_from(">II", content, _PNG_SIZE_OFFSET)
    check_image_size(height, width)
    return Raster(imagecodecs.png_decode(content))


def _decode_jpeg_file(content: bytes) -> Raster:
    height, width, channel_count = read_jpeg_shape(content)
    check_image_size(height, width)
    if channel_count > 3:
        raise ImageError(COLOUR_MESSAGE, Reason.COLOUR_IMAGE)
    return Raster(decode_jpeg(content))


def _decode_pgm_file(content: bytes) -> Raster:
    from PIL.PpmImagePlugin import PpmImageFile

    with PpmImageFile(io.BytesIO(content)) as header:
        check_image_size(header.height, header.width)
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ImageError(TRUNCATED_MESSAGE, Reason.CORRUPT_FILE)
    return Raster(values if values.ndim == 2 else values[..., ::-1])  # OpenCV returns BGR


def _decode_tiff_file(content: bytes) -> Raster:
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(io.BytesIO(content)) as file:
        page = _select_main_page(list(islice(file.pages, _MAX_PREVIEWS + 2)))
        check_image_size(page.imagelength, page.imagewidth)
        if page.imagedepth > 1 or page.samplesperpixel > 4:
            raise Unsuitable(_STACK_MESSAGE, Reason.MULTI_FRAME)
        strips = zip(page.dataoffsets, page.databytecounts, strict=True)
        end_offsets = [offset + size for offset, size in strips]
        # tifffile would fill missing strips with zeros.
        if len(end_offsets) < math.prod(page.chunked) or max(end_offsets) > len(content):
            raise ImageError(TRUNCATED_MESSAGE, Reason.CORRUPT_FILE)
        values = page.asarray(maxworkers=1)
        if page.photometric == PHOTOMETRIC.PALETTE:
            colours = page.colormap.T
            return Raster((colours >> 8 if colours.max() > 255 else colours).astype("u1")[values])
    if values.dtype == bool:
        values = values * np.uint8(255)
    if page.axes.startswith("S"):  # planar configuration: the channel axis is first
        values = np.moveaxis(values, 0, -1)
    return Raster(values, page.photometric == PHOTOMETRIC.MINISWHITE)


def _select_main_page(pages: list[Any]) -> Any:
    """Return the largest page. The others must be previews: flagged so, or at most half as high."""
    pages += [child for page in pages for child in islice(page.pages or (), _MAX_PREVIEWS)]
    main_page, *other_pages = sorted(pages, key=lambda page: -page.imagelength * page.imagewidth)
    has_only_previews = all(
        page.is_reduced or page.is_mask or 2 * page.imagelength <= main_page.imagelength + 1
        for page in other_pages
    )
    if len(other_pages) > _MAX_PREVIEWS or not has_only_previews:
        raise Unsuitable(_STACK_MESSAGE, Reason.MULTI_FRAME)
    return main_page


_DECODERS: dict[tuple[bytes, ...], Callable[[bytes], Raster]] = {
    (PNG_SIGNATURE,): _decode_png_file,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): _decode_tiff_file,
    (b"\xff\xd8\xff",): _decode_jpeg_file,
    tuple(b"P%d%c" % (kind, space) for kind in (2, 5, 6) for space in b" \t\r\n"): _decode_pgm_file,
}


def is_raster(content: bytes) -> bool:
    return any(content.startswith(signatures) for signatures in _DECODERS)


def decode_raster(content: bytes) -> Raster:
    """Decode the `content` of a file for which `is_raster` is true."""
    matching_signatures = next(filter(content.startswith, _DECODERS))
    return _DECODERS[matching_signatures](content)
