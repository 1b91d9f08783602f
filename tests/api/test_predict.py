"""The tables of `predict` and `segment`."""

import html
from pathlib import Path

import pytest

import mammotex
from factories import PIXEL_MM, make_breast_pixels, read_table, write_image, write_table
from mammotex.errors import UsageError
from mammotex.report.pages import _GENERIC_MESSAGES

MEASUREMENT_COLUMNS = ("breast_cm2", "dense_cm2", "percent_density", "percent_density_left")


@pytest.fixture(autouse=True)
def manifest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = [make_breast_pixels(0.2 + 0.2 * seed, seed) for seed in range(4)]
    rows = [
        {
            "path": write_image(Path(f"in/{index}.png"), pixels),
            "patient_id": f"p{index // 2}",
            "laterality": "LR"[index % 2],
            "pixel_mm": PIXEL_MM,
            "label": "BC"[index // 2],
            "status": "<b>case</b>",
            "patient_name": "Quillfeather",
            "score": "-1.5",
        }
        for index, pixels in enumerate(images)
    ]
    write_table(tmp_path / "m.csv", rows)


@pytest.mark.parametrize("command", [mammotex.predict, mammotex.segment])
def test_every_table_keeps_manifest_columns(command):
    command("m.csv", out="out", jobs=1)
    for name, row_count in (("images", 4), ("exams", 2), ("women", 2)):
        rows = read_table(Path(f"out/{name}.csv"))
        cells = [rows[-1][column] for column in ("label", "manifest_status", "score")]
        assert (len(rows), cells) == (row_count, ["C", "<b>case</b>", "-1.5"])
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "Quillfeather" not in page and "0.png" not in page


def test_exam_measurements_are_independent_of_model(model):
    results = mammotex.segment("m.csv"), mammotex.predict("m.csv"), mammotex.predict("m.csv", model)
    expected, *actual = (
        [[exam[name] for name in MEASUREMENT_COLUMNS] for exam in result.exams]
        for result in results
    )
    assert actual == [expected, expected]


def test_moved_result_table_is_valid_input_from_another_directory(tmp_path, monkeypatch):
    first = mammotex.segment("m.csv", "seg")
    assert read_table(Path("seg/images.csv"))[0]["mask"] == "masks/000001.png"
    Path("seg").rename("moved")
    monkeypatch.chdir("in")
    second = mammotex.predict("../moved/images.csv", out="../out", images=".")
    third = mammotex.segment("../out/images.csv")
    assert [r.images[0]["mask_source"] for r in (first, second)] == ["estimated", "supplied"]
    assert third.images[1]["mask"] == str(tmp_path / "moved/masks/000002.png")
    assert list(third.images[0]) == list(first.images[0])
    for before, after in zip(first.images, third.images, strict=True):
        assert after["percent_density"] == pytest.approx(before["percent_density"], abs=1)


def test_dense_tissue_option_changes_measurements_but_not_classes():
    class AllDense:
        def find(self, mammogram, masks):
            return masks.breast

    plugin_name = mammotex.register(dense_tissue={"all-dense": AllDense})
    try:
        custom_row = mammotex.predict("m.csv", dense_tissue="all-dense").images[0]
    finally:
        mammotex.unregister(plugin_name)
    assert custom_row["percent_density"] == 100
    default_row = mammotex.predict("m.csv").images[0]
    assert all(
        custom_row[name] == default_row[name]
        for name in default_row
        if name.startswith(("p_", "pred"))
    )


def test_result_converts_to_frame_and_html():
    result = mammotex.segment("m.csv")
    assert result.to_frame("women")["patient_id"].tolist() == ["p0", "p1"]
    assert result.to_frame()["percent_density"].dtype == float
    assert result.to_frame("exams")["score"].tolist() == [-1.5, -1.5]
    frame = mammotex.Result([{"site": "007", "age": "NA"}, {"site": "8", "age": "50"}]).to_frame()
    assert (frame["site"][0], frame["age"].mean()) == ("007", 50)
    markup = result._repr_html_()
    assert "<code>.women</code>: 2 rows" in markup and "&lt;b&gt;case" in markup
    with pytest.raises(UsageError, match="'exams'"):
        result.to_frame("exam")


def test_report_omits_file_name_from_reason():
    mask = write_image(Path("masks/Ada Quillfeather/left side.png"), make_breast_pixels()[:9])
    (row,) = mammotex.segment([{"path": "in/0.png", "mask": mask}], "out").images
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert row["reason_code"] == "invalid-mask" and "left side.png" in row["reason"]
    assert _GENERIC_MESSAGES["invalid-mask"] in html.unescape(page)
    assert "Quillfeather" not in page and "left side" not in page
