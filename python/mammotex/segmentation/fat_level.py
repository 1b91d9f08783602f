"""The intensity of fat at each depth. Released models depend on both constants."""

import numpy as np

# The fat level is this quantile of the intensities in each band of depth below the skin.
BAND_COUNT, FAT_QUANTILE = 12, 0.2


def estimate_fat_level(values: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return the fat level at each pixel's `depth`: a low quantile that never falls with depth."""
    order = np.argsort(depth, kind="stable")
    bands = np.array_split(order, min(BAND_COUNT, len(order)))
    quantiles = [
        np.partition(values[band], k := int(FAT_QUANTILE * len(band)))[k] for band in bands
    ]
    # Dense tissue can only raise a quantile, so each band is an upper bound for shallower ones.
    capped = np.minimum.accumulate(quantiles[::-1])[::-1]
    return np.interp(depth, [depth[band].mean() for band in bands], capped)
