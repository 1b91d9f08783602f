"""Conversion of stored values to intensities: the modality LUT, one VOI transform, then inversion.

The VOI transform is the first LUT of the VOI LUT Sequence; failing that, the first window; failing
that, scaling by bit depth. The formulas are those of PS3.3 C.11.1 and C.11.2.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from pydicom import Dataset

from mammotex.io.dicom.pixels import StoredPixels
from mammotex.io.dicom.tags import (
    get_items,
    get_number,
    get_numbers,
    get_text,
    get_values,
    is_signed,
)
from mammotex.io.intensity import (
    BitDepthScale,
    apply_intensity_transform,
    check_finite,
    get_unique_values,
)

type Transform = Callable[[np.ndarray], np.ndarray]

_UINT16_RANGE = 2**16
# A window of width 1 or less is valid only if it spans more distinct values than this. Otherwise
# it is a placeholder, which would binarize the image.
_MIN_WINDOW_LEVELS = 16
_MAX_PADDING_INTENSITY = 4  # nearly black


def apply_luts(
    stored: StoredPixels, header: Dataset, bit_depth: int | None
) -> tuple[np.ndarray, int | None]:
    """Return the intensities, and the assumed bit depth if `header` has no VOI transform."""
    check_finite(stored.values)
    apply_modality = _make_modality_transform(header, stored.signed)
    padding = _get_padding_limits(header, stored.signed)
    is_float = stored.values.dtype.kind == "f"
    apply_voi, assumed_bit_depth = _make_voi_transform(header, stored.signed, is_float), None

    def is_padding(values: np.ndarray) -> np.ndarray:
        return (values >= min(padding, default=np.inf)) & (values <= max(padding, default=-np.inf))

    if apply_voi is None:
        unique_values = stored.interpret_bits(get_unique_values(stored.values))
        unpadded = unique_values[~is_padding(unique_values)]
        rescaled = apply_modality(unpadded if unpadded.size else unique_values)
        is_integer = not is_float and _get_rescale_slope(header) >= 1
        scale = BitDepthScale.from_range(
            rescaled.min(), rescaled.max(), bit_depth, _is_inverted(header), is_integer
        )
        apply_voi, assumed_bit_depth = scale.convert_to_intensities, scale.bit_depth

    def convert_to_intensities(raw_values: np.ndarray) -> np.ndarray:
        values = stored.interpret_bits(raw_values)
        return np.where(is_padding(values), 0, apply_voi(apply_modality(values)))

    return apply_intensity_transform(stored.values, convert_to_intensities), assumed_bit_depth


def is_safe_to_downsample(header: Dataset) -> bool:
    """Return whether `apply_luts` gives correct intensities for downsampled stored values.

    Averaging lowers the maximum, which sets the scale if there is no VOI transform. It also makes
    padding undetectable, so the VOI transform itself must map padding to black.
    """
    signed = is_signed(header)
    apply_voi = _make_voi_transform(header, signed, is_float=False)
    apply_modality = _make_modality_transform(header, signed)
    padding = apply_modality(np.array(_get_padding_limits(header, signed)))
    return apply_voi is not None and bool((apply_voi(padding) <= _MAX_PADDING_INTENSITY).all())


def _is_inverted(header: Dataset) -> bool:
    return (
        get_text(header, "PhotometricInterpretation") == "MONOCHROME1"
        or get_text(header, "PresentationLUTShape") == "INVERSE"
    )


def _convert_to_signed(value: float) -> float:
    """Reinterpret `value` as int16. Tags whose VR is "US or SS" are often US even when signed."""
    return value - _UINT16_RANGE if value >= _UINT16_RANGE // 2 else value


def _get_padding_limits(header: Dataset, signed: bool) -> list[float]:
    """Return the limits of the range of padding values: zero, one or two numbers."""
    limits = get_numbers(header, "PixelPaddingValue")[:1]
    if limits:
        limits += get_numbers(header, "PixelPaddingRangeLimit")[:1]
    return [_convert_to_signed(limit) for limit in limits] if signed else limits


class _Lut(NamedTuple):
    """A lookup table. `first_value` is the input value that maps to `table[0]`."""

    first_value: float
    table: np.ndarray

    @classmethod
    def from_sequence(cls, header: Dataset, keyword: str, signed: bool) -> Self | None:
        """Return the first usable LUT in the sequence `keyword`, or None."""
        for item in get_items(header, keyword):
            descriptor, data = get_numbers(item, "LUTDescriptor"), get_values(item, "LUTData")
            if len(descriptor) != 3 or not data:
                continue
            entry_count = int(descriptor[0]) % _UINT16_RANGE or _UINT16_RANGE
            first_value, bits = descriptor[1:]
            if isinstance(data[0], bytes):
                byte_order = ">" if header.original_encoding[1] is False else "<"
                is_packed = bits <= 8 and len(data[0]) < 2 * entry_count
                table = np.frombuffer(data[0], "u1" if is_packed else f"{byte_order}u2")
            else:
                table = np.array(data, np.int64) % _UINT16_RANGE
            first_value = _convert_to_signed(first_value) if signed else first_value % _UINT16_RANGE
            return cls(first_value, table[:entry_count].astype(float))
        return None

    def map_values(self, values: np.ndarray) -> np.ndarray:
        indices = np.rint(values - self.first_value).clip(0, len(self.table) - 1)
        return self.table[indices.astype(np.intp)]

    def map_to_unit_range(self, values: np.ndarray) -> np.ndarray:
        """Map `values` to 0–1 by the bits that the table uses. The declared count is unreliable."""
        return self.map_values(values) / (2 ** max(int(self.table.max()).bit_length(), 1) - 1)


def _get_rescale_slope(header: Dataset) -> float:
    return get_number(header, "RescaleSlope", 1) or 1


def _make_modality_transform(header: Dataset, signed: bool) -> Transform:
    if lut := _Lut.from_sequence(header, "ModalityLUTSequence", signed):
        return lut.map_values
    slope, intercept = float(_get_rescale_slope(header)), get_number(header, "RescaleIntercept", 0)
    return lambda values: values * slope + intercept


def _make_voi_transform(header: Dataset, signed: bool, is_float: bool) -> Transform | None:
    """Return the map from modality values to intensities, or None without a VOI LUT or window."""
    can_be_negative = signed or get_number(header, "RescaleIntercept", 0) < 0
    lut = _Lut.from_sequence(
        header, "VOILUTSequence", can_be_negative and not get_items(header, "ModalityLUTSequence")
    )
    value_step = 0 if is_float else abs(_get_rescale_slope(header))
    map_to_unit_range = lut.map_to_unit_range if lut else _make_window(header, value_step)
    if map_to_unit_range is None:
        return None
    if _is_inverted(header):
        return lambda values: 255 * (1 - map_to_unit_range(values))
    return lambda values: 255 * map_to_unit_range(values)


def _make_window(header: Dataset, value_step: float) -> Transform | None:
    """Return the first usable window as a map to 0–1. Input values are `value_step` apart."""
    windows = zip(
        get_numbers(header, "WindowCenter"), get_numbers(header, "WindowWidth"), strict=False
    )
    min_width = min(1, _MIN_WINDOW_LEVELS * value_step)
    usable_windows = [(centre, width) for centre, width in windows if width > min_width]
    if not usable_windows:
        return None
    centre, width = usable_windows[0]
    function = get_text(header, "VOILUTFunction").upper()
    if function == "SIGMOID":
        return lambda values: 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function == "LINEAR_EXACT" or width <= 1:  # LINEAR is not defined for these widths
        return lambda values: ((values - centre) / width + 0.5).clip(0, 1)
    return lambda values: ((values - centre + 0.5) / (width - 1) + 0.5).clip(0, 1)
