"""Removing artifacts that were drawn on an image: frames, straight lines, and text over tissue.

Objects that were X-rayed are kept, so an ordinary image is returned unchanged: labels beside the
breast, calcifications, clips, skin markers and the uneven edges of a film.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.preprocess.preprocessor import AnyResolution
from mammotex.preprocess.text import remove_text

_SAMPLE_COUNT = 24  # along each row and column
_MIN_SIDE = 32
_WHITE_INTENSITY = 254
_JPEG_NOISE = 2  # in intensity levels
_MIN_PADDING_FRACTION = 0.03  # of the width, at each side
_BLACK_FRACTION = 0.04  # of the maximum intensity; JPEG noise in a black margin stays below it
# A line's intensity is constant to within this relative tolerance along this fraction of the image,
# and exceeds this fraction of the maximum intensity.
_LINE_TOLERANCE, _MIN_LENGTH_FRACTION, _MIN_INTENSITY_FRACTION = 0.05, 0.6, 0.4
_CORE_TOLERANCE = 0.02  # relative to a line's intensity; JPEG noise stays within it
# Beyond this many pixels of blur, this fraction of the rows differs from a line by this fraction of
# its intensity.
_BLUR_WIDTH, _MIN_EDGE_ROW_FRACTION, _MIN_EDGE_CONTRAST = 2, 0.4, 0.08
# At a chest wall, this fraction of the rows exceeds this fraction of the line's intensity.
_TISSUE_ROW_FRACTION, _TISSUE_INTENSITY_FRACTION = 0.3, 0.25


class _Line(NamedTuple):
    """The columns `start:stop`.

    A line `is_artifact` if it is pure white, or brighter than adjacent tissue. Any other line is
    the edge of a film, unless it is part of a frame.
    """

    start: int
    stop: int
    is_artifact: bool


class _ArtifactRemover(AnyResolution):
    def process_image(self, mammogram: Mammogram) -> Mammogram:
        if min(mammogram.pixels.shape) < _MIN_SIDE:
            return mammogram
        pixels = self._clean_pixels(mammogram.pixels)
        return mammogram if pixels is mammogram.pixels else replace(mammogram, pixels=pixels)

    def _clean_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return a cleaned copy, or `pixels` itself if it has no artifact."""
        raise NotImplementedError


class BlackenPadding(_ArtifactRemover):
    """Sets padding that JPEG compression has left nearly black to black."""

    def _clean_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return _blacken_padding(pixels)


class RemoveLines(_ArtifactRemover):
    """Removes frames and straight bright lines along the rows and columns."""

    def _clean_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return _remove_lines(pixels)


class RemoveText(_ArtifactRemover):
    """Inpaints text that was burnt in over tissue."""

    def _clean_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return remove_text(pixels)


def _blacken_padding(pixels: np.ndarray) -> np.ndarray:
    """Set the nearly black padding at both sides of a JPEG-compressed film to black.

    Only black borders are cropped, and an uncropped film has no chest wall at its edge.
    """
    samples = _sample_rows(pixels)
    min_intensity, width = samples.min(), samples.shape[1]
    # A single bright row may be a scratch.
    content = np.flatnonzero((samples > min_intensity + _JPEG_NOISE).sum(axis=0) > 1)
    if not content.size or min(content[0], width - 1 - content[-1]) < _MIN_PADDING_FRACTION * width:
        return pixels
    margins = np.s_[:, : content[0]], np.s_[:, content[-1] + 1 :]
    black = pixels.min()
    if ((samples[:, [0, -1]] > black).sum(axis=0) <= 1).all():
        return pixels
    pixels = pixels.copy()
    for margin in margins:
        pixels[margin] = black
    return pixels


def _remove_lines(pixels: np.ndarray) -> np.ndarray:
    rows, columns = _find_content_columns(pixels.T), _find_content_columns(pixels)
    vertical = _find_lines(_sample_rows(pixels[rows]))
    horizontal = _find_lines(_sample_rows(pixels.T[columns]))
    if not (vertical and horizontal):  # without a frame, a line may be the edge of a film
        vertical = [line for line in vertical if line.is_artifact]
        horizontal = [line for line in horizontal if line.is_artifact]
    if not (vertical or horizontal):
        return pixels
    pixels = pixels.copy()
    for view, lines in ((pixels, vertical), (pixels.T, horizontal)):
        for start, stop, _ in lines:
            # The darker neighbour is tissue if the line crosses tissue, and black if it borders it.
            is_interior = start > 0 and stop < view.shape[1]
            fill = np.minimum(view[:, start - 1], view[:, stop])[:, None] if is_interior else 0
            view[:, start:stop] = fill
    return pixels


def _sample_rows(pixels: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows of `pixels`."""
    step = max(1, len(pixels) // _SAMPLE_COUNT)
    return np.ascontiguousarray(pixels[step // 2 :: step].copy(order="K"))  # read in memory order


def _find_content_columns(pixels: np.ndarray) -> slice:
    """Return the columns between the black margins."""
    maxima = _sample_rows(pixels).max(axis=0)
    content = np.flatnonzero(maxima >= _BLACK_FRACTION * maxima.max())
    return slice(content[0], content[-1] + 1) if content.size else slice(None)


def _find_lines(samples: np.ndarray) -> list[_Line]:
    """Return the runs of columns that are uniform and bright, with a sharp edge on both sides."""
    width, min_length = samples.shape[1], _MIN_LENGTH_FRACTION * len(samples)
    is_bright = samples > _MIN_INTENSITY_FRACTION * samples.max()
    bright = np.flatnonzero(is_bright.sum(axis=0) >= min_length)
    medians = np.sort(samples[:, bright], axis=0)[len(samples) // 2]
    is_near_median = np.abs(samples[:, bright] - medians) <= _LINE_TOLERANCE * medians
    uniform = bright[is_near_median.sum(axis=0) >= min_length]
    runs = np.split(uniform, np.flatnonzero(np.diff(uniform) > 1) + 1) if uniform.size else []
    lines = []
    for run in runs:
        start, stop, intensity = _find_line_core(samples, run)
        left_blur = _measure_blur_width(samples[:, start::-1], intensity)
        right_blur = _measure_blur_width(samples[:, stop - 1 :], intensity)
        if left_blur is None or right_blur is None or stop - start >= width / 2:
            continue
        adjacent = samples[
            :, [index for index in (start - left_blur - 1, stop + right_blur) if 0 <= index < width]
        ]
        tissue_fractions = (adjacent > _TISSUE_INTENSITY_FRACTION * intensity).mean(axis=0)
        is_on_tissue = (tissue_fractions > _TISSUE_ROW_FRACTION).any()
        is_brighter = (np.median(adjacent, axis=0) < intensity).all()
        is_artifact = intensity >= _WHITE_INTENSITY or bool(is_on_tissue and is_brighter)
        lines.append(_Line(start - left_blur, stop + right_blur, is_artifact))
    return lines


def _find_line_core(samples: np.ndarray, run: np.ndarray) -> tuple[int, int, float]:
    """Return the start, stop and intensity of the columns of `run` that match its most uniform one.

    The other columns may be a smooth pectoral muscle beside the line.
    """
    values = samples[:, run]
    medians = np.sort(values, axis=0)[len(values) // 2]
    intensity = medians[np.abs(values - medians).mean(axis=0).argmin()]
    deviations = np.abs(values - intensity).mean(axis=0)
    core = run[deviations <= deviations.min() + _CORE_TOLERANCE * intensity]
    return int(core[0]), int(core[-1]) + 1, float(intensity)


def _measure_blur_width(samples: np.ndarray, intensity: float) -> int | None:
    """Return how many columns the blur of a line in column 0 brightens.

    Return None if there is no edge, in which case column 0 is uniform tissue or an uneven border.
    """
    if samples.shape[1] <= _BLUR_WIDTH + 1:
        return samples.shape[1] - 1
    background = samples[:, _BLUR_WIDTH + 1]
    is_edge = np.abs(samples[:, 0] - background) >= _MIN_EDGE_CONTRAST * intensity
    if is_edge.mean() < _MIN_EDGE_ROW_FRACTION:
        return None
    excess = np.median(samples[:, 1 : _BLUR_WIDTH + 1] - background[:, None], axis=0)
    return int(np.count_nonzero(excess > _LINE_TOLERANCE * intensity))
