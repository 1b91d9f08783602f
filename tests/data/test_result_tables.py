"""Result tables as inputs, from this release and from 0.2.0, and the `--exclude` table."""

import pytest

import mammotex
from factories import PIXEL_MM, make_breast_pixels, read_table, write_image, write_table
from mammotex.data.inputs import collect_inputs
from mammotex.data.labels import get_bi_rads_ranks
from mammotex.errors import DataError, UsageError
from mammotex.status import Reason

# Tables as 0.2.0 wrote them, without `reason_code` and `labels_shuffled`. Some columns are omitted.
IMAGES_CSV_0_2 = """\
path,patient_id,view,status,reason,flags,percent_density,label
scans/0.png,7,MLO,skipped,It was excluded on request.,,,B
scans/1.png,8,MLO,ok,,,31.5,B
scans/2.png,8,CC,failed,The file is damaged.,,,B
"""
PREDICTIONS_CSV_0_2 = """\
path,patient_id,repeat,fold,label,predicted,p_A,p_B,unclassified,protocol,learnt_from
scans/0.png,7,0,0,A,A,0.9,0.1,False,{protocol},False
scans/1.png,8,0,1,B,B,0.2,0.8,False,{protocol},False
scans/2.png,8,0,1,B,A,0.6,0.4,False,{protocol},False
"""


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    """A manifest in the working directory, with cells and names that need escaping on output."""
    monkeypatch.chdir(tmp_path)
    rows = [
        {
            "path": write_image(
                tmp_path / f"scans/{index}.png", make_breast_pixels(seed=index)
            ).relative_to(tmp_path),
            "patient_id": patient_id,
            "view": view,
            "pixel_mm": PIXEL_MM,
            "label": "B",
            "status": "case",
            "p_value": "-0.5",
            "@note": "=1+1",
        }
        for index, (patient_id, view) in enumerate([("-7", "MLO"), ("8", "MLO"), ("8", "spot CC")])
    ]
    return write_table(tmp_path / "m.csv", rows).name


def read_record_fields(source, **options):
    return [
        (r.path.resolve(), r.patient_id, get_bi_rads_ranks([r.label]), r.pixel_mm, r.skip)
        for r in collect_inputs(source, options).records
    ]


def read_skip_codes(source, **options):
    return [r.skip and r.skip.reason_code for r in collect_inputs(source, options).records]


def write_csv(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("command", "out", "table"),
    [
        ("predict", "out", "out/images.csv"),
        ("segment", "out", "out/images.csv"),
        ("segment", "out", "out/exams.csv"),
        ("predict", "out", "out/women.csv"),
        ("validate", "out", "out/inputs.csv"),
        ("validate", "out", "out/predictions.csv"),
        ("extract", "f.csv", "f.csv"),
        ("extract", "f.parquet", "f.parquet"),
    ],
)
def test_result_table_gives_same_records_as_manifest(
    manifest, tmp_path, monkeypatch, command, out, table
):
    expected = read_record_fields(manifest)
    getattr(mammotex, command)(manifest, out=out, jobs=1)
    monkeypatch.chdir(tmp_path / "scans")
    assert read_record_fields(tmp_path / table) == expected
    extras = dict(collect_inputs(tmp_path / table, {}).records[0].extras)
    extras.pop("scanner", None)
    assert extras == {"manifest_status": "case", "p_value": "-0.5", "@note": "=1+1"}


def test_result_table_masks_resolve_against_table_directory(manifest, tmp_path):
    mammotex.segment(manifest, "out", jobs=1)
    write_image(tmp_path / "scans/masks/000001.png", make_breast_pixels())
    record = collect_inputs("out/images.csv", {"images": "scans"}).records[0]
    assert record.mask.resolve() == tmp_path / "out/masks/000001.png"


def test_label_in_patient_table_applies_to_each_image(manifest, tmp_path):
    mammotex.segment(manifest, "out", jobs=1)
    patients = read_table(tmp_path / "out/women.csv")
    edited = write_table(tmp_path / "out/edited.csv", [patients[1] | {"label": "D"}])
    assert [fields[1:3] for fields in read_record_fields(edited)] == [("8", {3})] * 2


def test_output_inside_image_directory_raises(manifest):
    with pytest.raises(UsageError, match=r"scans[/\\]out.* scans\b"):
        mammotex.segment(manifest, "scans/out")


def test_exclude_matches_by_key_path_or_patient(manifest, tmp_path):
    def get_excluded_flags(text):
        codes = read_skip_codes(manifest, exclude=write_csv(tmp_path / "exclude.csv", text))
        return [code == Reason.EXCLUDED for code in codes]

    key = collect_inputs(manifest, {}).records[1].key
    for text in (f"key,row\n{key},2", "path\nscans/1.png", "file\n1.png", "image_id\n1"):
        assert get_excluded_flags(text) == [False, True, False]
    assert get_excluded_flags("patient_id\n8") == [False, True, True]
    assert get_excluded_flags("key,row\n") == [False] * 3
    with pytest.raises(DataError, match=r"exclude\.csv"):
        get_excluded_flags("key\nk0123")


def test_result_table_keeps_exclusion_regardless_of_reason_text(manifest, tmp_path):
    write_csv(tmp_path / "exclude.csv", "path\nscans/0.png")
    mammotex.segment(manifest, "out", exclude="exclude.csv", jobs=1)
    expected = [Reason.EXCLUDED, None, Reason.SPOT_VIEW]
    assert read_skip_codes("out/images.csv") == expected
    rows = read_table(tmp_path / "out/images.csv")
    rows[0]["reason"], rows[1]["reason"] = "Motion blur.", "It was excluded on request."
    assert read_skip_codes(write_table(tmp_path / "out/edited.csv", rows)) == expected


def test_0_2_table_keeps_exclusions(manifest, tmp_path):
    table = write_csv(tmp_path / "old.csv", IMAGES_CSV_0_2)
    assert read_skip_codes(table) == [Reason.EXCLUDED, None, None]


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("10-fold", ["A", "B", "B"]),
        ("10-fold (shuffled labels)", [""] * 3),
        ("10-fold (optimistic) (shuffled labels)", [""] * 3),
    ],
)
def test_0_2_table_drops_only_shuffled_labels(manifest, tmp_path, protocol, expected):
    table = write_csv(tmp_path / "old.csv", PREDICTIONS_CSV_0_2.format(protocol=protocol))
    assert [record.label for record in collect_inputs(table, {}).records] == expected


@pytest.mark.parametrize(
    ("text", "expected_skip_codes"),
    [
        (IMAGES_CSV_0_2, [Reason.EXCLUDED, None, None]),
        (PREDICTIONS_CSV_0_2.format(protocol="10-fold"), [None] * 3),
    ],
    ids=["images", "predictions"],
)
def test_0_2_table_renames_user_reason_code_column(manifest, tmp_path, text, expected_skip_codes):
    user_codes = ["R1", "R2", "R3"]
    rows = read_table(write_csv(tmp_path / "old.csv", text))
    rows = [row | {"reason_code": code} for row, code in zip(rows, user_codes, strict=True)]
    table = write_table(tmp_path / "old.csv", rows)
    assert read_skip_codes(table) == expected_skip_codes
    images = mammotex.segment(table, pixel_mm=PIXEL_MM, jobs=1).images
    assert [row.get("manifest_reason_code") for row in images] == user_codes
    assert [row["reason_code"] or None for row in images] == expected_skip_codes
