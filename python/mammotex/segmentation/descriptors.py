"""Descriptors that use the tissue masks. They need no topology, and are invariant to gain."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mammotex.imaging.morphology import apply_masked_gaussian
from mammotex.segmentation.fat_level import estimate_fat_level
from mammotex.texture.region import Region


@dataclass(frozen=True)
class Density:
    """The region's dense fraction, its square root, and percentiles of the local dense fraction.

    Radiologists assign a higher class for a single dense patch, so the features include the median
    and upper percentiles of the local fraction, within about 10 and 20 pixels.
    """

    def describe(self, region: Region) -> dict[str, float]:
        dense_fraction = float(region.masks.dense[region.mask].mean())
        features = {"share": dense_fraction, "root": dense_fraction**0.5}
        for sigma in (10, 20):
            blurred = apply_masked_gaussian(region.masks.dense, region.mask, sigma)
            features |= _describe_percentiles(f"local{sigma}", blurred[region.mask], 50, 75, 95)
        return features


@dataclass(frozen=True)
class Bands:
    """Intensity above the fat level, and its texture in five octave bands from one pixel up.

    Fatty tissue has thin bright strands on a dark background. Dense tissue has sheets with dark
    gaps, and hides the fine strands. So each band gives its skewness, its magnitude relative to the
    next band, and the local balance of brighter and darker pixels. The strands are also described
    separately in the dense and the fatty tissue.
    """

    def describe(self, region: Region) -> dict[str, float]:
        breast, depth, mask = region.masks.breast, region.masks.depth, region.mask
        background = region.image[depth == 0]
        black_level = np.percentile(background[::7], 30) if background.size else 0
        excess_image = np.maximum(region.image - black_level, 0)
        excess_image /= max(np.median(excess_image[mask][::3]), 1e-3)
        excess_image[breast] -= estimate_fat_level(excess_image[breast], depth[breast])
        interior = breast & (depth > min(4, depth[breast].max() / 2))
        blurred = [apply_masked_gaussian(excess_image, interior, 2**octave) for octave in range(5)]
        scale_space = [excess_image, *blurred]

        above_fat = _describe_percentiles("above-fat", scale_space[2][mask], 30, 50, 70, 85, 95)
        features = {name: max(value, 0) ** 0.5 for name, value in above_fat.items()}
        strengths = []
        for octave, (finer, coarser) in enumerate(pairwise(scale_space)):
            band = finer - coarser
            values = band[mask]
            strengths.append(np.log(np.abs(values).mean() + 1e-6))
            features[f"band{octave}:skew"] = _compute_skewness(values)
            if octave < 4:
                balance = apply_masked_gaussian(np.sign(band), mask, 12)[mask]
                features |= _describe_percentiles(f"band{octave}:balance", balance, 15, 50, 85)
        strands, is_dense = (scale_space[1] - scale_space[3])[mask], region.masks.dense[mask]
        for name, tissue_strands in (("dense", strands[is_dense]), ("fat", strands[~is_dense])):
            features |= _describe_tissue_strands(
                name, tissue_strands if len(tissue_strands) > 50 else strands, strands
            )
        slopes = enumerate(np.diff(strengths))
        return features | {f"band{octave}:slope": float(slope) for octave, slope in slopes}


def _describe_percentiles(name: str, values: np.ndarray, *percent_ranks: int) -> dict[str, float]:
    percentiles = np.percentile(values[::3], percent_ranks)
    return {
        f"{name}:p{rank}": float(value)
        for rank, value in zip(percent_ranks, percentiles, strict=True)
    }


def _describe_tissue_strands(
    name: str, tissue_strands: np.ndarray, all_strands: np.ndarray
) -> dict[str, float]:
    magnitudes = np.abs(tissue_strands) + 1e-6
    return {
        f"{name}:strength": float(np.log(magnitudes.mean() / (np.abs(all_strands).mean() + 1e-6))),
        f"{name}:brighter": float(np.mean(tissue_strands > 0)),
        f"{name}:tails": float(np.log(np.percentile(magnitudes[::3], 95) / magnitudes.mean())),
    }


def _compute_skewness(values: np.ndarray) -> float:
    """Return the skewness, winsorized at 1% to suppress surgical clips and calcifications."""
    clipped = values.clip(*np.percentile(values[::3], [1, 99]))
    return float((clipped * clipped * clipped).mean() / (values.std() + 1e-6) ** 3)
