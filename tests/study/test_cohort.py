"""Cohorts, and the checks that keep each patient on one side of a split."""

from pathlib import Path

import cv2
import pytest

import mammotex
from factories import make_breast_pixels, read_table, scale_to_bit_depth, write_image, write_table
from mammotex.data.identity import normalize_patient_id
from mammotex.data.inputs import collect_inputs
from mammotex.data.patient_ids import (
    UNIQUE_IDS_NOTE,
    check_ids_are_not_file_names,
    has_mostly_unique_ids,
)
from mammotex.data.records import ImageRecord
from mammotex.errors import DataError
from mammotex.study.cohort import build_training_cohort, build_validation_cohort


@pytest.fixture
def rows(cohort):
    """The cohort's manifest rows, with absolute paths."""
    return [row | {"path": cohort.parent / row["path"]} for row in read_table(cohort)]


def evaluate_manifest(directory, rows, **options):
    return mammotex.evaluate(write_table(directory / "manifest.csv", rows), folds=3, **options)


def make_records_with_file_name_ids(*names):
    return [ImageRecord(Path(name).with_suffix(".png"), name) for name in names]


def test_missing_files_and_labels_are_counted_and_reported_by_row(rows, tmp_path):
    rows[2]["path"], rows[5]["label"] = "absent.png", " "
    result = evaluate_manifest(tmp_path, rows)
    counts = [result.metrics[f"n_{key}"] for key in ("inputs", "images", "failed", "unlabelled")]
    assert counts == [30, 28, 1, 1]
    assert [result.images[i]["reason_code"] for i in (2, 5)] == ["missing-file", "no-label"]
    assert "row 4" in result.images[2]["reason"]
    assert "row 7" in result.notes[0]


def test_patient_ids_that_share_an_image_get_the_same_fold(rows, tmp_path):
    mirrored_path = write_image(tmp_path / "copy.pgm", make_breast_pixels(0.1, 0)[:, ::-1])
    rows.append(rows[0] | {"path": mirrored_path, "patient_id": "003"})
    result = evaluate_manifest(tmp_path, rows, repeats=4)
    repeats_and_folds = {
        (r["repeat"], r["fold"]) for r in result.predictions if r["patient_id"] in ("000", "003")
    }
    assert len(repeats_and_folds) == 4
    assert any(note.startswith("1 patient id") for note in result.notes)


def test_ids_with_side_and_view_require_patient_pattern(rows, tmp_path):
    for row in rows:
        row["patient_id"] = f"Mass_P_{row['patient_id']}_{row['laterality']}_{row['view']}"
    with pytest.raises(DataError, match=r"'Mass_P_000_L_MLO'.*--patient-pattern"):
        evaluate_manifest(tmp_path, rows)
    assert evaluate_manifest(tmp_path, rows, patient_pattern=r"P_\d+").metrics["n_patients"] == 15


def test_mostly_unique_ids_add_warning_note(rows, tmp_path):
    rows = [row | {"patient_id": max(index, 1)} for index, row in enumerate(rows)]
    assert UNIQUE_IDS_NOTE in evaluate_manifest(tmp_path, rows).notes


def test_class_with_too_few_patients_is_rejected_before_reading(rows, tmp_path, cache_directory):
    rows[0]["label"] = "D"
    with pytest.raises(DataError, match=r"'D'\D+1\D+3\b"):
        evaluate_manifest(tmp_path, rows)
    assert not any(cache_directory.iterdir())


@pytest.mark.parametrize(
    "spellings",
    ["W7 w07 W7_L W7-right W7R R_W7 W7_MLO W7_L.png Ｗ７", "17 17.0 017 17,00", "ü1 u\u03081"],
)
def test_normalize_patient_id_merges_spellings_of_one_id(spellings):
    assert len(set(map(normalize_patient_id, spellings.split()))) == 1


def test_normalize_patient_id_keeps_different_ids_distinct():
    ids = ["1-11", "11-1", "111", "17", "170", "17.5", "W7", "X7", "Carl", "Car", "L", "R"]
    assert len(set(map(normalize_patient_id, ids))) == len(ids)


@pytest.mark.parametrize(
    "names", [["mdb001", "mdb002", "mdb003"], ["a.png", "a.png", "b.png", "c.png", "d.png"]]
)
def test_file_names_are_rejected_as_patient_ids(names):
    with pytest.raises(DataError, match=f"'{names[0]}'"):
        check_ids_are_not_file_names(make_records_with_file_name_ids(*names))


@pytest.mark.parametrize(
    ("names", "expected_unique"),
    [(["7_L.png", "7_R.png"], False), (["patient_1", "patient_2"], True)],
)
def test_file_names_that_identify_patients_are_accepted(names, expected_unique):
    records = make_records_with_file_name_ids(*names)
    check_ids_are_not_file_names(records)
    assert has_mostly_unique_ids(records) == expected_unique


def test_reencoded_copies_are_assigned_to_the_original_patient(rows, tmp_path):
    deep_pixels = scale_to_bit_depth(make_breast_pixels(0.45, 2), 16)
    half_size_pixels = cv2.resize(
        make_breast_pixels(0.8, 4), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    )
    jpeg_path = write_image(tmp_path / "a.jpg", make_breast_pixels(0.1, 0))
    deep_path = write_image(tmp_path / "b.png", deep_pixels)
    half_size_path = write_image(tmp_path / "c.png", half_size_pixels)
    copies = [
        rows[0] | {"path": jpeg_path, "patient_id": "x"},
        rows[2] | {"path": deep_path, "patient_id": "y"},
        rows[4] | {"path": half_size_path, "patient_id": "z", "pixel_mm": 1.6},
    ]
    inputs = collect_inputs(rows[:12] + copies, {"jobs": 1}, labelled=True)
    pipelines = mammotex.load_model().pipelines
    actual = build_training_cohort(inputs, pipelines, min_patients=2, needs_order=True)
    assert actual.patients.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 0, 1, 2]


def test_cohort_above_max_images_is_rejected_before_reading(cohort):
    inputs = collect_inputs(cohort, {}, labelled=True)
    with pytest.raises(DataError, match=r"\b30\D+29\b"):
        build_training_cohort(inputs, [], min_patients=2, needs_order=True, max_images=29)


def test_validation_cohort_includes_each_labelled_image_once(cohort):
    rows = [row | {"label": "3"} for row in read_table(cohort)[:3]]
    rows += [rows[0], rows[1] | {"path": "absent.png"}, rows[2] | {"label": ""}]
    inputs = collect_inputs(rows, {"images": cohort.parent, "jobs": 1}, labelled=True)
    actual = build_validation_cohort(inputs, mammotex.load_model())
    assert [result.output.is_measured for result in actual.included] == [True, True, True, False]
    assert actual.included[3].status[:2] == ("failed", "missing-file")
    assert (actual.y.tolist(), actual.patients.tolist()) == ([2] * 4, [0, 0, 1, 0])
    assert "3 as C" in inputs.notes[0]
