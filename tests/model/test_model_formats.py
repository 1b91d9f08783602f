"""The model file format: its keys, and a stored file of each version, which is never rebuilt."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import mammotex
from factories import PIXEL_MM, make_breast_pixels, read_table
from mammotex.errors import ModelError
from mammotex.model.archive import Archive
from mammotex.model.migrations import FORMAT
from mammotex.model.model import resolve_model
from mammotex.segmentation.classic import fat_contrast, outline

STORED_MODELS = {n: Path(__file__).with_name(f"format{n}.mtx") for n in range(1, FORMAT + 1)}
ARTIFACT_REMOVERS = ["blacken-padding", "remove-lines", "remove-text"]
FINAL_PREPROCESSORS = [
    "crop-borders",
    "flip-chest-wall-left",
    "reject-blank",
    "rotate-by-content",
    "reject-non-breast",
]
EXPECTED_PREPROCESSORS = {
    1: ["rotate-by-header", *FINAL_PREPROCESSORS],
    2: ["rotate-by-header", *ARTIFACT_REMOVERS, *FINAL_PREPROCESSORS],
    3: ["crop-borders", "remove-lines", "flip-chest-wall-left", "reject-blank"],
}
COMMON_ARRAY_KEYS = {
    "calibration.bias",
    "calibration.weights",
    "columns",
    "fingerprints",
    "probe",
    "range.axes",
    "range.limit",
    "range.variances",
    "scaler.mean",
    "scaler.scale",
}
DECISION_ARRAY_KEYS = {
    "Cumulative": {"decision.cuts", "decision.weights"},
    "KernelMachine": {
        "decision.coefficients",
        "decision.intercepts",
        "decision.kernel",
        "decision.sides",
        "decision.vectors",
    },
    "Linear": {"decision.intercepts", "decision.weights"},
    "Refitted": {"decision.X", "decision.y"},
}
DESCRIPTION_KEYS = {
    "about",
    "chosen",
    "classes",
    "decision",
    "format",
    "n_features",
    "plugins",
    "probe",
    "probe_masks",
    "recipe",
    "versions",
}


class ExportingClassifier(LogisticRegression):
    def export(self):
        return mammotex.Linear(self.coef_.T, self.intercept_)


@pytest.fixture
def plugin_classifiers():
    classifiers = {"with-export": ExportingClassifier, "without-export": LogisticRegression}
    plugin_name = mammotex.register(classifiers=classifiers)
    yield
    mammotex.unregister(plugin_name)


def read_description(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def read_array_keys(path):
    with np.load(path) as arrays:
        return set(arrays) - {"model.json"}


def compute_phantom_features(model, density):
    return mammotex.Features(model.recipe, PIXEL_MM).transform([make_breast_pixels(density, 500)])


def get_step_labels(steps):
    return [step.label for step in steps]


@pytest.mark.usefixtures("plugin_classifiers")
@pytest.mark.parametrize(
    ("classifier", "expected_decision"),
    [
        ("ordinal", "Cumulative"),
        ("svm", "KernelMachine"),
        ("with-export", "Linear"),
        ("without-export", "Refitted"),
    ],
)
def test_saved_model_has_exact_keys_and_round_trips(
    cohort, tmp_path, classifier, expected_decision
):
    rows = [row | {"age": "ABC".index(row["label"]) + 50} for row in read_table(cohort)[:12]]
    recipe, path = {"columns": ["age"], "classifier": classifier}, tmp_path / "model.mtx"
    trained = mammotex.train(rows, recipe, path, folds=0, images=cohort.parent, jobs=1)
    description = read_description(path)
    assert set(description) == DESCRIPTION_KEYS
    assert (description["format"], description["decision"]) == (3, expected_decision)
    assert read_array_keys(path) == COMMON_ARRAY_KEYS | DECISION_ARRAY_KEYS[expected_decision]
    ages = [[49.5], [51], [52.2]]
    assert np.allclose(mammotex.load_model(path).predict_proba(ages), trained.predict_proba(ages))


def test_model_with_merged_classes_adds_merging_array(tmp_path):
    mammotex.load_model(STORED_MODELS[2]).save(tmp_path / "model.mtx")
    expected = COMMON_ARRAY_KEYS | DECISION_ARRAY_KEYS["Cumulative"] | {"merging"}
    assert read_array_keys(tmp_path / "model.mtx") == expected


def test_format_1_model_gives_pinned_probabilities():
    """It was trained on phantoms, and uses every built-in topology and descriptor."""
    stored = mammotex.load_model(STORED_MODELS[1])
    features = compute_phantom_features(stored, 0.3)
    assert np.allclose(stored.predict_proba(features), [0.027, 0.959, 0.014], atol=0.02)


def test_format_2_model_gives_pinned_probabilities():
    """It was trained on phantoms and their ages, with a breast-scaled block and a lattice, and then
    adapted to merged classes."""
    stored = mammotex.load_model(STORED_MODELS[2])
    features = np.append(compute_phantom_features(stored, 0.55), 60)
    assert (stored.classes, len(stored.fingerprints)) == (["low", "high"], 18)
    assert np.allclose(stored.predict_proba(features), [0.778, 0.222], atol=0.02)


def test_format_3_model_gives_pinned_probabilities():
    """It was trained on phantoms, with a reordered subset of the standard preprocessors."""
    stored = mammotex.load_model(STORED_MODELS[3])
    features = compute_phantom_features(stored, 0.55)
    assert (stored.classes, len(stored.fingerprints)) == (["A", "B", "C"], 30)
    assert np.allclose(stored.predict_proba(features), [0.001, 0.816, 0.183], atol=0.02)


@pytest.mark.parametrize("version", STORED_MODELS)
def test_stored_model_loads_and_saves_its_preprocessors(version, tmp_path):
    assert read_description(STORED_MODELS[version])["format"] == version
    stored, expected = mammotex.load_model(STORED_MODELS[version]), EXPECTED_PREPROCESSORS[version]
    assert stored.recipe.preprocess == [{"name": name} for name in expected]
    assert get_step_labels(stored.pipeline.preprocessors) == expected

    stored.save(tmp_path / "model.mtx")
    description = read_description(tmp_path / "model.mtx")
    assert description["format"] == FORMAT
    assert "tidy" not in description["recipe"]
    assert [step["name"] for step in description["recipe"]["preprocess"]] == expected
    assert mammotex.load_model(tmp_path / "model.mtx").recipe == stored.recipe


@pytest.mark.parametrize("is_tidy", [False, True])
def test_format_2_tidy_key_selects_artifact_removers(is_tidy, tmp_path):
    archive = Archive.read(STORED_MODELS[2])
    archive.description["recipe"]["tidy"] = is_tidy
    with (tmp_path / "model.mtx").open("wb") as file:
        archive.write(file)
    actual = mammotex.load_model(tmp_path / "model.mtx").pipeline.preprocessors
    assert get_step_labels(actual) == EXPECTED_PREPROCESSORS[2 if is_tidy else 1]


def test_format_1_model_gets_dense_tissue_estimator_of_its_release():
    assert mammotex.load_model(STORED_MODELS[1]).recipe.dense_tissue == {"name": "fat-contrast"}


def test_old_model_measures_with_default_recipe_unless_overridden(model):
    stored = mammotex.load_model(STORED_MODELS[1])
    (default_pipeline,) = mammotex.load_model(model).pipelines
    measuring, describing = stored.pipelines
    assert measuring.segmentation_steps == default_pipeline.segmentation_steps
    assert get_step_labels(describing.segmentation_steps[-2:]) == ["anatomical", "fat-contrast"]
    assert resolve_model(stored, "fat-contrast").pipelines[0].dense_tissue.label == "fat-contrast"


def test_model_measures_with_its_own_non_standard_preprocessors():
    measuring = mammotex.load_model(STORED_MODELS[3]).pipelines[0]
    assert get_step_labels(measuring.preprocessors) == EXPECTED_PREPROCESSORS[3]


@pytest.mark.parametrize(
    ("module", "attribute", "value"),
    [(fat_contrast, "SHARPENING", 1.0), (outline, "_count_tape_rows", lambda *images: 0)],
)
def test_load_model_detects_changed_segmentation(module, attribute, value, monkeypatch, tmp_path):
    mammotex.load_model(STORED_MODELS[1]).save(tmp_path / "model.mtx")
    monkeypatch.setattr(module, attribute, value)
    for path in (STORED_MODELS[1], tmp_path / "model.mtx"):
        with pytest.raises(ModelError, match=f"{path.name}.*masks"):
            mammotex.load_model(path)


def test_load_model_imports_neither_sklearn_nor_scipy():
    code = (
        f"import sys, mammotex; mammotex.load_model({str(STORED_MODELS[1])!r}).pipelines\n"
        "sys.exit('sklearn' in sys.modules or 'scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
