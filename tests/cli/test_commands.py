"""Each command, on phantoms."""

import json
import re

import numpy as np
import pandas
import pytest
from scipy import stats

import mammotex
from factories import read_table
from mammotex.api.rerun import UNCHANGED_NOTE


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text("utf-8"))


def test_evaluate_writes_predictions_metrics_and_report(cli, cohort, tmp_path):
    cli("evaluate", cohort.parent, "--folds", 3, "--repeats", 2, "--out", tmp_path)
    metrics, rows = read_metrics(tmp_path), read_table(tmp_path / "predictions.csv")
    assert list(rows[0])[:6] == ["path", "patient_id", "repeat", "fold", "label", "predicted"]
    assert (len(rows), metrics["n_images"], metrics["n_patients"]) == (60, 30, 15)
    assert metrics["accuracy"] == np.mean([row["label"] == row["predicted"] for row in rows]) > 0.7
    assert len({(row["patient_id"], row["repeat"], row["fold"]) for row in rows}) == 30
    assert {"exam_accuracy", "kappa_linear", "auc"} <= metrics.keys()
    assert mammotex.evaluate(cohort.parent, folds=3, repeats=2, jobs=1).metrics == metrics
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(word in page for word in ("Confusion", "ROC", "Reliability"))


@pytest.mark.parametrize(
    ("split", "folds"), [("image", 3), ("leave-one-image-out", 30), ("leave-one-woman-out", 15)]
)
def test_image_level_splits_are_marked_optimistic_in_every_output(
    cli, cohort, tmp_path, split, folds
):
    output = cli("evaluate", cohort, "--folds", 3, "--split", split, "--out", tmp_path)
    assert len({row["fold"] for row in read_table(tmp_path / "predictions.csv")}) == folds
    texts = [(tmp_path / name).read_text("utf-8") for name in ("predictions.csv", "report.html")]
    is_optimistic = "image" in split
    assert {"optimistic" in text for text in [output, *texts]} == {is_optimistic}
    assert read_metrics(tmp_path)["optimistic"] == is_optimistic


def test_evaluate_filters_view_and_shuffles_labels(cli, cohort, tmp_path):
    arguments = "--view", "mlo", "--shuffle-labels", "--folds", 3, "--repeats", 3
    assert "shuffled" in cli("evaluate", cohort, *arguments, "--out", tmp_path)
    metrics = read_metrics(tmp_path)
    assert (metrics["n_images"], metrics["n_skipped"]) == (15, 15)
    assert metrics["accuracy"] < 0.65
    rows = read_table(tmp_path / "predictions.csv")
    assert {row["labels_shuffled"].lower() for row in rows} == {"true"}


def assert_paired_test_matches_scipy(test, predictions):
    """Compare `test` with a paired t-test on the fold accuracies in `predictions`."""
    frame = pandas.DataFrame(predictions).eval("is_correct = label == predicted")
    accuracies = frame.groupby(["recipe", "fold"])["is_correct"].mean()
    t, p = stats.ttest_rel(accuracies[test["recipe"]], accuracies[test["against"]])
    assert float(test["p_paired"]) == pytest.approx(p)
    # Nadeau and Bengio: the variance's factor 1/k becomes 1/k + 1/(k - 1).
    corrected = t * np.sqrt((1 / 3) / (1 / 3 + 1 / 2))
    assert float(test["p_corrected"]) == pytest.approx(2 * stats.t.sf(abs(corrected), 2))


def test_compare_and_evaluate_report_equal_scores(cli, cohort, tmp_path):
    settings = ["search.classifier.gamma=[0.01]", "classifier.kernel=rbf", "pixel_mm=1.5"]
    options = ["--recipe", "li2022:riu2-lbp", "--recipe", "li2022"]
    options += ["--vary", "selector.n_features=5,20", *(f"--set={value}" for value in settings)]
    cli("compare", cohort, *options, "--folds", 3, "--out", tmp_path)
    table, tests = read_table(tmp_path / "comparison.csv"), read_table(tmp_path / "tests.csv")
    assert [row["n_selected"] for row in table] == ["5.0", "20.0"] * 2
    assert float(table[0]["spatial_share"]) == 0 < float(table[3]["seconds_per_image"])
    assert len(tests) == 6
    largest_difference = max(tests, key=lambda test: abs(float(test["difference"])))
    assert_paired_test_matches_scipy(largest_difference, read_table(tmp_path / "predictions.csv"))
    evaluation = mammotex.evaluate(
        cohort, "li2022", settings=[*settings, "selector.n_features=20"], folds=3
    )
    assert float(table[3]["auc"]) == evaluation.metrics["auc"]
    assert "Accuracy against selector.n_features" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_extract_table_matches_api_result(cli, cohort, tmp_path, suffix):
    for _ in range(2):
        cli("extract", cohort, "--out", tmp_path / f"f.{suffix}")
    table = getattr(pandas, f"read_{suffix}")(tmp_path / f"f.{suffix}")
    result = mammotex.extract(cohort)
    assert np.allclose(table[result.names], result.features, rtol=1e-12)


def test_inspect_writes_svg_figure(cli, cohort, tmp_path):
    image = cohort.parent / "000L.png"
    cli("inspect", image, "--recipe", "li2022", "--pixel-mm", 0.8, "--out", tmp_path / "f.svg")
    text = (tmp_path / "f.svg").read_text("utf-8")
    assert all(word in text for word in ("Region 0.4mm:fgd", "Ring", "2% ≤ d &lt; 7%", "πr²"))


def test_study_commands_accept_shared_data_options(cli, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [row | {"site": "ab"[index // 2 % 2]} for index, row in enumerate(read_table(cohort))]
    rows[0]["label"], rows[2]["patient_id"], rows[3]["patient_id"] = "5", "Zoë", "Zoë"
    pandas.DataFrame(rows[:20]).to_csv("one.csv", index=False, encoding="windows-1252")
    pandas.DataFrame(rows[20:]).to_csv("two.csv", index=False)
    data = ["one.csv", "two.csv", "--images", cohort.parent, "--encoding", "windows-1252"]
    data += ["--ignore-labels", "5", "--jobs", 1]
    class_options = "--classes", "low=A+B,high=C"

    assert "A, B, C." in cli("train", *data, "--folds", 0, "--out", "three.mtx")
    cli(
        "validate",
        *data,
        *class_options,
        "--model",
        "three.mtx",
        "--by",
        "site",
        "--out",
        "validation",
    )
    metrics = read_metrics(tmp_path / "validation")
    assert (metrics["classes"], metrics["n_images"]) == (["low", "high"], 29)
    assert (list(metrics["by_group"]), metrics["optimistic"]) == (["a", "b"], True)
    assert UNCHANGED_NOTE in cli("rerun", "validation", "--out", "rerun")
    cli("adapt", *data, *class_options, "--model", "three.mtx", "--out", "two.mtx")
    assert mammotex.load_model("two.mtx").classes == ["low", "high"]

    cli("evaluate", *data, "--hold-out", "site", "--figures", "svg", "--out", "hold-out")
    rows = read_table(tmp_path / "hold-out/predictions.csv")
    assert len({(row["site"], row["fold"]) for row in rows}) == 2
    assert list((tmp_path / "hold-out/figures").glob("*.svg"))


def test_recipes_and_extract_report_same_error(cli, cohort, tmp_path):
    (recipe := tmp_path / "r.toml").write_text("[[features]]\ndescriptors = ['histogramm']")
    expected = cli("extract", cohort, "--recipe", recipe, "--out", tmp_path / "f.csv", status=2)
    assert cli("recipes", recipe, status=2) == expected
    assert "[[features]]" in cli("recipes", "li2022")


def test_plugins_lists_every_hook(cli):
    rows_by_hook = json.loads(cli("plugins", "--json"))
    assert len(rows_by_hook) == 10
    assert {"none", "ri", "u2", "riu2", "riu4"} <= {row["name"] for row in rows_by_hook["mappings"]}
    assert {"remove-text", "reject-blank"} <= {row["name"] for row in rows_by_hook["preprocessors"]}


@pytest.mark.parametrize(
    ("arguments", "status", "pattern"),
    [
        ("evaluate absent -o out", 2, "absent"),
        ("evaluate DATA --recipe li2023 -o out", 2, "li2023.*'li2022'"),
        ("evaluate DATA --set classifier=forest -o out", 2, "classifier 'forest'"),
        ("evaluate DATA --folds 1 -o out", 2, "--folds.* 1"),
        ("evaluate DATA --folds 99 -o out", 1, "99"),
        ("evaluate empty -o out", 1, "empty.*labels"),
        ("evaluate user.csv -o out", 1, "user.csv.*path"),
        ("train DATA -o user.csv", 2, "user.csv"),
        ("extract DATA -o user.csv", 2, "user.csv"),
        ("extract DATA -o f.xlsx", 2, "f.xlsx.*parquet"),
        ("predict empty -o out", 1, "empty.*images"),
        ("predict DATA --model user.csv -o out", 1, "user.csv.*model"),
        ("predict DATA --pixel-mm 200 -o out", 2, "--pixel-mm.*200"),
        ("predict DATA -o user.csv", 1, "user.csv"),
        ("compare DATA --vary pixel_mm -o out", 2, "pixel_mm.*KEY=VALUE"),
        ("inspect user.csv -o f.png", 1, "user.csv.*image"),
    ],
)
def test_invalid_input_gives_exit_status_and_names_value(
    cli, cohort, tmp_path, monkeypatch, arguments, status, pattern
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "user.csv").write_text("user,data\n")
    argv = [cohort if word == "DATA" else word for word in arguments.split()]
    assert re.search(f"(?m)^Error: .*{pattern}", cli(*argv, status=status))
    assert (tmp_path / "user.csv").read_text("utf-8") == "user,data\n"
