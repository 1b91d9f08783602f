"""Classification metrics, bootstrap intervals and t-tests."""

import numpy as np
import pytest
import sklearn.metrics
from scipy import stats

from mammotex.learning.metrics import compute_scores, draw_bootstrap_weights, run_t_tests

PATIENTS = np.repeat(np.arange(90), 2)


def test_scores_match_sklearn():
    y = PATIENTS % 4
    p = np.round(np.random.default_rng(0).dirichlet(np.ones(4), 180) + 0.3 * np.eye(4)[y], 1)
    p /= p.sum(axis=1, keepdims=True)
    predicted = p.argmax(axis=1)
    actual = compute_scores(y, p[np.newaxis], PATIENTS, draw_bootstrap_weights(90, 0), "ABCD")
    expected = {
        "accuracy": sklearn.metrics.accuracy_score(y, predicted),
        "balanced_accuracy": sklearn.metrics.balanced_accuracy_score(y, predicted),
        "kappa": sklearn.metrics.cohen_kappa_score(y, predicted),
        "kappa_linear": sklearn.metrics.cohen_kappa_score(y, predicted, weights="linear"),
        "kappa_quadratic": sklearn.metrics.cohen_kappa_score(y, predicted, weights="quadratic"),
        "f1": sklearn.metrics.f1_score(y, predicted, average="macro"),
        "mcc": sklearn.metrics.matthews_corrcoef(y, predicted),
        "auc": sklearn.metrics.roc_auc_score(y, p, multi_class="ovr"),
        "dense_accuracy": sklearn.metrics.accuracy_score(y > 1, predicted > 1),
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
    assert actual["confusion"] == sklearn.metrics.confusion_matrix(y, predicted).tolist()
    assert all(low < actual[name] < high for name, (low, high) in actual["intervals"].items())


def test_unclassified_image_lowers_accuracy_and_is_excluded_from_kappa():
    y = np.array([0, 0, 1, 1, 1])
    p = np.array([[0.9, 0.1], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6], [np.nan, np.nan]])
    actual = compute_scores(y, p[np.newaxis], np.arange(5), draw_bootstrap_weights(5, 0), "AB")
    assert (actual["accuracy"], actual["kappa"], actual["auc"]) == pytest.approx((3 / 5, 0.5, 0.5))
    assert (actual["confusion"], actual["without_class"]) == ([[1, 1], [0, 2]], [0, 1])
    assert actual["per_class"]["B"]["sensitivity"] == pytest.approx(2 / 3)


def test_duplicate_images_of_a_patient_do_not_narrow_intervals():
    y, weights = PATIENTS % 3, draw_bootstrap_weights(90, 0)
    p = np.random.default_rng(0).dirichlet(np.ones(3), 90)[np.newaxis]
    expected = compute_scores(y[::2], p, PATIENTS[::2], weights, "ABC")
    actual = compute_scores(y, p[:, PATIENTS], PATIENTS, weights, "ABC")
    assert actual["intervals"]["accuracy"] == pytest.approx(expected["intervals"]["accuracy"])


def test_t_tests_match_scipy_and_nadeau_bengio_correction():
    differences = np.random.default_rng(0).normal(0.02, 0.03, 10)
    actual, expected = run_t_tests(differences, 10), stats.ttest_1samp(differences, 0)
    assert actual["t_paired"] == pytest.approx(expected.statistic)
    assert actual["p_paired"] == pytest.approx(expected.pvalue)
    assert actual["t_corrected"] == pytest.approx(expected.statistic / np.sqrt(1 + 10 / 9))
