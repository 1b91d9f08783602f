"""A pipeline that gives the features of each lattice window, instead of their summary."""

import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.pipeline import Pipeline
from mammotex.plugins.steps import StepRunner
from mammotex.recipes.feature_blocks import NamedFeatures
from mammotex.texture.descriptors import Descriptor
from mammotex.texture.region import Region
from mammotex.texture.windows import Windows

# A window's centre in the file's pixels, its side, and the fraction of it inside the region.
POSITION_COLUMNS = ["window_x", "window_y", "window_mm", "window_share"]


class WindowPipeline(Pipeline):
    """Its features are a flattened table of windows, which `split_table` restores.

    Blocks without a lattice are left out. Blocks whose windows coincide share rows; otherwise a
    row is NaN for the other blocks.
    """

    @property
    def min_side(self) -> None:
        """Positions are in the file's pixels, so the image is decoded in full."""

    @property
    def feature_names(self) -> list[str]:
        return self.columns.names[len(POSITION_COLUMNS) :]

    def describe_regions(
        self, mammogram: Mammogram, regions: list[Region], run_step: StepRunner
    ) -> list[NamedFeatures]:
        """Return the windows' positions and then each descriptor's values, in column order."""
        row_indices: dict[tuple[float, ...], int] = {}
        tables = []
        for block, region in zip(self.blocks, regions, strict=True):
            if windows := block.create_windows(region):
                positions = _locate_windows(windows, region, mammogram)
                rows = [
                    row_indices.setdefault(position, len(row_indices)) for position in positions
                ]
                for descriptor in block.descriptors:
                    tables.append((rows, *run_step(_describe_windows, descriptor, windows)))
        features = [NamedFeatures(POSITION_COLUMNS, np.transpose(list(row_indices)).ravel())]
        for rows, names, values in tables:
            columns = np.full((len(names), len(row_indices)), np.nan)
            columns[:, rows] = values.T
            features.append(NamedFeatures(names, columns.ravel()))
        return features

    def split_table(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions, of shape (windows, 4), and the features, (windows, names)."""
        table = features.reshape(len(self.columns.names), -1).T
        return table[:, : len(POSITION_COLUMNS)], table[:, len(POSITION_COLUMNS) :]

    def _list_descriptors(self) -> list[tuple[str, object]]:
        has_lattice = [
            block.settings.lattice_mm for block in self.blocks for _ in block.descriptors
        ]
        pairs = zip(super()._list_descriptors(), has_lattice, strict=True)
        return [("", None), *(descriptor for descriptor, is_kept in pairs if is_kept)]


def _describe_windows(descriptor: Descriptor, windows: Windows) -> tuple[list[str], np.ndarray]:
    return windows.describe(descriptor)


def _locate_windows(
    windows: Windows, region: Region, mammogram: Mammogram
) -> list[tuple[float, ...]]:
    side, transform = windows.lattice.window, mammogram.transform
    scale = np.divide(mammogram.pixels.shape, region.image.shape)
    centres = tuple(((windows.corners + side / 2) * scale).astype(int).T)
    y, x = (
        transform.apply(np.broadcast_to(coordinates, transform.file_shape))[centres]
        for coordinates in np.indices(transform.file_shape, sparse=True)
    )
    sides_mm = np.full(len(x), side * region.pixel_mm)
    return list(
        map(tuple, np.column_stack([x, y, sides_mm, windows.inside_fractions]).round(3).tolist())
    )
