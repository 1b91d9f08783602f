"""Detection and inpainting of white or black text that is burnt in over tissue.

A stroke pixel belongs to a thin structure whose intensity is much closer to white or black than its
background's. Text is a row of similarly sized stroke components on one baseline, which tissue,
calcifications and surgical clips do not form.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from mammotex.imaging.morphology import (
    apply_masked_gaussian,
    dilate_mask,
    keep_largest_component,
    make_disc,
)
from mammotex.imaging.resampling import fit_shape, resize_by_area

# Detection runs on a subsampled image of up to twice this side. Any text that it misses is too
# small to read in a report, or to affect a measurement.
_DETECTION_SIDE = 700
_MAX_STROKE_WIDTH = 1 / 60  # as a fraction of the image's longer side
# A stroke pixel differs from its background by this fraction of the distance to white or black, and
# by `_MIN_CONTRAST` levels. The fraction for black is higher, because fat can be nearly black.
_WHITE_FRACTION, _BLACK_FRACTION, _MIN_CONTRAST = 0.6, 0.8, 16
_SUFFICIENT_CONTRAST = 80  # thin, antialiased strokes never reach the text's full intensity
# Lower thresholds, for the faint strokes within a detected line.
_FAINT_WHITE_FRACTION, _FAINT_BLACK_FRACTION, _FAINT_CONTRAST = 0.35, 0.55, 3
_MIN_LETTER_HEIGHT, _SCAN_STRIDE = 5, 3  # pixels; every third row intersects any letter
_MIN_EDGE_CONTRAST = 24  # intensity levels over two pixels
_MAX_COMPONENTS = 1000
# In letter heights: the widest space in a line, and the margin for descenders and accents.
_MAX_SPACE, _LINE_MARGIN = 2.5, 0.4
# Three letters are at least twice as wide as high, and a row through them crosses four strokes.
_MIN_ASPECT_RATIO, _MIN_STROKES = 2, 4
# The thinnest font covers this fraction of its box. The widest has this many strokes per height.
_MIN_COVERAGE, _MIN_STROKES_PER_HEIGHT = 0.12, 0.8
# The fraction of the letters that must share a baseline, and its tolerance in letter heights.
_MIN_BASELINE_FRACTION, _BASELINE_TOLERANCE = 0.6, 0.1
# Edges in text are this many times as steep as in the surrounding tissue. Vendors also sharpen
# tissue, so the ratio is lower for obvious text, which has many strokes in pure white or black.
_MIN_SHARPNESS, _MIN_OBVIOUS_SHARPNESS, _OBVIOUS_STROKES, _OBVIOUS_INTENSITY = 2.0, 1.2, 7, 245
# The body mask's side in pixels, and the fraction of a text box that must overlap the body.
_BODY_MASK_SIDE, _MIN_BODY_OVERLAP = 128, 0.1
_AIR_THRESHOLD, _BODY_THRESHOLD = 0.02, 0.1  # fractions of white


class _TextBox(NamedTuple):
    """The bounding box of a horizontal line of text."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def translate_by(self, rows: int, columns: int) -> _TextBox:
        return _TextBox(
            self.top + rows, self.bottom + rows, self.left + columns, self.right + columns
        )

    def to_slices(self, margin: int = 0) -> tuple[slice, slice]:
        rows = slice(max(self.top - margin, 0), self.bottom + margin)
        return rows, slice(max(self.left - margin, 0), self.right + margin)


def remove_text(pixels: np.ndarray) -> np.ndarray:
    """Return a copy of `pixels` with its text inpainted, or `pixels` if no text overlaps tissue."""
    step = max(1, max(pixels.shape) // _DETECTION_SIDE)
    subsampled = np.ascontiguousarray(pixels[::step, ::step])
    white_level = max(float(subsampled[::2].max()), 1e-6)
    image = cv2.convertScaleAbs(subsampled, alpha=255 / white_level)
    result, body = pixels, None
    for is_black, is_vertical, box in _detect_text_lines(image):
        body = _estimate_body_mask(image) if body is None else body
        if (body.T if is_vertical else body)[box.to_slices()].mean() > _MIN_BODY_OVERLAP:
            result = pixels.copy() if result is pixels else result
            full_size_box = _TextBox(*(step * coordinate for coordinate in box))
            _inpaint_text(result.T if is_vertical else result, full_size_box, white_level, is_black)
    return result


def _find_search_region(image: np.ndarray) -> tuple[slice, slice] | None:
    """Return the bounding box of the rows and columns that cross as many steep edges as a word has.

    In most images it is small or None, which makes detection fast.
    """
    extents: np.ndarray = np.zeros((2, 0), int)
    for axis, lines in enumerate((image[::_SCAN_STRIDE], cv2.transpose(image[:, ::_SCAN_STRIDE]))):
        is_edge = cv2.subtract(lines[:, 2:], lines[:, :-2]) >= _MIN_EDGE_CONTRAST
        counts = cv2.reduce(is_edge.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
        line_indices = np.flatnonzero(counts >= 2 * _MIN_STROKES)
        if line_indices.size:
            edge_indices = np.flatnonzero(is_edge[line_indices].any(axis=0))
            limits = [_SCAN_STRIDE * line_indices[[0, -1]], edge_indices[[0, -1]]]
            extents = np.hstack([extents, limits[::-1] if axis else limits])
    if not extents.size:
        return None
    (top, left), (bottom, right) = extents.min(axis=1), extents.max(axis=1)
    margin = round(2 * _MAX_STROKE_WIDTH * max(image.shape))
    return _TextBox(top, bottom, left, right).to_slices(margin)


def _estimate_background(image: np.ndarray, full_side: int) -> np.ndarray:
    """Remove thin bright structures from `image`. `full_side` is the uncropped image's side."""
    width = 2 * round(full_side * _MAX_STROKE_WIDTH / 2) + 1
    return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((max(width, 5),) * 2, np.uint8))


def _detect_strokes(
    image: np.ndarray, background: np.ndarray, fraction: float, min_contrast: int
) -> np.ndarray:
    return image > cv2.LUT(background, _build_threshold_table(fraction, min_contrast))


@cache
def _build_threshold_table(fraction: float, min_contrast: int) -> np.ndarray:
    """Return, for each background intensity, the highest intensity that is not a stroke."""
    levels = np.arange(256)
    contrast = np.clip(fraction * (255 - levels), min_contrast, _SUFFICIENT_CONTRAST)
    return np.minimum(levels + contrast, 255).astype(np.uint8)


def _detect_text_lines(image: np.ndarray) -> Iterator[tuple[bool, bool, _TextBox]]:
    """Yield (is_black, is_vertical, box) per line. A vertical line's box indexes `image.T`."""
    if (region := _find_search_region(image)) is None:
        return
    for is_black, fraction in ((False, _WHITE_FRACTION), (True, _BLACK_FRACTION)):
        patch = ~image[region] if is_black else image[region]
        background = _estimate_background(patch, max(image.shape))
        strokes = _detect_strokes(patch, background, fraction, _MIN_CONTRAST)
        boxes = _find_component_boxes(strokes)
        top, left = region[0].start, region[1].start
        for is_vertical in (False, True):
            for row_boxes in _group_into_rows(boxes):
                if box := _verify_text_row(row_boxes, patch, strokes):
                    line_box = _extend_text_box(box, patch, background)
                    yield is_black, is_vertical, line_box.translate_by(top, left)
            patch, background, strokes = patch.T, background.T, strokes.T
            boxes, top, left = boxes[:, [1, 0, 3, 2]], left, top


def _find_component_boxes(strokes: np.ndarray) -> np.ndarray:
    """Return (left, top, width, height) for each component of `strokes`, except tiny ones."""
    mask = strokes.view(np.uint8)
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxes = [cv2.boundingRect(contour) for contour in contours if len(contour) > 3]
    return np.array(boxes, np.int16).reshape(-1, 4)


def _group_into_rows(boxes: np.ndarray) -> list[np.ndarray]:
    """Group adjacent `boxes` of similar height and vertical position. Return the wide groups."""
    boxes = boxes[boxes[:, 3] >= _MIN_LETTER_HEIGHT][:_MAX_COMPONENTS]
    if not len(boxes):
        return []
    boxes = boxes[np.argsort(boxes[:, 0])]
    left, top, width, height = boxes.T
    right, bottom = left + width, top + height
    max_height = np.maximum.outer(height, height)
    vertical_overlap = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
    is_successor = (2 * vertical_overlap > max_height) & (left[:, None] - right <= max_height)
    groups = is_successor.argmax(axis=1)  # each box's leftmost predecessor, or the box itself
    while (groups != groups[groups]).any():
        groups = groups[groups]
    group_right = np.zeros_like(right)
    np.maximum.at(group_right, groups, right)
    wide_groups = np.flatnonzero(group_right - left >= _MIN_ASPECT_RATIO * height)
    return [boxes[groups == group] for group in wide_groups]


def _verify_text_row(boxes: np.ndarray, image: np.ndarray, strokes: np.ndarray) -> _TextBox | None:
    """Return the bounding box of a row of `boxes` if they are letters; otherwise None."""
    left, top, width, height = boxes.T
    bottom = top + height
    box = _TextBox(int(top.min()), int(bottom.max()), int(left[0]), int((left + width).max()))
    if min(box.top, len(image) - box.bottom) < 2:  # the jagged edge of a film
        return None
    is_stroke, inside = strokes[box.to_slices()], image[box.to_slices()].astype(int)
    strokes_per_row = (is_stroke[:, 1:] > is_stroke[:, :-1]).sum(axis=1) + is_stroke[:, 0]
    stroke_count = np.sort(strokes_per_row)[box.height // 2]
    if stroke_count < max(_MIN_STROKES, _MIN_STROKES_PER_HEIGHT * is_stroke.shape[1] / box.height):
        return None
    is_aligned = np.abs(bottom[:, None] - bottom) <= max(1, _BASELINE_TOLERANCE * box.height)
    aligned_width = (is_aligned @ width).max()
    if aligned_width < _MIN_BASELINE_FRACTION * width.sum() or is_stroke.mean() < _MIN_COVERAGE:
        return None

    columns, margin = slice(box.left, box.right), box.height // 2
    above = image[max(box.top - margin, 0) : box.top, columns]
    outside = np.vstack([above, image[box.bottom : box.bottom + margin, columns]]).astype(int)
    # Gaps between black letters resemble white letters, but have the surrounding intensity.
    if inside[is_stroke].mean() + inside[~is_stroke].mean() < 2 * outside.mean():
        return None
    sharpness = np.abs(np.diff(inside)).mean() / (np.abs(np.diff(outside)).mean() + 0.5)
    has_many_strokes = stroke_count >= _OBVIOUS_STROKES
    is_obvious = has_many_strokes and np.percentile(inside[is_stroke], 75) >= _OBVIOUS_INTENSITY
    return box if sharpness >= (_MIN_OBVIOUS_SHARPNESS if is_obvious else _MIN_SHARPNESS) else None


def _extend_text_box(box: _TextBox, image: np.ndarray, background: np.ndarray) -> _TextBox:
    """Extend `box` sideways to letters whose contrast over bright tissue was too low to detect."""
    rows = box.to_slices()[0]
    band, band_background = image[rows], np.ascontiguousarray(background[rows])
    text_intensity = np.percentile(image[box.to_slices()], 95)
    is_bright = band >= text_intensity - _MIN_CONTRAST
    is_stroke = is_bright & _detect_strokes(band, band_background, _WHITE_FRACTION, _FAINT_CONTRAST)
    columns = np.union1d(np.flatnonzero(is_stroke.any(axis=0)), np.arange(box.left, box.right))
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > _MAX_SPACE * box.height) + 1)
    line_columns = next(run for run in runs if run[-1] >= box.left)
    return box._replace(left=int(line_columns[0]), right=int(line_columns[-1]) + 1)


def _estimate_body_mask(image: np.ndarray) -> np.ndarray:
    """Return an approximate mask of the breast, which excludes the labels beside it."""
    thumbnail = cv2.medianBlur(resize_by_area(image, fit_shape(image.shape, _BODY_MASK_SIDE)), 7)
    foreground = thumbnail > thumbnail.min() + _BODY_THRESHOLD * np.ptp(thumbnail)
    body = keep_largest_component(
        cv2.morphologyEx(foreground.view(np.uint8), cv2.MORPH_OPEN, make_disc(6))
    )
    return resize_by_area(dilate_mask(body, 1).view(np.uint8), image.shape) > 0


def _inpaint_text(pixels: np.ndarray, box: _TextBox, white_level: float, is_black: bool) -> None:
    """Fill the strokes in `box`, and JPEG ringing around them, from nearby tissue, in place."""
    region = box.to_slices(box.height)
    patch = np.ascontiguousarray(pixels[region])
    image = cv2.convertScaleAbs(patch, alpha=255 / white_level)
    image = 255 - image if is_black else image
    background = _estimate_background(image, max(pixels.shape))
    fraction = _FAINT_BLACK_FRACTION if is_black else _FAINT_WHITE_FRACTION
    strokes = _detect_strokes(image, background, fraction, _FAINT_CONTRAST)
    line_mask = np.zeros_like(strokes)
    local_box = box.translate_by(-region[0].start, -region[1].start)
    line_mask[local_box.to_slices(round(_LINE_MARGIN * box.height))] = True
    holes = dilate_mask(strokes & line_mask, max(2, box.height / 10))
    underlying = (255 - background if is_black else background) * np.float32(white_level / 255)
    is_air = underlying <= _AIR_THRESHOLD * white_level
    # A wide blur reaches the centres of large holes. Narrower ones then blend their edges.
    fill = apply_masked_gaussian(patch, ~(holes | is_air), box.height / 2)
    for sigma in (box.height / 4, box.height / 8):
        fill = apply_masked_gaussian(np.where(holes, fill, patch), ~is_air, sigma)
    pixels[region][holes] = np.where(is_air, underlying, fill)[holes]
