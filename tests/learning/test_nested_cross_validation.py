"""Folds, leakage, calibration, tuning and feature stability."""

import numpy as np
import pytest
from hypothesis import given, strategies
from sklearn.linear_model import LinearRegression

import mammotex
from mammotex.learning.calibration import Calibration, apply_softmax
from mammotex.learning.cross_validation import cross_validate
from mammotex.learning.folds import assign_stratified_group_folds, shuffle_labels_between_groups
from mammotex.learning.stability import build_feature_rows, compute_feature_stability
from mammotex.learning.tuning import FeatureTable, LearningPlan, SearchSpace
from mammotex.learning.tuning_metrics import METRICS
from mammotex.recipes.search import build_learning_plan

PATIENTS = np.repeat(np.arange(90), 2)
Y = PATIENTS % 3
SMALL_SEARCH = {"classifier.kernel": "rbf", "search.classifier.gamma": ["scale"]}


def make_feature_table(n_features=200, signal=0.0):
    """Return a table with two nearly equal rows per patient, so that leakage inflates accuracy."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, n_features))[PATIENTS] + 0.1 * rng.normal(size=(180, n_features))
    X[:, :10] += signal * Y[:, None]
    return FeatureTable(X, Y, PATIENTS, np.zeros(n_features, int))


def load_plan(recipe=None, settings=None):
    if settings is None:
        settings = SMALL_SEARCH if recipe == "li2022" else {}
    return build_learning_plan(mammotex.load_recipe(recipe, settings))


def compute_cross_validated_accuracy(table, recipe):
    folds = assign_stratified_group_folds(table.y, PATIENTS, 5, 0)
    (result,) = cross_validate([(load_plan(recipe), table)], folds[np.newaxis], 0, 2)
    return np.mean(result.predicted == table.y)


@given(
    strategies.lists(strategies.integers(1, 4), min_size=20, max_size=60),
    strategies.integers(0, 99),
)
def test_folds_do_not_split_patients_and_contain_every_class(row_counts, seed):
    patients = np.repeat(np.arange(len(row_counts)), row_counts)
    folds = assign_stratified_group_folds(patients % 4, patients, 5, seed)
    assert len(set(zip(patients, folds, strict=True))) == len(row_counts)
    assert len(set(zip(patients % 4, folds, strict=True))) == 4 * 5


@pytest.mark.parametrize("recipe", ["li2022", "default"])
def test_labels_shuffled_between_patients_give_chance_accuracy(recipe):
    table = make_feature_table(signal=1.5)
    assert compute_cross_validated_accuracy(table, recipe) > 0.7
    shuffled = table._replace(y=shuffle_labels_between_groups(Y, PATIENTS, 0))
    assert np.array_equal(shuffled.y[::2], shuffled.y[1::2])
    assert compute_cross_validated_accuracy(shuffled, recipe) < 0.46


@pytest.mark.parametrize("recipe", ["li2022", "default", "rampun2018"])
def test_prediction_is_independent_of_other_test_rows(recipe):
    table, plan = make_feature_table(40, signal=1.5), load_plan(recipe)
    folds = assign_stratified_group_folds(Y, PATIENTS, 5, 0)
    row, other_rows = np.split(np.flatnonzero(folds == 0), [1])
    X, y = table.X.copy(), Y.copy()
    X[other_rows], y[other_rows] = 50 * X[other_rows] + 7, (y[other_rows] + 1) % 3
    plans_and_tables = [(plan, table), (plan, table._replace(X=X, y=y))]
    expected, actual = cross_validate(plans_and_tables, folds[np.newaxis], 0, 2)
    assert np.array_equal(actual.probabilities[0, row], expected.probabilities[0, row])


def test_inner_folds_do_not_split_patients():
    train_and_overlap_counts = []

    class SpyClassifier:
        def fit(self, X, y):
            self.patients = set(X[:, 0])

        def predict(self, X):
            overlap = self.patients & set(X[:, 0])
            train_and_overlap_counts.append((len(self.patients), len(overlap)))
            return np.zeros(len(X), int)

    # The only feature is the patient index.
    table = FeatureTable(PATIENTS[:, None].astype(float), Y, PATIENTS, np.zeros(1, int))
    search_space = SearchSpace("spy", lambda parameters: SpyClassifier(), {}, {"unused": [1, 2]})
    LearningPlan(None, search_space).fit(table, np.arange(len(Y)), 0)
    # There are five folds for each of the two candidates, and five for calibration.
    assert train_and_overlap_counts == [(72, 0)] * 15


def test_held_out_site_excludes_its_patients_from_training():
    table, plan = make_feature_table(12, signal=1), load_plan(settings=["classifier.alpha=30"])
    sites = (np.arange(180) >= 91).astype(int)  # patient 45 has a row at each site
    X = table.X.copy()
    X[91] += 50
    expected, actual = cross_validate(
        [(plan, table), (plan, table._replace(X=X))],
        sites[np.newaxis],
        0,
        1,
        exclude_test_groups=True,
    )
    assert np.array_equal(actual.probabilities[0, :91], expected.probabilities[0, :91])


@pytest.mark.parametrize("use_mixing", [False, True])
def test_calibration_recovers_true_probabilities(use_mixing):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3))
    expected = apply_softmax(logits)
    y = (rng.random(len(logits))[:, None] > expected.cumsum(axis=1)).sum(axis=1)
    scores = 7 * logits + [3, -2, 0]
    assert np.abs(apply_softmax(scores) - expected).mean() > 0.15
    assert np.abs(Calibration.fit(scores, y, use_mixing).apply(scores) - expected).mean() < 0.01


def test_calibration_of_separable_classes_stays_below_probability_one():
    scores = np.eye(3)[Y[:12]]
    assert 0.8 < Calibration.fit(scores, Y[:12]).apply(scores).max() < 0.99


def test_brier_metric_equals_skill_of_least_squares_map():
    indicators, metric = np.eye(3)[Y], METRICS["brier"]
    scores = indicators + np.random.default_rng(0).normal(size=(180, 3))
    candidates = np.array([scores, 1e3 * scores + 5, indicators, 0 * scores, np.nan * scores])
    sums = metric.compute_sums(candidates[:, :50], Y[:50])
    sums += metric.compute_sums(candidates[:, 50:], Y[50:])
    mapped = LinearRegression().fit(scores, indicators).predict(scores)
    skill = 1 - np.square(mapped - indicators).sum() / np.square(indicators - 1 / 3).sum()
    expected = [skill, skill, 1, 0, np.nan]
    assert metric.compute_score(sums, 180) == pytest.approx(expected, 1e-6, nan_ok=True)


@pytest.mark.parametrize("settings", [{}, {"selector": {"name": "rfe", "n_features": 10}}])
def test_informative_features_rank_first_and_are_more_stable_than_noise(settings):
    plan = load_plan(settings=settings | {"classifier.alpha": 30})
    folds = assign_stratified_group_folds(Y, PATIENTS, 3, 0)[np.newaxis]
    table, noise_table = make_feature_table(40, signal=1.5), make_feature_table(40)
    result, noise_result = cross_validate([(plan, table), (plan, noise_table)], folds, 0, 1)
    rows = build_feature_rows(range(40), table.X, result)
    assert all(r["feature"] < 10 and r["weight"] > 0 and r["correlation"] > 0.5 for r in rows[:5])
    assert compute_feature_stability(result, 40) > compute_feature_stability(noise_result, 40)


def test_rows_far_from_training_set_are_outliers():
    table = make_feature_table(30, signal=1)
    fitted, doubled_margin = (
        load_plan(settings={"tuning.range_margin": margin}).fit(table, np.arange(120), 0)
        for margin in (1.3, 2.6)
    )
    assert doubled_margin.outlier_detector.limit == pytest.approx(2 * fitted.outlier_detector.limit)
    assert fitted.is_outlier(table.X[120:]).mean() < 0.02
    assert fitted.is_outlier(table.X[120:] + 4).all()
