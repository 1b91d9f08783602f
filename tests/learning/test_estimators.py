"""The selectors and classifiers, as scikit-learn estimators."""

import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

import mammotex
from mammotex.learning import gram

X, Y = make_classification(120, 12, n_informative=5, n_classes=3, shuffle=False, random_state=0)


@estimator_checks.parametrize_with_checks(
    [mammotex.DPS(), mammotex.RFE(), mammotex.FIR(n_trees=10), mammotex.SVM(), mammotex.Ordinal()]
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "linear", "C": 0.1},
        {"kernel": "rbf", "C": 10},
        {"kernel": "poly", "degree": 2, "gamma": 0.05},
        {"kernel": "poly", "degree": 3, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.002, "C": 5},
    ],
)
@pytest.mark.parametrize("backend", mammotex.backends())
def test_one_vs_rest_svm_matches_libsvm(parameters, backend):
    expected = OneVsRestClassifier(SVC(**parameters)).fit(X, Y).decision_function(X)
    with mammotex.kernels(backend=backend):
        actual = mammotex.SVM(**parameters).fit(X, Y).decision_function(X)
    assert np.allclose(actual, expected, atol=0.02)


def test_one_vs_one_svm_matches_libsvm():
    decision = mammotex.SVM("poly", coef0=1, multiclass="ovo").fit(X, Y).export()
    reference = SVC(kernel="poly", coef0=1, decision_function_shape="ovo").fit(X, Y)
    # libsvm's values are positive for the first class of each pair, and mammotex's for the second.
    expected = np.tanh(-reference.decision_function(X)) @ [[-1, 1, 0], [-1, 0, 1], [0, -1, 1]]
    assert np.allclose(decision.scores(X), expected, atol=0.02)


@pytest.mark.parametrize("multiclass", ["ovr", "ovo"])
def test_large_svm_allocates_one_kernel_matrix_and_matches_libsvm(multiclass, monkeypatch):
    monkeypatch.setattr(gram, "CHUNK_SIZE", 2**16)
    rows, labels = make_classification(1701, 6, n_informative=4, n_classes=3, random_state=0)
    tracemalloc.start()
    svm = mammotex.SVM(multiclass=multiclass).fit(rows, labels)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1.2 * 8 * len(rows) ** 2
    reference = SVC() if multiclass == "ovo" else OneVsRestClassifier(SVC())
    assert np.mean(svm.predict(rows) == reference.fit(rows, labels).predict(rows)) > 0.99


def test_grid_scorer_matches_separate_fits():
    estimators = [
        mammotex.SVM(kernel, C, gamma, 2)
        for kernel in ("rbf", "poly")
        for C in (0.1, 10, 1)
        for gamma in (0.01, 0.1)
    ]
    scored_indices = []
    for indices, scores in mammotex.SVM.make_grid_scorer(estimators)(X[::2], Y[::2], X[1::2]):
        for index, actual in zip(indices, scores, strict=True):
            expected = estimators[index].fit(X[::2], Y[::2]).decision_function(X[1::2])
            assert np.allclose(actual, expected, atol=0.05)
            scored_indices.append(index)
    assert sorted(scored_indices) == list(range(12))


def test_ordinal_recovers_known_weights_and_cuts():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20_000, 2))
    labels = np.digitize(features @ [2, -1] + rng.logistic(size=20_000), [-1, 0.5, 3])
    decision = mammotex.Ordinal(alpha=1e-3).fit(features, labels).export()
    assert np.allclose([*decision.weights, *decision.cuts], [2, -1, -1, 0.5, 3], atol=0.08)


def test_ordinal_focus_shrinks_only_weakly_correlated_features():
    labels = np.arange(120) % 3
    features = np.random.default_rng(0).normal(size=(120, 30))
    features[:, 0] += 1.5 * labels
    unfocused, focused = (
        mammotex.Ordinal(5, focus).fit(features, labels).export().weights for focus in (0, 2)
    )
    assert np.abs(focused[1:]).sum() < 0.1 * np.abs(unfocused[1:]).sum()
    assert focused[0] > 0.7 * unfocused[0]


def test_dps_selects_shortest_prefix_that_reaches_percent():
    fractions, labels = np.array([[0.05, 0.5, 0.15, 0.3]] * 2), [0, 1]
    assert mammotex.DPS(80).fit(fractions, labels).get_support(indices=True).tolist() == [1, 3]
    assert mammotex.DPS(81).fit(fractions, labels).get_support(indices=True).tolist() == [1, 2, 3]
    rescaled = fractions * [1, 1, -1000, 1000]
    selector = mammotex.DPS(n_features=2).fit(rescaled, labels, sources=[0, 0, 1, 1])
    assert selector.order_.tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize("selector", [mammotex.RFE(2), mammotex.FIR(2, random_state=0)])
def test_selector_selects_informative_columns(selector):
    features = np.random.default_rng(0).normal(size=(120, 40))
    features[:, [7, 30]] += 2 * np.column_stack([Y == 0, Y == 2])
    assert selector.fit(features, Y).get_support(indices=True).tolist() == [7, 30]
