"""The rule-based segmenter, which uses intensities and edges."""

from dataclasses import dataclass

import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.morphology import keep_largest_component
from mammotex.segmentation.classic.outline import find_body
from mammotex.segmentation.classic.pectoral import find_muscle
from mammotex.segmentation.segmenter import OBLIQUE_VIEWS, get_shape_flags

# Thresholds on `Muscle.evidence`. A known oblique view must show a muscle, so it needs less.
CLEAR_EVIDENCE, MIN_OBLIQUE_EVIDENCE, WEAK_EVIDENCE = 0.15, 0.08, 0.1


def _has_oblique_shape(body: np.ndarray) -> bool:
    """Return whether `body` is wide at the top, as in an oblique view. In a CC view it tapers."""
    widths = body.sum(axis=1)
    widths = widths[widths > 0]
    return bool(widths[len(widths) // 30] > 0.6 * widths[len(widths) // 6])


@dataclass(frozen=True)
class Anatomical:
    """Finds the skin line by intensity and the muscle by its edge, in film or digital images."""

    def segment(self, mammogram: Mammogram) -> Masks:
        image = mammogram.thumbnail
        body = find_body(mammogram.thumbnail)
        pectoral = np.zeros_like(body)
        if not body.any():
            return Masks(body, pectoral)
        flags = []
        is_oblique = mammogram.view in OBLIQUE_VIEWS
        if is_oblique or (not mammogram.view and _has_oblique_shape(body)):
            wall_column = np.argmax(body.any(axis=0))
            cropped_body = np.ascontiguousarray(body[:, wall_column:])
            muscle = find_muscle(image[:, wall_column:], cropped_body)
            if muscle.evidence > (MIN_OBLIQUE_EVIDENCE if is_oblique else CLEAR_EVIDENCE):
                pectoral[:, wall_column:] = muscle.mask
            is_muscle_expected = is_oblique or muscle.evidence > WEAK_EVIDENCE
            if muscle.evidence <= CLEAR_EVIDENCE and is_muscle_expected:
                flags.append("muscle-unclear")
        breast = keep_largest_component(body & ~pectoral)
        return Masks(breast, pectoral, flags=(*flags, *get_shape_flags(body, pectoral)))
