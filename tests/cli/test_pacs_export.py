"""`predict` on a directory that a PACS has exported."""

import html
import os
import re
import sys

import numpy as np
import pytest
from pydicom import FileMetaDataset, uid

import mammotex
from factories import make_breast_pixels, make_dataset, read_table, write_dicom

PATIENT_NAME, BIRTH_DATE = "Müller^Zoë", "19570304"
FORMULA_ID = '=HYPERLINK("<script>alert(1)</script>")'
IS_POSIX = sys.platform != "win32"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    exams = {
        ("007", "1.1"): [("L", "CC", 0.1), ("R", "CC", 0.1), ("L", "MLO", 0.1), ("R", "MLO", 0.1)],
        ("007", "1.2"): [("L", "MLO", 0.8)],
        (FORMULA_ID, "1.3"): [("L", "MLO", 0.1), ("R", "MLO", 0.8)],
    }
    for (patient_id, exam_id), views in exams.items():
        for number, (laterality, view, density) in enumerate(views):
            pixels = make_breast_pixels(density, 100 * int(exam_id[-1]) + number, view)
            write_dicom(
                directory / PATIENT_NAME / exam_id / f"IM{number}",
                pixels[:, ::-1] if laterality == "R" else pixels,
                PatientName=PATIENT_NAME,
                PatientBirthDate=BIRTH_DATE,
                PatientID=patient_id,
                StudyInstanceUID=exam_id,
                ImageLaterality=laterality,
                ViewPosition=view,
            )
    truncated_name = os.fsdecode(b"caf\xe9") if IS_POSIX else "café"  # invalid UTF-8 on POSIX
    write_dicom(
        directory / PATIENT_NAME / "1.2" / truncated_name,
        make_breast_pixels(),
        damage=lambda data: data[:100],
        PatientID="007",
        StudyInstanceUID="1.2",
    )
    dicomdir = make_dataset(FileSetID="EXPORT")
    dicomdir.file_meta = FileMetaDataset()
    dicomdir.file_meta.update({"TransferSyntaxUID": uid.ExplicitVRLittleEndian})
    dicomdir.file_meta.MediaStorageSOPClassUID = uid.MediaStorageDirectoryStorage
    dicomdir.preamble = bytes(128)
    dicomdir.save_as(directory / "DICOMDIR")
    (directory / "README.TXT").write_text("Open with the viewer.")
    if IS_POSIX:
        (directory / "loop").symlink_to(directory)
        os.mkfifo(directory / "pipe")
    else:
        (directory / "pipe").touch()
    return directory


@pytest.fixture
def output_directory(export, model, cli, tmp_path):
    before = sorted(export.rglob("*"))
    cli("predict", export, "--model", model, "--out", tmp_path / "out", status=1)
    assert sorted(export.rglob("*")) == before
    return tmp_path / "out"


def test_every_file_has_row(output_directory):
    rows = read_table(output_directory / "images.csv")
    assert [row["status"] for row in rows] == [
        "skipped", *["ok"] * 5, "failed", "ok", "ok", "skipped", "skipped"
    ]  # fmt: skip
    assert "DICOMDIR" in rows[0]["reason"]
    assert [row["reason_code"] for row in rows if row["reason"]] == [
        "not-an-image", "corrupt-file", "not-an-image", "not-an-image"
    ]  # fmt: skip
    assert len({row["path"] for row in rows}) == 11
    for row in rows:
        assert bool(row["predicted"]) == (row["status"] == "ok") != bool(row["reason"])


def test_exams_pool_usable_views(output_directory):
    exams = read_table(output_directory / "exams.csv")
    exam_flags = {"view-lost", "sides-disagree"}
    assert [(e["exam_id"], e["views"], exam_flags & set(e["flags"].split())) for e in exams] == [
        ("1.1", "L-CC R-CC L-MLO R-MLO", set()),
        ("1.2", "L-MLO", {"view-lost"}),
        ("1.3", "L-MLO R-MLO", {"sides-disagree"}),
    ]
    assert [(e["patient_id"], e["predicted"]) for e in exams[:2]] == [("007", "A"), ("007", "C")]
    assert np.allclose([sum(float(e[f"p_{c}"]) for c in "ABC") for e in exams], 1)


def test_prediction_is_independent_of_other_images(output_directory, model):
    batch_row = read_table(output_directory / "images.csv")[7]
    assert mammotex.predict(batch_row["path"], model).images[0]["p_A"] == float(batch_row["p_A"])


def test_outputs_omit_patient_names_and_escape_ids(output_directory, export, cli, tmp_path):
    cli("segment", export, "--out", tmp_path / "masks", status=1)
    for file in (f for f in tmp_path.rglob("*") if f.is_file()):
        text = file.read_text("utf-8", "replace")
        if file.name == "images.csv":
            text = str([row | {"path": ""} for row in read_table(file)])
        assert not any(word in text + file.name for word in ("Müller", BIRTH_DATE))
        if file.suffix not in (".csv", ".json"):  # the tables and the run record contain paths
            assert not any(word in text for word in ("<script>alert", export.name))
    assert read_table(output_directory / "exams.csv")[2]["patient_id"] == "'" + FORMULA_ID


def test_report_is_self_contained_and_shows_reasons(output_directory):
    page = (output_directory / "report.html").read_text("utf-8")
    assert page.count("data:image/jpeg;base64,") == 7
    assert not re.search(r"(src|href)=.?(http|//)", page)
    assert read_table(output_directory / "images.csv")[6]["reason"] in html.unescape(page)


def test_output_inside_input_directory_is_rejected(export, cli):
    assert str(export / "results") in cli("predict", export, "-o", export / "results", status=2)
    assert not (export / "results").exists()


def test_only_unmodified_outputs_are_overwritten(output_directory, export, model, cli):
    cli("predict", export, "--model", model, "--out", output_directory, status=1)
    with (output_directory / "exams.csv").open("a") as file:
        file.write("user notes")
    assert "exams.csv" in cli(
        "predict", export, "--model", model, "--out", output_directory, status=2
    )
    assert (output_directory / "exams.csv").read_text("utf-8").endswith("user notes")
