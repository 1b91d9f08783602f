"""Released models depend on `anatomical`, `fat-contrast`, `density` and `bands` staying constant.

golden.json holds the output of mammotex 0.1.0 for these images. Never regenerate it: an improved
algorithm gets a new plugin name.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import mammotex
from factories import scale_to_bit_depth, write_dicom, write_image

GOLDEN_PATH = Path(__file__).with_name("golden.json")
PIXEL_MM = 0.4
RECIPE = {
    "segmenter": "anatomical",
    "dense_tissue": "fat-contrast",
    "features": [
        {"pixel_mm": 0.5, "median": False, "resampling": "area", "descriptors": ["density"]},
        {"pixel_mm": 0.5, "region": "inner", "descriptors": ["bands"]},
        {"pixel_mm": 1, "region": "fgd", "descriptors": ["density"]},
    ],
}


def make_pixels(density, seed, view):
    return mammotex.phantom(density, seed, view, PIXEL_MM).pixels.astype(np.uint8)


def add_film_artifacts(pixels):
    """Add base fog, tape across the top, a label, and a skin fold below the breast."""
    film = np.pad(pixels, ((0, 30), (0, 60))).astype(float)
    film[470:, :18] = 70
    film = cv2.GaussianBlur(film, (0, 0), 1.5) + np.random.RandomState(0).normal(9, 1, film.shape)
    film[:22, :330] += 60
    film[60:120, 330:390] = np.random.RandomState(1).uniform(170, 230, (60, 60))
    return film.clip(0, 255).astype(np.uint8)


def write_case(directory, pixels, view):
    """Write a DICOM file that specifies `view`, or a PNG file if `view` is None."""
    if view is None:
        return write_image(directory / "a.png", pixels)
    tags = {"ImagerPixelSpacing": [PIXEL_MM] * 2, "WindowCenter": 1900, "WindowWidth": 3600}
    stored = scale_to_bit_depth(pixels, 12)
    return write_dicom(directory / "a.dcm", stored, BitsStored=12, ViewPosition=view, **tags)


# For each key of golden.json: a function that returns the pixels, and the view in the header.
CASES = {
    "CC": (lambda: make_pixels(0.2, 1, "CC"), "CC"),
    "MLO": (lambda: make_pixels(0.6, 2, "MLO"), "MLO"),
    "MLO without a muscle": (lambda: make_pixels(0.1, 3, "CC"), "MLO"),
    "unknown, from above": (lambda: make_pixels(0.8, 4, "CC"), None),
    "unknown, oblique": (lambda: make_pixels(0.3, 5, "MLO"), None),
    "mirrored": (lambda: make_pixels(0.4, 6, "MLO")[:, ::-1], None),
    "tape and label": (lambda: add_film_artifacts(make_pixels(0.4, 7, "MLO")), None),
}


@pytest.mark.parametrize("name", CASES)
def test_released_plugins_match_golden_values(tmp_path, name):
    make_case_pixels, view = CASES[name]
    path = write_case(tmp_path, make_case_pixels(), view)
    options = {"recipe": RECIPE, "pixel_mm": PIXEL_MM, "cache": False, "jobs": 1}
    (row,) = mammotex.segment(path, **options).images
    areas = [row[column] for column in ("breast_cm2", "dense_cm2", "percent_density")]
    features = mammotex.extract(path, **options).features[0].tolist()
    expected = json.loads(GOLDEN_PATH.read_text("utf-8"))[name]
    assert areas == pytest.approx(expected["areas"], rel=2e-3)
    assert features == pytest.approx(expected["features"], rel=5e-3, abs=3e-3)
