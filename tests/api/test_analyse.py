"""`analyse` returns the same values for an image in memory as `predict` does for a file."""

import pickle

import numpy as np
import pydicom
import pytest

import mammotex
from factories import PIXEL_MM, make_breast_pixels, scale_to_bit_depth, write_dicom, write_image
from mammotex.api.analyse import _get_model
from mammotex.errors import ModelError, Unsuitable


def test_analyse_matches_predict_for_every_input_type(tmp_path, model, cache_directory):
    pixels = make_breast_pixels()
    path = write_dicom(tmp_path / "a", pixels, ViewPosition=...)
    images = path, str(path), pydicom.dcmread(path), mammotex.read_mammogram(path), pixels
    findings = [mammotex.analyse(image, model, PIXEL_MM) for image in images]
    assert not any(cache_directory.iterdir())
    (row,) = mammotex.predict(path, model, jobs=1).images
    for finding in findings:
        assert finding.to_dict().items() <= row.items()
        assert (finding.status, finding.predicted) == ("ok", "B")
        assert list(finding.probabilities.values()) == [row[f"p_{name}"] for name in "ABC"]
        assert np.array_equal(finding.labels, findings[0].labels)
    counts = np.bincount(findings[0].labels.ravel())
    assert 100 * counts[2] / counts[1:3].sum() == pytest.approx(row["percent_density"], abs=1)


@pytest.mark.parametrize(
    ("view", "quarter_turns", "orientation"),
    [
        ("MLO", 0, ["A", "FR"]),
        ("MLO", 2, ["P", "HL"]),
        ("MLO", 1, ["FR", "P"]),
        ("MLO", 3, ["HL", "A"]),
        ("CC", 0, ["A", "R"]),
        ("CC", 2, ["P", "L"]),
        ("CC", 1, ["R", "P"]),
    ],
)
def test_rotated_dicom_gives_same_values_and_rotated_label_map(
    tmp_path, model, view, quarter_turns, orientation
):
    pixels, spacing = make_breast_pixels(view=view), [0.8, 0.7]
    tags = {"ViewPosition": view, "ImageLaterality": "L", "ImagerPixelSpacing": spacing}
    expected = mammotex.analyse(write_dicom(tmp_path / "a", pixels, **tags), model)
    rotated_spacing = spacing[::-1] if quarter_turns % 2 else spacing
    tags |= {"PatientOrientation": orientation, "ImagerPixelSpacing": rotated_spacing}
    path = write_dicom(tmp_path / "b", np.rot90(pixels, quarter_turns), **tags)
    mammogram = mammotex.read_mammogram(path)
    assert (mammogram.quarter_turns + quarter_turns) % 4 == 0
    for image in (path, mammogram):
        actual = mammotex.analyse(image, model)
        assert actual.to_dict() == pytest.approx(expected.to_dict(), abs=1e-4)
        assert np.array_equal(actual.labels, np.rot90(expected.labels, quarter_turns))


@pytest.mark.parametrize(
    ("image", "status", "reason_code", "keyword"),
    [
        (np.zeros((300, 200)), "skipped", "blank", "blank"),
        (np.full((300, 200), np.nan), "failed", "invalid-pixels", "NaN"),
        (np.ones((9, 300, 200)), "failed", "invalid-pixels", "2-D"),
        ("missing.png", "failed", "missing-file", "No such file"),
    ],
)
def test_unusable_image_gets_status_and_reason(model, image, status, reason_code, keyword):
    finding = mammotex.analyse(image, model)
    assert (finding.status, finding.reason_code) == (status, reason_code)
    assert (finding.predicted, finding.probabilities) == ("", {})
    assert finding.percent_density is finding.labels is None
    assert keyword in finding.reason
    assert keyword in finding._repr_html_()
    assert keyword in finding.plot().axes[0].texts[0].get_text().replace("\n", " ")


def test_header_triage_applies_to_pydicom_dataset(tmp_path, model):
    path = write_dicom(tmp_path / "a", make_breast_pixels(), BreastImplantPresent="YES")
    assert mammotex.analyse(pydicom.dcmread(path), model).reason_code == "implant"


def test_unpickled_finding_renders_as_text_html_frame_and_figure(model):
    pixels = scale_to_bit_depth(make_breast_pixels(), 12)
    finding = pickle.loads(pickle.dumps(mammotex.analyse(pixels, model, PIXEL_MM)))
    assert repr(finding) == f"<Finding: class B, {finding.percent_density:.1f}% dense>"
    assert finding._repr_html_().count("data:image/jpeg") == 2
    assert finding.to_frame().loc[0, "p_B"] == finding.probabilities["B"]
    bars = finding.plot().axes[-1].patches
    assert [bar.get_height() for bar in bars] == list(finding.probabilities.values())


def test_model_is_reloaded_only_if_file_changes(tmp_path, model):
    path = tmp_path / "copy.mtx"
    path.write_bytes(model.read_bytes())
    assert _get_model(path) is _get_model(str(path))
    path.write_bytes(b"no model")
    with pytest.raises(ModelError, match=r"copy\.mtx"):
        mammotex.analyse(make_breast_pixels(), path)


def test_features_transformer_accepts_same_input_types(tmp_path):
    pixels = make_breast_pixels()
    path = write_image(tmp_path / "a.png", pixels)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "b", pixels, ViewPosition=...))
    images = [pixels, path, dataset, mammotex.read_mammogram(path)]
    rows = mammotex.Features(pixel_mm=PIXEL_MM, n_jobs=1).transform(images)
    assert (rows == rows[0]).all()
    with pytest.raises(Unsuitable, match="Image 1") as caught:
        mammotex.Features(pixel_mm=PIXEL_MM).transform([pixels, pixels * 0])
    assert caught.value.reason_code == "blank"
