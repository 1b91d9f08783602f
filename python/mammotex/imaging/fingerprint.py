"""Near-duplicate detection by a perceptual hash of the breast.

A code is the signs of 256 low-frequency cosine coefficients of the tissue pattern, in a coordinate
frame derived from the breast's moments. So it is invariant to the file's format, bit depth, size,
laterality and margins. Duplicates differ in a few bits, and two patients' images in 127 ± 10.
Cropping into the breast moves the frame, so a fingerprint is the image's primary code followed by
the codes that slight crops would give.

Models store codes, so the algorithm must not change.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, product

import cv2
import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import Masks
from mammotex.imaging.morphology import apply_masked_gaussian
from mammotex.imaging.resampling import fit_shape, resize_by_area, resize_mask

CODE_BYTES = 32
MAX_DISTANCE = 56  # bits: seven standard deviations below the mean distance between patients

_WORKING_SIDE = 160  # pixels; even a thumbnail has this resolution
_GRID_SIDE = 48  # the frame's side in cells: three for each frequency
_FREQUENCIES = np.arange(1, 17)
# Distances from the silhouette's centroid, in its standard deviations.
_FRAME_RADIUS, _SKIN_RADIUS = 1.9, 2.1
# The tissue weight rises from 0 to 1 between these fractions of the typical intensity. Segmenters
# disagree only on skin that is darker.
_TISSUE_RAMP_START, _TISSUE_RAMP_END = 0.25, 0.5
# Rows are weighted by this power of their width, so the top and bottom hardly affect the frame.
_ROW_WEIGHT_EXPONENT = 4
# In cells: the scale of the pattern, and the scale over which its contrast is normalized.
_DETAIL_SIGMA, _CONTRAST_SIGMA = 1.2, 2.0
# The fractions of the frame that a crop may remove or add, at the chest wall and at the top. A crop
# at the chest wall also reduces the breast's height, by `_HEIGHT_CROP_RATIO` times as much.
_WALL_CROPS, _TOP_CROPS = (0, -0.04, 0.04, -0.08, 0.08, -0.12, 0.12), (0, -0.04, 0.04)
_HEIGHT_CROP_RATIO = 0.8
# Codes are compared only if they agree in both bytes of one of these pairs. That misses one
# duplicate in four at `MAX_DISTANCE`, and one in a hundred at 40 bits; most are within 10 bits.
_KEY_BYTE_PAIRS = [
    (a, b) for a, b in combinations(range(CODE_BYTES), 2) if b - a in (3, 7, 11, 13, 17, 22)
]


def compute_fingerprint(mammogram: Mammogram, masks: Masks) -> bytes:
    """Return the fingerprint of the breast. Its first `CODE_BYTES` bytes are the primary code."""
    thumbnail = mammogram.thumbnail
    shape = fit_shape(thumbnail.shape, _WORKING_SIDE)
    pattern = _extract_pattern(
        resize_by_area(thumbnail, shape), resize_mask(masks.breast | masks.pectoral, shape)
    )
    vertical_bases, horizontal_bases = _build_cosine_bases()
    return np.packbits(vertical_bases @ pattern @ horizontal_bases > 0).tobytes()


def _extract_pattern(image: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return the high-pass tissue in the breast's frame, normalized and tapered toward the skin."""
    masked_image = image * body
    total = max(masked_image.sum(), 1e-6)
    typical_intensity = max(float(np.square(masked_image).sum() / total), 1e-6)
    ramp_width = _TISSUE_RAMP_END - _TISSUE_RAMP_START
    tissue = ((masked_image / typical_intensity - _TISSUE_RAMP_START) / ramp_width).clip(0, 1)

    moments = cv2.moments(tissue * tissue.sum(axis=1, keepdims=True) ** _ROW_WEIGHT_EXPONENT)
    mass = max(moments["m00"], 1e-6)
    centre = np.array([moments["m10"], moments["m01"]]) / mass
    variance = np.array([moments["mu20"], moments["mu02"]]) / mass
    cell_size = np.sqrt(np.maximum(variance, 1)) * 2 * _FRAME_RADIUS / _GRID_SIDE
    origin = centre - cell_size * (_GRID_SIDE - 1) / 2
    frame_transform = np.column_stack([np.diag(cell_size), origin])

    def warp_to_frame(values: np.ndarray, border_mode: int) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            values, frame_transform, (_GRID_SIDE, _GRID_SIDE), flags=flags, borderMode=border_mode
        )

    smoothed = cv2.GaussianBlur(image, (0, 0), cell_size[0] / 2, sigmaY=cell_size[1] / 2)
    patch = warp_to_frame(smoothed, cv2.BORDER_REPLICATE)
    tissue = warp_to_frame(tissue, cv2.BORDER_CONSTANT)
    detail = patch - apply_masked_gaussian(patch, tissue, _DETAIL_SIGMA)
    local_contrast = apply_masked_gaussian(np.abs(detail), tissue, _CONTRAST_SIGMA)
    detail /= local_contrast + 1e-3 * typical_intensity
    # All breasts have similar outlines, so pixels near the outline are suppressed.
    coverage = cv2.GaussianBlur(tissue, (0, 0), _CONTRAST_SIGMA, borderType=cv2.BORDER_CONSTANT)
    return detail * tissue * (2 * coverage - 1).clip(0, 1) ** 2


@cache
def _build_cosine_bases() -> tuple[np.ndarray, np.ndarray]:
    """Return the tapered vertical and horizontal cosine bases for the frame of each crop."""
    coordinates = (np.arange(_GRID_SIDE) - (_GRID_SIDE - 1) / 2) * 2 * _FRAME_RADIUS / _GRID_SIDE
    taper = np.sqrt(np.hanning(_GRID_SIDE + 2)[1:-1])

    def make_basis(stretch: float, shift: float) -> np.ndarray:
        fractions = (coordinates * stretch + shift) / (2 * _FRAME_RADIUS) + 0.5
        return taper * np.cos(np.pi * np.outer(_FREQUENCIES, fractions))

    crops = list(product(_WALL_CROPS, _TOP_CROPS))
    vertical_bases = [
        make_basis(1 + top_crop - _HEIGHT_CROP_RATIO * wall_crop, _SKIN_RADIUS * top_crop)
        for wall_crop, top_crop in crops
    ]
    horizontal_bases = [
        make_basis(1 - wall_crop, _SKIN_RADIUS * wall_crop).T for wall_crop, _ in crops
    ]
    return np.array(vertical_bases, np.float32), np.array(horizontal_bases, np.float32)


def stack_fingerprints(fingerprints: Sequence[bytes]) -> np.ndarray:
    """Return the primary codes as models store them: a uint8 array of shape (n, `CODE_BYTES`)."""
    primary_codes = b"".join(fingerprint[:CODE_BYTES] for fingerprint in fingerprints)
    return np.frombuffer(primary_codes, np.uint8).reshape(len(fingerprints), CODE_BYTES)


def is_near_duplicate(first: bytes, second: bytes) -> bool:
    """Return whether two fingerprints are of the same image, with the same crop."""
    first_code, second_code = stack_fingerprints([first, second])
    return bool(np.bitwise_count(first_code ^ second_code).sum() <= MAX_DISTANCE)


def find_near_duplicate_pairs(fingerprints: Sequence[bytes]) -> list[tuple[int, int]]:
    """Return the index pairs (i, j), with i < j, of `fingerprints` that are of the same image.

    Identical fingerprints are paired only with their first occurrence, which connects them all.
    """
    first_indices: dict[bytes, int] = {}
    pairs = {
        (first_indices.setdefault(fingerprint, index), index)
        for index, fingerprint in enumerate(fingerprints)
    }
    distinct, indices = list(first_indices), np.array(list(first_indices.values()), int)
    for queries, matches in _find_matches(distinct, stack_fingerprints(distinct)):
        index_pairs = np.sort([indices[queries], indices[matches]], axis=0)
        pairs.update(zip(*index_pairs[:, queries != matches].tolist(), strict=True))
    return sorted(pair for pair in pairs if pair[0] != pair[1])


def match_fingerprints(fingerprints: Sequence[bytes], stored_codes: np.ndarray) -> np.ndarray:
    """Return whether each fingerprint matches any of `stored_codes`, from `stack_fingerprints`."""
    has_match = np.zeros(len(fingerprints), bool)
    for queries, _ in _find_matches(fingerprints, np.unique(stored_codes.astype(np.uint8), axis=0)):
        has_match[queries] = True
    return has_match


def _find_matches(
    fingerprints: Sequence[bytes], stored_codes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield indices into `fingerprints` and `stored_codes` of matching pairs, which may repeat.

    This is locality-sensitive hashing by bit sampling (Indyk and Motwani, 1998). For each key, a
    code is compared with one in 65,536 of the others.
    """
    codes = np.frombuffer(b"".join(fingerprints), np.uint8).reshape(-1, CODE_BYTES)
    code_counts = [len(fingerprint) // CODE_BYTES for fingerprint in fingerprints]
    fingerprint_indices = np.repeat(np.arange(len(fingerprints)), code_counts or 0)
    for high_byte, low_byte in _KEY_BYTE_PAIRS:
        keys, stored_keys = (
            array[:, high_byte].astype(np.uint16) << 8 | array[:, low_byte]
            for array in (codes, stored_codes)
        )
        order = np.argsort(stored_keys, kind="stable")
        bucket_sizes = np.bincount(stored_keys, minlength=1 << 16)
        candidate_counts, bucket_ends = bucket_sizes[keys], np.cumsum(bucket_sizes)[keys]
        queries = np.repeat(np.arange(len(codes)), candidate_counts)
        offsets = np.repeat(bucket_ends - np.cumsum(candidate_counts), candidate_counts)
        candidates = order[np.arange(len(queries)) + offsets]
        differing_bits = codes.view(np.uint64)[queries] ^ stored_codes.view(np.uint64)[candidates]
        is_match = np.bitwise_count(differing_bits).sum(axis=1) <= MAX_DISTANCE
        yield fingerprint_indices[queries[is_match]], candidates[is_match]
