"""Bringing an image to the standard orientation: head at the top, chest wall on the left."""

from dataclasses import dataclass, replace

import numpy as np

from mammotex.imaging.foreground import is_chest_wall_right
from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.resampling import fit_shape, resize_by_area
from mammotex.networks.outline import ImageKind, predict_outline
from mammotex.preprocess.preprocessor import AnyResolution

ROTATED_FLAG = "turned"
# The chest wall's side is evident if the two outer strips there are each this many times brighter
# than both at the other side.
_STRIP_COUNT, _MIN_STRIP_RATIO = 8, 1.7
# Nearly all images are upright, so one is rotated only at this probability or more.
_MIN_ROTATION_PROBABILITY = 0.8
_CORRECTIONS = {
    ImageKind.UPSIDE_DOWN: lambda mammogram: mammogram.flip(0),
    ImageKind.WALL_RIGHT: lambda mammogram: mammogram.flip(1),
    ImageKind.WALL_ABOVE: lambda mammogram: mammogram.transpose(),
    ImageKind.WALL_BELOW: lambda mammogram: mammogram.rotate(-1),
}


@dataclass(frozen=True)
class RotateByHeader(AnyResolution):
    """Rotates a DICOM image upright according to its PatientOrientation."""

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        if not mammogram.quarter_turns:
            return mammogram
        return replace(mammogram.rotate(mammogram.quarter_turns), quarter_turns=0)


@dataclass(frozen=True)
class FlipChestWallLeft(AnyResolution):
    """Flips an image whose chest wall is on the right."""

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        return mammogram.flip(1) if _has_chest_wall_on_right(mammogram) else mammogram


@dataclass(frozen=True)
class RotateByContent(AnyResolution):
    """Rotates an image that the outline network finds on its side or upside down."""

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        unrotated = mammogram.transform, mammogram.flip(1).transform
        # One correction brings the chest wall to the left, and a second the muscle to the top.
        for _ in range(2):
            probabilities = predict_outline(mammogram).kind_probabilities
            kind = max(_CORRECTIONS, key=lambda kind: probabilities[kind])
            # The pixels of a CC view do not show which side is the top.
            is_undecidable = kind == ImageKind.UPSIDE_DOWN and mammogram.view == "CC"
            if probabilities[kind] < _MIN_ROTATION_PROBABILITY or is_undecidable:
                break
            mammogram = _CORRECTIONS[kind](mammogram)
        if mammogram.transform in unrotated:
            return mammogram
        return replace(mammogram, flags=(*mammogram.flags, ROTATED_FLAG))


def _has_chest_wall_on_right(mammogram: Mammogram) -> bool:
    pixels = mammogram.pixels
    step = max(1, max(pixels.shape) // 400)
    subsampled = pixels[::step, ::step]
    # Most images clearly fade toward one side, which avoids the slower search for the body.
    profile = subsampled[::3].mean(axis=0) - subsampled[::3].min()
    if len(profile) >= _STRIP_COUNT:
        means = np.array([strip.mean() for strip in np.array_split(profile, _STRIP_COUNT)])
        for is_right, from_wall in ((False, means), (True, means[::-1])):
            if from_wall[:2].min() > _MIN_STRIP_RATIO * from_wall[-2:].max():
                return is_right
    shape = fit_shape(pixels.shape, 160, mammogram.aspect)
    return is_chest_wall_right(resize_by_area(subsampled, shape))
