"""A lattice of square windows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mammotex import _core, runtime
from mammotex.checks import check_number
from mammotex.errors import UsageError

MAX_WINDOW_SIZE = 2**15 - 1  # so that twice a window's pixel count fits in 32 bits
MAX_OUTPUT_SIZE = 2**31  # per output array: 8 GB of counts
# Total window pixels per band: about 0.1 s of computation, so that Ctrl-C is handled promptly.
BAND_PIXELS = 2**22

type Box = tuple[slice, slice]


@dataclass(frozen=True)
class Lattice:
    """Square windows of side `window`, `step` pixels apart, from (0, 0) and inside the image."""

    window: int
    step: int

    def __post_init__(self) -> None:
        check_number("window", self.window, 1, MAX_WINDOW_SIZE, integer=True)
        check_number("step", self.step, 1, MAX_WINDOW_SIZE, integer=True)

    def compute_shape(
        self, image_shape: tuple[int, ...], values_per_window: int = 1
    ) -> tuple[int, int]:
        """Return the number of rows and columns of windows.

        Raise `UsageError` if no window fits, or if an output with `values_per_window` is too large.
        """
        height, width = image_shape
        if self.window > min(height, width):
            raise UsageError(
                f"window={self.window} exceeds the image size of {width}×{height} pixels. "
                "Use a smaller window."
            )
        rows, columns = ((side - int(self.window)) // int(self.step) + 1 for side in image_shape)
        if rows * columns * values_per_window > MAX_OUTPUT_SIZE:
            raise UsageError(
                f"{rows * columns:,} windows of {values_per_window:,} values each exceed the limit "
                f"of {MAX_OUTPUT_SIZE:,} values. Use a larger step, or crop the image."
            )
        return rows, columns

    def get_box(self, row: int, column: int) -> Box:
        """Return the pixel slices of the window at (`row`, `column`)."""
        top, left = row * self.step, column * self.step
        return np.s_[top : top + self.window, left : left + self.window]

    def get_window_view(self, image: np.ndarray) -> np.ndarray:
        """Return a view of `image` with shape (rows, columns, window, window)."""
        return sliding_window_view(image, (self.window, self.window))[:: self.step, :: self.step]

    def iter_bands(self, image_shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
        """Yield, for each band, its slice of window rows and the pixel rows that they cover."""
        rows, columns = self.compute_shape(image_shape)
        rows_per_band = max(
            runtime.get_kernel_settings()[0], BAND_PIXELS // (columns * int(self.window) ** 2)
        )
        for first_row in range(0, rows, rows_per_band):
            last_row = min(first_row + rows_per_band, rows) - 1
            yield (
                slice(first_row, last_row + 1),
                slice(first_row * self.step, self.get_box(last_row, 0)[0].stop),
            )

    def compute_histograms(
        self, codes: np.ndarray, n_bins: int, mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each window's histogram, as int32 of shape (rows, columns, planes, n_bins).

        `codes` is unsigned, of shape (planes, H, W). `mask` is uint8.
        """
        shape = self.compute_shape(codes.shape[1:], len(codes) * n_bins)
        counts = np.empty((*shape, len(codes), n_bins), np.int32)
        geometry = self.window, self.window, self.step
        _core.compute_local_histograms(
            codes, mask, n_bins, geometry, counts, runtime.get_kernel_settings()
        )
        return counts
