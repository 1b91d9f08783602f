"""Decoding of JPEG streams of any bit depth, from a JPEG file or a DICOM file."""

import struct

import numpy as np

from mammotex.errors import ImageError
from mammotex.status import Reason

TRUNCATED_MESSAGE = "The file's pixel data is truncated. Export or copy the file again."
END_OF_IMAGE = b"\xff\xd9"
# ITU-T T.81, table B.1: C0 to CF are start-of-frame markers, except for DHT, JPG and DAC.
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_FILL_BYTE = 0xFF
_MIN_MIDPOINT = 128  # the midpoint of the 8-bit range


def _find_frame_header(stream: bytes) -> int:
    """Return the frame header's offset. Skip earlier segments, which may contain a thumbnail."""
    offset = 2
    while True:
        offset = stream.index(_FILL_BYTE, offset)
        marker = stream[offset + 1]
        if marker in _FRAME_MARKERS:
            return offset
        offset += 1 if marker == _FILL_BYTE else 2 + struct.unpack_from(">H", stream, offset + 2)[0]


def read_jpeg_shape(stream: bytes) -> tuple[int, int, int]:
    """Return the height, width and channel count that `stream` declares."""
    return struct.unpack_from(">HHB", stream, _find_frame_header(stream) + 5)


def decode_jpeg(stream: bytes) -> np.ndarray:
    """Decode `stream`. This allocates the declared size, so check `read_jpeg_shape` first."""
    import imagecodecs

    if stream.find(END_OF_IMAGE, _find_frame_header(stream)) < 0:
        raise ImageError(TRUNCATED_MESSAGE, Reason.CORRUPT_FILE)
    pixels = imagecodecs.jpeg8_decode(stream)
    if _is_truncated(pixels):
        raise ImageError(TRUNCATED_MESSAGE, Reason.CORRUPT_FILE)
    return pixels


def _is_truncated(pixels: np.ndarray) -> bool:
    """Detect missing rows, which libjpeg fills with the midpoint of the range, a power of two."""
    value = int(pixels[-1].max())
    is_midpoint = value >= _MIN_MIDPOINT and value.bit_count() == 1
    return is_midpoint and pixels[-1].min() == value and not (pixels[0] == value).all()
