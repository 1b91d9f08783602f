"""Fingerprints match modified copies of an image, and do not match different breasts."""

from functools import cache

import cv2
import numpy as np
import pytest

import mammotex
from factories import make_breast_pixels, write_image
from mammotex.imaging.fingerprint import (
    CODE_BYTES,
    find_near_duplicate_pairs,
    is_near_duplicate,
    match_fingerprints,
    stack_fingerprints,
)
from mammotex.io.loading import open_image
from mammotex.io.masks import MaskFile
from mammotex.io.source import ImageSource
from mammotex.pipeline import Pipeline
from mammotex.plugins.steps import StepRunner


@cache
def get_pipeline():
    return Pipeline.from_recipe(mammotex.load_recipe("default"), with_features=False)


def fingerprint_pixels(pixels, mask_file=None):
    reader = open_image(mammotex.Mammogram(pixels.astype(np.float32)))
    return get_pipeline().run(ImageSource(reader, mask_file=mask_file), StepRunner()).fingerprint


@pytest.fixture(scope="module")
def fingerprints():
    """The fingerprints of 24 different phantoms. Each phantom's seed is its index."""
    return [
        fingerprint_pixels(
            make_breast_pixels((0.1, 0.8)[seed % 2], seed, "MLO" if seed % 3 else "CC")
        )
        for seed in range(24)
    ]


def compress_jpeg(pixels):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 0)


def halve_resolution(pixels):
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


MODIFICATIONS = {
    "JPEG": compress_jpeg,
    "different bit depth": lambda pixels: pixels / 4,
    "half resolution": halve_resolution,
    "flipped and padded": lambda pixels: np.pad(pixels[:, ::-1], ((30, 5), (60, 20))),
    "cropped into the breast": lambda pixels: pixels[8:-8, 6:-20],
}


@pytest.mark.parametrize("modification", MODIFICATIONS)
def test_modified_copy_matches_only_its_original(fingerprints, modification):
    originals = make_breast_pixels(0.8, 1), make_breast_pixels(0.1, 2)
    copies = [fingerprint_pixels(MODIFICATIONS[modification](pixels)) for pixels in originals]
    assert find_near_duplicate_pairs(fingerprints + copies) == [(1, 24), (2, 25)]
    stored_codes = stack_fingerprints(fingerprints[2:])
    assert match_fingerprints(copies, stored_codes).tolist() == [False, True]


def test_fingerprint_is_robust_to_dilated_mask(fingerprints, tmp_path):
    pixels = make_breast_pixels(0.8, 1)
    dilated = cv2.dilate((pixels > 0).astype(np.uint8), np.ones((9, 9)))
    actual = fingerprint_pixels(pixels, MaskFile(write_image(tmp_path / "mask.png", dilated)))
    matches = [is_near_duplicate(actual, fingerprint) for fingerprint in fingerprints]
    assert np.flatnonzero(matches).tolist() == [1]


def test_equal_fingerprints_are_paired_with_first_occurrence(fingerprints):
    first, second = fingerprints[:2]
    assert find_near_duplicate_pairs([first, second, first, first]) == [(0, 2), (0, 3)]


def test_empty_collection_has_no_matches(fingerprints):
    assert find_near_duplicate_pairs([]) == []
    assert match_fingerprints(fingerprints[:1], stack_fingerprints([])).tolist() == [False]


def test_single_near_duplicate_is_detected_among_5000_codes():
    codes = np.random.default_rng(0).integers(0, 256, (5000, CODE_BYTES), np.uint8)
    codes[4000] = codes[7] ^ 0b1000 * (np.arange(CODE_BYTES) % 3 > 0)
    assert find_near_duplicate_pairs([code.tobytes() for code in codes]) == [(7, 4000)]


def test_real_films_match_only_their_copies(data):
    films = [cv2.imread(str(data / f"mias/mdb{number:03}.png"), 0) for number in range(1, 21)]
    copies = [compress_jpeg(halve_resolution(film)) for film in films[:5]]
    actual = find_near_duplicate_pairs([fingerprint_pixels(pixels) for pixels in films + copies])
    assert actual == [(index, 20 + index) for index in range(5)]
