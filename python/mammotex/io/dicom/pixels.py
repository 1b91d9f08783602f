"""Decoding of DICOM pixel data. The transfer syntax selects a decoder from imagecodecs."""

import math
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.utils import get_j2k_parameters

from mammotex.errors import ImageError
from mammotex.imaging.limits import check_image_size
from mammotex.io.dicom import tags
from mammotex.io.dicom.tags import get_number, get_text
from mammotex.io.intensity import COLOUR_MESSAGE, convert_to_grayscale
from mammotex.io.jpeg import END_OF_IMAGE, TRUNCATED_MESSAGE, decode_jpeg, read_jpeg_shape
from mammotex.status import Reason

_JPEG_SYNTAXES = uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1
_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_MAX_TRAILING_BYTES = 16  # some encoders write a few bytes after the end marker


class StoredPixels(NamedTuple):
    """One frame. A pixel's value is its lowest `bits` bits, in two's complement if `signed`.

    `step` is the downsampling factor that was applied along each axis.
    """

    values: np.ndarray
    bits: int
    signed: bool
    step: int = 1

    def interpret_bits(self, raw_values: np.ndarray) -> np.ndarray:
        """Return `raw_values` masked to `bits` bits, and sign-extended if `signed`."""
        if raw_values.dtype.kind == "f":
            return raw_values
        masked = raw_values.astype(np.int64) & ((1 << self.bits) - 1)
        return masked - ((masked >> (self.bits - 1)) << self.bits) if self.signed else masked


def _get_transfer_syntax(header: Dataset) -> uid.UID:
    return uid.UID(
        get_text(tags.get_file_meta(header), "TransferSyntaxUID") or uid.ImplicitVRLittleEndian
    )


def is_jpeg_2000(header: Dataset) -> bool:
    return _get_transfer_syntax(header) in uid.JPEG2000TransferSyntaxes


def decode_pixel_data(dataset: Dataset, step: int = 1) -> StoredPixels:
    """Decode the first frame to 2-D. Downsample JPEG 2000 by `step` (a power of 2) if possible."""
    shape = *tags.get_shape(dataset), int(get_number(dataset, "SamplesPerPixel", 1))
    check_image_size(*shape[:2])
    if 0 in shape or shape[2] not in (1, 3):
        raise ImageError(
            "The file's header has no valid Rows, Columns or SamplesPerPixel. Export or copy the "
            "file again.",
            Reason.CORRUPT_FILE,
        )
    if get_text(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
        raise ImageError(COLOUR_MESSAGE, Reason.COLOUR_IMAGE)
    keyword = next((keyword for keyword in _PIXEL_KEYWORDS if dataset.get(keyword)), None)
    if keyword is None:
        raise ImageError(
            "The file's pixel data is missing or truncated. Export, copy or read the file again.",
            Reason.CORRUPT_FILE,
        )

    syntax = _get_transfer_syntax(dataset)
    if syntax in uid.UncompressedTransferSyntaxes:
        return _apply_bit_layout(_decode_native(dataset, keyword, shape), dataset)
    frame_count = int(get_number(dataset, "NumberOfFrames", 1)) or 1
    stream = get_frame(dataset.PixelData, 0, number_of_frames=frame_count)
    if is_jpeg_2000(dataset):
        return _decode_jpeg_2000(stream, dataset, shape, step)
    sample_bytes = min(math.ceil(get_number(dataset, "BitsAllocated", 16) / 8), 4)
    return _apply_bit_layout(_decompress_stream(stream, syntax, shape, sample_bytes), dataset)


def _apply_bit_layout(pixels: np.ndarray, header: Dataset) -> StoredPixels:
    """Attach the precision and sign from `header`, and shift High Bit to Bits Stored − 1."""
    pixels = convert_to_grayscale(pixels)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    bits = int(get_number(header, "BitsStored", 0)) or 8 * pixels.itemsize
    shift = int(get_number(header, "HighBit", 0)) + 1 - bits
    # Some encoders derive High Bit from Bits Allocated but do not shift: their top bits are zero.
    if shift > 0 and pixels.dtype.kind != "f" and (pixels >> bits).any():
        pixels = pixels >> shift
    return StoredPixels(pixels, bits, tags.is_signed(header))


def _decode_native(dataset: Dataset, keyword: str, shape: tuple[int, ...]) -> np.ndarray:
    element = dataset[keyword]
    if len(element.value) < math.prod(shape) * get_number(dataset, "BitsAllocated", 8) // 8:
        raise ImageError(TRUNCATED_MESSAGE, Reason.CORRUPT_FILE)
    options = as_pixel_options(
        dataset,
        number_of_frames=int(get_number(dataset, "NumberOfFrames", 1)) or 1,
        pixel_keyword=keyword,
        pixel_vr=element.VR,
        correct_unused_bits=False,
        view_only=True,
    )
    return get_decoder(_get_transfer_syntax(dataset)).as_array(element.value, index=0, **options)[0]


def _decompress_stream(
    stream: bytes, syntax: uid.UID, shape: tuple[int, ...], sample_bytes: int
) -> np.ndarray:
    if syntax in _JPEG_SYNTAXES:
        _check_stream_shape(read_jpeg_shape(stream), shape)
        return decode_jpeg(stream)
    if syntax in uid.JPEGLSTransferSyntaxes:
        _check_end_marker(stream)
        pixels = imagecodecs.jpegls_decode(stream, out=_allocate_buffer(shape, sample_bytes))
        _check_stream_shape(pixels.shape, shape)
        return pixels
    if syntax == uid.RLELossless:
        dtype, buffer = f"<u{sample_bytes}", _allocate_buffer(shape, sample_bytes)
        decoded = imagecodecs.dicomrle_decode(stream, dtype, out=buffer)
        if len(decoded) < math.prod(shape) * sample_bytes:
            raise ImageError(TRUNCATED_MESSAGE, Reason.CORRUPT_FILE)
        return np.moveaxis(np.frombuffer(decoded, dtype).reshape(-1, *shape[:2]), 0, -1)
    # Never quote an unknown UID: if its length field is corrupt, it includes other tags' values.
    syntax_name = syntax.name if syntax.keyword else "unknown"
    raise ImageError(
        f"The file's transfer syntax ({syntax_name}) is not supported. Export it uncompressed, or "
        "as JPEG, JPEG-LS, JPEG 2000 or RLE.",
        Reason.UNSUPPORTED_FORMAT,
    )


def _allocate_buffer(shape: tuple[int, ...], sample_bytes: int) -> Any:
    """Return an output buffer for `shape`, so that a stream that declares a larger size fails."""
    return bytearray(math.prod(shape) * sample_bytes)


def _check_stream_shape(stream_shape: tuple[int, ...], header_shape: tuple[int, ...]) -> None:
    if stream_shape[:2] != header_shape[:2]:
        raise ImageError(
            "The file's compressed stream and its header declare different image sizes. Export "
            "the file again.",
            Reason.CORRUPT_FILE,
        )


def _check_end_marker(stream: bytes) -> None:
    if END_OF_IMAGE not in stream.rstrip(b"\0")[-_MAX_TRAILING_BYTES:]:
        raise ImageError(TRUNCATED_MESSAGE, Reason.CORRUPT_FILE)


def _decode_jpeg_2000(
    stream: bytes, header: Dataset, shape: tuple[int, ...], step: int
) -> StoredPixels:
    """Decode a JPEG 2000 `stream`, whose precision overrides that in `header` (PS3.5 8.2.4)."""
    _check_end_marker(stream)
    _check_stream_shape(imagecodecs.jpeg2k_info(stream)["shape"], shape)
    parameters = get_j2k_parameters(stream)
    bits = int(parameters.get("precision") or get_number(header, "BitsAllocated", 16))
    signed = tags.is_signed(header)
    is_sign_consistent = parameters.get("is_signed", signed) == signed
    is_reducible = is_sign_consistent and not signed and shape[2] == 1 and bits <= 16
    if step > 1 and is_reducible and (reduced := _decode_reduced(stream, shape, step)) is not None:
        return _apply_bit_layout(reduced, header)._replace(bits=bits, step=step)

    pixels = imagecodecs.jpeg2k_decode(stream, out=_allocate_buffer(shape, 4 if bits > 16 else 2))
    stored = _apply_bit_layout(pixels, header)._replace(bits=bits)
    if is_sign_consistent:
        return stored
    # The header's signedness takes precedence, as in pydicom, unless it makes the values wrap
    # around, which shows as discontinuities of the full range.
    alternative = stored._replace(signed=not signed)
    is_wrapped = 2 * _measure_roughness(alternative) < _measure_roughness(stored)
    return alternative if is_wrapped else stored


def _measure_roughness(stored: StoredPixels) -> float:
    """Return the sum of squared differences between neighbours, on every fourth row and column."""
    subsampled = stored.interpret_bits(stored.values[::4, ::4]).astype(float)
    return sum(float(np.square(np.diff(subsampled, axis=axis)).sum()) for axis in (0, 1))


def _decode_reduced(stream: bytes, shape: tuple[int, ...], step: int) -> np.ndarray | None:
    """Decode JPEG 2000 at 1/`step` of `shape`, rounded up, by skipping the finest wavelet levels.

    Return None if `stream` has too few levels, or does not decode to one channel of that size.
    """
    reduced_shape = math.ceil(shape[0] / step), math.ceil(shape[1] / step)
    buffer = _allocate_buffer(reduced_shape, sample_bytes=2)
    try:
        pixels = imagecodecs.jpeg2k_decode(stream, skipres=step.bit_length() - 1, out=buffer)
    except imagecodecs.Jpeg2kError, ValueError:
        return None
    return pixels if pixels.shape == reduced_shape else None
