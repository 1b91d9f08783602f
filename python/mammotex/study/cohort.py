"""A cohort: labelled images, processed and indexed for learning and scoring."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mammotex.batch.results import ImageResult
from mammotex.batch.runner import process_inputs
from mammotex.data import patient_ids
from mammotex.data.identity import assign_patient_indices, group_exams, normalize_patient_id
from mammotex.data.inputs import InputSet
from mammotex.data.label_mapping import map_labels
from mammotex.data.labels import assign_classes
from mammotex.data.records import ImageRecord
from mammotex.errors import DataError, format_list
from mammotex.model.model import Model
from mammotex.pipeline import Pipeline
from mammotex.status import Reason, Status

NO_LABEL = Status("skipped", Reason.NO_LABEL, "The image has no label.")


@dataclass(frozen=True)
class Cohort:
    """Labelled images with their classes, patients and exams.

    Attributes
    ----------
    results
        One for each input.
    included
        The results that are trained on or scored.
    y, patients, exams
        For each included result, the index of its class, patient and exam.
    merging
        For a trained model, the matrix that sums its probabilities into `classes`, if they differ.
    """

    results: list[ImageResult]
    included: list[ImageResult]
    classes: list[str]
    y: np.ndarray
    patients: np.ndarray
    exams: np.ndarray
    merging: np.ndarray | None = None

    def count_patients(self, rows: np.ndarray | slice = slice(None)) -> list[int]:
        """Return the number of patients with each class, among these `rows` of `included`."""
        y, patients = self.y[rows], self.patients[rows]
        return [len(set(patients[y == index])) for index in range(len(self.classes))]


def build_training_cohort(
    inputs: InputSet,
    pipelines: Sequence[Pipeline],
    min_patients: int,
    needs_order: bool,
    max_images: int | None = None,
) -> Cohort:
    """Return the images that every pipeline can process. Each class needs `min_patients`.

    The checks run before any image is read, as far as they can, and again afterwards.
    """
    options = inputs.options
    records, (classes, is_ordered, _) = assign_classes(
        inputs.records, options["classes"], options["ignore_labels"]
    )
    if needs_order and not is_ordered and len(classes) > 2:
        raise DataError(
            f"The order of the labels {', '.join(classes[:8])} is unknown. List them from fatty to "
            "dense with --classes."
        )
    candidates = [r for r in records if not (r.skip or _get_skip_status(r, options["view"]))]
    if max_images is not None and len(candidates) > max_images:
        raise DataError(
            f"It has {len(candidates):,} labelled images, and this recipe's limit is "
            f"{max_images:,}. Use a sample of the patients, or a recipe without an SVM or RFE."
        )

    def check_records(
        checked: list[ImageRecord], patients: Sequence[Hashable], dropped: list[ImageResult]
    ) -> None:
        _check_patient_ids(checked, reject_file_names=not options["patient_pattern"])
        _check_class_sizes(checked, patients, classes, min_patients, dropped)

    if all(record.patient_id or not record.may_be_dicom for record in candidates):
        check_records(candidates, [normalize_patient_id(r.patient_id) for r in candidates], [])
    cohort = _build_cohort(inputs, records, classes, pipelines, lambda result: result.status.is_ok)
    included = [result.record for result in cohort.included]
    dropped = [r for r in cohort.results if r.record.label and not r.status.is_ok]
    check_records(included, cohort.patients.tolist(), dropped)
    if patient_ids.has_mostly_unique_ids(included):
        inputs.notes.append(patient_ids.UNIQUE_IDS_NOTE)
    return cohort


def build_validation_cohort(inputs: InputSet, model: Model) -> Cohort:
    """Return the images on which a trained model is scored. A class may be rare or absent.

    Their results are finalized by `model`. An image that gets no class is included too, because the
    scores must count it.
    """
    options = inputs.options
    records, table_classes = assign_classes(
        inputs.records, options["classes"], options["ignore_labels"]
    )
    if not table_classes.names:
        raise DataError("No image has a label. Fill them in, or name them with --label-column.")
    mapping = map_labels(table_classes, model.classes)
    names = {label: mapping.classes[mapping.index_by_label[label]] for label in table_classes.names}
    if any(label != name for label, name in names.items()):
        pairs = ", ".join(f"{label} as {name}" for label, name in names.items())
        inputs.notes.append(f"The labels were mapped to the model's classes: {pairs}.")
    records = [record.with_label(names.get(record.label, "")) for record in records]
    _check_patient_ids(
        [r for r in records if not (r.may_be_dicom or _get_skip_status(r, options["view"]))]
    )

    def is_scored(result: ImageResult) -> bool:
        record = result.record
        is_duplicate = result.status.reason_code == Reason.DUPLICATE
        is_left_out = record.is_excluded or record.check_view(options["view"]) or is_duplicate
        return bool(record.label) and not is_left_out

    cohort = _build_cohort(
        inputs, records, mapping.classes, model.pipelines, is_scored, model.finalize_result
    )
    _check_patient_ids([result.record for result in cohort.results if result.output.is_measured])
    return replace(cohort, merging=mapping.merging)


def _build_cohort(
    inputs: InputSet,
    records: list[ImageRecord],
    classes: list[str],
    pipelines: Sequence[Pipeline],
    is_included: Callable[[ImageResult], bool],
    finalize: Callable[[ImageResult], ImageResult] = lambda result: result,
) -> Cohort:
    """Process the labelled `records`, and index the results that are included."""
    if unlabelled := [record for record in records if not record.label]:
        origins = format_list([record.origin or "not in the table" for record in unlabelled])
        inputs.notes.append(
            f"{len(unlabelled)} image(s) have no label and were left out: {origins}."
        )
    statuses = [_get_skip_status(record, inputs.options["view"]) for record in records]
    inputs.records = [r for r, status in zip(records, statuses, strict=True) if status is None]
    processed = iter(process_inputs(inputs, pipelines, lambda _, result: finalize(result)))
    results = [
        next(processed) if status is None else ImageResult(record).with_status(status)
        for record, status in zip(records, statuses, strict=True)
    ]
    if not any(result.output.is_measured for result in results):
        worst = max(results, key=lambda r: (r.status.name == "failed", bool(r.record.label)))
        raise DataError(f"No image could be used. {worst.record.path}: {worst.status.message}")

    included = list(filter(is_included, results))
    identities = [result.identity for result in included]
    patients = assign_patient_indices(identities)
    by_id = {r.record.patient_id: p for r, p in zip(included, patients, strict=True)}
    by_id.pop("", None)
    if merged_count := len(by_id) - len(set(by_id.values())):
        inputs.notes.append(
            f"{merged_count} patient id(s) share an image with another id, or differ from one only "
            "in spelling, side or view. Each such set was counted as one patient."
        )
    first_indices = np.arange(len(included))
    for exam in group_exams(identities):
        first_indices[exam.indices] = exam.indices[0]
    exams = np.unique(first_indices, return_inverse=True)[1]
    y = np.array([classes.index(result.record.label) for result in included])
    return Cohort(results, included, classes, y, patients, exams)


def _get_skip_status(record: ImageRecord, view: str | None) -> Status | None:
    """Return why the image need not be read. An unknown view may still be in its header."""
    if not record.label:
        return NO_LABEL
    return record.check_view(view) if record.view else None


def _check_patient_ids(records: Sequence[ImageRecord], reject_file_names: bool = False) -> None:
    readable = [record for record in records if not record.error]
    for record in readable:
        patient_ids.check_patient_id(record)
    if reject_file_names:
        patient_ids.check_ids_are_not_file_names(readable)


def _check_class_sizes(
    records: Sequence[ImageRecord],
    patients: Sequence[Hashable],
    classes: list[str],
    min_patients: int,
    dropped: Sequence[ImageResult],
) -> None:
    if len(classes) < 2:
        raise DataError(f"The data has {len(classes)} class(es), and needs 2. Check its labels.")
    pairs = {(record.label, patient) for record, patient in zip(records, patients, strict=True)}
    counts = Counter(label for label, _ in pairs)
    for name in classes:
        if counts[name] < min_patients:
            message = (
                f"Class '{name}' has too few patients: {counts[name]}, and the minimum is "
                f"{min_patients}. Add patients, use fewer folds, or merge it with an adjacent "
                "class, as in --classes A,B,C+D."
            )
            if dropped:
                example = f"{dropped[0].record.path}: {dropped[0].status.message}"
                message += f" Some images were left out, such as {example}"
            raise DataError(message)
