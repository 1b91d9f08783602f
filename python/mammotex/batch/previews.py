"""Images for reports and for `segment`, rendered from a pipeline's masks."""

from typing import NamedTuple

import cv2
import numpy as np

from mammotex.imaging.mammogram import THUMBNAIL_SIDE, Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.overlay import draw_overlay
from mammotex.imaging.resampling import fit_shape, resize_by_area
from mammotex.io.masks import encode_mask_png

OVERLAY_SIDE = 720
# A report may hold thousands of thumbnails, so these settings favour size.
_THUMBNAIL_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 55, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
_LABELS_PNG = [
    *(cv2.IMWRITE_PNG_COMPRESSION, 4),
    *(cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE),
    *(cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE),
]
_OVERLAY_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 85]


class Previews(NamedTuple):
    """Encoded image files, in the orientation of the input. Each is empty unless requested."""

    thumbnail: bytes = b""
    thumbnail_labels: bytes = b""
    overlay: bytes = b""
    mask: bytes = b""


NO_PREVIEWS = Previews()


def encode_previews(mammogram: Mammogram, masks: Masks, with_masks: bool) -> Previews:
    """Return the thumbnail and its label map, and `with_masks` the overlay and full-size mask."""
    image, labels = render_preview(mammogram, masks, THUMBNAIL_SIDE)
    thumbnails = (
        _encode_image(".jpg", image, _THUMBNAIL_JPEG),
        _encode_image(".png", labels, _LABELS_PNG),
    )
    if not with_masks:
        return Previews(*thumbnails)
    overlay = draw_overlay(*render_preview(mammogram, masks, OVERLAY_SIDE))
    return Previews(
        *thumbnails,
        _encode_image(".jpg", overlay[..., ::-1], _OVERLAY_JPEG),
        encode_mask_png(mammogram.transform.restore_label_map(masks)),
    )


def render_preview(mammogram: Mammogram, masks: Masks, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an 8-bit image with `side` pixels along its longer side, and its label map.

    Both have the file's orientation. The background is black, because it can show a patient's name.
    """
    shape = fit_shape(mammogram.pixels.shape, side, mammogram.aspect)
    labels = masks.resize(shape).to_label_map()
    if shape[0] <= len(mammogram.thumbnail):
        body = resize_by_area(mammogram.thumbnail, shape) * (labels > 0)
    else:
        body = mammogram.resample_by_area(shape) * (labels > 0)
    image = cv2.convertScaleAbs(body, alpha=255 / max(body.max(), 1))
    restore_orientation = mammogram.transform.restore_orientation
    return restore_orientation(image), restore_orientation(labels)


def _encode_image(suffix: str, image: np.ndarray, settings: list[int]) -> bytes:
    return cv2.imencode(suffix, image, settings)[1].tobytes()
