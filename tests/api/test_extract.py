"""The tables of `extract`."""

import numpy as np
import pandas
import pytest

import mammotex
from factories import write_image, write_table
from mammotex.errors import UsageError

BLOCK = {"pixel_mm": 1.0, "descriptors": ["first-order", "glcm"]}
RECIPE = {"features": [BLOCK, BLOCK | {"lattice_mm": 12.0}]}


@pytest.fixture
def manifest(tmp_path):
    """Lists a mirrored image with a bright square at x=170, y=150, and a missing file."""
    pixels = np.pad(
        mammotex.phantom(0.1, view="CC", pixel_mm=0.8).pixels[:, ::-1], ((20, 0), (40, 0))
    )
    pixels[135:165, 155:185] += 60
    write_image(tmp_path / "in/a.png", pixels.clip(0, 255).astype(np.uint8))
    rows = [{"path": name, "pixel_mm": 0.8, "age": 61} for name in ("a.png", "missing.png")]
    return write_table(tmp_path / "in/manifest.csv", rows)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_table_keeps_manifest_columns_and_is_valid_input(manifest, tmp_path, suffix):
    first = mammotex.extract(manifest, RECIPE, out := tmp_path / f"f.{suffix}", jobs=1)
    second = mammotex.extract(out, RECIPE, jobs=1)
    assert first.images[0]["age"] == "61"
    assert second.images[0] == first.images[0]
    np.testing.assert_array_equal(second.features, first.features)
    assert np.isnan(first.features[1]).all()


def test_edited_table_is_not_overwritten(manifest, tmp_path):
    for _ in range(2):
        mammotex.extract(manifest, RECIPE, out := tmp_path / "f.csv", jobs=1)
    out.write_bytes(edited := out.read_bytes().replace(b",61,", b",62,"))
    with pytest.raises(UsageError, match=r"f\.csv"):
        mammotex.extract(manifest, RECIPE, out, jobs=1)
    assert out.read_bytes() == edited


def test_windows_have_file_coordinates_and_average_to_summary(manifest, tmp_path):
    summary = mammotex.extract(manifest, RECIPE, jobs=1).to_frame().iloc[0]
    result = mammotex.extract(manifest, RECIPE, tmp_path / "w.csv", windows=True, jobs=1)
    table = pandas.read_csv(tmp_path / "w.csv")
    assert table["status"].tolist() == ["ok"] * (len(table) - 1) + ["failed"]
    assert len(result.names) == 18 + 25 and set(table["age"]) == {61}
    for name in result.names:
        assert table[name].mean() == pytest.approx(summary[f"{name}:mean"])
    brightest = table.loc[table["1:1mm:breast:lattice(12mm):first-order:mean"].idxmax()]
    assert brightest[["window_x", "window_y"]].tolist() == pytest.approx([170, 150], abs=10)


def test_different_lattices_get_separate_rows(manifest):
    recipe = {"features": [BLOCK | {"lattice_mm": side} for side in (12.0, 20.0)]}
    frame = mammotex.extract(manifest, recipe, windows=True, jobs=1).to_frame()
    has_value = frame["0:1mm:breast:lattice(12mm):glcm:contrast"].notna()
    assert has_value.equals(frame["window_mm"] == 12)
    assert (frame["window_mm"] == 20).any()


def test_windows_option_requires_lattice(manifest):
    with pytest.raises(UsageError, match="lattice_mm"):
        mammotex.extract(manifest, {"features": [BLOCK]}, windows=True)
