"""Features of the co-occurrence and run-length matrices, as the Image Biomarker Standardisation
Initiative (IBSI; Zwanenburg et al. 2020) defines them in two dimensions."""

from collections.abc import Callable
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from mammotex import _core, runtime
from mammotex.checks import check_number
from mammotex.errors import ImageError, UsageError
from mammotex.texture.arrays import convert_to_array, convert_to_mask
from mammotex.texture.lattice import Lattice

type FeatureValues = dict[str, float]
type FeatureMaps = dict[str, np.ndarray]
# Takes the level image and (window height, window width, step), and fills (rows, columns,
# features).
type Kernel = Callable[[np.ndarray, tuple[int, int, int], np.ndarray], None]


@overload
def glcm(
    binned: ArrayLike,
    mask: ArrayLike | None = ...,
    levels: int = ...,
    distance: int = ...,
    window: None = ...,
    step: None = ...,
) -> FeatureValues: ...
@overload
def glcm(
    binned: ArrayLike,
    mask: ArrayLike | None = ...,
    levels: int = ...,
    distance: int = ...,
    window: int = ...,
    step: int | None = ...,
) -> FeatureMaps: ...
def glcm(
    binned: ArrayLike,
    mask: ArrayLike | None = None,
    levels: int = 32,
    distance: int = 1,
    window: int | None = None,
    step: int | None = None,
) -> FeatureValues | FeatureMaps:
    """Compute IBSI's 25 grey-level co-occurrence matrix features, for an image or each window.

    The matrices are symmetric. Each feature is averaged over those of the four directions that
    contain a pixel pair. In IBSI's formulas, bin 0 is level 1.

    Parameters
    ----------
    binned
        Integers from 0 to `levels` − 1, of shape (H, W). Values outside `mask` are ignored.
    mask
        A pair is counted if both of its pixels are inside the mask and the window.
    levels
        The number of bins, up to 1024.
    distance
        The offset between the pixels of a pair, in rows, columns or both.
    window, step
        The side of the windows and the step between them, in pixels. `step` defaults to `window`.
        Windows start at (0, 0) and lie entirely inside the image.

    Returns
    -------
    dict
        Features by IBSI's name in snake case, such as "contrast". Each is a number, or with
        `window` an array of shape (rows, columns). It is NaN where there is no pair.

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> stripes = np.tile([0, 1], (8, 4))
    >>> mammotex.glcm(stripes, levels=2)["contrast"]
    0.75
    >>> mammotex.glcm(stripes, levels=2, window=4)["contrast"].shape
    (2, 2)
    """
    level_image, lattice = (
        _convert_to_level_image(binned, mask, levels),
        _create_lattice(window, step),
    )
    check_number("distance", distance, 1, int(_core.MAX_OFFSET), integer=True)
    if distance >= (side := window or max(level_image.shape)):
        raise UsageError(
            f"distance must be less than the window or image size of {side} pixels, not {distance}."
        )

    def run_kernel(band: np.ndarray, geometry: tuple[int, int, int], out: np.ndarray) -> None:
        _core.compute_cooccurrence_features(
            band, (levels, distance), geometry, out, runtime.get_kernel_settings()
        )

    return _run_feature_kernel(run_kernel, _core.COOCCURRENCE_FEATURES, level_image, lattice)


@overload
def glrlm(
    binned: ArrayLike,
    mask: ArrayLike | None = ...,
    levels: int = ...,
    window: None = ...,
    step: None = ...,
) -> FeatureValues: ...
@overload
def glrlm(
    binned: ArrayLike,
    mask: ArrayLike | None = ...,
    levels: int = ...,
    window: int = ...,
    step: int | None = ...,
) -> FeatureMaps: ...
def glrlm(
    binned: ArrayLike,
    mask: ArrayLike | None = None,
    levels: int = 32,
    window: int | None = None,
    step: int | None = None,
) -> FeatureValues | FeatureMaps:
    """Compute IBSI's 16 grey-level run-length matrix features, for an image or each window.

    Each feature is averaged over the four directions. In IBSI's formulas, bin 0 is level 1.

    Parameters
    ----------
    binned, levels, window, step
        See `glcm`.
    mask
        A run ends at the boundary of the mask or the window.

    Returns
    -------
    dict
        Features by IBSI's name in snake case, such as "short_runs_emphasis". Each is a number, or
        with `window` an array of shape (rows, columns). It is NaN for a window outside `mask`.

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> stripes = np.tile([0, 1], (8, 4))
    >>> mammotex.glrlm(stripes, levels=2)["run_percentage"]
    0.78125
    """
    level_image, lattice = (
        _convert_to_level_image(binned, mask, levels),
        _create_lattice(window, step),
    )

    def run_kernel(band: np.ndarray, geometry: tuple[int, int, int], out: np.ndarray) -> None:
        _core.compute_run_length_features(
            band, levels, geometry, out, runtime.get_kernel_settings()
        )

    return _run_feature_kernel(run_kernel, _core.RUN_LENGTH_FEATURES, level_image, lattice)


def _convert_to_level_image(binned: ArrayLike, mask: ArrayLike | None, levels: int) -> np.ndarray:
    """Return `binned` + 1 as uint16, with 0 outside `mask`."""
    check_number("levels", levels, 1, _core.MAX_LEVELS, integer=True)
    bins = convert_to_array("binned", binned)
    if bins.ndim != 2 or not bins.size or bins.dtype.kind not in "buif":
        raise ImageError(
            f"binned must be a 2-D array of integers, not {bins.dtype} of shape {bins.shape}. "
            "Pass one channel."
        )
    is_inside = None if mask is None else convert_to_mask(mask, bins.shape) != 0
    if is_inside is not None:
        bins = np.where(is_inside, bins, bins.dtype.type(0))
    low, high = bins.min(), bins.max()
    if not 0 <= low <= high < levels or (bins.dtype.kind == "f" and (bins % 1).any()):
        raise ImageError(
            f"binned must contain integers from 0 to {levels - 1}, but its values range from "
            f"{low:g} to {high:g}. Bin the image first, or increase levels."
        )
    level_image = bins.astype(np.uint16, order="C")
    level_image += 1 if is_inside is None else is_inside
    return level_image


def _create_lattice(window: int | None, step: int | None) -> Lattice | None:
    if window is not None:
        return Lattice(window, window if step is None else step)
    if step is not None:
        raise UsageError(f"step={step} requires a window size. Pass window as well.")
    return None


def _run_feature_kernel(
    kernel: Kernel, names: list[str], level_image: np.ndarray, lattice: Lattice | None
) -> FeatureValues | FeatureMaps:
    if lattice is None:
        values = np.empty(len(names))
        kernel(level_image, (len(level_image), level_image.shape[1], 1), values)
        return dict(zip(names, values.tolist(), strict=True))
    maps = np.empty((*lattice.compute_shape(level_image.shape, len(names)), len(names)))
    for window_rows, pixel_rows in lattice.iter_bands(level_image.shape):
        kernel(
            level_image[pixel_rows],
            (lattice.window, lattice.window, lattice.step),
            maps[window_rows],
        )
    return dict(zip(names, np.moveaxis(maps, -1, 0), strict=True))
