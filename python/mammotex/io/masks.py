"""Reading and writing mask files: label maps, which image editors display in colour."""

import gzip
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mammotex.errors import ImageError
from mammotex.imaging.limits import check_image_size
from mammotex.imaging.masks import BACKGROUND, DENSE, FAT, PECTORAL
from mammotex.io.intensity import get_unique_values
from mammotex.io.loading import is_dicom
from mammotex.io.raster import PNG_SIGNATURE, decode_raster, is_raster
from mammotex.io.readers import read_file_bytes, translate_decoder_errors
from mammotex.status import Reason

# The colour of each label. A blend of two, as from a soft brush, is nearer to them than to a third.
PALETTE = np.array([(0, 0, 0), (0, 114, 178), (230, 159, 0), (204, 0, 153)], np.uint8)
_LABELS = (BACKGROUND, FAT, DENSE, PECTORAL)
# The palette after an editor's conversion to grayscale (ITU-R BT.601), and the rounding tolerance.
_PALETTE_LUMA, _LUMA_TOLERANCE = PALETTE @ (0.299, 0.587, 0.114), 2
# A mask uses `PALETTE` if over this fraction of its non-black pixels match a palette colour within
# this tolerance, in each channel. That allows for colour profiles, JPEG and soft edges.
_MIN_PALETTE_FRACTION, _COLOUR_TOLERANCE = 0.8, 32
_PNG_COLOUR_TYPE_OFFSET, _PNG_INDEXED_COLOUR = 25, b"\3"
_NIFTI_MAGIC = {"Nifti1Image": (344, b"n+1"), "Nifti2Image": (4, b"n+2")}
_NIFTI_HEADER_BYTES = 348
# Tissue exceeds the lowest intensity by this fraction of the image's intensity range.
_TISSUE_THRESHOLD = 0.08
_SUBSAMPLED_SIDE = 200


def encode_mask_png(label_map: np.ndarray) -> bytes:
    """Encode `label_map` as a palette PNG whose indices are the labels."""
    from PIL import Image

    image = Image.fromarray(np.ascontiguousarray(label_map))
    image.putpalette(PALETTE.tobytes())
    image.save(file := io.BytesIO(), "PNG", bits=8, compress_level=1)
    return file.getvalue()


class MaskFile:
    """A user-supplied mask file, read once. Every error names it, with the code `INVALID_MASK`."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        try:
            if path.exists() and not path.is_file():
                raise ImageError(
                    "The file is not a regular file. Check the path.", Reason.INVALID_MASK
                )
            self.content = read_file_bytes(path)
        except ImageError as error:
            raise self._wrap_error(error) from error

    def _wrap_error(self, error: ImageError) -> ImageError:
        return ImageError(
            f"The image's mask {self.name} cannot be used. {error}", Reason.INVALID_MASK
        )

    def decode_label_map(self, pixels: np.ndarray) -> np.ndarray:
        """Return the label map for the image `pixels`, in the orientation of its stored pixels."""
        try:
            with translate_decoder_errors():
                orientations = _decode_mask_orientations(self.content)
            return _select_orientation(orientations, pixels)
        except ImageError as error:
            raise self._wrap_error(error) from error


def _decode_mask_orientations(content: bytes) -> list[np.ndarray]:
    """Return the file's label map in each possible axis order, the conventional one first."""
    if is_dicom(content):
        from mammotex.io.dicom.reader import read_dicom_values

        return [_convert_to_label_map(read_dicom_values(content))]
    is_png = content.startswith(PNG_SIGNATURE)
    if is_png and content.startswith(_PNG_INDEXED_COLOUR, _PNG_COLOUR_TYPE_OFFSET):
        return [_decode_palette_png(content)]
    if is_raster(content):
        return [_convert_to_label_map(decode_raster(content).values)]
    # Volume editors store the x axis first. Scripts often save an array unchanged, with rows first.
    values = _decode_nrrd(content) if content.startswith(b"NRRD") else _decode_nifti(content)
    label_map = _convert_to_label_map(values)
    return [label_map.T, label_map]


def _get_slice_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return `shape` without its axes of length 1. Raise `ImageError` unless two remain."""
    sides = [int(side) for side in shape if side != 1]
    if len(sides) != 2:
        raise ImageError(
            f"The file has {len(sides)} dimensions; expected 2. Save a 2-D mask for each image.",
            Reason.INVALID_MASK,
        )
    check_image_size(sides[1], sides[0])
    return sides[0], sides[1]


def _decode_nrrd(content: bytes) -> np.ndarray:
    import nrrd

    header = nrrd.read_header(file := io.BytesIO(content))
    if {"data file", "datafile"} & set(header):
        raise ImageError(
            "The file is a detached NRRD header. Save the mask as a single .nrrd file.",
            Reason.INVALID_MASK,
        )
    shape = _get_slice_shape(tuple(header["sizes"]))
    return nrrd.read_data(header, file).reshape(shape)


def _decode_nifti(content: bytes) -> np.ndarray:
    file: io.BufferedIOBase = io.BytesIO(content)
    if content.startswith(b"\x1f\x8b"):
        file = gzip.GzipFile(fileobj=file)
    header = file.read(_NIFTI_HEADER_BYTES)
    class_name = next(
        (name for name, (start, magic) in _NIFTI_MAGIC.items() if header.startswith(magic, start)),
        None,
    )
    if class_name is None:
        raise ImageError(
            "The file's format is not supported. Save it as PNG, TIFF, PGM, DICOM, NIfTI or NRRD.",
            Reason.INVALID_MASK,
        )
    import nibabel

    file.seek(0)
    image = getattr(nibabel, class_name).from_stream(file)
    shape = _get_slice_shape(image.shape)
    return np.asarray(image.dataobj).reshape(shape)


def _decode_palette_png(content: bytes) -> np.ndarray:
    """Return the label map of a palette PNG.

    Editors may reorder a palette. So its colours give the labels if they match `PALETTE`, or are
    the labels in grayscale; otherwise its indices do.
    """
    from PIL.PngImagePlugin import PngImageFile

    with PngImageFile(io.BytesIO(content)) as image:
        check_image_size(image.height, image.width)
        indices, colours = np.asarray(image), np.asarray(image.convert("RGBA"))
    colours = _remove_alpha(colours)
    if colours.max() in _LABELS[1:] and _is_grayscale(colours):
        return _map_values_to_labels(colours[..., 0])
    palette_labels = _match_palette(colours)
    return _map_values_to_labels(indices if palette_labels is None else palette_labels)


def _convert_to_label_map(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2:
        return _map_values_to_labels(values.astype(values.dtype.newbyteorder("="), copy=False))
    colours = _remove_alpha(values)
    if _is_grayscale(colours):
        return _map_values_to_labels(colours[..., 0])
    if colours.dtype == np.uint16:
        colours = (colours >> 8).astype(np.uint8)
    palette_labels = _match_palette(colours)
    return _map_values_to_labels(_pack_rgb(colours) if palette_labels is None else palette_labels)


def _remove_alpha(values: np.ndarray) -> np.ndarray:
    """Drop the alpha channel. Transparent pixels, as left by an eraser, become background."""
    if values.shape[2] in (1, 3):
        return values
    alpha = values[..., -1:]
    return values[..., :-1] * (alpha > alpha.max() / 2)


def _is_grayscale(colours: np.ndarray) -> bool:
    return bool((colours == colours[..., :1]).all())


def _pack_rgb(colours: np.ndarray) -> np.ndarray:
    red, green, blue = (colours[..., channel].astype(np.uint32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _match_palette(colours: np.ndarray) -> np.ndarray | None:
    """Return each pixel's nearest index in `PALETTE`, or None if the mask uses other colours."""
    packed = _pack_rgb(colours)
    unique_colours, counts = np.unique(packed, return_counts=True)
    channels = (unique_colours[:, None] >> np.array([16, 8, 0])) & 255
    differences = channels[:, None] - PALETTE.astype(int)
    nearest = np.square(differences).sum(axis=2).argmin(axis=1).astype(np.uint8)
    is_in_palette = np.abs(differences).max(axis=2).min(axis=1) <= _COLOUR_TOLERANCE
    is_foreground = ~is_in_palette | (nearest != BACKGROUND)
    match_count = counts[is_in_palette & is_foreground].sum()
    if match_count <= _MIN_PALETTE_FRACTION * counts[is_foreground].sum():
        return None
    return nearest[np.searchsorted(unique_colours, packed)]


def _map_values_to_labels(values: np.ndarray) -> np.ndarray:
    """Return the label map of a single-channel mask.

    In a binary mask, the larger value marks the breast. Otherwise the values must be labels, or the
    colours of `PALETTE` in grayscale.
    """
    unique_values = np.unique(get_unique_values(np.ascontiguousarray(values)))
    if np.count_nonzero(unique_values) <= 1:
        return (values != 0).view(np.uint8)
    if np.isin(unique_values, _LABELS).all():
        return values.astype(np.uint8)
    distances = np.abs(unique_values[:, None] - _PALETTE_LUMA)
    if (distances.min(axis=1) <= _LUMA_TOLERANCE).all():
        return distances.argmin(axis=1).astype(np.uint8)[np.searchsorted(unique_values, values)]
    if len(unique_values) == 2:
        return (values == unique_values[1]).view(np.uint8)
    raise ImageError(
        f"The file has {len(unique_values)} distinct values or colours. Use 0 outside and one "
        "value inside the breast, or 0 background, 1 fat, 2 dense and 3 pectoral, or the colours "
        "that `segment` writes.",
        Reason.INVALID_MASK,
    )


def _select_orientation(orientations: list[np.ndarray], pixels: np.ndarray) -> np.ndarray:
    """Return the mask orientation that matches the shape of `pixels` and overlaps its tissue."""
    candidates = [label_map for label_map in orientations if label_map.shape == pixels.shape]
    if not candidates:
        (mask_height, mask_width), (height, width) = orientations[0].shape, pixels.shape
        raise ImageError(
            f"The file is {mask_width}×{mask_height} pixels, but the image is {width}×{height}. "
            "Supply a mask of the image's size.",
            Reason.INVALID_MASK,
        )
    if not ((candidates[0] == FAT) | (candidates[0] == DENSE)).any():
        raise ImageError(
            "The file marks no breast pixels. Mark the breast in it, or omit the mask.",
            Reason.INVALID_MASK,
        )
    score_overlap = _make_overlap_scorer(pixels)
    # Prefer the conventional axis order, unless the other overlaps clearly more.
    is_other_better = score_overlap(candidates[-1]) > score_overlap(candidates[0]) + 0.1
    label_map = candidates[-1] if is_other_better else candidates[0]
    if (overlap := score_overlap(label_map)) < 0.5:
        raise ImageError(
            f"The file marks mostly background: its overlap with the tissue is {overlap:.0%}. "
            "Check that it belongs to this image, and is not mirrored, rotated or inverted.",
            Reason.INVALID_MASK,
        )
    return np.ascontiguousarray(label_map)


def _make_overlap_scorer(pixels: np.ndarray) -> Callable[[np.ndarray], float]:
    """Return a function that gives the overlap coefficient of a mask and the tissue in `pixels`.

    That is the area of their intersection over the smaller of their areas, so both a small region
    and a loose bounding box score highly.
    """
    subsample = (slice(None, None, max(1, max(pixels.shape) // _SUBSAMPLED_SIDE)),) * 2
    low, high = np.percentile(pixels[subsample], (1, 95))
    tissue = pixels > low + _TISSUE_THRESHOLD * (high - low)

    def score_overlap(label_map: np.ndarray) -> float:
        foreground = label_map != BACKGROUND
        intersection, *areas = (
            int(np.count_nonzero(mask)) for mask in (foreground & tissue, foreground, tissue)
        )
        return intersection / max(min(areas), 1)

    return score_overlap
