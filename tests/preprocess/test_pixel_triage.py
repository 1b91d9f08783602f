"""`reject-blank` and `reject-non-breast` skip images that do not show one complete breast."""

import cv2
import numpy as np
import pytest

import mammotex
from factories import PIXEL_MM, make_breast_pixels, write_image
from mammotex.status import Reason

NOISE = np.random.default_rng(0).integers(0, 256, (300, 240), np.uint8)
SMOOTH_NOISE = cv2.resize(NOISE[:12, :10], (240, 300), interpolation=cv2.INTER_CUBIC)
CHECKERBOARD = np.kron(np.indices((10, 8)).sum(axis=0) % 2, np.full((30, 30), 200, np.uint8))
LESION_CROP = cv2.resize(make_breast_pixels()[100:170, 10:80], (280, 280))
CASES = {
    "black": (NOISE * 0, Reason.BLANK),
    "white": (NOISE | 255, Reason.BLANK),
    "two pixels": (NOISE[:1, :2], Reason.TOO_SMALL),
    "one row": (NOISE[:1], Reason.TOO_SMALL),
    "noise": (NOISE, Reason.NOT_A_BREAST),
    "smooth noise": (SMOOTH_NOISE, Reason.NOT_A_BREAST),
    "ramp": (np.indices(NOISE.shape)[1], Reason.NOT_A_BREAST),
    # The network gives these two reasons nearly equal probabilities.
    "checkerboard": (CHECKERBOARD, Reason.NOT_A_BREAST, Reason.UNKNOWN_ORIENTATION),
    "lesion crop": (LESION_CROP, Reason.NOT_A_BREAST),
    "inverted": (~make_breast_pixels(), Reason.NOT_A_BREAST),
}


@pytest.mark.parametrize("name", CASES)
def test_non_breast_image_is_skipped(tmp_path, model, name):
    pixels, *expected_codes = CASES[name]
    path = write_image(tmp_path / "a.png", pixels.astype(np.uint8))
    (row,) = mammotex.predict(path, model, pixel_mm=PIXEL_MM).images
    assert (row["status"], row["predicted"]) == ("skipped", "")
    assert row["reason_code"] in expected_codes
