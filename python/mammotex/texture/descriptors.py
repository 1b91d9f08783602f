"""Descriptors, which compute named features from a region."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Protocol

import numpy as np

from mammotex import _core
from mammotex.checks import check_number
from mammotex.errors import PluginError
from mammotex.texture.lattice import Lattice
from mammotex.texture.region import Region
from mammotex.texture.spatial import k_spectrum


class Descriptor(Protocol):
    """The protocol of a plugin that computes named features from a `Region`.

    Set the class attribute `spatial = True` if the features depend on the positions of codes.

    On a lattice, `describe` is called for each window. A class that can process all windows at once
    may also define `describe_windows(region, lattice)`, which returns `{name: array}` with arrays
    of shape (rows, columns).

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> class MeanIntensity:
    ...     def describe(self, region):
    ...         return {"mean": float(region.image[region.mask].mean())}
    >>> image = np.array([[0, 10, 30]], np.float32)
    >>> MeanIntensity().describe(mammotex.Region(image, image > 0, pixel_mm=0.2))
    {'mean': 20.0}
    """

    def describe(self, region: Region) -> Mapping[str, float]:
        """Return finite features by name, with the same names and order for every `region`."""


def compute_features(descriptor: Descriptor, region: Region) -> tuple[list[str], np.ndarray]:
    """Return the feature names and values of `region`. Raise `PluginError` if they are invalid."""
    features = descriptor.describe(region)
    if not isinstance(features, Mapping):
        error_message = f"returned {type(features).__name__}. It must return {{name: number}}"
    elif not features:
        error_message = "returned no features. If it uses codes, add topologies to its block"
    else:
        values = np.fromiter(features.values(), float, len(features))
        if np.isfinite(values).all():
            return list(features), values
        error_message = "returned NaN or infinite features. It must return finite numbers"
    raise PluginError(f"The descriptor {type(descriptor).__name__} {error_message}.")


@lru_cache(maxsize=256)
def _make_feature_names(operator_name: str, plane_count: int, bin_count: int) -> list[str]:
    return [
        f"{operator_name}:plane{p}:bin{b}" for p in range(plane_count) for b in range(bin_count)
    ]


def label_code_features(operator_name: str, values: np.ndarray) -> dict[str, float]:
    """Return `values`, of shape (planes, bins), by names that start with `operator_name`."""
    names = _make_feature_names(operator_name, *values.shape)
    return dict(zip(names, values.ravel().tolist(), strict=True))


@dataclass(frozen=True)
class Histogram:
    """Each code's fraction of the region. `root` takes square roots, to stabilise variance."""

    root: bool = False

    def describe(self, region: Region) -> dict[str, float]:
        pixel_count = np.count_nonzero(region.mask)
        features: dict[str, float] = {}
        for name, operator in region.operators.items():
            fractions = region.histogram(operator) / pixel_count
            features |= label_code_features(name, np.sqrt(fractions) if self.root else fractions)
        return features

    def describe_windows(self, region: Region, lattice: Lattice) -> dict[str, np.ndarray]:
        maps: dict[str, np.ndarray] = {}
        for name, operator in region.operators.items():
            counts = lattice.compute_histograms(
                region.codes(operator), operator.n_bins, region.mask.view(np.uint8)
            )
            fractions = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
            by_feature = np.moveaxis(fractions.reshape(*counts.shape[:2], -1), -1, 0)
            names = _make_feature_names(name, operator.n_planes, operator.n_bins)
            maps.update(zip(names, np.sqrt(by_feature) if self.root else by_feature, strict=True))
        return maps


@dataclass(frozen=True)
class KSpectrum:
    """Each code's clustering: the mean of K(r) − πr² up to `r_max` (Li et al. 2022)."""

    r_max: int = 10
    spatial: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("r_max", self.r_max, 1, _core.MAX_RADIUS, integer=True)

    def describe(self, region: Region) -> dict[str, float]:
        features: dict[str, float] = {}
        for name, operator in region.operators.items():
            spectra = k_spectrum(region.codes(operator), region.mask, operator.n_bins, self.r_max)
            features |= label_code_features(name, spectra)
        return features
