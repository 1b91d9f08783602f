"""`evaluate`, `compare`, `train`, `validate` and `adapt`, on phantoms."""

import json
import re

import numpy as np
import pytest

import mammotex
from factories import PIXEL_MM, make_breast_pixels, read_table, write_image, write_table
from mammotex.api.train import NO_ESTIMATE_NOTE
from mammotex.errors import DataError, RecipeError, UsageError
from mammotex.learning import gram, svm
from mammotex.study import advice

OPTIONS = {"jobs": 1, "progress": False}
COVARIATE_RECIPE = {"columns": ["deep_*"], "classifier": {"name": "ordinal", "alpha": 0.1}}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    """One cache for the module, because all its tests read the same phantoms."""
    monkeypatch.setenv("MAMMOTEX_CACHE", str(tmp_path_factory.getbasetemp() / "studies-cache"))


@pytest.fixture
def rows(cohort):
    """The cohort's rows, with a site, a reader and two covariates. `deep_1` predicts the class."""
    return [
        row
        | {
            "path": str(cohort.parent / row["path"]),
            "site": f"site {int(row['patient_id']) // 3 % 2 + 9}",
            "reader": ["Dr Amethyst", "Dr Beryl"][index % 2],
            "deep_0": str(index % 5),
            "deep_1": str("ABC".index(row["label"]) + index / 100),
        }
        for index, row in enumerate(read_table(cohort))
    ]


@pytest.fixture(scope="module")
def unseen_rows(tmp_path_factory):
    """Rows for twelve patients, four per class, that no model was trained on."""
    directory, rows = tmp_path_factory.mktemp("unseen"), []
    for index in range(12):
        pixels = make_breast_pixels((0.1, 0.45, 0.8)[index % 3], 200 + index)
        path = write_image(directory / f"{index}.png", pixels)
        metadata = {"view": "MLO", "pixel_mm": PIXEL_MM, "label": "ABC"[index % 3]}
        rows.append({"path": str(path), "patient_id": f"new{index}", **metadata})
    return rows


def replace_labels(rows, **labels):
    return [row | {"label": labels.get(row["label"], row["label"])} for row in rows]


def read_text(path):
    return path.read_text(encoding="utf-8")


def test_validate_matches_predict_and_counts_unclassified_images(model, unseen_rows, tmp_path):
    invalid_path = tmp_path / "images" / "invalid.png"
    invalid_path.parent.mkdir()
    invalid_path.write_bytes(b"not an image")
    rows = [*unseen_rows, unseen_rows[0] | {"path": str(invalid_path), "patient_id": "other"}]
    predicted = [row["predicted"] for row in mammotex.predict(rows, model, **OPTIONS).images]
    numbered_rows = replace_labels(rows, A="1", B="2", C="3")
    result = mammotex.validate(numbered_rows, model, tmp_path / "out", **OPTIONS)

    correct_count = sum(row["label"] == name for row, name in zip(rows, predicted, strict=True))
    unclassified_count = predicted.count("")
    assert correct_count >= 9
    metrics = json.loads(read_text(tmp_path / "out/metrics.json"))
    assert (metrics["accuracy"], metrics["n_images"]) == (correct_count / 13, 13)
    assert (metrics["n_unclassified"], metrics["optimistic"]) == (unclassified_count, False)
    assert [row["predicted"] for row in read_table(tmp_path / "out/predictions.csv")] == predicted
    assert re.search(rf" {13 - unclassified_count} \D+kappa", result.summary()[0])
    assert result.summary()[-1].startswith(f"{unclassified_count} image")
    assert "No class" in read_text(tmp_path / "out/report.html")


def test_validate_accepts_single_class(model, unseen_rows, tmp_path):
    result = mammotex.validate(unseen_rows[::3], model, tmp_path, **OPTIONS)
    assert (result.metrics["auc"], result.metrics["baseline"]["accuracy"]) == (None, 1)
    assert "NaN" not in read_text(tmp_path / "metrics.json")


def test_copy_of_training_image_marks_every_output_optimistic(model, unseen_rows, tmp_path):
    copy_path = write_image(tmp_path / "images/copy.jpg", make_breast_pixels(0.1, 0))
    rows = [*unseen_rows, unseen_rows[0] | {"path": str(copy_path), "patient_id": "renamed"}]
    result = mammotex.validate(rows, model, tmp_path / "out", figures="svg", **OPTIONS)
    metrics = result.metrics
    assert (metrics["optimistic"], metrics["n_learnt_from"]) == (True, 1)
    assert (metrics["unseen"]["optimistic"], metrics["unseen"]["n_images"]) == (False, 12)
    assert result.summary()[0].endswith("(optimistic)")
    for name in ("predictions.csv", "report.html", "figures/validate-roc.svg"):
        assert "(optimistic)" in read_text(tmp_path / "out" / name)
    lines = mammotex.adapt(rows, model, **OPTIONS).training.summary()
    assert ["(optimistic)" in line for line in lines] == [True, True]


def test_plugin_training_images_mark_only_dependent_recipes_optimistic(model, rows):
    fingerprints, rows = mammotex.load_model(model).fingerprints, rows[:18]

    class TrainedEstimator:
        def find(self, mammogram, masks):
            return mammogram.thumbnail > 140

        def learnt_from(self):
            return fingerprints

    density_block = {"pixel_mm": 2.0, "descriptors": ["density"]}
    density_recipe = COVARIATE_RECIPE | {"features": [density_block]}
    estimator, vary = {"dense_tissue": "trained"}, {"dense_tissue": ["fat-contrast", "trained"]}
    plugin_name = mammotex.register(dense_tissue={"trained": TrainedEstimator})
    try:
        comparison = mammotex.compare(rows, density_recipe, vary=vary, folds=3, **OPTIONS)
        trained = mammotex.train(rows, density_recipe | estimator, **OPTIONS)
        independent = mammotex.evaluate(rows, COVARIATE_RECIPE | estimator, folds=3, **OPTIONS)
    finally:
        mammotex.unregister(plugin_name)
    assert [row["protocol"] for row in comparison.table] == ["by woman", "by woman (optimistic)"]
    assert comparison.tests[0]["protocol"] == "by woman (optimistic)"
    assert not independent.metrics["optimistic"]
    assert re.search(r"18\D+18\D+dense_tissue 'trained'", comparison.notes[0])
    assert trained.training.summary()[0].endswith("(optimistic)")


def test_adapt_fits_shifted_labels_and_keeps_features(rows, unseen_rows, tmp_path):
    site_rows = [row | {"deep_0": "0", "deep_1": str(i % 3)} for i, row in enumerate(unseen_rows)]
    shifted_rows = replace_labels(site_rows, B="A", C="B")
    original = mammotex.train(rows, COVARIATE_RECIPE, folds=0, **OPTIONS)
    adapted = mammotex.adapt(shifted_rows, original, tmp_path / "adapted.mtx", **OPTIONS)
    assert adapted.training.before["accuracy"] == pytest.approx(1 / 3)
    assert adapted.training.metrics["accuracy"] > 0.6
    loaded = mammotex.load_model(tmp_path / "adapted.mtx")
    assert (loaded.classes, loaded.recipe.columns) == (["A", "B", "C"], ["deep_0", "deep_1"])
    assert np.array_equal(
        loaded.fitted.outlier_detector.axes, original.fitted.outlier_detector.axes
    )
    assert mammotex.validate(shifted_rows, loaded, **OPTIONS).metrics["n_learnt_from"] == 12


def test_train_validate_and_adapt_accept_merged_classes(model, rows, unseen_rows, tmp_path):
    options = {"classes": ["low=A+B", "high=C"], **OPTIONS}
    assert mammotex.train(rows, COVARIATE_RECIPE, folds=0, **options).classes == ["low", "high"]
    unmerged = mammotex.validate(unseen_rows, model, **OPTIONS).predictions[0]
    merged = mammotex.validate(unseen_rows, model, **options).predictions[0]
    assert merged["p_low"] == pytest.approx(unmerged["p_A"] + unmerged["p_B"])
    mammotex.adapt(unseen_rows, model, tmp_path / "adapted.mtx", **options)
    actual = mammotex.predict(unseen_rows[:3], tmp_path / "adapted.mtx", **OPTIONS).images
    assert [row["predicted"] for row in actual] == ["low", "low", "high"]


def test_adapt_rejects_too_few_patients(model, unseen_rows):
    with pytest.raises(DataError, match=r"\b3\D+5\b"):
        mammotex.adapt(unseen_rows[:3], model, **OPTIONS)


def test_adapt_does_not_overwrite_input_model(model, unseen_rows):
    with pytest.raises(UsageError, match=f"{model.name}.*--out"):
        mammotex.adapt(unseen_rows, model, model, **OPTIONS)


def test_train_and_evaluate_report_equal_log_loss(rows):
    actual = mammotex.train(rows, COVARIATE_RECIPE, folds=3, **OPTIONS).training.metrics
    expected = mammotex.evaluate(rows, COVARIATE_RECIPE, folds=3, **OPTIONS).metrics
    assert actual["log_loss"] == expected["log_loss"]


def test_train_returns_model_without_estimate_if_folds_are_too_small(rows):
    recipe = COVARIATE_RECIPE | {"classifier": {"name": "knn", "n_neighbors": 20}}
    training = mammotex.train(rows, recipe, folds=2, **OPTIONS).training
    assert training.summary() == []
    assert training.notes[-1].startswith(NO_ESTIMATE_NOTE)


@pytest.mark.parametrize(("is_predictive", "expected_count"), [(False, 1), (True, 0)])
def test_train_recommends_adapt_only_if_it_scores_higher(
    model, unseen_rows, monkeypatch, is_predictive, expected_count
):
    monkeypatch.setattr(advice, "load_model", lambda: mammotex.load_model(model))
    rows = [r | {"deep_0": i % 3 if is_predictive else i // 3} for i, r in enumerate(unseen_rows)]
    notes = mammotex.train(rows, COVARIATE_RECIPE, folds=3, **OPTIONS).training.notes
    assert sum(note.startswith("mammotex adapt") for note in notes) == expected_count


def test_unconverged_svm_is_not_saved(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(svm, "FINAL_STEPS_PER_ROW", 0)
    recipe = COVARIATE_RECIPE | {"classifier": "svm"}
    with pytest.raises(RecipeError, match=r"svm.*converge"):
        mammotex.train(rows, recipe, tmp_path / "model.mtx", **OPTIONS)
    assert not (tmp_path / "model.mtx").exists()
    assert re.search("svm.*3 of 3", mammotex.evaluate(rows, recipe, folds=3, **OPTIONS).notes[0])


@pytest.mark.parametrize(
    ("command", "excess_count", "expected_limit"),
    [(mammotex.train, 1, "10,000"), (mammotex.evaluate, 1200, "11,111")],
)
def test_svm_row_limit_is_checked_before_reading(
    command, excess_count, expected_limit, tmp_path, cohort
):
    row = {"path": cohort.parent / "000L.png", "label": "A"}
    rows = [row | {"patient_id": index} for index in range(gram.MAX_ROWS + excess_count)]
    with pytest.raises(DataError, match=rf"{len(rows):,}\D+{expected_limit}"):
        command(write_table(tmp_path / "manifest.csv", rows), "li2022")


def test_by_scores_each_group_and_omits_group_names_from_report(rows, tmp_path):
    result = mammotex.evaluate(rows, COVARIATE_RECIPE, tmp_path, folds=3, by="reader", **OPTIONS)
    for name, scores in result.metrics["by_group"].items():
        group_rows = [row for row in result.predictions if row["reader"] == name]
        expected_accuracy = np.mean([row["label"] == row["predicted"] for row in group_rows])
        assert (scores["n_images"], scores["accuracy"]) == (15, expected_accuracy)
    group_names = [row["group"] for row in read_table(tmp_path / "groups.csv")]
    assert group_names == ["Dr Amethyst", "Dr Beryl"]
    assert "Amethyst" not in read_text(tmp_path / "report.html")


def test_by_rejects_unknown_column_and_suggests_closest(rows):
    with pytest.raises(UsageError, match=r"'sight'.*'site'"):
        mammotex.evaluate(rows, by="sight")


def test_hold_out_assigns_one_fold_per_value(rows):
    result = mammotex.evaluate(rows, COVARIATE_RECIPE, hold_out="Site", **OPTIONS)
    assert {(r["site"], r["fold"]) for r in result.predictions} == {("site 9", 0), ("site 10", 1)}
    assert list(result.metrics["by_group"]) == ["site 9", "site 10"]


def test_hold_out_rejects_column_that_leaves_no_training_patients(rows):
    # Each patient has an image from both readers.
    with pytest.raises(DataError, match=r"reader.*'Dr Amethyst'"):
        mammotex.evaluate(rows, COVARIATE_RECIPE, hold_out="reader", **OPTIONS)


def test_evaluate_train_and_predict_use_covariates(rows, tmp_path):
    rows[0]["deep_1"] = ""
    result = mammotex.evaluate(rows, COVARIATE_RECIPE, folds=3, **OPTIONS)
    assert (result.metrics["accuracy"], result.metrics["n_images"]) == (1, 29)
    assert [row["feature"] for row in result.features] == ["deep_1", "deep_0"]
    assert result.images[0]["reason_code"] == "missing-value"
    assert "'deep_1'" in result.images[0]["reason"]

    mammotex.train(rows, COVARIATE_RECIPE, tmp_path / "model.mtx", folds=0, **OPTIONS)
    rows[1]["deep_1"] = "2.1"
    actual = mammotex.predict(rows[:3], tmp_path / "model.mtx", **OPTIONS).images
    assert [row["predicted"] for row in actual] == ["", "C", "B"]
    assert (actual[0]["status"], actual[0]["reason_code"]) == ("unclassified", "missing-value")


def test_evaluate_rejects_non_numeric_or_absent_covariate(rows):
    rows[2]["deep_0"] = "high"
    with pytest.raises(DataError, match="'deep_0'") as error:
        mammotex.evaluate(rows, COVARIATE_RECIPE)
    assert error.value.reason_code == "invalid-value"
    with pytest.raises(DataError, match="'age'"):
        mammotex.evaluate(rows, settings={"columns": "age"})


def test_evaluate_reports_baseline_worst_errors_density_and_features(rows, tmp_path):
    rows[4]["label"] = rows[5]["label"] = "A"  # both images of a patient of class C
    result = mammotex.evaluate(rows, None, tmp_path, folds=3, figures="pdf", **OPTIONS)
    metrics = result.metrics
    assert metrics["baseline"] == {"class": "A", "accuracy": 12 / 30}
    assert {error["row"] for error in metrics["worst_errors"][:2]} == {5, 6}
    class_b_densities = [row["percent_density"] for row in result.images if row["label"] == "B"]
    assert metrics["percent_density"]["by_class"]["B"]["median"] == pytest.approx(
        np.median(class_b_densities), abs=0.01
    )
    assert len(read_table(tmp_path / "features.csv")) == metrics["n_features"]
    assert '<img alt="Row 5"' in read_text(tmp_path / "report.html")
    assert (tmp_path / "figures/evaluate-density.pdf").read_bytes().startswith(b"%PDF")
    assert mammotex.load_recipe(tmp_path / "recipe.toml") == mammotex.load_recipe()


@pytest.mark.parametrize("shuffle_labels", [False, True])
def test_predictions_record_whether_labels_were_shuffled(rows, shuffle_labels):
    result = mammotex.evaluate(
        rows, COVARIATE_RECIPE, folds=3, shuffle_labels=shuffle_labels, **OPTIONS
    )
    assert {row["labels_shuffled"] for row in result.predictions} == {shuffle_labels}


def test_compare_reports_difference_intervals_before_scores(rows, tmp_path):
    vary = {"columns": ["deep_0", "deep_1"]}
    result = mammotex.compare(rows, COVARIATE_RECIPE, tmp_path, vary=vary, folds=3, **OPTIONS)
    (test,), (uninformative, predictive) = result.tests, result.table
    for column, score in (("difference", "accuracy"), ("kappa_difference", "kappa_linear")):
        assert test[column] == pytest.approx(predictive[score] - uninformative[score])
        # `predictive` always scores 1, so the interval is 1 minus that of `uninformative`.
        assert test[f"{column}_low"] == pytest.approx(1 - uninformative[f"{score}_high"])
    assert " against " in result.summary()[0]
    page = read_text(tmp_path / "report.html")
    assert page.index("<h2>Differences") < page.index("<h2>Scores")


@pytest.mark.parametrize("command", ["evaluate", "compare", "validate"])
def test_rerun_reproduces_study_with_supplied_masks(command, model, rows, tmp_path):
    mask = np.zeros(make_breast_pixels().shape, np.uint8)
    mask[90:170, :60] = 1
    rows[0]["mask"] = str(write_image(tmp_path / "masks/mask.png", mask))
    rows = [{"mask": ""} | row for row in rows]
    arguments = (
        {"model": model}
        if command == "validate"
        else {"folds": 3, "settings": ["columns=deep_0", "classifier.alpha=30"]}
    )
    getattr(mammotex, command)(rows, out=tmp_path / "first", by="site", **arguments, **OPTIONS)
    mammotex.rerun(tmp_path / "first", tmp_path / "second", **OPTIONS)
    assert read_table(tmp_path / "second/inputs.csv")[0]["mask_source"].startswith("supplied")
    for name in ("metrics.json", "predictions.csv", "groups.csv"):
        assert read_text(tmp_path / "second" / name) == read_text(tmp_path / "first" / name)
