"""The inhomogeneous K function of each code, and Li's K-spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from mammotex import _core, runtime
from mammotex.checks import check_number
from mammotex.errors import ImageError
from mammotex.texture.arrays import convert_to_array, convert_to_mask


def k_inhom(
    plane: ArrayLike,
    mask: ArrayLike | None,
    n_codes: int,
    r_max: int = 10,
    intensity: ArrayLike | None = None,
) -> np.ndarray:
    """Compute each code's inhomogeneous K function with border correction, like spatstat's Kinhom.

    The estimator is biased where the intensity varies on a smaller scale than its Gaussian kernel,
    and has a high variance for sparse codes.

    Parameters
    ----------
    plane
        Codes of shape (H, W). For a stack of shape (planes, H, W), `mask` is preprocessed once.
    mask
        The points of a code are the pixels inside `mask` with that code. None selects all pixels.
    n_codes
        The maximum code plus one: an operator's `n_bins`.
    r_max
        The maximum radius, in pixels.
    intensity
        The point-process intensity of all codes, of shape (H, W). By default, it is estimated for
        each code with a leave-one-out Gaussian kernel.

    Returns
    -------
    ndarray
        K(r) for r = 1…r_max, of shape (n_codes, r_max) or (planes, n_codes, r_max). It is NaN where
        a code has fewer than two points, or none farther than r from the boundary of `mask`.

    Examples
    --------
    With a single code, K(r) is about the number of other pixels within r.

    >>> import mammotex
    >>> import numpy as np
    >>> plane = np.zeros((20, 20), np.uint8)
    >>> mammotex.k_inhom(plane, None, n_codes=1, r_max=3).round().tolist()
    [[4.0, 12.0, 28.0]]
    """
    check_number("n_codes", n_codes, 1, _core.MAX_CODES, integer=True)
    check_number("r_max", r_max, 1, _core.MAX_RADIUS, integer=True)
    codes = convert_to_array("plane", plane)
    if codes.ndim not in (2, 3) or not codes.size or codes.dtype.kind not in "biu":
        raise ImageError(
            f"plane must be a 2-D or 3-D array of integer codes, not {codes.dtype} of shape "
            f"{codes.shape}. Pass the output of Operator.encode."
        )
    shape = codes.shape[-2:]
    byte_mask = convert_to_mask(np.ones(shape, bool) if mask is None else mask, shape)
    if codes.dtype not in (np.uint8, np.uint16) or not codes.flags.aligned:
        masked_codes = codes[..., byte_mask != 0]
        if masked_codes.min() < 0 or masked_codes.max() >= n_codes:
            raise ImageError(
                f"plane contains codes from {masked_codes.min()} to {masked_codes.max()}, but "
                f"n_codes is {n_codes}. Pass the operator's n_bins."
            )
        codes = codes.astype(np.uint16)
    intensity_map = None
    if intensity is not None:
        intensity_map = np.require(
            convert_to_array("intensity", intensity, np.float64), requirements="A"
        )
    if intensity_map is not None and intensity_map.shape != shape:
        raise ImageError(
            f"intensity has shape {intensity_map.shape}; expected the plane's shape, {shape}."
        )
    k = np.empty((*codes.shape[:-2], n_codes, r_max))
    stack = codes if codes.ndim == 3 else codes[np.newaxis]
    _core.compute_k_inhom(
        stack, byte_mask, intensity_map, (n_codes, r_max), k, runtime.get_kernel_settings()
    )
    return k


def k_spectrum(
    plane: ArrayLike,
    mask: ArrayLike | None,
    n_codes: int,
    r_max: int = 10,
    intensity: ArrayLike | None = None,
) -> np.ndarray:
    """Compute each code's mean of K(r) − πr² over r = 1…r_max (Li et al. 2022).

    Parameters
    ----------
    plane, mask, n_codes, r_max, intensity
        See `k_inhom`.

    Returns
    -------
    ndarray
        Of shape (n_codes,) or (planes, n_codes). Positive values indicate clustering. A NaN term
        counts as 0.

    Examples
    --------
    Code 1 fills one square, so it is more clustered than code 0.

    >>> import mammotex
    >>> import numpy as np
    >>> plane = np.pad(np.ones((8, 8), np.uint8), 28)
    >>> spectrum = mammotex.k_spectrum(plane, None, n_codes=2, r_max=3)
    >>> bool(spectrum[1] > spectrum[0])
    True
    """
    k = k_inhom(plane, mask, n_codes, r_max, intensity)
    return np.nansum(k - np.pi * np.arange(1, r_max + 1) ** 2, axis=-1) / r_max
