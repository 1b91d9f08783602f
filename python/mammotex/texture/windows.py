"""Evaluation of any descriptor in each window of a lattice over a region."""

import math

import numpy as np

from mammotex.errors import ImageError, PluginError
from mammotex.texture.descriptors import Descriptor, compute_features
from mammotex.texture.lattice import Lattice
from mammotex.texture.region import Region

MIN_WINDOW_SIZE = 2  # a smaller window contains no pixel pair
MIN_INSIDE_FRACTION = 0.5
PERCENTILES = (10, 50, 90)
SUMMARIES = ("mean", "sd", *(f"p{percent}" for percent in PERCENTILES))


class Windows:
    """The windows that are at least half inside a region. Sizes are rounded to integer pixels.

    The lattice starts at the corner of the region's bounding box, so it is invariant to padding of
    the image.

    Attributes
    ----------
    is_included
        Whether each window of the lattice is included, of shape (rows, columns).
    corners, inside_fractions
        For each included window: its top left pixel as (row, column), and the fraction of its area
        inside the region.
    """

    def __init__(self, region: Region, side_mm: float, step_mm: float) -> None:
        if math.isnan(region.pixel_mm):
            raise ImageError(
                "The image has no pixel size, which a lattice in millimetres requires. Pass "
                "--pixel-mm, or add a pixel_mm column to the manifest."
            )
        side, step = (round(mm / region.pixel_mm) for mm in (side_mm, step_mm))
        if side < MIN_WINDOW_SIZE or not step:
            raise ImageError(
                f"The pixel size of {region.pixel_mm:g} mm is too large for windows of {side_mm:g} "
                f"mm with a step of {step_mm:g} mm. Use a coarser lattice, or a smaller pixel size."
            )
        self.lattice = Lattice(side, step)
        rows, columns = (np.flatnonzero(region.mask.any(axis=axis)) for axis in (1, 0))
        self._cropped_region = region.crop(
            np.s_[rows[0] : rows[-1] + side, columns[0] : columns[-1] + side]
        )
        mask, fractions = self._cropped_region.mask, np.zeros((1, 1))
        if min(mask.shape) >= side:
            fractions = (
                self.lattice.compute_histograms(mask.view(np.uint8)[np.newaxis], 2)[..., 0, 1]
                / side**2
            )
        self.is_included = fractions >= MIN_INSIDE_FRACTION
        if not self.is_included.any():
            raise ImageError(
                f"No window of {side_mm:g} mm is at least half inside the region. Use smaller "
                "windows, or check the image's pixel size."
            )
        self.corners = np.argwhere(self.is_included) * step + (rows[0], columns[0])
        self.inside_fractions = fractions[self.is_included]

    def describe(self, descriptor: Descriptor) -> tuple[list[str], np.ndarray]:
        """Return the feature names of `descriptor`, and its values of shape (windows, features)."""
        descriptor_type = type(descriptor)
        # A subclass that overrides `describe` must not use its parent's `describe_windows`.
        if "describe_windows" in vars(descriptor_type):
            maps = descriptor.describe_windows(self._cropped_region, self.lattice)  # type: ignore[attr-defined]
            if maps and all(np.shape(values) == self.is_included.shape for values in maps.values()):
                values = np.stack(
                    [np.asarray(m, float)[self.is_included] for m in maps.values()], axis=1
                )
                if np.isfinite(values).all():
                    return list(maps), values
            raise PluginError(
                f"The descriptor {descriptor_type.__name__} must return a finite number for each "
                "window. If it uses codes, add topologies to its block; if it uses pixel pairs, "
                "use larger windows."
            )
        boxes = (self.lattice.get_box(*index) for index in np.argwhere(self.is_included))
        results = (compute_features(descriptor, self._cropped_region.crop(box)) for box in boxes)
        names, first_row = next(results)
        rows = [first_row]
        for window_names, values in results:
            if window_names != names:
                raise PluginError(
                    f"The descriptor {descriptor_type.__name__} returned different feature names "
                    "for two windows. It must return the same names in the same order for every "
                    "region."
                )
            rows.append(values)
        return names, np.array(rows)

    def summarise_features(self, descriptor: Descriptor) -> tuple[list[str], np.ndarray]:
        """Return each feature's mean, standard deviation and percentiles over the windows."""
        names, values = self.describe(descriptor)
        table = [values.mean(axis=0), values.std(axis=0), *np.percentile(values, PERCENTILES, 0)]
        return [f"{name}:{s}" for name in names for s in SUMMARIES], np.transpose(table).ravel()
