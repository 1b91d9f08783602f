"""Regenerates docs/model-card.md: python -m benchmarks.model_card [SECTION...]"""

import mammotex
from benchmarks.datasets import (
    DATASET_TITLES,
    compute_spearman,
    get_dataset_input,
    predict_held_out,
)
from benchmarks.pages import format_score, format_table, get_data_path, regenerate_page
from mammotex.status import Reason


def measure_classification() -> str:
    rows = []
    for name in ("rsna", "cbis", "inbreast"):
        metrics = mammotex.validate(get_dataset_input(name), progress=False).metrics
        rows.append(
            [
                DATASET_TITLES[name],
                f"{metrics['n_images']}, {metrics['n_patients']}",
                format_score(metrics, "accuracy", ".1%"),
                format_score(metrics, "kappa_linear", ".2f"),
                f"{metrics['exam_accuracy']:.1%}",
                f"{metrics['dense_accuracy']:.1%}",
            ]
        )
    header = ["Set", "Images, patients", "Accuracy", "Linear κ", "By exam", "Dense or not"]
    return format_table(header, rows)


def measure_percent_density() -> str:
    rows = []
    for name, title in DATASET_TITLES.items():
        predictions = predict_held_out(name)
        medians = predictions.groupby("rank")["percent_density"].median()
        correlation = compute_spearman(predictions["percent_density"], predictions["rank"])
        rows.append([title, f"{correlation:.2f}", ", ".join(f"{value:.0f}%" for value in medians)])
    return format_table(["Set", "Spearman with the label", "Median of each class"], rows)


def count_images_without_class() -> str:
    rows = []
    for name, title in (DATASET_TITLES | {"second": "RSNA's second site"}).items():
        predictions = predict_held_out(name)
        counts = (int((predictions["status"] == s).sum()) for s in ("skipped", "unclassified"))
        mlo_rows = predictions[predictions["view"] == "MLO"]
        unclear_fraction = mlo_rows["flags"].str.contains("muscle-unclear").mean()
        rows.append([title, len(predictions), *counts, f"{unclear_fraction:.1%}"])
    implant_rows = mammotex.predict(get_data_path("rsna/implants.csv"), progress=False).images
    skipped_count = sum(row["reason_code"] == Reason.IMPLANT for row in implant_rows)
    header = ["Set", "Images", "Skipped", "Unclassified", "MLO with `muscle-unclear`"]
    return (
        f"{format_table(header, rows)}\n\nOf {len(implant_rows)} RSNA images of patients with "
        f"implants, {skipped_count} are skipped for one."
    )


SECTIONS = {
    "classes": measure_classification,
    "percent_density": measure_percent_density,
    "lost": count_images_without_class,
}

if __name__ == "__main__":
    regenerate_page("model-card.md", SECTIONS)
