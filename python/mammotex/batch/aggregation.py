"""Aggregating image results into the rows of `exams.csv` and `women.csv`."""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum

import numpy as np

from mammotex.batch.results import ImageResult
from mammotex.batch.tables import (
    Row,
    align_columns,
    build_class_columns,
    get_passthrough_columns,
    is_mask_quality_flag,
    round_measurement,
)
from mammotex.data.identity import ImageGroup, group_exams, group_exams_by_patient
from mammotex.learning.fitted import pool_probabilities
from mammotex.segmentation.measurements import Measurements
from mammotex.status import STATUS_NAMES, Reason, Status

_SIDE_SUFFIXES = {"L": "_left", "R": "_right"}


class Aggregator:
    """Groups a batch's results into `exams`. `classes` is empty if there is no model."""

    def __init__(self, results: Sequence[ImageResult], classes: Sequence[str]) -> None:
        self.results, self.classes = results, classes
        self._identities = [result.identity for result in results]
        self.exams = group_exams(self._identities)

    def build_exam_rows(self) -> list[Row]:
        rows = []
        for exam in self.exams:
            record = self.results[exam.indices[0]].record
            ids = {"patient_id": record.patient_id, "exam_id": record.exam_id}
            rows.append(ids | self._build_row(exam))
        return align_columns(rows)

    def build_patient_rows(self) -> list[Row]:
        rows = []
        for exams in group_exams_by_patient(self._identities, self.exams):
            indices = sorted(index for exam in exams for index in exam.indices)
            ids = {"patient_id": self.results[indices[0]].record.patient_id, "n_exams": len(exams)}
            rows.append(ids | self._build_row(ImageGroup(indices, exams[0].has_shared_id)))
        return align_columns(rows)

    def get_column_names(self) -> list[str]:
        """Return the columns after the ids, which a table without rows needs for its header."""
        return list(self._build_row(ImageGroup([])))

    def _build_row(self, group: ImageGroup) -> Row:
        members = [self.results[index] for index in group.indices]
        ok_indices = [index for index in group.indices if self.results[index].status.is_ok]
        usable = [self.results[index] for index in ok_indices]
        views = (f"{r.record.laterality}-{r.record.view}".strip("-") or "?" for r in usable)
        row = {
            **self._get_status(members).to_columns(),
            "flags": " ".join(_get_flags(members, usable, group.has_shared_id)),
            "n_views": len(usable),
            "views": " ".join(views),
            "rows": " ".join(str(index + 1) for index in ok_indices or group.indices),
            **build_class_columns(self.classes, _pool_views(usable)),
            **_average_measurements(members),
        }
        for side, suffix in _SIDE_SUFFIXES.items():
            row |= _average_measurements(
                [r for r in members if r.record.laterality == side], suffix
            )
        return row | _merge_columns([get_passthrough_columns(r.record, row) for r in members])

    def _get_status(self, members: Sequence[ImageResult]) -> Status:
        """Return the best status of the members that are not skipped."""
        names = {result.status.name for result in members} - {"skipped"}
        if "ok" in names:
            return Status()
        action = "classified" if self.classes else "measured"
        return Status(
            next((name for name in STATUS_NAMES if name in names), "skipped"),
            Reason.NO_USABLE_VIEW,
            f"No view could be {action}. See images.csv.",
        )


def _pool_views(results: Sequence[ImageResult], side: str | None = None) -> np.ndarray | None:
    selected = (result for result in results if side in (None, result.record.laterality))
    views = [result.probabilities for result in selected if result.probabilities is not None]
    return pool_probabilities(np.array(views)) if views else None


def _get_flags(
    members: Sequence[ImageResult], usable: Sequence[ImageResult], has_shared_id: bool
) -> list[str]:
    left, right = _pool_views(usable, "L"), _pool_views(usable, "R")
    is_set = {
        "sides-disagree": left is not None
        and right is not None
        and left.argmax() != right.argmax(),
        "doubtful-view": any(is_mask_quality_flag(f) for r in members for f in r.output.flags),
        "view-lost": usable and any(r.status.name in ("failed", "unclassified") for r in members),
        "shared-id": has_shared_id,
    }
    return [flag for flag in is_set if is_set[flag]]


def _average_measurements(results: Sequence[ImageResult], suffix: str = "") -> Row:
    """Return each measurement's mean over the images that have it, with or without a class."""
    measurements, means = [result.output.measurements for result in results], {}
    for index, name in enumerate(Measurements._fields):
        values = [value for each in measurements if (value := each[index]) is not None]
        means[name + suffix] = round_measurement(fsum(values) / len(values)) if values else None
    return means


def _merge_columns(rows: Sequence[Row]) -> Row:
    """Return the manifest's cells on which `rows` agree, ignoring blanks.

    A column whose values differ is left empty, and is named in the column `varying`.
    """
    values: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for name, cell in row.items():
            values[name].update({cell} - {""})
    varying = " ".join(name for name, distinct in values.items() if len(distinct) > 1)
    merged = {
        name: distinct.pop() if len(distinct) == 1 else "" for name, distinct in values.items()
    }
    return {"varying": varying} | merged
