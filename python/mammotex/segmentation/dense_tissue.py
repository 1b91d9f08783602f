"""The protocol of dense-tissue estimators, and the pipeline's dense-tissue step."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from mammotex.errors import PluginError
from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.resampling import resize_mask


class DenseTissue(Protocol):
    """Finds the dense tissue within a segmented breast."""

    def find(self, mammogram: Mammogram, masks: Masks) -> np.ndarray:
        """Return a boolean mask that spans the image, at any resolution.

        Pixels outside `masks.breast` are ignored.
        """


def add_dense_tissue(estimator: DenseTissue, mammogram: Mammogram, masks: Masks) -> Masks:
    """Return `masks` with the estimator's dense tissue, unless they have dense tissue already."""
    if masks.dense is not None:
        return masks
    dense = np.asarray(estimator.find(mammogram, masks))
    if dense.ndim != 2 or dense.dtype != bool or not dense.size:
        raise PluginError(
            f"The dense-tissue estimator {type(estimator).__name__} must return a 2-D boolean "
            f"mask, not {dense.dtype} of shape {dense.shape}."
        )
    return replace(masks, dense=resize_mask(dense, masks.breast.shape) & masks.breast)
