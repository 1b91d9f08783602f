"""Reading manifests in each supported format, and the layouts of public data sets."""

import os
import re
import shutil
import sys
import tracemalloc

import openpyxl
import pandas
import pytest

import mammotex
from factories import make_breast_pixels, read_table, write_dicom, write_image
from mammotex.data import tables
from mammotex.data.inputs import collect_inputs
from mammotex.data.labels import assign_classes
from mammotex.data.privacy import is_personal_column
from mammotex.errors import DataError, UsageError
from mammotex.status import Reason

VALID_CSV = "path,patient_id,label,pixel_mm\na.png,007,B,0.2\nb.png,010,A,0.2\n"


def create_empty_files(directory, files):
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).touch()


def read_labelled_records(directory, name, files=("a.png", "b.png"), **options):
    create_empty_files(directory, files)
    records = collect_inputs(directory / name, options, labelled=True).records
    return assign_classes(records, options.get("classes"))[0]


def collect_from_csv(directory, text, files=("a.png", "b.png"), **options):
    create_empty_files(directory, files)
    (directory / "t.csv").write_text(text, encoding="utf-8")
    return collect_inputs(directory / "t.csv", options)


def get_core_fields(records):
    return [
        (record.path.name, record.patient_id, record.label, record.pixel_mm) for record in records
    ]


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace(",", ";").replace("0.2", "0,2").replace("\n", "\r\n"),
        VALID_CSV.replace(",", " , "),
        "\ufeff" + VALID_CSV.replace("patient_id", "Patient ID").replace("B,", "b,"),
        "Density study, 2026\n\n" + VALID_CSV.replace("\n", "\n,,,\n"),
        VALID_CSV.replace("0.2", "０．２").replace("007,", '"007" ,'),
        VALID_CSV.replace("_mm", "_mm,note").replace(
            "B,0.2", 'B,0.2,"one, two\nthree, 4, 5, 6, 7"'
        ),
        "sep=,\n" + VALID_CSV.replace("B,", '"DENSITY B",'),
    ],
)
def test_text_table_variants_give_equal_records(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    expected = [("a.png", "007", "B", 0.2), ("b.png", "010", "A", 0.2)]
    assert get_core_fields(read_labelled_records(tmp_path, "t.csv")) == expected


def test_workbook_title_row_and_cover_sheet_are_ignored(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet()
    for row in (["Study"], [], ["Path", "Patient", "ACR"], ["a.png", "007", 2.0], ["b.png", 10, 1]):
        sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")
    expected = [("a.png", "007", "2", None), ("b.png", "10", "1", None)]
    assert get_core_fields(read_labelled_records(tmp_path, "t.xlsx")) == expected


def test_vertically_merged_cell_applies_to_each_row(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["path", "patient_id", "label"], ["a.png", "x", "C"], ["b.png"]):
        workbook.active.append(row)
    for cells in ("B2:B3", "C2:C3"):
        workbook.active.merge_cells(cells)
    workbook.save(tmp_path / "t.xlsx")
    assert get_core_fields(read_labelled_records(tmp_path, "t.xlsx"))[1] == (
        "b.png",
        "x",
        "C",
        None,
    )


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (VALID_CSV + "a.png,007,C,0.2\n", "row 4.*'C'.*row 2.*'B'"),
        (VALID_CSV.replace("patient_id", "who"), "patient_id.*--patient-column.*who"),
        (VALID_CSV.replace("label", "path"), r"\b2 .*'path'"),
        (VALID_CSV.replace("A,0.2", "A,200"), "row 3.*pixel_mm.*'200'"),
        (VALID_CSV + "c,d.png,011,A,0.2\n", "row 4.*separator"),
        ("", "--path-column"),
        (VALID_CSV.replace("007", '"007'), "row 2.*quote"),
        ('path,label,note\na.png,B,"see\nc.png,A,\nb.png,A,5"\n', "row 2.*quote"),
        (VALID_CSV.replace("007", "1.23457E+11"), "row 2.*'patient_id'"),
        (VALID_CSV + "file,label,woman\nb.png,A,3\n", "row 4.*header"),
        ("file name,patient,label\nx,1,A\n", "'file name'.*--path-column"),
    ],
    ids=[
        "conflicting-labels",
        "no-patient-column",
        "duplicate-column",
        "implausible-pixel-size",
        "extra-cell",
        "empty-file",
        "unclosed-quote",
        "quotes-merge-rows",
        "rounded-id",
        "second-header",
        "wrong-path-column",
    ],
)
def test_invalid_table_raises_data_error(tmp_path, text, pattern):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(DataError, match=pattern):
        read_labelled_records(tmp_path, "t.csv")


@pytest.mark.parametrize(
    ("text", "file", "options", "expected"),
    [
        (
            "study_id,series_id,image_id,laterality,view_position,breast_birads,breast_density\n"
            "s1,x,i1,L,CC,BI-RADS 2,DENSITY C",
            "images/s1/i1.dicom",
            {"patient_column": "study_id"},
            ("s1", "L", "CC", "C"),
        ),
        (
            "site_id,patient_id,image_id,laterality,view,age,cancer,density\n2,10,46,R,MLO,61,0,B",
            "train_images/10/46.dcm",
            {"path_column": "train_images/{patient_id}/{image_id}.dcm"},
            ("10", "R", "MLO", "B"),
        ),
        (
            "patient_id,breast_density,left or right breast,image view,image file path\n"
            "P_00001,3,LEFT,CC,Mass-Training_P_00001_LEFT_CC/1.3.6/1.3.7/000000.dcm",
            "Mass-Training_P_00001_LEFT_CC/07-20-2016-DDSM/full mammogram images/1-1.dcm",
            {},
            ("P_00001", "L", "CC", "3"),
        ),
        (
            "empi_anon,anon_dicom_path,ViewPosition,side,tissueden\n71,cohort_1/71/i.dcm,CC,L,2.0",
            "cohort_1/71/i.dcm",
            {
                "path_column": "anon_dicom_path",
                "patient_column": "empi_anon",
                "label_column": "tissueden",
            },
            ("71", "L", "CC", "2"),
        ),
    ],
    ids=["VinDr-Mammo", "RSNA", "CBIS-DDSM", "EMBED"],
)
def test_public_data_set_columns_are_recognized(tmp_path, text, file, options, expected):
    (tmp_path / "t.csv").write_text(text)
    (record,) = read_labelled_records(tmp_path, "t.csv", [file], **options)
    assert (record.path, record.error) == (tmp_path / file, None)
    assert (record.patient_id, record.laterality, record.view, record.label) == expected


def test_mias_layout_gives_patients_labels_and_pixel_size(tmp_path):
    (tmp_path / "Info.txt").write_text(
        "On mdb films\nmdb001 G CIRC\nmdb001 G MISC\nmdb002 G\nmdb003 F"
    )
    records = read_labelled_records(tmp_path, "", [f"mdb00{n}.pgm" for n in (1, 2, 3)])
    assert [(r.patient_id, r.label, r.layout_mm) for r in records] == [
        ("mias001", "G", 0.2),
        ("mias001", "G", 0.2),
        ("mias002", "F", 0.2),
    ]


@pytest.mark.parametrize("table", ["INbreast.csv", "INbreast.xls"])
def test_inbreast_layout_matches_manifest(data, tmp_path, table):
    rows = read_table(data / "inbreast/manifest.csv")
    shutil.copy(data / "inbreast" / table, tmp_path)
    names = ["AllDICOMs/" + row["path"].split("/")[-1].replace(".png", ".dcm") for row in rows]
    records = {record.path: record for record in read_labelled_records(tmp_path, "", names)}
    actual = [records[tmp_path / name] for name in names]
    assert [(r.label, r.laterality, r.layout_mm) for r in actual] == [
        (row["label"], row["laterality"], 0.07) for row in rows
    ]
    assert (len({r.patient_id for r in actual}), len({r.exam_id for r in actual})) == (108, 117)


def test_precedence_is_manifest_then_dicom_header_then_option(tmp_path):
    for name in "ab":
        write_dicom(tmp_path / name, make_breast_pixels(), PatientID="header")
    write_image(tmp_path / "c.png", make_breast_pixels())
    (tmp_path / "t.csv").write_text("path,patient_id,pixel_mm\na,table,0.7\nb,,\nc.png,,")
    rows = mammotex.segment(tmp_path / "t.csv", pixel_mm=0.9).images
    actual = [(row["patient_id"], row["pixel_mm"]) for row in rows]
    assert actual == [("table", 0.7), ("header", 0.8), ("", 0.9)]


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-le"])
def test_non_utf8_table_requires_encoding_option(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(VALID_CSV.replace("007", "Müller"), encoding)
    with pytest.raises(
        DataError, match=r"t\.csv.*UTF-8.*--encoding windows-1252.*--encoding utf-16"
    ):
        read_labelled_records(tmp_path, "t.csv")
    assert read_labelled_records(tmp_path, "t.csv", encoding=encoding)[0].patient_id == "Müller"


def test_path_resolves_across_unicode_normalization_forms(tmp_path):
    (record,) = collect_from_csv(tmp_path, "path\nü.png", ["u\u0308.png"]).records
    assert record.path.is_file()


def test_only_visible_sheets_with_all_columns_are_read(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.sheet_state = "hidden"
    for row in (["path", "patient_id", "label", "view"], ["old.png", 1, "D", "CC"]):
        workbook.active.append(row)
    for title, rows in {
        "north": (["path", "patient_id", "label"], ["a.png", 1, "A"]),
        "south": (["Label", "Path", "Patient"], ["B", "b.png", 2]),
        "to do": (["file"], ["old.png"]),
    }.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.active = 1
    workbook.save(tmp_path / "t.xlsx")
    records = read_labelled_records(tmp_path, "t.xlsx", ["a.png", "b.png", "old.png"])
    assert get_core_fields(records) == [("a.png", "1", "A", None), ("b.png", "2", "B", None)]
    assert records[1].origin == "row 2 of the sheet 'south'"
    assert "'to do'" in collect_inputs(tmp_path / "t.xlsx", {}).notes[0]


def test_invalid_manifest_in_directory_raises(tmp_path):
    (tmp_path / "manifest.csv").write_text('path,note\na.png,"x\n')
    with pytest.raises(DataError, match=r"manifest\.csv.*row 2"):
        collect_inputs(tmp_path, {})


@pytest.mark.skipif(sys.platform == "win32", reason="os.mkfifo is POSIX-only")
def test_fifo_manifest_raises_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "manifest.csv")
    for source in (tmp_path, tmp_path / "manifest.csv"):
        with pytest.raises(DataError, match=r"manifest\.csv"):
            collect_inputs(source, {})


@pytest.mark.parametrize(
    ("column", "specified", "expected"),
    [("side", None, "L"), ("side", "side", "R"), ("laterality", None, "R")],
)
def test_dicom_header_overrides_only_ambiguous_columns(tmp_path, column, specified, expected):
    text = f"path,{column},StudyID\na.png,R,trial"
    (record,) = collect_from_csv(tmp_path, text, laterality_column=specified).records
    merged = record.merge_header({"laterality": "L", "exam_id": "1.2.3"})
    assert (merged.laterality, merged.exam_id, merged.extras["StudyID"]) == (
        expected,
        "1.2.3",
        "trial",
    )
    assert record.merge_header({}).laterality == "R"


def test_implant_cell_skips_image_unless_false_or_missing(tmp_path):
    cells = ["", "0", "No", "n/a", "yes", "x", "left", "?"]
    records = collect_from_csv(
        tmp_path, "path,implant\n" + "".join(f"a.png,{c}\n" for c in cells)
    ).records
    reason_codes = [record.skip and record.skip.reason_code for record in records]
    assert reason_codes == [None] * 4 + [Reason.IMPLANT] * 4


def test_data_set_subset_omits_missing_files_with_one_note(tmp_path):
    subset = collect_from_csv(tmp_path, "image_id\na\nb\n" + "".join(f"{n}\n" for n in range(1200)))
    assert [record.path.name for record in subset.records] == ["a.png", "b.png"]
    assert len(subset.notes) == 1
    assert re.search("1,200 .* 1,202 ", subset.notes[0])


def test_few_missing_files_each_get_an_error(tmp_path):
    records = collect_from_csv(tmp_path, "path\na.png\nc.png\nd.png").records
    reason_codes = [record.error and record.error.reason_code for record in records]
    assert reason_codes == [None, Reason.MISSING_FILE, Reason.MISSING_FILE]


def test_cbis_ddsm_views_of_a_patient_form_one_exam(tmp_path):
    for view in ("LEFT_CC", "RIGHT_MLO"):
        name = f"Mass-Test_P_00016_{view}"
        write_dicom(
            tmp_path / name,
            make_breast_pixels(seed=len(view)),
            PatientID=name,
            StudyInstanceUID=f"1.{len(view)}",
        )
    (exam,) = mammotex.predict(tmp_path, jobs=1).exams
    assert exam["patient_id"] == "P_00016"


def test_multiple_tables_are_deduplicated_by_image_and_mask(tmp_path):
    first_table = collect_from_csv(tmp_path, VALID_CSV).sources[0]
    (tmp_path / "u.csv").write_text("path,mask,site,woman\na.png,,x,007\na.png,b.png,y,007")
    (tmp_path / "absent.csv").write_text("path\nz.png")
    input_set = collect_inputs([first_table, tmp_path / "u.csv", tmp_path / "absent.csv"], {})
    assert [(record.origin, record.mask) for record in input_set.records] == [
        ("row 2 of t.csv", None),
        ("row 3 of t.csv", None),
        ("row 3 of u.csv", tmp_path / "b.png"),
    ]
    assert input_set.extra_columns == ["site"]
    assert input_set.notes[0].startswith("1 table")
    assert input_set.notes[1].startswith("1 patient id")


def test_dataframe_and_parquet_give_same_records_as_csv(tmp_path):
    text = "path,patient_id,label,age,seen\na.png,17,2,61.5,2021-03-04\nb.png,,,,\n"
    expected = [("a.png", "17", "2", None), ("b.png", "", "", None)]
    assert get_core_fields(collect_from_csv(tmp_path, text).records) == expected
    frame = pandas.read_csv(tmp_path / "t.csv", parse_dates=["seen"])
    frame.to_parquet(tmp_path / "t.parquet")
    sources = (
        frame,
        frame.convert_dtypes(),
        frame.set_index("path"),
        frame.to_dict("records"),
        [frame],
    )
    for source in (*sources, tmp_path / "t.parquet"):
        records = collect_inputs(source, {"images": tmp_path}).records
        assert get_core_fields(records) == expected
        expected_extras = [{"age": "61.5", "seen": "2021-03-04"}, {"age": "", "seen": ""}]
        assert [dict(record.extras) for record in records] == expected_extras


def test_rounded_id_raises_without_showing_the_id(tmp_path):
    frame = pandas.DataFrame({"path": ["a.png"], "patient_id": [123456789012345678.0]})
    with pytest.raises(DataError, match=r"row 0.*'patient_id'") as error_info:
        collect_inputs(frame, {"images": tmp_path})
    assert "23456" not in str(error_info.value)


def test_array_input_raises_usage_error():
    with pytest.raises(UsageError, match=r"ndarray.*mammotex\.analyse"):
        collect_inputs(make_breast_pixels(), {})


def test_a_wide_table_takes_about_its_own_size_in_memory(tmp_path):
    names, cells = (",".join(f"{kind}{n:03}" for n in range(200)) for kind in ("c", "0."))
    text = f"path,{names}\n" + f"a.png,{cells}\n" * 500
    collect_from_csv(tmp_path, text)
    tracemalloc.start()
    input_set = collect_inputs(tmp_path / "t.csv", {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert input_set.records[-1].extras["c199"] == "0.199"
    assert peak < 2 * len(text)


def test_table_longer_than_max_rows_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    with pytest.raises(DataError, match=r"t\.csv.* 1 rows"):
        collect_from_csv(tmp_path, VALID_CSV)


def test_is_personal_column_detects_identifying_names():
    personal = "PatientName, name, Last name, DOB, date_of_birth, MRN, NHS no, reader, empi_anon"
    assert all(
        map(is_personal_column, [*personal.split(", "), "participant", "subject_no", "notes"])
    )
    non_personal = (
        "age, site_id, scanner name, machine, cancer, case status, BMI, patient age, density"
    )
    assert not any(map(is_personal_column, non_personal.split(", ")))
