"""Validation of input arrays, and conversion to the dtypes that the kernels support."""

import numpy as np
from numpy.typing import ArrayLike

from mammotex.errors import ImageError, describe_error
from mammotex.status import Reason

_KERNEL_DTYPES = [np.dtype(name) for name in ("uint8", "uint16", "float32", "float64")]


def convert_to_array(name: str, values: ArrayLike, dtype: type | None = None) -> np.ndarray:
    """Return `values` as an array, or raise `ImageError` with a message that starts with `name`."""
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        message = f"{name} is not an array of numbers ({describe_error(error)})."
        raise ImageError(message, Reason.INVALID_PIXELS) from None


def convert_to_image(image: ArrayLike, *, relative: bool = False) -> np.ndarray:
    """Return `image` with the same values in a kernel dtype, without a copy if it already has one.

    With `relative`, negative pixels raise `ImageError`.
    """
    array = convert_to_array("The image", image)
    if array.ndim != 2 or array.size == 0:
        raise ImageError(
            f"The image has shape {array.shape}; expected a non-empty 2-D array. "
            "Pass one grayscale channel.",
            Reason.INVALID_PIXELS,
        )
    kind = array.dtype.kind
    if kind not in "buif":
        message = f"The image has dtype {array.dtype}; expected real numbers."
        raise ImageError(message, Reason.INVALID_PIXELS)
    if kind in "if" or array.dtype.itemsize > 2:
        low, high = array.min(), array.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            message = "The image has NaN or infinite pixels. Replace them first."
            raise ImageError(message, Reason.INVALID_PIXELS)
        if relative and low < 0:
            raise ImageError(
                f"Relative thresholds require non-negative pixels, but the minimum is {low:g}. "
                'Add an offset to the image, or use units="grey".',
                Reason.INVALID_PIXELS,
            )
        if kind != "f":
            return array.astype(np.min_scalar_type(high) if 0 <= low <= high < 2**16 else float)
    if array.dtype in _KERNEL_DTYPES and array.flags.aligned:
        return array
    if kind == "f":
        return array.astype(np.float32 if array.dtype.itemsize == 4 else np.float64)
    return array.astype(np.uint8 if kind == "b" else np.uint16)


def convert_to_mask(mask: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return `mask` as uint8, where any nonzero value selects the pixel."""
    array = convert_to_array("The mask", mask)
    if array.shape != shape:
        raise ImageError(
            f"The mask has shape {array.shape}; expected the image's shape, {shape}. "
            "Pass a mask of that shape."
        )
    if array.dtype not in (np.bool_, np.uint8):
        array = array != 0
    if not array.any():
        raise ImageError("The mask is empty. Select at least one pixel.")
    return array.view(np.uint8)
