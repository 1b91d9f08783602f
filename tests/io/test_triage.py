"""Images that are skipped because of their DICOM header or manifest row, or as duplicates."""

import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

import mammotex
from factories import make_breast_pixels, make_dataset, write_dicom, write_image
from mammotex.errors import Unsuitable, convert_error_to_status
from mammotex.io.dicom.triage import check_header, classify_special_view
from mammotex.status import OK, Reason


def make_view_modifier_tags(code, meaning):
    modifier = make_dataset(CodeValue=code, CodeMeaning=meaning)
    view = make_dataset(CodeValue="R-10226", ViewModifierCodeSequence=[modifier])
    return {"ViewCodeSequence": [view]}


def get_header_status(tags):
    try:
        check_header(make_dataset(**{"Modality": "MG"} | tags))
    except Unsuitable as error:
        return convert_error_to_status(error)
    return OK


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"Modality": "CT"}, Reason.NOT_A_MAMMOGRAM),
        ({"Modality": "DX", "BodyPartExamined": "CHEST"}, Reason.NOT_A_MAMMOGRAM),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage}, Reason.TOMOSYNTHESIS),
        (
            {"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]},
            Reason.SYNTHETIC_2D,
        ),
        ({"NumberOfFrames": 40}, Reason.MULTI_FRAME),
        ({"PresentationIntentType": "FOR PROCESSING"}, Reason.FOR_PROCESSING),
        (
            {"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing},
            Reason.FOR_PROCESSING,
        ),
        ({"ImageType": ["DERIVED", "PRIMARY", "STEREO_SCOUT"]}, Reason.BIOPSY),
        (make_view_modifier_tags("R-102D7", "Kompression"), Reason.SPOT_VIEW),
        (make_view_modifier_tags("399163009", "Agrandissement"), Reason.MAGNIFIED_VIEW),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, Reason.MAGNIFIED_VIEW),
        ({"BreastImplantPresent": "YES"}, Reason.IMPLANT),
        (make_view_modifier_tags("R-102D5", "Implant Displaced"), Reason.IMPLANT),
    ],
)
def test_predict_skips_unsuitable_header(tmp_path, model, tags, expected):
    path = write_dicom(tmp_path / "a", make_breast_pixels(), **tags)
    (row,) = mammotex.predict(path, model).images
    assert (row["status"], row["predicted"], row["percent_density"]) == ("skipped", "", None)
    assert row["reason_code"] == expected


def test_non_mammogram_status_names_modality():
    assert "CT" in get_header_status({"Modality": "CT"}).message


@pytest.mark.parametrize(
    "tags",
    [
        {"Modality": "RG", "SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"Modality": "OT", "SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"Modality": "CR", "BodyPartExamined": "BREAST"},
        {"BreastImplantPresent": "NO", "EstimatedRadiographicMagnificationFactor": 1.07},
        {"StudyDescription": "Screening with tomo", "ViewPosition": None},
    ],
)
def test_segment_accepts_suitable_header(tmp_path, tags):
    path = write_dicom(tmp_path / "a", make_breast_pixels(), **tags)
    assert mammotex.segment(path).counts["ok"] == 1


@pytest.mark.parametrize("code", codes.cid4015.concepts.values(), ids=lambda code: code.meaning)
def test_view_modifier_is_skipped_by_code_or_by_meaning(code):
    by_code = get_header_status(make_view_modifier_tags(code.value, ""))
    by_meaning = get_header_status(make_view_modifier_tags("", code.meaning))
    assert by_code == by_meaning == classify_special_view(code.meaning)
    assert by_code.name == "skipped"


def test_classify_special_view_recognizes_abbreviations():
    special = "AT,RAT,L AT,AX,CV,TAN,RL,RM,LCCRL,CC RM,RI,RS,NP,MLONP,IMF,AC,ID,LCCID,LMCC,RSMLO"
    standard = "CC,MLO,LCC,RMLO,L-MLO,ML,RML,LML,LM,RLM,LMO,XCCL,RXCCL,FB,SIO,LAT,cranio-caudal"
    assert [name for name in special.split(",") if not classify_special_view(name)] == []
    assert [name for name in standard.split(",") if classify_special_view(name)] == []


SYNTHETIC_SERIES = (
    "L MLO C-View",
    "R CC Intelligent 2D",
    "S-View",
    "V-Preview_RCC",
    "LCC INSIGHT 2D",
)
BREAST_REGION = [make_dataset(CodeValue="T-04000", CodingSchemeDesignator="SRT")]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        *(({"SeriesDescription": name}, Reason.SYNTHETIC_2D) for name in SYNTHETIC_SERIES),
        ({"VolumetricProperties": "VOLUME"}, Reason.TOMOSYNTHESIS),
        ({"SliceThickness": 1, "SliceLocation": 23}, Reason.TOMOSYNTHESIS),
        ({"SOPClassUID": uid.CTImageStorage}, Reason.TOMOSYNTHESIS),
        ({"PaddleDescription": "7.5CM SPTMAG"}, Reason.SPOT_VIEW),
        ({"SeriesDescription": "L CC Spot"}, Reason.SPOT_VIEW),
        ({"DistanceSourceToDetector": 660, "DistanceSourceToPatient": 367}, Reason.MAGNIFIED_VIEW),
        (
            {"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST", "ADDITION"]},
            Reason.CONTRAST_ENHANCED,
        ),
        ({"ContrastBolusAgent": "Iohexol"}, Reason.CONTRAST_ENHANCED),
        ({"QualityControlImage": "YES"}, Reason.QUALITY_CONTROL),
        ({"ProtocolName": "STEREO"}, Reason.BIOPSY),
        ({"Modality": "CR"}, Reason.NOT_A_MAMMOGRAM),
    ],
)
def test_check_header_sets_reason_code(tags, expected):
    assert get_header_status(tags).reason_code == expected


@pytest.mark.parametrize(
    "tags",
    [
        {"Modality": "CR", "AnatomicRegionSequence": BREAST_REGION},
        {"SeriesDescription": "L CC Tomo combo", "ProtocolName": "Tomo with C-View"},
        {"SeriesDescription": "R CC VIEW", "StudyDescription": "Spot and magnification"},
        {"PaddleDescription": "24X29 FAST IMAGING", "QualityControlImage": "NO"},
        {"DistanceSourceToDetector": 700, "DistanceSourceToPatient": 620},
        {"DistanceSourceToDetector": 700, "DistanceSourceToPatient": 0},
    ],
)
def test_check_header_accepts_standard_view(tags):
    assert get_header_status(tags) == OK


def test_manifest_view_and_implant_columns_skip_images(tmp_path):
    write_image(tmp_path / "a.png", make_breast_pixels())
    lines = "path,view,implant", "a.png,MLO,0", "a.png,Spot CC,", "a.png,RMLOID,", "a.png,CC,1"
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    rows = mammotex.segment(tmp_path / "manifest.csv").images
    assert [row["status"] for row in rows] == ["ok", "skipped", "skipped", "skipped"]
    expected = ["", Reason.SPOT_VIEW, Reason.IMPLANT, Reason.IMPLANT]
    assert [row["reason_code"] for row in rows] == expected


def test_duplicate_requires_equal_pixels_and_shared_instance_or_patient(tmp_path, model):
    write_dicom(tmp_path / "1", make_breast_pixels(), PatientID="x", SOPInstanceUID="1.9")
    write_dicom(tmp_path / "2", make_breast_pixels(), SOPInstanceUID="1.9")
    write_dicom(tmp_path / "3", make_breast_pixels(), uid.RLELossless, PatientID="x")
    write_dicom(tmp_path / "4", make_breast_pixels(), PatientID="y")
    write_dicom(tmp_path / "5", make_breast_pixels())
    write_dicom(tmp_path / "6", make_breast_pixels(seed=1), PatientID="x", SOPInstanceUID="1.9")
    rows = mammotex.predict(tmp_path, model).images
    assert [row["status"] for row in rows] == ["ok", "skipped", "skipped", "ok", "ok", "ok"]
    for row in rows[1:3]:
        assert row["reason_code"] == Reason.DUPLICATE and "row 1" in row["reason"]
    for index in (0, 3, 4):
        assert "same-pixels" in rows[index]["flags"] and rows[index]["predicted"]


@pytest.mark.parametrize(
    ("prefix", "status", "reason_code"),
    [
        ("ge_essential", "ok", ""),
        ("siemens", "skipped", Reason.BIOPSY),
        ("hologic", "skipped", Reason.MULTI_FRAME),
        ("ge_ds_1_raw", "skipped", Reason.FOR_PROCESSING),
        ("ge_ds_1_presentation", "skipped", Reason.BIOPSY),
        ("wg04", "ok", ""),
        ("rsna", "ok", ""),
        ("mg_spacing", "skipped", Reason.MAGNIFIED_VIEW),
        ("pattern_voiseq", "skipped", Reason.NOT_A_BREAST),
    ],
)
def test_real_dicom_files_get_expected_status(data, prefix, status, reason_code):
    for row in mammotex.predict(sorted((data / "dicom").glob(f"{prefix}*"))).images:
        assert (row["status"], row["reason_code"]) == (status, reason_code)
        assert bool(row["predicted"]) == (status == "ok")
