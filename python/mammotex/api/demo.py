"""The `demo` command."""

from pathlib import Path
from typing import Unpack

import cv2
import numpy as np

from mammotex.api.evaluate import evaluate
from mammotex.api.predict import predict
from mammotex.api.train import train
from mammotex.imaging.phantoms import phantom
from mammotex.options import RunningOptions, expand_options
from mammotex.recipes.loading import RecipeLike
from mammotex.recipes.overrides import Settings
from mammotex.storage.output_directory import OutputDirectory
from mammotex.storage.paths import PathLike
from mammotex.study.results import Evaluation

CAVEAT = "Synthetic data: these are generated phantoms, so no figure here is an accuracy."
CLASS_DENSITIES = {"A": 0.08, "B": 0.3, "C": 0.55, "D": 0.8}
# Six patients for each class, and a few that the model is not trained on.
TRAINING_PATIENTS, UNSEEN_PATIENTS = range(24), range(24, 30)
# The maximum difference between a patient's density and that of the class.
DENSITY_SPREAD = 0.07


@expand_options
def demo(
    out: PathLike,
    recipe: RecipeLike = None,
    *,
    settings: Settings = (),
    **options: Unpack[RunningOptions],
) -> Evaluation:
    """Generate phantoms, then evaluate, train and predict on them, as `mammotex demo` does.

    Parameters
    ----------
    out
        The directory for the phantoms, the model and the results.
    recipe
        A built-in name, a TOML file, a dict or a `Recipe`; by default, "default".
    settings
        Overrides of the recipe, as with `--set`.

    Returns
    -------
    Evaluation
        The cross-validation on the phantoms, which says nothing about accuracy on real images.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.demo("demo").counts["ok"]
    48
    """
    with OutputDirectory(Path(out) / "phantoms", "demo", []) as directory:
        training = _write_phantoms(directory, "manifest.csv", TRAINING_PATIENTS)
        unseen = _write_phantoms(directory, "new.csv", UNSEEN_PATIENTS)
    result = evaluate(training, recipe, out, folds=4, settings=settings, caveat=CAVEAT, **options)
    model_path = Path(out) / "synthetic.mtx"
    train(training, recipe, model_path, folds=0, settings=settings, **options)
    predict(unseen, model_path, out, caveat=CAVEAT, report="predict.html", **options)
    return result


def _write_phantoms(directory: OutputDirectory, manifest_name: str, patients: range) -> Path:
    """Write two images of each patient and their manifest, and return the manifest's path."""
    rows = []
    for patient in patients:
        label = list(CLASS_DENSITIES)[patient % len(CLASS_DENSITIES)]
        offset = np.random.default_rng(patient).uniform(-DENSITY_SPREAD, DENSITY_SPREAD)
        for side, view in (("L", "MLO"), ("R", "CC")):
            image = phantom(CLASS_DENSITIES[label] + offset, 2 * patient + (side == "R"), view)
            path = f"images/{patient:02}{side}.png"
            pixels = (image.flip() if side == "R" else image).pixels.astype(np.uint8)
            directory.write(path, cv2.imencode(".png", pixels)[1].tobytes())
            row = {"path": path, "patient_id": f"synthetic{patient:02}", "laterality": side}
            rows.append(row | {"view": view, "pixel_mm": image.pixel_mm, "label": label})
    directory.write_table(manifest_name, rows)
    return directory.path / manifest_name
