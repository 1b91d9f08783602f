"""The outline network infers an image's orientation, and whether it shows one complete breast."""

import cv2
import numpy as np
import pytest
import skimage.data

import mammotex
from factories import PIXEL_MM, make_breast_pixels
from mammotex.status import Reason

ORIENTATIONS = {
    "flipped vertically": np.flipud,
    "rotated by 180 degrees": lambda pixels: np.rot90(pixels, 2),
    "rotated anticlockwise": np.rot90,
    "rotated clockwise": lambda pixels: np.rot90(pixels, -1),
    "transposed": np.transpose,
    "anti-transposed": lambda pixels: pixels[::-1, ::-1].T,
}


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_reoriented_image_gives_equal_prediction_and_reoriented_labels(orientation):
    reorient_array = ORIENTATIONS[orientation]
    pixels = np.pad(make_breast_pixels(), ((0, 20), (5, 30)))
    expected = mammotex.analyse(pixels, pixel_mm=PIXEL_MM)
    actual = mammotex.analyse(reorient_array(pixels), pixel_mm=PIXEL_MM)
    assert actual.percent_density == expected.percent_density
    assert actual.probabilities == expected.probabilities
    assert np.array_equal(actual.labels, reorient_array(expected.labels))
    assert "turned" in actual.flags and "turned" not in expected.flags


@pytest.mark.parametrize("column_steps", [(1, -1), (-1, 1)])
def test_two_breasts_are_skipped(column_steps):
    halves = [make_breast_pixels(seed=seed)[:, ::step] for seed, step in enumerate(column_steps)]
    actual = mammotex.analyse(np.hstack(halves))
    assert (actual.status, actual.reason_code) == ("skipped", Reason.SEVERAL_BREASTS)
    assert actual.percent_density is None


@pytest.mark.parametrize("name", ["retina", "coffee"])
def test_photographs_outside_training_set_are_skipped(name):
    grayscale = cv2.cvtColor(getattr(skimage.data, name)(), cv2.COLOR_RGB2GRAY)
    for pixels in (grayscale, grayscale[:, grayscale.shape[1] // 2 :]):
        assert mammotex.analyse(pixels).status == "skipped"


def test_simulated_implant_is_skipped():
    pixels = (make_breast_pixels(view="CC") * 0.6).astype(np.uint8)
    cv2.ellipse(pixels, (5, 125), (70, 65), 0, 0, 360, 250, cv2.FILLED)
    actual = mammotex.analyse(pixels)
    assert (actual.status, actual.reason_code) == ("skipped", Reason.IMPLANT)


def test_at_least_one_third_of_real_implants_are_skipped(data):
    rows = mammotex.predict(data / "rsna/implants.csv").images
    assert sum(row["reason_code"] == Reason.IMPLANT for row in rows) >= len(rows) / 3
