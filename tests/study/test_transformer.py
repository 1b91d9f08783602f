"""`mammotex.Features`, the scikit-learn transformer."""

import multiprocessing

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import mammotex
from factories import PIXEL_MM, make_breast_pixels, read_table


@pytest.mark.parametrize(
    "check_name",
    [
        "check_estimator_cloneable",
        "check_get_params_invariance",
        "check_set_params",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_estimator_repr",
        "check_valid_tag_types",
    ],
)
def test_features_passes_sklearn_checks_that_need_no_data(check_name):
    getattr(estimator_checks, check_name)("Features", mammotex.Features())


def test_features_works_in_pipeline_grid_search(cohort):
    rows = read_table(cohort)
    paths = [cohort.parent / row["path"] for row in rows]
    features = mammotex.Features(pixel_mm=PIXEL_MM)
    pipeline = make_pipeline(features, mammotex.RFE(), StandardScaler(), mammotex.SVM())
    splitter = GroupKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"rfe__n_features": [5, 20]}, cv=splitter)
    search.fit(paths, [row["label"] for row in rows], groups=[row["patient_id"] for row in rows])
    images = [make_breast_pixels(0.1, 77), make_breast_pixels(0.8, 78)]
    assert search.predict(images).tolist() == ["A", "C"]


def test_transform_works_in_multiprocessing_worker(cohort):
    features, paths = mammotex.Features(pixel_mm=PIXEL_MM), [cohort.parent / "000L.png"]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(features.transform, [paths]), features.transform(paths))


def test_transform_returns_equal_features_for_file_and_array(cohort):
    features = mammotex.Features("rampun2018", PIXEL_MM)
    images = [cohort.parent / "000L.png", make_breast_pixels(0.1, 0)]
    from_file, from_array = features.transform(images)
    assert np.array_equal(from_file, from_array)
    assert len(set(features.get_feature_names_out())) == len(from_file) == 280
