"""The closest baseline for LQP histograms: a Numba loop that does the same work, row by row."""

from collections.abc import Callable

import numba
import numpy as np

from mammotex import Operator
from mammotex.texture.mappings import RIU4


@numba.njit(fastmath=True, boundscheck=False)
def _count_codes(
    padded: np.ndarray, padding: int, offsets: np.ndarray, bin_table: np.ndarray, counts: np.ndarray
) -> None:
    width = padded.shape[1] - 2 * padding
    plane0, plane1, plane2, plane3 = np.empty((4, width), np.uint32)
    for y in range(padding, len(padded) - padding):
        plane0[:] = plane1[:] = plane2[:] = plane3[:] = 0
        centres = padded[y, padding : padding + width]
        for point in range(len(offsets)):
            left, bit, zero = padding + offsets[point, 0], np.uint32(1 << point), np.uint32(0)
            neighbours = padded[y - offsets[point, 1], left : left + width]
            for x in range(width):
                difference = np.int32(np.int32(neighbours[x]) - np.int32(centres[x]))
                plane0[x] |= bit if difference >= 12 else zero
                plane1[x] |= bit if (difference >= 5) & (difference < 12) else zero
                plane2[x] |= bit if (difference >= -12) & (difference < -5) else zero
                plane3[x] |= bit if difference < -12 else zero
        for x in range(width):
            counts[x & 1, 0, bin_table[plane0[x]]] += 1
            counts[x & 1, 1, bin_table[plane1[x]]] += 1
            counts[x & 1, 2, bin_table[plane2[x]]] += 1
            counts[x & 1, 3, bin_table[plane3[x]]] += 1


def make_numba_histogram(operator: Operator) -> Callable[[np.ndarray], np.ndarray]:
    """Return an equivalent of `operator.histogram`, for LQP with thresholds 5 and 12 under riu4.

    The lookup table is built here, so it is not timed.
    """
    offsets = operator.offsets.astype(np.int64)
    padding = int(np.abs(offsets).max())
    codes = np.arange(1 << len(offsets), dtype=np.uint32)
    bin_table = RIU4().bins(codes, len(offsets)).astype(np.uint8)

    def compute_histogram(image: np.ndarray) -> np.ndarray:
        counts = np.zeros((2, 4, operator.n_bins), np.uint32)
        _count_codes(np.pad(image, padding, "edge"), padding, offsets, bin_table, counts)
        return counts.sum(axis=0)

    return compute_histogram
