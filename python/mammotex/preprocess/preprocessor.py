"""The preprocessor protocol, and the enforcement of its contract."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from mammotex.errors import PluginError
from mammotex.imaging.mammogram import Mammogram


class Preprocessor(Protocol):
    """A step between reading and segmentation. The recipe key `preprocess` lists them in order."""

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        """Return the changed image, or raise `Unsuitable` to skip it.

        Change the intensities with `dataclasses.replace(mammogram, pixels=...)`, and the geometry
        with the image's `crop`, `flip`, `rotate` and `transpose` methods.
        """


class AnyResolution:
    """A base class for preprocessors that do not limit reduced decoding."""

    least_side: ClassVar[int] = 1


def apply_preprocessor(preprocessor: Preprocessor, mammogram: Mammogram) -> Mammogram:
    return preprocessor.process_image(mammogram)


@dataclass(frozen=True)
class CheckedPreprocessor:
    """A wrapper that enforces the contract of a preprocessor from another package.

    The plugin gets a copy of the pixels, because other recipes in the run share the original.
    """

    plugin: Preprocessor

    def __getattr__(self, name: str) -> object:
        if name in ("least_side", "learnt_from"):
            return getattr(self.plugin, name)
        raise AttributeError(name)

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        result = self.plugin.process_image(replace(mammogram, pixels=mammogram.pixels.copy()))
        if violation := _find_contract_violation(result, mammogram):
            raise PluginError(f"The preprocessor {type(self.plugin).__name__} {violation}.")
        if np.array_equal(result.pixels, mammogram.pixels):  # keep the outline network's output
            return replace(result, pixels=mammogram.pixels, _memo=mammogram._memo)
        return replace(result, pixels=np.asarray(result.pixels, np.float32), _memo={})


def _find_contract_violation(result: object, original: Mammogram) -> str:
    if not isinstance(result, Mammogram):
        return f"returned a {type(result).__name__}. Return a mammotex.Mammogram"
    if result.pixel_digest != original.pixel_digest:
        return (
            "returned a new Mammogram, which lacks the transform back to the file. Return "
            "dataclasses.replace(mammogram, pixels=...)"
        )
    if np.shape(result.pixels) != result.transform.shape:
        return (
            f"replaced pixels of shape {result.transform.shape} with {np.shape(result.pixels)}. "
            "Change the geometry with the image's crop, flip, rotate and transpose methods"
        )
    if np.asarray(result.pixels).dtype.kind not in "buif" or not np.isfinite(result.pixels).all():
        return "returned pixels that are NaN, infinite or not real. Return intensities of 0 to 255"
    if isinstance(result.flags, str) or not all(isinstance(flag, str) for flag in result.flags):
        return f"returned the flags {result.flags!r}. Return a tuple of strings"
    return ""
