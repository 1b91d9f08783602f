"""An image's class and areas do not depend on its format, bit depth, laterality or padding."""

import cv2
import imagecodecs
import numpy as np
import pytest
from pydicom import uid

import mammotex
from factories import PIXEL_MM, make_breast_pixels, scale_to_bit_depth, write_dicom, write_image


def write_variants(directory, pixels, pixel_mm):
    """Write the 8-bit image `pixels` to 15 files, each in a different representation."""
    pixels_12_bit, pixels_16_bit = (scale_to_bit_depth(pixels, bits) for bits in (12, 16))
    rasters = {
        "8.png": pixels,
        "8.pgm": pixels,
        "12.png": pixels_12_bit,
        "12.pgm": pixels_12_bit,
        "16.tif": pixels_16_bit,
        "float.tif": pixels / np.float32(255),
        "rgb.png": np.dstack([pixels] * 3),
        "rgb16.tif": np.dstack([pixels_16_bit] * 3),
        "rgba.png": cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGBA),
        "flipped.png": pixels[:, ::-1],
        "padded.png": np.pad(pixels, ((9, 40), (55, 120))),
    }
    for name, raster in rasters.items():
        write_image(directory / name, raster)
    inverted_tiff = imagecodecs.tiff_encode(~pixels, photometric="miniswhite")
    (directory / "inverted.tif").write_bytes(inverted_tiff)

    tags = {"ImagerPixelSpacing": [pixel_mm] * 2, "ViewPosition": ...}
    write_dicom(directory / "j2k", pixels_12_bit, uid.JPEG2000Lossless, BitsStored=12, **tags)
    inverted_tags = tags | {"PhotometricInterpretation": "MONOCHROME1"}
    write_dicom(directory / "inverted", 4095 - pixels_12_bit, **inverted_tags)
    rgb_tags = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    write_dicom(directory / "rgb", np.dstack([pixels] * 3), **rgb_tags, **tags)


def assert_equal_predictions(result):
    expected = result.images[0]
    assert len(result.images) == result.counts["ok"] == 15
    for row in result.images:
        assert row["predicted"] == expected["predicted"], row
        assert row["percent_density"] == pytest.approx(expected["percent_density"], abs=0.5), row
        assert row["breast_cm2"] == pytest.approx(expected["breast_cm2"], rel=0.005), row


def test_phantom_prediction_is_independent_of_format(tmp_path, model):
    write_variants(tmp_path, make_breast_pixels(0.45, 99), PIXEL_MM)
    assert_equal_predictions(mammotex.predict(tmp_path, model, pixel_mm=PIXEL_MM))


@pytest.mark.parametrize(("dataset", "pixel_mm"), [("mias", 0.2), ("inbreast", 0.28)])
def test_real_image_prediction_is_independent_of_format(data, tmp_path, dataset, pixel_mm):
    pixels = cv2.imread(str(sorted((data / dataset).rglob("*.png"))[20]), cv2.IMREAD_GRAYSCALE)
    write_variants(tmp_path, pixels, pixel_mm)
    assert_equal_predictions(mammotex.predict(tmp_path, pixel_mm=pixel_mm))
