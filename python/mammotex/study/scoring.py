"""Computing the content of `metrics.json` and `predictions.csv` from a cohort's probabilities."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mammotex.batch.tables import (
    Result,
    Row,
    align_columns,
    append_manifest_columns,
    build_class_columns,
    build_image_row,
    build_input_columns,
    round_measurement,
)
from mammotex.learning import metrics
from mammotex.learning.fitted import pool_probabilities
from mammotex.storage.packages import get_package_version
from mammotex.storage.paths import make_absolute
from mammotex.study.cohort import Cohort
from mammotex.study.splits import SplitDesign
from mammotex.study.subgroups import Subgroups

WORST_ERROR_COUNT = 12
TRAINED_MODEL_PROTOCOL = "finished model"
# The scores that tables show, each with its interval.
MAIN_SCORES = ("accuracy", "exam_accuracy", "balanced_accuracy", "kappa_linear", "auc")

type Scores = dict[str, Any]


def format_caveat(is_optimistic: bool, is_shuffled: bool = False) -> str:
    """Return the text that follows a score wherever it is shown."""
    return " (optimistic)" * is_optimistic + " (shuffled labels)" * is_shuffled


@dataclass(frozen=True)
class Scorer:
    """The predictions for a cohort's included images.

    Attributes
    ----------
    probabilities
        Of shape (repeats, images, classes), and NaN for an image without a class.
    is_unclassified
        For each repeat, the images that `predict` would give no class.
    is_leaked
        The images that the model or a plugin was trained on beforehand.
    folds, design
        For a trained model, `folds` is all 0 and `design` is None.
    """

    cohort: Cohort
    probabilities: np.ndarray
    is_unclassified: np.ndarray
    is_leaked: np.ndarray
    seed: int
    folds: np.ndarray
    design: SplitDesign | None = None

    @cached_property
    def predicted(self) -> np.ndarray:
        return metrics.get_predicted_classes(self.probabilities)

    @cached_property
    def densities(self) -> np.ndarray:
        """Each image's percent density, or NaN."""
        outputs = (result.output for result in self.cohort.included)
        return np.array([output.measurements.percent_density for output in outputs], float)

    @property
    def is_optimistic(self) -> bool:
        return self._get_caveats(self.is_leaked)["optimistic"]

    @property
    def is_shuffled(self) -> bool:
        return bool(self.design and self.design.shuffle_labels)

    @cached_property
    def protocol(self) -> str:
        """The tables' description of how the scores were obtained."""
        title = self.design.title if self.design else TRAINED_MODEL_PROTOCOL
        return title + self._get_caveats(self.is_leaked)["caveat"]

    def _get_caveats(self, is_leaked: np.ndarray) -> Scores:
        is_optimistic = bool(is_leaked.any() or (self.design and self.design.is_by_image))
        return {
            "optimistic": is_optimistic,
            "caveat": format_caveat(is_optimistic, self.is_shuffled),
            "n_learnt_from": int(is_leaked.sum()),
        }

    def _draw_weights(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the patient index of each of the `rows`, and the patients' bootstrap weights."""
        distinct, patients = np.unique(self.cohort.patients[rows], return_inverse=True)
        return patients, metrics.draw_bootstrap_weights(len(distinct), self.seed)

    def compute_scores(self, rows: np.ndarray | slice = slice(None)) -> Scores:
        """Return the scores of these `rows` of the included images, by image and by exam."""
        cohort, classes = self.cohort, self.cohort.classes
        y, probabilities = cohort.y[rows], self.probabilities[:, rows]
        patients, weights = self._draw_weights(rows)
        by_image = metrics.compute_scores(y, probabilities, patients, weights, classes)

        exams = defaultdict(list)
        for row, exam in enumerate(cohort.exams[rows]):
            exams[exam].append(row)
        by_exam = metrics.compute_scores(
            np.array([y[views].max() for views in exams.values()]),  # the densest view's label
            np.stack([_pool_exam(probabilities[:, views]) for views in exams.values()], axis=1),
            np.array([patients[views[0]] for views in exams.values()]),
            weights,
            classes,
        )
        by_image["intervals"]["exam_accuracy"] = by_exam["intervals"]["accuracy"]
        class_sizes = np.bincount(y)
        indices = np.arange(len(cohort.included))[rows]
        return {
            "accuracy": by_image["accuracy"],
            "exam_accuracy": by_exam["accuracy"],
            **self._get_caveats(self.is_leaked[rows]),
            **by_image,
            "accuracy_by_repeat": (self.predicted[:, rows] == y).mean(axis=1).tolist(),
            "baseline": {
                "class": classes[class_sizes.argmax()],
                "accuracy": float(class_sizes.max() / len(y)),
            },
            "percent_density": _summarise_density(self.densities[rows], y, classes),
            "n_images": len(y),
            "n_patients": len({cohort.included[index].record.patient_id for index in indices}),
            "n_exams": len(exams),
            "n_unclassified": float(self.is_unclassified[:, rows].sum(axis=1).mean()),
            "by_exam": by_exam,
        }

    def compute_all_scores(self, by: str | None = None) -> Scores:
        """Return `compute_scores`, the worst errors, and the scores of two kinds of subset.

        Those are each value of the column `by`, and the patients without leakage if some have it.
        """
        scores = self.compute_scores() | {"worst_errors": self._find_worst_errors()}
        is_unseen = ~np.isin(self.cohort.patients, self.cohort.patients[self.is_leaked])
        if is_unseen.any() and not is_unseen.all():
            scores["unseen"] = self.compute_scores(is_unseen)
        if by:
            _, names, indices = Subgroups.from_column(self.cohort, by)
            by_group = {name: self.compute_scores(indices == i) for i, name in enumerate(names)}
            scores |= {"by": by, "by_group": by_group}
        return scores

    def _find_worst_errors(self) -> list[Row]:
        """Sort errors by their distance from the label, and then by their confidence."""
        cohort, probabilities = self.cohort, self.probabilities.mean(axis=0)
        predicted = probabilities.argmax(axis=1)
        label_probabilities = probabilities[np.arange(len(probabilities)), cohort.y]
        wrong = np.flatnonzero((predicted != cohort.y) & np.isfinite(label_probabilities))
        order = np.lexsort([label_probabilities[wrong], -np.abs(predicted - cohort.y)[wrong]])
        row_numbers = {result: number for number, result in enumerate(cohort.results, 1)}
        errors = []
        for index in wrong[order[:WORST_ERROR_COUNT]]:
            result = cohort.included[index]
            errors.append(
                {
                    "row": row_numbers[result],
                    "label": cohort.classes[cohort.y[index]],
                    "predicted": cohort.classes[predicted[index]],
                    "p_label": float(label_probabilities[index]),
                    "percent_density": round_measurement(
                        result.output.measurements.percent_density
                    ),
                    "flags": " ".join(result.output.flags),
                }
            )
        return errors

    def compute_bootstrap_scores(self) -> dict[str, np.ndarray]:
        """Return the scores in each bootstrap resample. Scorers of one cohort use the same ones."""
        patients, weights = self._draw_weights(slice(None))
        counts = metrics.count_confusion_matrices(
            self.cohort.y, self.probabilities, patients, weights
        )
        return metrics.score_confusion_matrices(counts)

    def compute_fold_accuracies(self) -> np.ndarray:
        """Return an array of shape (repeats, folds)."""
        pairs = zip(self.folds, self.predicted == self.cohort.y, strict=True)
        return np.array([np.bincount(fold, correct) / np.bincount(fold) for fold, correct in pairs])

    def build_prediction_rows(self) -> list[Row]:
        """Return a row for each included image in each repeat."""
        indices = np.ndindex(self.is_unclassified.shape)
        return align_columns([self._build_prediction_row(*index) for index in indices])

    def _build_prediction_row(self, repeat: int, index: int) -> Row:
        classes, result = self.cohort.classes, self.cohort.included[index]
        record, probabilities = result.record, self.probabilities[repeat, index]
        row = {
            "path": make_absolute(record.path),
            "patient_id": record.patient_id,
            "repeat": repeat,
            "fold": int(self.folds[repeat, index]),
            "label": classes[self.cohort.y[index]],
            **build_class_columns(classes, None if np.isnan(probabilities[0]) else probabilities),
            "exam_id": record.exam_id,
            "unclassified": bool(self.is_unclassified[repeat, index]),
            "protocol": self.protocol,
            "labels_shuffled": self.is_shuffled,
            "learnt_from": bool(self.is_leaked[index]),
            "percent_density": round_measurement(result.output.measurements.percent_density),
            "laterality": record.laterality,
            "view": record.view,
        }
        return append_manifest_columns(row | build_input_columns(result), record)


def _pool_exam(views: np.ndarray) -> np.ndarray:
    """Pool (repeats, views, classes) over the views that have a class. It is NaN if none has."""
    has_class = np.isfinite(views[0, :, 0])
    return pool_probabilities(views[:, has_class]) if has_class.any() else views[:, 0]


def _summarise_density(densities: np.ndarray, y: np.ndarray, classes: list[str]) -> Scores:
    """Return each class's count and quartiles, and Spearman's correlation with the labels."""
    from scipy.stats import spearmanr

    densities, y = densities[np.isfinite(densities)], y[np.isfinite(densities)]
    by_class = {}
    for index in np.unique(y):
        values = densities[y == index]
        q1, median, q3 = np.percentile(values, [25, 50, 75]).tolist()
        by_class[classes[index]] = {"n": len(values), "q1": q1, "median": median, "q3": q3}
    is_defined = len(by_class) > 1 and np.ptp(densities) > 0
    correlation = float(spearmanr(densities, y)[0]) if is_defined else None
    return {"by_class": by_class, "spearman": correlation}


def build_score_columns(scores: Scores) -> Row:
    """Return the main scores and the ends of their intervals, as table cells."""
    columns: Row = {}
    for name in MAIN_SCORES:
        low, high = scores["intervals"][name]
        columns |= {name: scores[name], f"{name}_low": low, f"{name}_high": high}
    return columns


def build_group_rows(scores: Scores) -> list[Row]:
    """Return the rows of `groups.csv`."""
    return [
        {"group": name}
        | {key: group[key] for key in ("n_images", "n_patients", "n_unclassified")}
        | build_score_columns(group)
        | {"baseline": group["baseline"]["accuracy"], "caveat": group["caveat"].strip()}
        for name, group in scores.get("by_group", {}).items()
    ]


def build_input_rows(cohort: Cohort) -> list[Row]:
    """Return the rows of `inputs.csv`."""
    numbered = enumerate(cohort.results, 1)
    return align_columns([build_image_row(n, r, label=r.record.label) for n, r in numbered])


def build_run_metadata(cohort: Cohort, result: Result) -> Scores:
    """Return the entries of `metrics.json` that describe the run itself."""
    return {
        "classes": cohort.classes,
        "n_inputs": len(result.images),
        "n_skipped": result.counts["skipped"],
        "n_failed": result.counts["failed"],
        "n_unlabelled": sum(not row["label"] for row in result.images),
        "notes": result.notes,
        "version": get_package_version("mammotex"),
    }
