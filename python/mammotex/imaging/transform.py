"""The mapping between a file's pixel grid and the pixels of a `Mammogram`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mammotex.imaging.masks import DENSE, FAT, PECTORAL, Masks


@dataclass(frozen=True)
class ImageTransform:
    """Any sequence of reduced decoding, crops, flips and rotations, in one canonical form.

    Attributes
    ----------
    file_shape
        The shape of the image as it is stored.
    step
        The downsampling factor of the decoder, or 1.
    rows, columns
        The indices that remain of the decoded image, in order. A descending range is a flip.
    is_transposed
        Whether the result is then transposed.
    """

    file_shape: tuple[int, ...]
    step: int
    rows: range
    columns: range
    is_transposed: bool = False

    @classmethod
    def from_file_shape(cls, file_shape: tuple[int, ...], step: int = 1) -> Self:
        """Return the transform of an image that has only been decoded."""
        height, width = _compute_decoded_shape(file_shape, step)
        return cls(file_shape, step, range(height), range(width))

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the transformed image."""
        height, width = len(self.rows), len(self.columns)
        return (width, height) if self.is_transposed else (height, width)

    def select(self, rows: slice, columns: slice) -> Self:
        """Return this transform followed by the indexing `[rows, columns]`."""
        if self.is_transposed:
            rows, columns = columns, rows
        return replace(self, rows=self.rows[rows], columns=self.columns[columns])

    def transpose(self) -> Self:
        return replace(self, is_transposed=not self.is_transposed)

    def apply(self, array: np.ndarray) -> np.ndarray:
        """Return a view of `array`, which has `file_shape`, on the transformed grid."""
        return self._view_decoded(array[:: self.step, :: self.step])

    def restore_orientation(self, array: np.ndarray) -> np.ndarray:
        """Undo the flips and rotations of an array of any size. It stays cropped."""
        array = array.swapaxes(0, 1) if self.is_transposed else array
        return np.ascontiguousarray(array[:: self.rows.step, :: self.columns.step])

    def restore_label_map(self, masks: Masks) -> np.ndarray:
        """Return the label map of `masks` on the file's grid. Cropped pixels are background."""
        labels = np.zeros(_compute_decoded_shape(self.file_shape, self.step), np.uint8)
        self._view_decoded(labels)[:] = masks.resize(self.shape).to_label_map()
        if self.step == 1:
            return labels
        # A decoded pixel is centred on the first of the file's pixels that it covers.
        labels, offset = np.pad(labels, (0, 1), "edge"), self.step // 2
        decoded = Masks((labels == FAT) | (labels == DENSE), labels == PECTORAL, labels == DENSE)
        labels = decoded.resize(tuple(side * self.step for side in labels.shape)).to_label_map()
        height, width = self.file_shape
        return np.ascontiguousarray(labels[offset : offset + height, offset : offset + width])

    def _view_decoded(self, array: np.ndarray) -> np.ndarray:
        view = array[_convert_to_slice(self.rows), _convert_to_slice(self.columns)]
        return view.T if self.is_transposed else view


def _compute_decoded_shape(file_shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    return tuple(-(-side // step) for side in file_shape)


def _convert_to_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)
