"""Adaptation of class boundaries, on one simulated feature with known cuts."""

from dataclasses import replace

import numpy as np
import pytest

from mammotex.learning.adaptation import (
    LabelledFeatures,
    adapt_boundaries,
    cross_validate_adaptation,
)
from mammotex.learning.calibration import Calibration
from mammotex.learning.decision_functions import CumulativeLogit, Linear
from mammotex.learning.fitted import FittedLearner
from mammotex.learning.scaling import Scaler

SLOPE, CUTS = 4.0, np.array([-4.0, 0.0, 4.0])
ORDINAL = FittedLearner(
    np.array([0]),
    Scaler(np.zeros(1), np.ones(1)),
    CumulativeLogit(np.array([SLOPE]), CUTS),
    Calibration(np.eye(4), np.zeros(4)),
    None,
    {},
)
LINEAR = replace(ORDINAL, decision=Linear(SLOPE * np.arange(4.0)[None], -np.cumsum([0, *CUTS])))


def simulate_labels(shift, n_patients, seed=0):
    """Return one row per patient, labelled with boundaries shifted toward dense by `shift`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_patients, 1))
    y = np.digitize(SLOPE * X[:, 0] + rng.logistic(size=n_patients), CUTS + shift)
    return LabelledFeatures(X, y, np.arange(n_patients))


def compute_accuracy(fitted, data):
    return np.mean(fitted.predict_proba(data.X).argmax(axis=1) == data.y)


def test_large_sample_recovers_shifted_cuts():
    shift = np.array([2, 1, -1])
    weights, cuts = adapt_boundaries(ORDINAL, simulate_labels(shift, 4000)).decision
    assert cuts / weights == pytest.approx((CUTS + shift) / SLOPE, abs=0.06)


@pytest.mark.parametrize("fitted", [ORDINAL, LINEAR])
@pytest.mark.parametrize(("shift", "min_gain"), [(0, -0.02), (2.5, 0.15)])
def test_adaptation_on_thirty_patients_reaches_min_accuracy_gain(fitted, shift, min_gain):
    test_data = simulate_labels(shift, 3000, seed=99)
    accuracies = [
        compute_accuracy(adapt_boundaries(fitted, simulate_labels(shift, 30, seed)), test_data)
        for seed in range(10)
    ]
    assert np.mean(accuracies) - compute_accuracy(fitted, test_data) > min_gain


def test_absent_classes_stay_ordered_and_predictable():
    data = simulate_labels(0, 30)
    adapted = adapt_boundaries(ORDINAL, data._replace(y=np.where(data.y < 2, 0, 3)))
    assert (np.diff(adapted.decision.cuts) > 0).all()
    single_class = adapt_boundaries(ORDINAL, data.select_rows(data.y == 1))
    probabilities = single_class.predict_proba(np.linspace(-3, 3, 50)[:, None])
    assert set(probabilities.argmax(axis=1)) == {0, 1, 2, 3}


def test_duplicate_views_of_a_patient_add_no_weight():
    data = simulate_labels(2, 30)
    expected, actual = (
        adapt_boundaries(ORDINAL, data.select_rows(np.tile(np.arange(30), n))) for n in (1, 4)
    )
    assert actual.decision.cuts == pytest.approx(expected.decision.cuts, abs=1e-3)


def test_merged_labels_shift_the_boundary_between_merged_classes():
    data, merged = simulate_labels(2, 2000), replace(ORDINAL, merging=np.eye(2)[[0, 0, 1, 1]])
    weights, cuts = adapt_boundaries(merged, data._replace(y=data.y // 2)).decision
    assert cuts[1] / weights[0] == pytest.approx(2 / SLOPE, abs=0.06)


def test_cross_validated_probabilities_are_independent_of_test_labels():
    data, folds = simulate_labels(2, 30), np.arange(30) % 3
    flipped = data._replace(y=np.where(folds == 0, 3 - data.y, data.y))
    original, modified = (cross_validate_adaptation(ORDINAL, d, folds) for d in (data, flipped))
    assert np.array_equal(original[folds == 0], modified[folds == 0])
    assert not np.allclose(original[folds == 1], modified[folds == 1])
