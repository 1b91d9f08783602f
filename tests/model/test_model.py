"""Saving, loading and verifying models, and predicting with them."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import mammotex
from factories import PIXEL_MM, make_breast_pixels, read_table, write_image
from mammotex.errors import ModelError, UsageError
from mammotex.model.migrations import FORMAT
from mammotex.model.model import BUILT_IN_MODEL


def copy_with_edited_member(source_path, target_path, member_name, edit):
    with (
        zipfile.ZipFile(source_path) as source,
        zipfile.ZipFile(target_path, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, edit(content) if name == member_name else content)
    return target_path


def make_json_edit(**changes):
    return lambda content: json.dumps(json.loads(content) | changes)


def make_array_edit(values):
    np.save(buffer := io.BytesIO(), values)
    return lambda _: buffer.getvalue()


@pytest.mark.parametrize("recipe", ["default", "li2022:riu2-lqp"])
def test_saved_model_gives_equal_probabilities_in_new_process(cohort, tmp_path, recipe):
    trained = mammotex.train(cohort, recipe, tmp_path / "model.mtx", folds=0)
    command = ["predict", cohort, "--model", "model.mtx", "--out", "out", "--no-cache"]
    subprocess.run([sys.executable, "-m", "mammotex", *command], cwd=tmp_path, check=True)
    expected = [row["p_B"] for row in mammotex.predict(cohort, trained).images]
    assert [float(row["p_B"]) for row in read_table(tmp_path / "out/images.csv")] == expected


def test_model_file_is_reproducible_and_has_no_paths_or_patient_ids(cohort, model, tmp_path):
    mammotex.train(cohort, out=tmp_path / "retrained.mtx", folds=0)
    assert (tmp_path / "retrained.mtx").read_bytes() == model.read_bytes()
    with zipfile.ZipFile(model) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(text in content for text in (b".png", b'"014"', cohort.parent.name.encode()))


@pytest.mark.parametrize(
    ("member_name", "edit", "expected_cause"),
    [
        ("model.json", make_json_edit(format=FORMAT + 1), rf"format\D+{FORMAT + 1}\D+{FORMAT}"),
        ("model.json", make_json_edit(probe=[1, 0, 0]), "probabilities"),
        ("model.json", make_json_edit(probe_masks=[[0.5] * 8] * 3), "masks"),
        ("model.json", make_json_edit(format=0), "damaged"),
        ("model.json", make_json_edit(classes=["A"]), "damaged"),
        ("model.json", lambda content: content.replace(b'"radius": 1', b'"radius": 3'), "features"),
        ("model.json", lambda content: content[:50], "damaged"),
        ("model.json", lambda content: content + b" " * 2**23, "MiB"),
        ("decision.weights.npy", make_array_edit(np.zeros(3)), "damaged"),
        ("decision.weights.npy", make_array_edit(np.array([print], object)), "damaged"),
        ("range.limit.npy", make_array_edit(np.nan), "damaged"),
    ],
)
def test_load_model_rejects_edited_file(model, tmp_path, member_name, edit, expected_cause):
    path = copy_with_edited_member(model, tmp_path / "edited.mtx", member_name, edit)
    with pytest.raises(ModelError, match=rf"edited\.mtx.*{expected_cause}"):
        mammotex.load_model(path)


def test_load_model_rejects_truncated_or_missing_file(model, tmp_path):
    (tmp_path / "truncated.mtx").write_bytes(model.read_bytes()[:-200])
    for name in ("truncated.mtx", "absent.mtx"):
        with pytest.raises(ModelError, match=name):
            mammotex.load_model(tmp_path / name)


def test_model_keeps_plugin_default_from_training(cohort, tmp_path):
    def register_descriptor(default_percent):
        class Level:
            def __init__(self, percent=default_percent):
                self.percent = percent

            def describe(self, region):
                return {"level": np.percentile(region.image[region.mask], self.percent)}

        return mammotex.register(descriptors={"level": Level})

    recipe = {"features": [{"descriptors": ["level"]}], "classifier": "ordinal"}
    path, plugin_name = tmp_path / "model.mtx", register_descriptor(50)
    try:
        trained = mammotex.train(cohort, recipe, path, folds=0, jobs=1)
        assert mammotex.load_model(path).pipeline.columns.names == ["0:native:breast:level:level"]
        plugin_name = register_descriptor(90)
        loaded = mammotex.load_model(path)
    finally:
        mammotex.unregister(plugin_name)
    assert loaded.pipeline.columns.probe == trained.pipeline.columns.probe


def test_predict_proba_rejects_rows_of_wrong_width():
    built_in = mammotex.load_model()
    width = built_in.n_features
    assert built_in.predict_proba(np.zeros(width)).shape == (1, 4)
    for rows in (np.zeros(width + 1), np.zeros((2, width - 1)), np.zeros((1, 1, width))):
        with pytest.raises(UsageError, match=f"{width} features"):
            built_in.predict_proba(rows)


def test_built_in_model_is_small_passes_verification_and_stores_no_training_rows():
    built_in = mammotex.load_model(BUILT_IN_MODEL)  # with a path, the masks are verified too
    assert BUILT_IN_MODEL.stat().st_size < 2**20
    with np.load(BUILT_IN_MODEL) as arrays:
        shapes = [arrays[key].shape for key in arrays if key not in ("model.json", "fingerprints")]
    assert max(map(max, filter(None, shapes))) == built_in.n_features


def test_out_of_range_image_is_measured_but_unclassified(model, tmp_path):
    pixels = make_breast_pixels()
    noise = np.random.default_rng(0).normal(1, 0.15, pixels.shape)
    path = write_image(tmp_path / "noisy.png", (pixels * noise).clip(0, 255).astype(np.uint8))
    (row,) = mammotex.predict(path, model, pixel_mm=PIXEL_MM).images
    assert (row["status"], row["reason_code"]) == ("unclassified", "out-of-range")
    assert (row["predicted"], row["p_A"]) == ("", None)
    assert row["breast_cm2"] > 0
