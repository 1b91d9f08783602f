"""Which images are pooled or skipped as duplicates, and the columns of the pooled rows."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mammotex.batch.aggregation import Aggregator
from mammotex.batch.duplicates import DuplicateDetector
from mammotex.batch.results import ImageResult
from mammotex.batch.tables import get_passthrough_columns
from mammotex.data.records import ImageRecord
from mammotex.results import PipelineResult
from mammotex.segmentation.measurements import Measurements
from mammotex.status import Reason, Status

STANDARD_VIEWS = "L-CC L-MLO R-CC R-MLO "
_image_numbers = itertools.count()


def make_result(
    view="L-CC",
    patient_id="7",
    exam_id="",
    *,
    density=20.0,
    path="",
    pixel_digest="",
    fingerprint_seed="",
    instance_id="",
    visit="",
    **record_fields,
):
    """Return an "ok" result. By default, its path, pixels and fingerprint are unique."""
    name = str(next(_image_numbers))
    record = ImageRecord(Path(path or name), patient_id, exam_id, *view.split("-"), **record_fields)
    pixel_digest = pixel_digest or name
    generator = np.random.default_rng(list((fingerprint_seed or pixel_digest).encode()))
    output = PipelineResult(
        measurements=Measurements(200.0, 2 * density, density),
        pixel_digest=pixel_digest,
        fingerprint=generator.bytes(32),
    )
    return ImageResult(record, (output,), instance_id=instance_id, visit=visit)


def count_exams_and_patients(results):
    aggregator = Aggregator(results, [])
    return len(aggregator.build_exam_rows()), len(aggregator.build_patient_rows())


@pytest.mark.parametrize(
    ("views", "metadata", "is_one_exam"),
    [
        (STANDARD_VIEWS * 2 + "L-MLO L-MLO R-CC", {}, True),
        (STANDARD_VIEWS * 3, {}, True),
        ("L-MLO " * 3, {}, True),
        ("- " * 11, {}, True),
        (STANDARD_VIEWS, {"patient_id": "ANONYMOUS"}, True),
        (STANDARD_VIEWS + "L-CC", {"patient_id": "ANONYMOUS", "exam_id": "1.2"}, True),
        (STANDARD_VIEWS * 3, {"patient_id": "", "exam_id": "e", "origin": "row 2"}, True),
        (STANDARD_VIEWS, {"instance_id": "1.2.3"}, True),
        ("L-MLO " * 6, {}, False),
        (STANDARD_VIEWS * 4, {}, False),
        ("- " * 16, {}, False),
        ("L-MLO " * 2, {"patient_id": "Anonymized"}, False),
        (STANDARD_VIEWS * 3, {"patient_id": "", "exam_id": "1.2"}, False),
        (STANDARD_VIEWS * 2, {"instance_id": "1.2.3"}, False),
    ],
)
def test_images_are_pooled_only_if_they_can_be_one_exam(views, metadata, is_one_exam):
    results = [make_result(view, **metadata) for view in views.split()]
    expected_count = 1 if is_one_exam else len(results)
    assert count_exams_and_patients(results) == (expected_count, expected_count)


def test_same_view_on_two_dates_gives_two_exams():
    results = [make_result(visit="20200101 050Y"), make_result(visit="20200301 061Y")]
    assert len(Aggregator(results, []).exams) == 2


@pytest.mark.parametrize(("patient_id", "patient_count"), [("0", 1), ("anonymous", 3), ("", 3)])
def test_placeholder_patient_id_does_not_join_exams(patient_id, patient_count):
    views = STANDARD_VIEWS.split()
    results = [make_result(view, patient_id, exam_id) for exam_id in "abc" for view in views]
    assert count_exams_and_patients(results) == (3, patient_count)


def test_exam_measurements_include_unclassified_views():
    flagged = make_result("L-CC", density=10).with_first_output(flags=("enlarged",))
    unclassified = Status("unclassified", Reason.OUT_OF_RANGE)
    results = [
        replace(flagged, probabilities=np.array([0.9, 0.1])),
        replace(make_result("L-MLO", density=20), probabilities=np.array([0.5, 0.5])),
        make_result("R-CC", density=60).with_first_output(status=unclassified),
    ]
    (row,) = Aggregator(results, "AB").build_exam_rows()
    assert (row["p_A"], row["n_views"], row["flags"]) == (0.75, 2, "view-lost")
    assert (row["percent_density"], row["dense_cm2"], row["breast_cm2"]) == (30, 60, 200)
    assert (row["percent_density_left"], row["percent_density_right"]) == (15, 60)


def test_exam_without_usable_view_has_reason_code():
    result = make_result().with_status(Status("failed", Reason.CORRUPT_FILE))
    (row,) = Aggregator([result], "AB").build_exam_rows()
    assert (row["status"], row["reason_code"], row["n_views"]) == ("failed", "no-usable-view", 0)


def test_pooled_rows_keep_consistent_manifest_values():
    results = [
        make_result("L-CC", exam_id="a", label="B", extras={"age": "50", "site": "x"}),
        make_result("R-CC", exam_id="a", label="B", extras={"age": "50", "site": ""}),
        make_result("L-CC", exam_id="b", label="B", extras={"age": "52", "site": "x"}),
    ]
    aggregator = Aggregator(results, [])
    actual = [
        [row[name] for name in ("label", "age", "site", "varying")]
        for row in aggregator.build_exam_rows() + aggregator.build_patient_rows()
    ]
    assert actual == [["B", "50", "x", ""], ["B", "52", "x", ""], ["B", "", "x", "age"]]


def test_manifest_columns_with_reserved_names_are_prefixed():
    extras = {"status": "case", "manifest_status": "x", "p_A": "1", "p_value": "2", "Row": "3"}
    assert get_passthrough_columns(ImageRecord(Path(), label="B", extras=extras), ["p_A"]) == {
        "label": "B",
        "manifest_manifest_status": "case",
        "manifest_status": "x",
        "manifest_p_A": "1",
        "p_value": "2",
        "manifest_Row": "3",
    }


@pytest.mark.parametrize(
    ("changes", "reason_code", "same_pixel_indices"),
    [
        ({"pixel_digest": "other"}, "", set()),
        ({"pixel_digest": "recompressed", "fingerprint_seed": "same"}, "duplicate", set()),
        ({"patient_id": "8"}, "duplicate", set()),
        ({"instance_id": "2"}, "duplicate", set()),
        ({"instance_id": "2", "patient_id": "8"}, "", {0, 1}),
        ({"mask": Path("upper.png")}, "", set()),
    ],
)
def test_duplicate_requires_same_pixels_and_mask(changes, reason_code, same_pixel_indices):
    metadata = {"path": "a", "instance_id": "1", "pixel_digest": "same"}
    detector = DuplicateDetector()
    first = detector.skip_if_duplicate(0, make_result(**metadata))
    second = detector.skip_if_duplicate(1, make_result(**metadata | changes))
    assert first.status.is_ok
    assert second.status[:2] == ("skipped" if reason_code else "ok", reason_code)
    assert detector.same_pixel_indices == same_pixel_indices
