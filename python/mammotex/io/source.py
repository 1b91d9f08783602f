"""The input of the pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mammotex.imaging.mammogram import Mammogram
from mammotex.io.masks import MaskFile
from mammotex.io.readers import ImageReader


@dataclass(frozen=True, eq=False)
class ImageSource:
    """An opened image, the metadata that override its header, and the user's mask."""

    reader: ImageReader
    overrides: Mapping[str, Any] = field(default_factory=dict)
    bit_depth: int | None = None
    mask_file: MaskFile | None = None

    def choose_step(self, min_side: int | None) -> int:
        """Return the largest downsampling factor that leaves `min_side` pixels, or 1 for None.

        An image with a mask is decoded in full, so that the two match pixel for pixel.
        """
        shape = self.reader.reducible_shape
        if shape is None or min_side is None or self.mask_file:
            return 1
        return 2 ** max((max(shape) // min_side).bit_length() - 1, 0)


def read_image(source: ImageSource, step: int) -> Mammogram:
    """Decode `source`, downsampled by `step` if its codec supports that, and attach its mask."""
    mammogram = source.reader.read(source.bit_depth, step, **source.overrides)
    if source.mask_file is None:
        return mammogram
    return replace(mammogram, supplied_labels=source.mask_file.decode_label_map(mammogram.pixels))
