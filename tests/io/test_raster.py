"""Raster files and arrays of every supported type decode to the same intensities."""

import subprocess
import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import mammotex
from factories import make_breast_pixels, scale_to_bit_depth, write_dicom, write_image
from mammotex.errors import ImageError, Unsuitable
from mammotex.status import Reason


def write_tiff(path, *pages, **options):
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page, **options)


def write_with_pillow(path, mode, file_format):
    Image.fromarray(make_breast_pixels()).convert(mode).save(path, file_format)


WRITERS = {
    "float64 TIFF": lambda path: write_tiff(path, make_breast_pixels() / 255),
    "float32 TIFF": lambda path: write_tiff(path, make_breast_pixels().astype("f4")),
    "big-endian TIFF": lambda path: tifffile.imwrite(
        path, scale_to_bit_depth(make_breast_pixels(), 16), byteorder=">"
    ),
    "LZW TIFF": lambda path: write_tiff(
        path, scale_to_bit_depth(make_breast_pixels(), 12), compression="lzw"
    ),
    "TIFF, white is zero": lambda path: write_tiff(
        path, ~make_breast_pixels(), photometric="miniswhite"
    ),
    "TIFF, thumbnail last": lambda path: write_tiff(
        path, make_breast_pixels(), make_breast_pixels()[::4, ::4]
    ),
    "TIFF, thumbnail first": lambda path: write_tiff(
        path, make_breast_pixels()[::4, ::4], make_breast_pixels()
    ),
    "planar TIFF": lambda path: write_tiff(
        path, np.stack([make_breast_pixels()] * 3), photometric="rgb", planarconfig="separate"
    ),
    "palette TIFF": lambda path: write_with_pillow(path, "P", "TIFF"),
    "palette PNG": lambda path: write_with_pillow(path, "P", "PNG"),
    "RGBA PNG": lambda path: write_with_pillow(path, "RGBA", "PNG"),
    "PGM": lambda path: write_with_pillow(path, "L", "PPM"),
}


@pytest.mark.parametrize("file_format", WRITERS)
def test_file_formats_decode_to_equal_intensities(tmp_path, file_format):
    WRITERS[file_format](tmp_path / "a")
    assert np.allclose(
        mammotex.read_mammogram(tmp_path / "a").pixels, make_breast_pixels(), atol=0.04
    )


@pytest.mark.parametrize("bits", [8, 12])
def test_jpeg_with_trailing_bytes_is_decoded(tmp_path, bits):
    pixels = make_breast_pixels() if bits == 8 else scale_to_bit_depth(make_breast_pixels(), bits)
    stream = imagecodecs.jpeg8_encode(pixels, 95, bitspersample=bits)
    (tmp_path / "a.jpg").write_bytes(stream + b"a trailer that some programs add")
    assert (
        np.abs(mammotex.read_mammogram(tmp_path / "a.jpg").pixels - make_breast_pixels()).mean() < 1
    )


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".pgm"])
@pytest.mark.parametrize("kept_fraction", [1 / 2, 2 / 3])
def test_truncated_file_raises_corrupt_file(tmp_path, suffix, kept_fraction):
    path = write_image(tmp_path / f"a{suffix}", make_breast_pixels())
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(ImageError, match=path.name) as raised:
        mammotex.read_mammogram(path)
    assert raised.value.reason_code == Reason.CORRUPT_FILE


def test_tiff_stack_is_skipped_as_multi_frame(tmp_path):
    write_tiff(tmp_path / "a", make_breast_pixels(), make_breast_pixels(seed=1))
    with pytest.raises(Unsuitable) as raised:
        mammotex.read_mammogram(tmp_path / "a")
    assert raised.value.reason_code == Reason.MULTI_FRAME


def test_colour_image_is_rejected():
    with pytest.raises(ImageError) as raised:
        mammotex.read_mammogram(make_breast_pixels()[..., None] * np.array([1, 0, 0], np.uint8))
    assert raised.value.reason_code == Reason.COLOUR_IMAGE


@pytest.mark.parametrize(
    "pixels",
    [
        np.where(make_breast_pixels() > 0, make_breast_pixels(), np.nan),
        np.full((9, 9), np.nan, "f4"),
    ],
    ids=["background", "all pixels"],
)
def test_nan_pixels_are_rejected(tmp_path, pixels):
    write_tiff(tmp_path / "a", pixels)
    with pytest.raises(ImageError) as raised:
        mammotex.read_mammogram(tmp_path / "a")
    assert raised.value.reason_code == Reason.INVALID_PIXELS


def test_value_exceeding_bit_depth_is_rejected():
    with pytest.raises(ImageError, match=r"\b1024\b.*\b10\b") as raised:
        mammotex.read_mammogram(np.full((8, 8), 1024, np.uint16), bit_depth=10)
    assert raised.value.reason_code == Reason.BIT_DEPTH_EXCEEDED


@pytest.mark.parametrize(
    "array",
    [
        make_breast_pixels(),
        scale_to_bit_depth(make_breast_pixels(), 14),
        make_breast_pixels() / 255,
        np.dstack([make_breast_pixels()] * 3),
        make_breast_pixels()[None],
        mammotex.Mammogram(scale_to_bit_depth(make_breast_pixels(), 12)),
    ],
)
def test_read_mammogram_normalizes_array_input(array):
    assert np.allclose(mammotex.read_mammogram(array).pixels, make_breast_pixels(), atol=0.04)


def test_read_mammogram_accepts_dataset_without_modifying_it(tmp_path):
    dataset = pydicom.dcmread(
        write_dicom(tmp_path / "a", scale_to_bit_depth(make_breast_pixels(), 12), BitsStored=12)
    )
    del dataset.file_meta
    original_json = dataset.to_json()
    actual = mammotex.read_mammogram(dataset)
    assert np.array_equal(actual.pixels, mammotex.read_mammogram(tmp_path / "a").pixels)
    assert (actual.view, actual.pixel_mm, dataset.to_json()) == ("MLO", 0.8, original_json)


def test_segmenting_png_does_not_import_pydicom(tmp_path):
    code = "import sys, mammotex; mammotex.segment(sys.argv[1]); print('pydicom' in sys.modules)"
    command = [sys.executable, "-c", code, write_image(tmp_path / "a.png", make_breast_pixels())]
    assert subprocess.check_output(command, text=True).strip() == "False"
