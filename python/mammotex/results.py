"""The result of the pipeline for one image."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.recipes.feature_blocks import NamedFeatures
from mammotex.segmentation.measurements import Measurements
from mammotex.status import OK, Status
from mammotex.texture.region import Region

NO_FEATURES = np.empty(0)
NO_MEASUREMENTS = Measurements()


class Intermediates(NamedTuple):
    """What the steps produced. It is large, so a batch discards it in the worker."""

    mammogram: Mammogram
    masks: Masks
    regions: list[Region]
    features: list[NamedFeatures]


@dataclass(frozen=True, slots=True, eq=False)
class PipelineResult:
    """What one recipe's pipeline computed for one image.

    Attributes
    ----------
    pixel_digest, fingerprint
        A hash of the stored pixels, and a perceptual hash of the breast (`imaging.fingerprint`).
    mask_source
        "estimated", "supplied", or "supplied-outline" if dense tissue was estimated within a
        supplied mask.
    bit_depth
        The bit depth that was inferred, if the file has no window.
    seconds
        The time of the steps.
    """

    status: Status = OK
    flags: tuple[str, ...] = ()
    measurements: Measurements = NO_MEASUREMENTS
    features: np.ndarray = field(default_factory=lambda: NO_FEATURES)
    pixel_digest: str = ""
    fingerprint: bytes = b""
    mask_source: str = ""
    bit_depth: int | None = None
    seconds: float = 0.0
    intermediates: Intermediates | None = None

    @property
    def is_measured(self) -> bool:
        return self.measurements.percent_density is not None

    def get_intermediates(self) -> Intermediates:
        """Return `intermediates`, which the caller must have kept."""
        if self.intermediates is None:
            raise LookupError("The result's intermediates were discarded.")
        return self.intermediates
