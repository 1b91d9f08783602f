"""The segmenter that converts the outline network's prediction to masks."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.morphology import fill_holes, keep_largest_component
from mammotex.imaging.resampling import resize_by_area
from mammotex.networks.inference import MIN_INPUT_SIDE, apply_sigmoid, load_training_fingerprints
from mammotex.networks.outline import predict_outline
from mammotex.segmentation.segmenter import OBLIQUE_VIEWS, get_shape_flags

# A uniform background resolves uncertain predictions. A pixel at most this fraction of the tissue's
# contrast above the background has its logit lowered by `BACKGROUND_LOGIT`; any other pixel has it
# raised by a third of that.
MAX_BACKGROUND_CONTRAST, BACKGROUND_LOGIT = 0.015, 3.0
SKIN_SIGMA = 1.5  # pixels; smooths a jagged skin line
# Both are fractions of the body's area. A smaller muscle is discarded. The muscle is flagged as
# unclear if the sum of p·(1 − p) over its probability map exceeds `MAX_MUSCLE_VARIANCE`.
MIN_MUSCLE_FRACTION, MAX_MUSCLE_VARIANCE = 0.005, 0.02


def _segment_body(image: np.ndarray, logits: np.ndarray) -> np.ndarray:
    coarse_image, coarse_logits = image[::3, ::3], logits[::3, ::3]
    background = np.sort(coarse_image[coarse_logits < -BACKGROUND_LOGIT])
    tissue = coarse_image[coarse_logits > BACKGROUND_LOGIT]
    if background.size and tissue.size:
        background_low = background[int(0.3 * len(background))]
        background_high = background[int(0.7 * len(background))]
        threshold = background_low + MAX_BACKGROUND_CONTRAST * (tissue.mean() - background_low)
        if background_high < threshold:
            logits = logits + np.where(
                image > threshold, np.float32(BACKGROUND_LOGIT / 3), np.float32(-BACKGROUND_LOGIT)
            )
    return fill_holes(keep_largest_component(cv2.GaussianBlur(logits, (0, 0), SKIN_SIGMA) > 0))


@dataclass(frozen=True)
class OutlineNet:
    """Segments the breast and the pectoral muscle with a small network, however dark the fat is."""

    least_side: ClassVar[int] = MIN_INPUT_SIDE
    learnt_from = staticmethod(load_training_fingerprints)

    def segment(self, mammogram: Mammogram) -> Masks:
        image, prediction = mammogram.thumbnail, predict_outline(mammogram)
        body = _segment_body(image, resize_by_area(prediction.body, image.shape))
        muscle, flags = np.zeros_like(body), []
        is_oblique = mammogram.view in OBLIQUE_VIEWS
        if is_oblique or not mammogram.view:
            component = keep_largest_component(resize_by_area(prediction.muscle, image.shape) > 0)
            # Every pixel between the muscle and the chest wall is also muscle.
            muscle = np.logical_or.accumulate(component[:, ::-1], axis=1)[:, ::-1] & body
            body_area = np.count_nonzero(body)
            if np.count_nonzero(muscle) < MIN_MUSCLE_FRACTION * body_area:
                muscle[:] = False
            probability = apply_sigmoid(prediction.muscle)
            variance = probability * (1 - probability)
            if variance.mean() > MAX_MUSCLE_VARIANCE * (body_area / body.size):
                flags.append("muscle-unclear")
            elif is_oblique and not muscle.any():
                flags.append("no-muscle")
        return Masks(
            keep_largest_component(body & ~muscle),
            muscle,
            flags=(*flags, *get_shape_flags(body, muscle)),
        )
