"""A drop-in replacement for `skimage.feature.local_binary_pattern`."""

import warnings
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from mammotex import _core, runtime
from mammotex.checks import check_number
from mammotex.errors import UsageError, suggest_choice
from mammotex.texture.arrays import convert_to_array, convert_to_image

# For each method: the core's mapping, and the maximum number of neighbours.
_METHODS = {
    "default": ("bits", 32),
    "ror": ("min-rotation", 32),
    "uniform": ("riu2", 255),
    "nri_uniform": ("nri-uniform", 32),
    "var": (None, 255),
}


@lru_cache(maxsize=32)
def _compute_circle_offsets(points: int, radius: float) -> list[list[float]]:
    t = 2 * np.pi * np.arange(points, dtype=float) / points
    return np.round(np.column_stack([radius * np.cos(t), -radius * np.sin(t)]), 5).tolist()


def local_binary_pattern(image: ArrayLike, P: int, R: float, method: str = "default") -> np.ndarray:
    """Compute local binary patterns on a circle, with scikit-image's conventions.

    Sampling is bilinear, and the image is zero-padded. As in scikit-image, a floating-point image
    causes a warning.

    Parameters
    ----------
    image
        A 2-D grayscale image.
    P
        The number of neighbours.
    R
        The radius of the circle, in pixels.
    method
        "default", "ror", "uniform", "nri_uniform" or "var".

    Returns
    -------
    ndarray
        Codes, or variances for "var", as float64 of shape (H, W).

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> image = np.array([[0, 107, 0], [95, 100, 112], [0, 87, 0]], np.uint8)
    >>> float(mammotex.local_binary_pattern(image, P=4, R=1)[1, 1])
    3.0
    """
    if not isinstance(method, str) or method.lower() not in _METHODS:
        raise UsageError(f"Unknown method '{method}'. {suggest_choice(str(method), _METHODS)}")
    mapping, max_points = _METHODS[method.lower()]
    check_number("P", P)
    check_number("R", R)
    check_number("P", int(P) if int(P) == P else P, 1, max_points, integer=True)
    array = convert_to_array("The image", image)
    pixels = convert_to_image(array)
    if array.dtype.kind == "f":
        # The message starts like scikit-image's, so that existing warning filters match it.
        warnings.warn(
            "Applying `local_binary_pattern` to floating-point images can flip bits on rounding "
            "error where neighbouring pixels are nearly equal. Prefer an integer dtype.",
            stacklevel=2,
        )
    codes = np.empty(pixels.shape)
    _core.compute_skimage_patterns(
        pixels,
        _compute_circle_offsets(int(P), float(R)),
        mapping,
        codes,
        runtime.get_kernel_settings(),
    )
    return codes
