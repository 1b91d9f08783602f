"""Where in a breast a model's class comes from, found by occluding one tile at a time."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mammotex.errors import ImageError
from mammotex.model.model import Model
from mammotex.pipeline import concatenate_features
from mammotex.plugins.steps import StepRunner
from mammotex.results import Intermediates

TILE_COUNT = 80  # approximately; the features are computed once for each tile
_MIN_PROBABILITY = 1e-12  # keeps logits finite


class Evidence(NamedTuple):
    """A model's prediction for one image, and each tile's contribution to it.

    Attributes
    ----------
    is_outside
        Whether the image fails the model's range check, and so gets no class.
    tiles
        Each pixel's tile index, on the grid of the masks; −1 outside the breast.
    support
        Of shape (tiles, classes): the decrease of a class's logit when a tile is removed from
        every region. It is NaN where the features cannot be computed without the tile.
    """

    classes: list[str]
    probabilities: np.ndarray
    is_outlier: bool
    tiles: np.ndarray
    support: np.ndarray


def compute_evidence(model: Model, intermediates: Intermediates) -> Evidence:
    """Tiles are removed from the regions and not from the image, which would add false edges.

    A tile that resembles the rest of the breast changes nothing, so the maps show where a class is
    most and least pronounced.
    """
    mammogram, masks, regions, features = intermediates
    tiles = _assign_tiles(masks.breast)
    region_tiles = [_resize_nearest(tiles, region.mask.shape) for region in regions]

    def compute_features_without(tile: int) -> np.ndarray:
        pairs = zip(regions, region_tiles, strict=True)
        occluded = [replace(region, mask=region.mask & (ids != tile)) for region, ids in pairs]
        if not all(region.mask.any() for region in occluded):
            raise ImageError("The tile covers an entire region.")
        return concatenate_features(
            model.pipeline.describe_regions(mammogram, occluded, StepRunner())
        )

    row = concatenate_features(features)
    probabilities = model.predict_proba(row)[0]
    support = np.full((tiles.max() + 1, len(model.classes)), np.nan)
    for tile in range(len(support)):
        with suppress(ImageError):
            without_tile = model.predict_proba(compute_features_without(tile))[0]
            support[tile] = _compute_logits(probabilities) - _compute_logits(without_tile)
    is_outside = bool(model.fitted.is_outlier(row[np.newaxis])[0])
    return Evidence(model.classes, probabilities, is_outside, tiles, support)


def _assign_tiles(breast: np.ndarray) -> np.ndarray:
    side = max(1, round((np.count_nonzero(breast) / TILE_COUNT) ** 0.5))
    rows, columns = np.nonzero(breast)
    cells = (rows - rows.min()) // side * breast.shape[1] + (columns - columns.min()) // side
    tiles = np.full(breast.shape, -1)
    tiles[breast] = np.unique(cells, return_inverse=True)[1]
    return tiles


def _resize_nearest(tiles: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    indices = (
        ((np.arange(new_side) + 0.5) * old_side / new_side).astype(int)
        for new_side, old_side in zip(shape, tiles.shape, strict=True)
    )
    return tiles[np.ix_(*indices)]


def _compute_logits(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.log(clipped / (1 - clipped))
