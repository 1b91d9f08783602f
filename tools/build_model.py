"""Rebuilds the built-in model from the RSNA patients that the networks were trained on.

    python -m tools.build_model DATA

Most of those images come from one scanner. To keep the model from depending on its texture, each
image is augmented with a copy that simulates another scanner's processing.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.optimize import brentq

import mammotex
from mammotex.imaging.fingerprint import stack_fingerprints
from mammotex.learning.calibration import Calibration
from mammotex.model.model import BUILT_IN_MODEL
from tools.held_out import read_manifest_rows
from tools.networks.processing import processed

# The network was trained on these patients, so cross-validation on them cannot choose settings. A
# high `focus` gives texture little weight, since only the network was trained to ignore the vendor.
# The augmented copies already widen the features' range, so the range check needs less margin.
SETTINGS = {"classifier.alpha": 30, "classifier.focus": 3, "tuning.range_margin": 1.5}
# The same overlap makes the fit overconfident. Its mean confidence is set to the typical accuracy
# of density models on unseen patients, which is about 75%.
TARGET_CONFIDENCE = 0.75
BACKGROUND_MARGIN = 3  # intensity levels


def add_augmented_copies(rows: list[dict[str, str]], directory: Path) -> pd.DataFrame:
    """Write a reprocessed copy of each image to `directory`, and append the copies' rows."""
    rng, copies = np.random.default_rng(0), []
    for index, row in enumerate(rows):
        pixels = mammotex.read_mammogram(row["path"]).pixels
        body = pixels > np.percentile(pixels, 2) + BACKGROUND_MARGIN
        min_intensity = rng.uniform(0.1, 0.5)
        copy = (min_intensity + (1 - min_intensity) * processed(pixels, body, rng)) * body
        cv2.imwrite(path := str(directory / f"{index}.pgm"), np.rint(copy * 255).astype(np.uint8))
        copies.append(row | {"path": path})
    return pd.DataFrame(rows + copies)


def rescale_confidence(model: mammotex.Model, features: np.ndarray) -> mammotex.Model:
    """Return `model` with a mean confidence of `TARGET_CONFIDENCE`, and the same predictions."""
    features, calibration = features[np.isfinite(features).all(axis=1)], model.fitted.calibration

    def scale_logits(factor: float) -> mammotex.Model:
        scaled = Calibration(calibration.weights * factor, calibration.bias * factor)
        return replace(model, fitted=replace(model.fitted, calibration=scaled))

    def compute_excess_confidence(factor: float) -> float:
        return scale_logits(factor).predict_proba(features).max(axis=1).mean() - TARGET_CONFIDENCE

    return scale_logits(brentq(compute_excess_confidence, 0.05, 2))


def build_model(data_directory: Path) -> mammotex.Model:
    rows = read_manifest_rows(data_directory / "rsna/manifest.csv", held_out=False)
    with tempfile.TemporaryDirectory() as directory:
        augmented = add_augmented_copies(rows, Path(directory))
        model = mammotex.train(augmented, settings=SETTINGS, folds=0)
    originals = model.training.images[: len(rows)]
    model = rescale_confidence(model, mammotex.extract(pd.DataFrame(rows)).features)
    about = model.about | {"n_images": sum(row["status"] == "ok" for row in originals)}
    # The networks' training fingerprints already include these images.
    return replace(model, about=about, fingerprints=stack_fingerprints([]))


if __name__ == "__main__":
    build_model(Path(sys.argv[1])).save(BUILT_IN_MODEL)
