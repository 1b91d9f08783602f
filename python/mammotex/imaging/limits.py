"""Limits on image and pixel sizes. The command line imports this, so it imports no NumPy."""

from mammotex.errors import ImageError
from mammotex.status import Reason

MAX_PIXELS = 120_000_000
MAX_SIDE = 20_000
PIXEL_MM_RANGE = (0.01, 2.0)
MAX_FIELD_MM = 800
NO_PIXEL_SIZE_MESSAGE = (
    "The image has no pixel size. Pass --pixel-mm, or add a pixel_mm column to the manifest."
)


def check_image_size(
    height: int,
    width: int,
    subject: str = "The file declares",
    remedy: str = "Check the file, or downsample the image.",
) -> None:
    """Raise `ImageError` for a size past the limits. `subject` starts the message."""
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise ImageError(
            f"{subject} {width}×{height} pixels, which is too large: the limit is "
            f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE} pixels a side. {remedy}",
            Reason.TOO_LARGE,
        )


def is_plausible_pixel_size(pixel_mm: float, side: int = 1) -> bool:
    """Whether a mammogram can have pixels of `pixel_mm`, with `side` of them in a row."""
    low, high = PIXEL_MM_RANGE
    return low <= pixel_mm <= high and pixel_mm * side <= MAX_FIELD_MM
