"""Lower bounds on real mammograms, well below the documented figures, that detect a broken step."""

import cv2
import numpy as np
import pandas as pd
import pytest

import mammotex
from tools.held_out import list_reference_films, read_manifest_rows, read_reference_labels


def compute_dice(actual_label_map, expected_label_map, codes):
    actual, expected = np.isin(actual_label_map, codes), np.isin(expected_label_map, codes)
    return 2 * np.sum(actual & expected) / (actual.sum() + expected.sum())


def test_masks_reach_min_dice_against_reference_masks(data):
    paths = list_reference_films(data / "ddsm-masks", held_out=True)
    pairs = [(mammotex.analyse(path).labels, read_reference_labels(path)) for path in paths]
    for codes, min_dice in (((1, 2), 0.93), (3, 0.88), (2, 0.55)):
        assert np.mean([compute_dice(*pair, codes) for pair in pairs]) > min_dice


def test_built_in_model_reaches_min_scores_on_held_out_patients(data):
    rows = pd.DataFrame(read_manifest_rows(data / "rsna/manifest.csv", held_out=True))
    metrics = mammotex.validate(rows).metrics
    assert metrics["accuracy"] > 0.68 and metrics["kappa_linear"] > 0.55
    assert not metrics["optimistic"]


def test_scores_on_network_training_images_are_marked_optimistic(data):
    rows = pd.DataFrame(read_manifest_rows(data / "cbis/manifest.csv", held_out=False)[:12])
    assert mammotex.validate(rows).metrics["optimistic"]


def test_default_recipe_reaches_min_accuracy_on_mias(data):
    assert mammotex.evaluate(data / "mias", folds=5).metrics["accuracy"] > 0.74


@pytest.mark.parametrize("pattern", ["mias/mdb100.png", "inbreast/images/20586908_*.png"])
def test_blurred_image_is_unclassified_and_original_is_classified(data, pattern):
    pixels = mammotex.read_mammogram(next(data.glob(pattern))).pixels
    blurred = cv2.GaussianBlur(pixels, (0, 0), len(pixels) / 100)
    original_finding, blurred_finding = mammotex.analyse(pixels), mammotex.analyse(blurred)
    assert original_finding.status == "ok"
    assert (blurred_finding.status, blurred_finding.reason_code) == ("unclassified", "out-of-range")
