"""The masks, areas and flags that `segment` reports."""

import numpy as np
import pytest
from PIL import Image

import mammotex
from factories import (
    PIXEL_MM,
    make_breast_pixels,
    read_table,
    write_dicom,
    write_image,
    write_table,
)
from mammotex.imaging.masks import BACKGROUND, DENSE, FAT, PECTORAL
from mammotex.status import Reason


def segment_file(path, **options):
    """Return the image's row of images.csv, and the label map that `segment` writes."""
    output_directory = path.parent / "out"
    mammotex.segment(path, output_directory, **options)
    (row,) = read_table(output_directory / "images.csv")
    return row, np.asarray(Image.open(output_directory / row["mask"]))


def test_mask_is_on_file_grid_and_matches_areas(tmp_path):
    pixels = np.pad(make_breast_pixels(), ((5, 30), (20, 0)))[:, ::-1]
    row, label_map = segment_file(write_image(tmp_path / "a.png", pixels), pixel_mm=PIXEL_MM)
    assert label_map.shape == pixels.shape
    assert np.mean((label_map > 0) == (pixels > 0)) > 0.98
    assert label_map[20, -30] == PECTORAL
    fat_cm2, dense_cm2 = (np.sum(label_map == label) * PIXEL_MM**2 / 100 for label in (FAT, DENSE))
    assert float(row["breast_cm2"]) == pytest.approx(fat_cm2 + dense_cm2, rel=0.01)
    assert float(row["dense_cm2"]) == pytest.approx(dense_cm2, rel=0.03)


def test_missing_pixel_size_gives_class_without_areas(tmp_path):
    path = write_image(tmp_path / "a.png", make_breast_pixels())
    row, _ = segment_file(path)
    assert (row["status"], row["breast_cm2"], row["dense_cm2"]) == ("ok", "", "")
    assert 0 < float(row["percent_density"]) < 100
    assert mammotex.predict(path).images[0]["predicted"]


@pytest.mark.parametrize(
    "recipe", ["li2022", {"features": [{"region": "inner", "descriptors": ["density"]}]}]
)
def test_recipe_in_millimetres_requires_pixel_size(tmp_path, recipe):
    (row,) = mammotex.extract(write_image(tmp_path / "a.png", make_breast_pixels()), recipe).images
    assert (row["status"], row["reason_code"]) == ("failed", Reason.NO_PIXEL_SIZE)
    assert "--pixel-mm" in row["reason"]


@pytest.mark.parametrize("factor", [0.2, 2.4])
def test_implausible_pixel_size_gives_class_without_areas(factor):
    expected = mammotex.analyse(make_breast_pixels(), pixel_mm=PIXEL_MM)
    actual = mammotex.analyse(make_breast_pixels(), pixel_mm=PIXEL_MM * factor)
    assert 100 < expected.breast_cm2 < 160
    assert (actual.status, actual.predicted, actual.breast_cm2) == ("ok", expected.predicted, None)
    assert actual.reason_code == Reason.IMPLAUSIBLE_PIXEL_SIZE
    assert "pixel-size-implausible" in actual.flags


@pytest.mark.parametrize("view", ["CC", ...])
def test_cc_view_has_no_pectoral_label(tmp_path, view):
    path = write_dicom(tmp_path / "a", make_breast_pixels(view="CC"), ViewPosition=view)
    _, label_map = segment_file(path)
    assert set(np.unique(label_map)) == {BACKGROUND, FAT, DENSE}


def test_film_label_and_bright_edge_are_background(tmp_path):
    pixels = make_breast_pixels().copy()
    pixels[15:35, 125:165] = pixels[:, -3:] = 250
    _, label_map = segment_file(write_image(tmp_path / "a.png", pixels))
    assert not label_map[pixels == 250].any()


def test_mlo_view_without_muscle_is_flagged(tmp_path):
    path = write_dicom(tmp_path / "a", make_breast_pixels(0.05, view="CC"), ViewPosition="MLO")
    assert mammotex.segment(path).images[0]["flags"] == "no-muscle"


def test_percent_density_increases_with_dense_fraction(tmp_path):
    paths = [
        write_image(tmp_path / f"{fraction}.png", make_breast_pixels(fraction))
        for fraction in (0.05, 0.2, 0.9)
    ]
    assert (np.diff([row["percent_density"] for row in mammotex.segment(paths).images]) > 10).all()


def test_breast_without_reference_fat_is_dense(data):
    films = [data / f"mias/mdb{number:03}.png" for number in (54, 179, 254, 318)]
    assert min(row["percent_density"] for row in mammotex.segment(films).images) > 50


def test_supplied_masks_determine_areas_and_invalid_masks_fail(tmp_path):
    binary_mask = np.zeros_like(make_breast_pixels())
    binary_mask[100:150, 10:60] = 255
    label_map = binary_mask // 255
    label_map[100:110, 10:60] = DENSE
    masks = {
        "binary": binary_mask,
        "labelled": label_map,
        "empty": binary_mask * 0,
        "small": binary_mask[::2],
    }
    rows = []
    for name, mask in masks.items():
        write_image(tmp_path / f"{name}.png", make_breast_pixels())
        write_image(tmp_path / f"{name}-mask.png", mask)
        rows.append({"path": f"{name}.png", "mask": f"{name}-mask.png", "pixel_mm": PIXEL_MM})
    rows.append(rows[0] | {"mask": "missing.png"})
    manifest = write_table(tmp_path / "manifest.csv", rows)
    binary, labelled, empty, small, missing = mammotex.segment(manifest).images
    assert binary["breast_cm2"] == 16
    assert (labelled["dense_cm2"], labelled["percent_density"]) == (3.2, 20)
    for row, value in ((empty, "empty-mask.png"), (small, "175×125"), (missing, "missing.png")):
        assert (row["status"], row["reason_code"]) == ("failed", Reason.INVALID_MASK)
        assert value in row["reason"]
