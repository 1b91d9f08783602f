"""Regenerates the table in docs/studies.md: python -m benchmarks.adaptation

Each dataset's features are extracted once. The built-in model is then adapted to many random
samples of 30 patients, and scored on the dataset's other patients.
"""

import numpy as np

import mammotex
from benchmarks.pages import format_table, get_data_path, regenerate_page
from mammotex.data.inputs import Inputs, collect_inputs
from mammotex.learning.adaptation import adapt_boundaries
from mammotex.learning.fitted import FittedLearner
from mammotex.learning.metrics import count_confusion_matrices, score_confusion_matrices
from mammotex.study.validation import ModelValidation
from tools.held_out import read_manifest_rows

PATIENT_COUNT, SAMPLE_COUNT, SEED = 30, 200, 2027


def _score_patients(
    validation: ModelValidation, fitted: FittedLearner, patients: np.ndarray
) -> list[float]:
    """Return the accuracy and linear κ on `patients`. An image without a class is an error."""
    rows = np.isin(validation.cohort.patients, patients)
    probabilities = validation.expand_probabilities(fitted.predict_proba(validation.data.X))
    single_group = np.zeros(rows.sum(), int)
    (matrix,) = count_confusion_matrices(
        validation.cohort.y[rows], probabilities[:, rows], single_group, np.ones((1, 1))
    )
    scores = score_confusion_matrices(matrix)
    return [float(scores["accuracy"]), float(scores["kappa_linear"])]


def _measure_dataset(title: str, source: Inputs) -> list[object]:
    inputs = collect_inputs(source, {}, labelled=True)
    validation = ModelValidation.from_inputs(mammotex.load_model(), inputs)
    patients, rng = np.unique(validation.cohort.patients), np.random.default_rng(SEED)
    before, after = [], []
    for _ in range(SAMPLE_COUNT):
        train_patients, test_patients = np.split(rng.permutation(patients), [PATIENT_COUNT])
        train_data = validation.data.select_rows(np.isin(validation.patients, train_patients))
        adapted = adapt_boundaries(validation.fitted, train_data)
        before.append(_score_patients(validation, validation.fitted, test_patients))
        after.append(_score_patients(validation, adapted, test_patients))
    low, high = np.percentile(np.subtract(after, before)[:, 1], [5, 95])
    cells = ("{:.1%}, κ {:.3f}".format(*np.mean(scores, axis=0)) for scores in (before, after))
    return [title, len(patients), *cells, f"{low:+.2f} to {high:+.2f}"]


def measure_adaptation() -> str:
    rows = [_measure_dataset("INbreast", get_data_path("inbreast/manifest.csv"))]
    for name, title in (("cbis", "CBIS-DDSM"), ("rsna", "RSNA")):
        held_out_rows = read_manifest_rows(get_data_path(f"{name}/manifest.csv"), held_out=True)
        rows.append(_measure_dataset(f"{title}, held-out patients", held_out_rows))
    header = ["Data", "Patients", "Before", "After", "Change in κ, in nine draws of ten"]
    return format_table(header, rows)


SECTIONS = {"adaptation": measure_adaptation}

if __name__ == "__main__":
    regenerate_page("studies.md", SECTIONS)
