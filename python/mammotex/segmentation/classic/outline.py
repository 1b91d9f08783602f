"""Segmentation of the body in a thumbnail, excluding background, labels, tape and film edges.

Sizes are fractions of the image's longer side, so that no pixel size is needed.
"""

import cv2
import numpy as np

from mammotex.imaging.foreground import estimate_intensity_levels, find_body_core
from mammotex.imaging.morphology import (
    dilate_mask,
    fill_holes,
    keep_largest_component,
    make_disc,
    open_mask,
)


def _count_tape_rows(image: np.ndarray, foreground: np.ndarray) -> int:
    """Return the number of rows at the top that a strip of tape covers.

    The tape ends in a long horizontal edge, where `foreground` narrows abruptly.
    """
    height = len(image)
    search_rows = max(4, height // 8)
    widths = foreground[: search_rows + 4].sum(axis=1).astype(float)
    if len(widths) < search_rows + 4:
        return 0
    narrowing = widths[:-4] - widths[4:]
    rows = np.flatnonzero(narrowing > 0.11 * max(image.shape))
    return int(rows[-1]) + 4 if rows.size else 0


def find_body(image: np.ndarray) -> np.ndarray:
    """Return the mask of the breast and muscle. The chest wall must be on the left of `image`."""
    side = max(image.shape)
    background, tissue, threshold = estimate_intensity_levels(image)
    core = find_body_core(image, threshold)
    if not core.any():
        return core
    smoothed = cv2.GaussianBlur(image, (0, 0), 1.0)

    # On film, the skin is barely brighter than a background that is itself non-uniform.
    far_background = ~dilate_mask(image >= threshold, 0.06 * side)
    if far_background.sum() > 0.01 * far_background.size:
        background = float(np.percentile(image[far_background], 70))
    foreground = smoothed > background + 0.09 * (tissue - background)
    # In a digital image the skin is a step edge, so the threshold is about half its height.
    foreground &= image - background > 0.4 * (cv2.dilate(image, make_disc(1)) - background)

    top = _count_tape_rows(image, foreground)
    bottom = _count_tape_rows(image[::-1], foreground[::-1])
    foreground[:top] = foreground[len(foreground) - bottom :] = False

    # Remove foreground pixels that are much nearer to another bright object than to the body.
    bright = image >= threshold
    bright_body = keep_largest_component(open_mask(bright & foreground, make_disc(2)), core)
    artifacts = bright & ~dilate_mask(bright_body, 0.02 * side) & (image > 0.9 * tissue)
    artifacts[:, : int(np.nonzero(core)[1].mean())] = False  # the muscle may be disconnected
    if artifacts.any():
        body_distance, artifact_distance = (
            cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
            for mask in (bright_body, artifacts)
        )
        foreground &= body_distance < 3 * artifact_distance

    body = fill_holes(keep_largest_component(open_mask(foreground, make_disc(0.012 * side)), core))
    body = remove_abdominal_fold(body, side)
    return cv2.GaussianBlur(body.astype(np.float32), (0, 0), 0.005 * side) > 0.5


def remove_abdominal_fold(body: np.ndarray, side: int) -> np.ndarray:
    """Remove from `body` the narrow fold of abdominal skin along the lower chest wall."""
    opened = keep_largest_component(open_mask(body, make_disc(0.035 * side)))
    if not opened.any():
        return body
    rows, columns = np.nonzero(opened)
    corner = np.s_[int(np.percentile(rows, 75)) :, : int(columns.mean())]
    trimmed = body.copy()
    trimmed[corner] &= dilate_mask(opened, 0.015 * side)[corner]
    return keep_largest_component(trimmed)
