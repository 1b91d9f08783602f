"""Additional topologies, encodings and a mapping."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import mammotex


@dataclass(frozen=True)
class Spiral:
    """An Archimedean spiral from `inner` to `outer`, so that one code spans several scales."""

    inner: float = 1
    outer: float = 6
    points: int = 16
    turns: float = 2

    def offsets(self) -> np.ndarray:
        t = 2 * np.pi * self.turns * np.arange(self.points) / self.points
        radii = np.linspace(self.inner, self.outer, self.points)
        return radii[:, None] * np.column_stack([np.cos(t), np.sin(t)])


@dataclass(frozen=True)
class Concentric:
    """Rings of `points` neighbours each, interleaved by angle, so a uniform code is a sector."""

    radii: tuple[float, ...] = (2, 5)
    points: int = 8

    def offsets(self) -> np.ndarray:
        directions = mammotex.Circle(1, self.points * len(self.radii)).offsets()
        return directions * np.tile(self.radii, self.points)[:, None]


@dataclass(frozen=True)
class Similarity:
    """One plane for the neighbours within `tolerance` of the centre, which marks uniform tissue."""

    tolerance: float = 0.02
    units: str = "relative"

    def intervals(self) -> list[mammotex.Interval]:
        return [mammotex.Interval(-self.tolerance, self.tolerance, includes_high=True)]


@dataclass(frozen=True)
class CSLBP:
    """Centre-symmetric LBP (Heikkilä et al. 2009): a bit for each pair of opposite neighbours.

    A bit is set if the first exceeds the second by more than `threshold`. P neighbours give P/2
    bits, and the method uses the unmapped patterns, so use the mapping "none".
    """

    threshold: float = 0
    units: str = "grey"
    reference: ClassVar[str] = "opposite"

    def intervals(self) -> list[mammotex.Interval]:
        return [mammotex.Interval(self.threshold, includes_low=False)]


@dataclass(frozen=True)
class CLBP:
    """Completed LBP (Guo et al. 2010): a plane for the sign of d, and one for a large |d|.

    By default, `threshold` is the mean of |d|, as in the paper. The paper's third code, which
    compares the centre with the image's mean, is not a neighbourhood pattern and is omitted.
    """

    threshold: float = 1
    units: str = "mean"

    def intervals(self) -> list[list[mammotex.Interval]]:
        darker = mammotex.Interval(high=-self.threshold, includes_high=True)
        return [[mammotex.Interval(low=0)], [darker, mammotex.Interval(low=self.threshold)]]


@dataclass(frozen=True)
class MedianPattern:
    """The neighbours at or above the ring's median, which is invariant to noise in the centre."""

    reference: ClassVar[str] = "median"

    def intervals(self) -> list[mammotex.Interval]:
        return [mammotex.Interval(low=0)]


@dataclass(frozen=True)
class Runs:
    """The number of runs of ones around the ring: 1 for an edge, 2 for a line, more for noise."""

    def bins(self, patterns: np.ndarray, points: int) -> np.ndarray:
        rotated = (patterns >> 1) | ((patterns & 1) << (points - 1))
        return np.bitwise_count(patterns & ~rotated)


@mammotex.hookimpl
def mammotex_topologies() -> dict[str, type]:
    return {"spiral": Spiral, "concentric": Concentric}


@mammotex.hookimpl
def mammotex_encodings() -> dict[str, type]:
    return {"similarity": Similarity, "cs-lbp": CSLBP, "clbp": CLBP, "median": MedianPattern}


@mammotex.hookimpl
def mammotex_mappings() -> dict[str, type]:
    return {"runs": Runs}
