"""Rejecting images whose pixels do not show one whole breast."""

from dataclasses import dataclass, replace

import numpy as np

from mammotex.errors import Unsuitable
from mammotex.imaging.mammogram import Mammogram
from mammotex.networks.outline import ImageKind, predict_outline
from mammotex.preprocess.preprocessor import AnyResolution
from mammotex.status import Reason

MIN_SHORT_SIDE, MIN_LONG_SIDE = 16, 48
MIN_BREAST_PROBABILITY = 0.5
_REJECTIONS = {
    ImageKind.IMPLANT: ("The image shows a breast with an implant.", Reason.IMPLANT),
    ImageKind.SEVERAL_BREASTS: (
        "The image shows more than one breast. Save each view in a separate file.",
        Reason.SEVERAL_BREASTS,
    ),
    ImageKind.NO_BREAST: (
        "The image is not a whole breast, bright on a dark background.",
        Reason.NOT_A_BREAST,
    ),
}
_UNKNOWN_ORIENTATION = (
    "The chest wall cannot be located. Save the breast upright, with the chest wall at one side.",
    Reason.UNKNOWN_ORIENTATION,
)


@dataclass(frozen=True)
class RejectBlank(AnyResolution):
    """Skips an image that is uniform, or too small to be a breast."""

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        height, width = mammogram.pixels.shape
        if min(height, width) < MIN_SHORT_SIDE or max(height, width) < MIN_LONG_SIDE:
            raise Unsuitable(
                f"The image's content is {width}×{height} pixels, which is too small for a whole "
                f"breast: the minimum is {MIN_SHORT_SIDE}×{MIN_LONG_SIDE}.",
                Reason.TOO_SMALL,
            )
        if np.ptp(mammogram.thumbnail) < 1e-3:
            raise Unsuitable("The image is blank.", Reason.BLANK)
        return mammogram


@dataclass(frozen=True)
class RejectNonBreast(AnyResolution):
    """Skips implants, several breasts and anything but a whole breast, unless it has a mask."""

    def process_image(self, mammogram: Mammogram) -> Mammogram:
        probabilities = predict_outline(mammogram).kind_probabilities
        # The chest wall must be on the left, but either side may be the top.
        probability = probabilities[ImageKind.UPRIGHT] + probabilities[ImageKind.UPSIDE_DOWN]
        is_whole_breast = bool(probability >= MIN_BREAST_PROBABILITY)
        if not is_whole_breast and mammogram.supplied_labels is None:
            kind = ImageKind(int(probabilities.argmax()))
            raise Unsuitable(*_REJECTIONS.get(kind, _UNKNOWN_ORIENTATION))
        return replace(mammogram, is_whole_breast=is_whole_breast)
