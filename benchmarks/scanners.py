"""Regenerates docs/scanners.md: python -m benchmarks.scanners [SECTION...]"""

from collections.abc import Callable

import cv2
import numpy as np
import pandas as pd

import mammotex
from benchmarks.datasets import (
    DATASET_TITLES,
    add_label_ranks,
    compute_spearman,
    get_dataset_input,
    predict_held_out,
)
from benchmarks.pages import format_table, regenerate_page
from mammotex.imaging.resampling import resize_by_area

type Perturbation = Callable[[np.ndarray], np.ndarray]
type FindingPairs = list[tuple[mammotex.Finding, mammotex.Finding]]
SAMPLE_SIZE = 40  # perturbed images per dataset
DENSITY_TOLERANCE = 5  # percentage points


def _convert_to_uint8(image: np.ndarray) -> np.ndarray:
    return np.rint(image.clip(0, 255)).astype(np.uint8)


def _apply_window(image: np.ndarray, low_percentile: float, high_percentile: float) -> np.ndarray:
    """Rescale two percentiles of the non-black pixels to 0 and 255."""
    low, high = np.percentile(image[image > 8], [low_percentile, high_percentile])
    return (image - low) * (255 / (high - low))


def _add_white_frame(image: np.ndarray) -> np.ndarray:
    return np.pad(image[4:-4, 4:-4], 4, constant_values=255)


PROCESSING_CHANGES: dict[str, Perturbation] = {
    "CLAHE, limit 2 on 8×8 tiles": lambda x: cv2.createCLAHE(2, (8, 8)).apply(_convert_to_uint8(x)),
    "Histogram equalisation": lambda x: cv2.equalizeHist(_convert_to_uint8(x)),
    "Gamma 0.6": lambda x: 255 * (x / 255) ** 0.6,
    "Gamma 1.6": lambda x: 255 * (x / 255) ** 1.6,
    "Window from the 2nd to the 98th percentile": lambda x: _apply_window(x, 2, 98),
    "Window twice as wide": lambda x: 60 + x / 2,
    "Half the size": lambda x: resize_by_area(x, (len(x) // 2, x.shape[1] // 2)),
    "A white frame": _add_white_frame,
    "On its side": np.rot90,
}
CORRUPTIONS: dict[str, Perturbation] = {
    "Blurred by 1% of the height": lambda x: cv2.GaussianBlur(x, (0, 0), len(x) / 100),
    "Noise of 25%": lambda x: x * np.random.default_rng(0).normal(1, 0.25, x.shape),
    "The brightest half clipped": lambda x: x * (255 / np.percentile(x[x > 8], 50)),
    "A negative": lambda x: 255 - x,
    "Two breasts": lambda x: np.hstack([x, x[:, ::-1]]),
}


def measure_transfer() -> str:
    models = {"The built-in model": ("", mammotex.load_model())}
    for name, title in DATASET_TITLES.items():
        model = mammotex.train(get_dataset_input(name, held_out=False), folds=0, progress=False)
        models[f"Trained on {title}"] = name, model

    def score_model(model: mammotex.Model, name: str) -> str:
        result = mammotex.predict(get_dataset_input(name), model, progress=False)
        rows = add_label_ranks(name, result.images)
        predicted = rows["predicted"].map({label: rank for rank, label in enumerate(model.classes)})
        return f"{compute_spearman(predicted, rows['rank']):.2f}, {predicted.notna().mean():.0%}"

    rows = (
        [
            title,
            *("" if name == trained_on else score_model(model, name) for name in DATASET_TITLES),
        ]
        for title, (trained_on, model) in models.items()
    )
    return format_table(["Model", *DATASET_TITLES.values()], rows)


def compare_machines() -> str:
    def format_median(images: pd.DataFrame) -> str:
        return f"{images['percent_density'].median():.0f}%" if len(images) else ""

    rows = []
    for site, name in ((1, "rsna"), (2, "second")):
        for machine, images in predict_held_out(name).groupby("machine"):
            is_labelled = images["rank"].notna().any()
            rows.append(
                [
                    f"{machine} (site {site})",
                    f"{len(images)}, {images['patient_id'].nunique()}",
                    format_median(images),
                    *(format_median(images[images["rank"] == rank]) for rank in range(4)),
                    f"{(images['predicted'] == images['label']).mean():.0%}" if is_labelled else "",
                    f"{(images['predicted'] == '').mean():.0%}",
                ]
            )
    header = ["Machine", "Images, patients", "Median", *"ABCD", "Accuracy", "No class"]
    return format_table(header, rows)


def _analyse_perturbed(
    name: str, perturbations: dict[str, Perturbation]
) -> dict[str, FindingPairs]:
    """Return, for each perturbation, the findings of a sample of images before and after it."""
    rows = predict_held_out(name).query("status == 'ok'")
    pairs: dict[str, FindingPairs] = {title: [] for title in perturbations}
    for path in rows["path"].sample(SAMPLE_SIZE, random_state=0):
        image = mammotex.read_mammogram(path).pixels
        before = mammotex.analyse(_convert_to_uint8(image))
        for title, perturb in perturbations.items():
            pairs[title].append((before, mammotex.analyse(_convert_to_uint8(perturb(image)))))
    return pairs


def _tabulate_perturbations(
    perturbations: dict[str, Perturbation], format_cell: Callable[[FindingPairs], str]
) -> str:
    columns = [_analyse_perturbed(name, perturbations) for name in DATASET_TITLES]
    rows = ([title, *(format_cell(pairs[title]) for pairs in columns)] for title in perturbations)
    return format_table(["Change", *DATASET_TITLES.values()], rows)


def measure_processing_changes() -> str:
    def format_cell(pairs: FindingPairs) -> str:
        differences = [
            (after.percent_density or np.inf) - (before.percent_density or 0)
            for before, after in pairs
        ]
        same_class = np.mean([before.predicted == after.predicted for before, after in pairs])
        return f"{np.mean(np.abs(differences) <= DENSITY_TOLERANCE):.0%}, {same_class:.0%}"

    return _tabulate_perturbations(PROCESSING_CHANGES, format_cell)


def measure_corruptions() -> str:
    def format_cell(pairs: FindingPairs) -> str:
        classes = [(before.predicted, after.predicted) for before, after in pairs]
        no_class = np.mean([not after for _, after in classes])
        other_class = np.mean([bool(after) and before != after for before, after in classes])
        return f"{no_class:.0%}, {other_class:.0%}"

    return _tabulate_perturbations(CORRUPTIONS, format_cell)


SECTIONS = {
    "transfer": measure_transfer,
    "machines": compare_machines,
    "changes": measure_processing_changes,
    "faults": measure_corruptions,
}

if __name__ == "__main__":
    regenerate_page("scanners.md", SECTIONS)
