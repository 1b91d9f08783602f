"""Regenerates docs/accuracy.md: python -m benchmarks.accuracy [SECTION...]"""

import numpy as np

import mammotex
from benchmarks.datasets import compute_spearman, predict_held_out
from benchmarks.pages import (
    PAPER_DATASETS,
    format_score,
    format_table,
    get_data_path,
    regenerate_page,
)
from mammotex.imaging.masks import DENSE, FAT, PECTORAL
from tools.held_out import list_reference_films, read_reference_labels

SEED = 2027  # not used while the recipe was developed
MASK_CODES = {"breast": [FAT, DENSE], "muscle": [PECTORAL], "dense tissue": [DENSE]}


def measure_classification() -> str:
    paths = [get_data_path(name) for name in PAPER_DATASETS]
    runs = [mammotex.evaluate(path, repeats=10, seed=SEED).metrics for path in paths]
    controls = [mammotex.evaluate(path, seed=SEED, shuffle_labels=True).metrics for path in paths]

    def format_scores(key: str, format_spec: str) -> list[str]:
        return [format_score(run, key, format_spec) if key in run else "" for run in runs]

    rows = {
        "Images, patients": [f"{run['n_images']}, {run['n_patients']}" for run in runs],
        "Accuracy by image": format_scores("accuracy", ".1%"),
        "Accuracy by exam": format_scores("exam_accuracy", ".1%"),
        "Linear κ": format_scores("kappa_linear", ".2f"),
        "AUC": format_scores("auc", ".2f"),
        "Dense against non-dense": format_scores("dense_accuracy", ".1%"),
        "Calibration error": [f"{run['calibration_error']:.3f}" for run in runs],
        "Unclassified": [f"{run['n_unclassified'] / run['n_images']:.1%}" for run in runs],
        "Accuracy with labels shuffled": [f"{run['accuracy']:.1%}" for run in controls],
    }
    header = ["", *PAPER_DATASETS.values()]
    return format_table(header, ([name, *cells] for name, cells in rows.items()))


def _compute_dice(first: np.ndarray, second: np.ndarray) -> float:
    return float(2 * np.sum(first & second) / max(first.sum() + second.sum(), 1))


def _compute_percent_density(label_map: np.ndarray) -> float:
    return float(100 * np.sum(label_map == DENSE) / np.isin(label_map, (FAT, DENSE)).sum())


def measure_mask_agreement() -> str:
    films = list_reference_films(get_data_path("ddsm-masks"), held_out=True)
    pairs = [
        (np.asarray(mammotex.analyse(film).labels), read_reference_labels(film)) for film in films
    ]
    rows = []
    for part, codes in MASK_CODES.items():
        dice = [_compute_dice(*(np.isin(labels, codes) for labels in pair)) for pair in pairs]
        rows.append([f"Dice, {part}: mean and lowest", f"{np.mean(dice):.3f}, {min(dice):.2f}"])
    estimated, reference = np.array([list(map(_compute_percent_density, pair)) for pair in pairs]).T
    mean_error = np.abs(reference - estimated).mean()
    rows += [
        ["Percent density: Spearman", f"{compute_spearman(reference, estimated):.2f}"],
        ["Percent density: mean absolute error", f"{mean_error:.1f} points"],
    ]
    return format_table([f"Against {len(films)} drawn masks", "Result"], rows)


def _correlate_lateralities(name: str) -> str:
    """Return Pearson's r of left and right percent density, paired by exam and view."""
    keys = ["patient_id", "exam_id", "view"]
    pairs = predict_held_out(name).pivot_table("percent_density", keys, "laterality").dropna()
    return f"{pairs['L'].corr(pairs['R']):.3f} ({len(pairs)} pairs)"


def measure_left_right_agreement() -> str:
    titles = {"second": "RSNA's second site", "rsna": "RSNA's first site"} | PAPER_DATASETS
    rows = ([title, _correlate_lateralities(name)] for name, title in titles.items())
    return format_table(["Left against right", "Pearson's r"], rows)


def compare_recipes() -> str:
    """Compare the built-in recipes. On INbreast, `li2022-inbreast` replaces `li2022`."""
    rows: dict[str, list[str]] = {
        recipe: [] for recipe in ("default", "radiomics", "rampun2018", "li2022")
    }
    template = "{accuracy:.1%} ({accuracy_low:.0%} to {accuracy_high:.0%}), κ {kappa_linear:.2f}"
    for name in PAPER_DATASETS:
        recipes = [f"{r}-inbreast" if (r, name) == ("li2022", "inbreast") else r for r in rows]
        comparison = mammotex.compare(get_data_path(name), recipes, seed=SEED)
        for cells, scores in zip(rows.values(), comparison.table, strict=True):
            cells.append(template.format(**scores))
    header = ["Recipe", *PAPER_DATASETS.values()]
    return format_table(header, ([f"`{recipe}`", *cells] for recipe, cells in rows.items()))


SECTIONS = {
    "classes": measure_classification,
    "recipes": compare_recipes,
    "masks": measure_mask_agreement,
    "sides": measure_left_right_agreement,
}

if __name__ == "__main__":
    regenerate_page("accuracy.md", SECTIONS)
