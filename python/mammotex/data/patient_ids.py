"""Checks that patient ids identify patients, and not images."""

import re
from collections import Counter
from collections.abc import Sequence

from mammotex.data.identity import normalize_patient_id
from mammotex.data.records import ImageRecord
from mammotex.errors import DataError
from mammotex.io.loading import IMAGE_SUFFIXES

_SIDE_AND_VIEW = re.compile(r"(?<![A-Z])(LEFT|RIGHT|L|R)[\W_]*(CC|MLO)(?![A-Z])", re.IGNORECASE)
# A file may be named after its patient, as patient_12.png is.
_PATIENT_FILE_STEM = re.compile(r"(w|p|pt|pat|patient|woman|subj|subject|participant)[\W_]*\d+")
# Screening takes at least two images of a patient. If this fraction of the images have an id that
# no other image has, the ids probably identify images.
_MAX_UNIQUE_FRACTION = 0.8

UNIQUE_IDS_NOTE = (
    "Warning: nearly every patient id is unique to one image. If the ids identify images and not "
    "patients, a patient can be on both sides of a split, and the results are optimistic. See "
    "--patient-column and --patient-pattern."
)


def check_patient_id(record: ImageRecord) -> None:
    """Raise `DataError` if the id is missing, or contains a side and a view."""
    location = record.origin or str(record.path)
    if not record.patient_id:
        raise DataError(
            f"{location} has no patient_id, which is needed to keep each patient on one side of a "
            "split. Fill it in, or name the column with --patient-column."
        )
    if _SIDE_AND_VIEW.search(record.patient_id):
        raise DataError(
            f"{location} has the patient id '{record.patient_id}', which contains a side and a "
            "view, so it identifies an image. Use a column of patients, or select the patient's "
            "part with --patient-pattern, such as 'P_\\d+' for CBIS-DDSM."
        )


def check_ids_are_not_file_names(records: Sequence[ImageRecord]) -> None:
    """Raise `DataError` if most ids are file names that, unlike W7_L.png, identify no patient."""
    named_after_files = [record for record in records if _has_file_name_as_id(record)]
    if _count_unique_ids(named_after_files) > len(records) / 2:
        raise DataError(
            f"The patient ids, such as '{named_after_files[0].patient_id}', are file names, so "
            "they do not show which images are one patient's. Use a column of patients, or select "
            "the patient's part with --patient-pattern. If each patient has only one image, pass "
            "--patient-pattern '.+'."
        )


def has_mostly_unique_ids(records: Sequence[ImageRecord]) -> bool:
    return _count_unique_ids(records) >= _MAX_UNIQUE_FRACTION * len(records)


def _count_unique_ids(records: Sequence[ImageRecord]) -> int:
    counts = Counter(normalize_patient_id(record.patient_id) for record in records)
    return list(counts.values()).count(1)


def _has_file_name_as_id(record: ImageRecord) -> bool:
    name = re.split(r"[/\\]", record.patient_id.casefold())[-1]
    if _PATIENT_FILE_STEM.fullmatch(name):
        return False
    return name == record.path.stem.casefold() or name.endswith(tuple(IMAGE_SUFFIXES))
