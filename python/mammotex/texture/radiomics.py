"""Radiomics descriptors, as defined by IBSI. They require no topologies."""

from dataclasses import dataclass

import numpy as np

from mammotex import _core
from mammotex.checks import check_choice, check_number
from mammotex.texture.lattice import Lattice
from mammotex.texture.matrices import FeatureMaps, FeatureValues, glcm, glrlm
from mammotex.texture.region import MAX_INTENSITY, Region

BINNINGS = ("range", "quantile", "grey")


@dataclass(frozen=True)
class _BinnedDescriptor:
    """Bin edges are computed from the full region, so that its windows are comparable."""

    levels: int = 32
    binning: str = "range"

    def __post_init__(self) -> None:
        check_number("levels", self.levels, 2, _core.MAX_LEVELS, integer=True)
        check_choice("binning", self.binning, BINNINGS)

    def bin_intensities(self, region: Region) -> np.ndarray:
        """Return the bin index of each pixel of `region`."""
        intensities = region.whole.image[region.whole.mask].astype(float)
        if self.binning == "quantile":
            edges = np.quantile(intensities, np.arange(1, self.levels) / self.levels)
            return np.searchsorted(edges, region.image, side="right")
        # IBSI's "fixed bin number" or "fixed bin size" discretisation.
        low, high = (
            (intensities.min(), intensities.max())
            if self.binning == "range"
            else (0, MAX_INTENSITY)
        )
        scaled = (region.image.astype(float) - low) * self.levels / (high - low or 1)
        return scaled.clip(0, self.levels - 1).astype(np.uint16)


@dataclass(frozen=True)
class GLCM(_BinnedDescriptor):
    """IBSI's 25 features of the grey-level co-occurrence matrix."""

    distance: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("distance", self.distance, 1, int(_core.MAX_OFFSET), integer=True)

    def describe(self, region: Region) -> FeatureValues:
        return glcm(self.bin_intensities(region), region.mask, self.levels, self.distance)

    def describe_windows(self, region: Region, lattice: Lattice) -> FeatureMaps:
        bins = self.bin_intensities(region)
        return glcm(bins, region.mask, self.levels, self.distance, lattice.window, lattice.step)


@dataclass(frozen=True)
class GLRLM(_BinnedDescriptor):
    """IBSI's 16 features of the grey-level run-length matrix."""

    def describe(self, region: Region) -> FeatureValues:
        return glrlm(self.bin_intensities(region), region.mask, self.levels)

    def describe_windows(self, region: Region, lattice: Lattice) -> FeatureMaps:
        return glrlm(
            self.bin_intensities(region), region.mask, self.levels, lattice.window, lattice.step
        )


@dataclass(frozen=True)
class FirstOrder:
    """IBSI's 18 intensity statistics, which are independent of pixel positions."""

    def describe(self, region: Region) -> FeatureValues:
        statistics = _compute_statistics(region.image[region.mask][np.newaxis])
        return {name: float(values[0]) for name, values in statistics.items()}

    def describe_windows(self, region: Region, lattice: Lattice) -> FeatureMaps:
        image, bands = np.where(region.mask, region.image, np.nan), []
        for _, rows in lattice.iter_bands(image.shape):
            bands.append(
                _compute_statistics(
                    lattice.get_window_view(image[rows]).reshape(-1, lattice.window**2)
                )
            )
        shape = lattice.compute_shape(image.shape)
        return {n: np.concatenate([band[n] for band in bands]).reshape(shape) for n in bands[0]}


@np.errstate(invalid="ignore", divide="ignore")
def _compute_statistics(samples: np.ndarray) -> FeatureMaps:
    """Return IBSI's feature family UHIW for each row of `samples`, ignoring NaN.

    Percentiles are interpolated as in NumPy. A ratio with a zero denominator is 0, like IBSI's
    skewness.
    """
    values = np.sort(samples, axis=1).astype(float)  # NaN sorts last
    is_valid, rows = ~np.isnan(values), np.arange(len(values))
    last_index = np.maximum(is_valid.sum(axis=1) - 1, 0)

    def compute_percentile(percent: float) -> np.ndarray:
        rank = last_index * percent / 100
        lower, upper = (
            values[rows, rounding(rank).astype(int)] for rounding in (np.floor, np.ceil)
        )
        return lower + (upper - lower) * (rank % 1)

    def compute_mean(terms: np.ndarray, is_selected: np.ndarray = is_valid) -> np.ndarray:
        return np.where(is_selected, terms, 0).sum(axis=1) / np.maximum(is_selected.sum(axis=1), 1)

    def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        return np.where(denominator == 0, 0, numerator / denominator)

    low, p10, p25, median, p75, p90, high = map(compute_percentile, (0, 10, 25, 50, 75, 90, 100))
    # Subtracting the minimum first gives a constant window a variance of exactly zero.
    mean = low + compute_mean(values - low[:, np.newaxis])
    centred = values - mean[:, np.newaxis]
    squared = centred * centred
    variance = compute_mean(squared)
    is_central = (values >= p10[:, np.newaxis]) & (values <= p90[:, np.newaxis])
    central_deviations = np.abs(values - compute_mean(values, is_central)[:, np.newaxis])
    return {
        "mean": mean,
        "variance": variance,
        "skewness": divide_or_zero(compute_mean(squared * centred), variance**1.5),
        "kurtosis": divide_or_zero(compute_mean(squared * squared) - 3 * variance**2, variance**2),
        "median": median,
        "minimum": low,
        "10th_percentile": p10,
        "90th_percentile": p90,
        "maximum": high,
        "interquartile_range": p75 - p25,
        "range": high - low,
        "mean_absolute_deviation": compute_mean(np.abs(centred)),
        "robust_mean_absolute_deviation": compute_mean(central_deviations, is_central),
        "median_absolute_deviation": compute_mean(np.abs(values - median[:, np.newaxis])),
        "coefficient_of_variation": divide_or_zero(np.sqrt(variance), mean),
        "quartile_coefficient_of_dispersion": divide_or_zero(p75 - p25, p75 + p25),
        "energy": (variance + mean**2) * (last_index + 1),
        "root_mean_square": np.sqrt(variance + mean**2),
    }
