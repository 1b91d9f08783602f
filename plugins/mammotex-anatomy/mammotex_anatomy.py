"""A pair-correlation descriptor, a retroareolar region and a threshold segmenter."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

import mammotex


@dataclass(frozen=True)
class PairCorrelation:
    """log(1 + g), where g is each code's pair density at each radius, relative to a random pattern.

    K counts all pairs within r. g counts the pairs between consecutive `radii`, so it shows the
    distance at which a code clusters.
    """

    radii: tuple[int, ...] = (2, 5, 10)
    spatial: ClassVar[bool] = True

    def describe(self, region: mammotex.Region) -> dict[str, float]:
        radii = np.array(sorted(set(self.radii)))
        areas = np.diff(np.pi * radii**2, prepend=0)
        features = {}
        for name, operator in region.operators.items():
            codes = region.codes(operator)
            k = mammotex.k_inhom(codes, region.mask, operator.n_bins, max(self.radii))
            g = np.nan_to_num(np.diff(k[..., radii - 1], prepend=0) / areas, nan=1).clip(0)
            for (plane, code, radius_index), value in np.ndenumerate(np.log1p(g)):
                features[f"{name}:plane{plane}:bin{code}:r{radii[radius_index]}"] = float(value)
        return features


@dataclass(frozen=True)
class Retroareolar:
    """The breast within `radius_mm` of its most anterior point, where glands involute last."""

    radius_mm: float = 50

    def select(self, masks: mammotex.Masks, pixel_mm: float) -> np.ndarray:
        rows, columns = np.nonzero(masks.breast)
        is_inferior = rows >= np.percentile(rows, 25)  # the axilla can extend as far as the nipple
        nipple_x = columns[is_inferior].max()
        nipple_y = np.median(rows[is_inferior & (columns == nipple_x)])
        y, x = np.indices(masks.breast.shape)
        return masks.breast & (np.hypot(x - nipple_x, y - nipple_y) * pixel_mm <= self.radius_mm)


@dataclass(frozen=True)
class Threshold:
    """A baseline: the largest component above `level` times the maximum, including the muscle."""

    level: float = 0.1

    def segment(self, mammogram: mammotex.Mammogram) -> mammotex.Masks:
        image = mammogram.thumbnail
        foreground = (image > self.level * image.max()).astype(np.uint8)
        _, label_map, statistics, _ = cv2.connectedComponentsWithStats(foreground)
        breast = label_map == 1 + np.argmax(statistics[1:, cv2.CC_STAT_AREA])
        return mammotex.Masks(breast, np.zeros_like(breast))


@mammotex.hookimpl
def mammotex_descriptors() -> dict[str, type]:
    return {"pair-correlation": PairCorrelation}


@mammotex.hookimpl
def mammotex_regions() -> dict[str, type]:
    return {"retroareolar": Retroareolar}


@mammotex.hookimpl
def mammotex_segmenters() -> dict[str, type]:
    return {"threshold": Threshold}
