"""The contract checks accept the built-in plugins, and detect each kind of contract violation."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import mammotex
from mammotex import testing
from mammotex.errors import PluginError
from mammotex.plugins.hooks import HOOKS
from mammotex.plugins.registry import get_registry
from mammotex.recipes.preprocess import STANDARD_PREPROCESSORS

PARAMETERS = {
    "circle": {"radius": 2, "points": 8},
    "ellipse": {"a": 2, "b": 4, "points": 10},
    "parabola": {"c": 3, "points": 10},
    "hyperbola": {"a": 2, "b": 4, "points": 10},
    "fir": {"n_trees": 10},
}
# `full-image` selects the background on purpose, which `check_segmenter` rejects.
BUILT_INS = [
    (kind, name)
    for kind in HOOKS
    for name, entry in get_registry().get_entries(kind).items()
    if entry.is_built_in and name != "full-image"
]


@pytest.mark.parametrize(("kind", "name"), BUILT_INS)
def test_built_in_plugin_satisfies_contract(kind, name):
    plugin = get_registry().get_entry(kind, name).create(PARAMETERS.get(name, {}))
    getattr(testing, f"check_{kind}")(plugin)


def test_checked_built_ins_include_every_standard_preprocessor():
    assert {("preprocessor", name) for name in STANDARD_PREPROCESSORS} <= set(BUILT_INS)


def test_full_image_segmenter_selects_every_pixel():
    masks = (
        get_registry().get_entry("segmenter", "full-image").create({}).segment(mammotex.phantom())
    )
    assert masks.breast.all() and not masks.pectoral.any() and not masks.dense.any()


class InvalidPlugin(BaseEstimator):
    """Implements eight plugin protocols, and violates the contract of each."""

    def offsets(self):
        return np.random.default_rng().uniform(1, 2, (4, 2))

    def bins(self, patterns, points):
        return np.arange(len(patterns))

    def describe(self, region):
        return {str(region.image.sum()): 1}

    def select(self, masks, pixel_mm):
        return ~masks.breast

    def segment(self, mammogram):
        return mammotex.Masks(mammogram.pixels == 0, mammogram.pixels < 0)

    def find(self, mammogram, masks):
        return mammogram.pixels < 130  # selects fat, not dense tissue

    def intervals(self):
        return [(3, 1)]

    def fit(self, X, y):
        X[:] = 0
        return self

    def get_support(self):
        return np.arange(12) < 3


class ConstantClassifier(DummyClassifier):
    pass


class ReversedClassifier(LogisticRegression):
    def predict(self, X):
        return self.classes_[-1] - super().predict(X)


@pytest.mark.parametrize(
    ("kind", "plugin", "requirement"),
    [
        ("topology", InvalidPlugin(), "same offsets"),
        ("encoding", InvalidPlugin(), "reversed"),
        ("mapping", InvalidPlugin(), "same bin"),
        ("descriptor", InvalidPlugin(), "same names"),
        ("segmenter", InvalidPlugin(), "find the breast"),
        ("dense_tissue", InvalidPlugin(), "more dense tissue"),
        ("region", InvalidPlugin(), "stay within"),
        ("selector", InvalidPlugin(), "not change its input"),
        ("classifier", ConstantClassifier(), "learn well-separated"),
        ("classifier", ReversedClassifier(), "score as it predicts"),
    ],
)
def test_check_detects_contract_violation(kind, plugin, requirement):
    with pytest.raises(
        (AssertionError, PluginError), match=f"{type(plugin).__name__}.*{requirement}"
    ):
        getattr(testing, f"check_{kind}")(plugin)


class InPlacePreprocessor:
    def process_image(self, mammogram):
        mammogram.pixels[:] /= 2
        return mammogram


class RandomPreprocessor:
    def process_image(self, mammogram):
        gain = np.random.default_rng().uniform(0.9, 1, mammogram.pixels.shape)
        return replace(mammogram, pixels=gain * mammogram.pixels)


@dataclass
class ReplacePixels:
    """Replaces the pixels with `function(pixels)`, and does not update the transform."""

    function: Callable[[np.ndarray], np.ndarray]

    def process_image(self, mammogram):
        return replace(mammogram, pixels=self.function(mammogram.pixels))


@dataclass
class CallMethod:
    """Calls the method `name` of the mammogram, which updates the transform."""

    name: str
    arguments: tuple = ()

    def process_image(self, mammogram):
        return getattr(mammogram, self.name)(*self.arguments)


INVALID_PREPROCESSORS = {
    "modifies its input": (InPlacePreprocessor(), AssertionError, "its input"),
    "random": (RandomPreprocessor(), AssertionError, "repeatable"),
    "flips columns": (ReplacePixels(np.fliplr), AssertionError, "geometry.*flip"),
    "flips rows": (ReplacePixels(np.flipud), AssertionError, "geometry.*flip"),
    "changes the shape": (
        ReplacePixels(lambda pixels: pixels[::2]),
        PluginError,
        r"\(250, 175\).*\(125, 175\)",
    ),
    "exceeds 255": (ReplacePixels(lambda pixels: pixels + 200), AssertionError, "0 to 255"),
    "negative": (ReplacePixels(lambda pixels: pixels - 1), AssertionError, "0 to 255"),
}


@pytest.mark.parametrize("violation", INVALID_PREPROCESSORS)
def test_check_preprocessor_detects_contract_violation(violation):
    preprocessor, error_type, pattern = INVALID_PREPROCESSORS[violation]
    with pytest.raises(error_type, match=f"{type(preprocessor).__name__}.*{pattern}"):
        testing.check_preprocessor(preprocessor)


@pytest.mark.parametrize(
    "preprocessor",
    [
        pytest.param(ReplacePixels(lambda pixels: 255 - pixels), id="invert"),
        pytest.param(CallMethod("flip"), id="flip"),
        pytest.param(CallMethod("rotate"), id="rotate"),
        pytest.param(CallMethod("crop", (slice(20, 200), slice(0, 100))), id="crop"),
    ],
)
def test_check_preprocessor_accepts_change_that_matches_transform(preprocessor):
    testing.check_preprocessor(preprocessor)


@dataclass
class Ring:
    points: np.ndarray

    def offsets(self):
        return self.points


CIRCLE_OFFSETS = mammotex.Circle(2, 8).offsets()


@pytest.mark.parametrize(
    ("points", "requirement"),
    [
        (CIRCLE_OFFSETS[[0, 2, 1, 3, 4, 5, 6, 7]], "in order"),
        (CIRCLE_OFFSETS[[0, 3, 6, 1, 4, 7, 2, 5]], "in order"),
        (CIRCLE_OFFSETS[[7, 1, 2, 3, 4, 5, 6, 0]], "in order"),
        (np.vstack([CIRCLE_OFFSETS, [0, 0]]), "leave out the centre"),
    ],
)
def test_check_topology_rejects_unordered_or_centre_offsets(points, requirement):
    with pytest.raises(AssertionError, match=requirement):
        testing.check_topology(Ring(points))


def test_check_topology_accepts_any_start_and_direction():
    testing.check_topology(Ring(np.roll(CIRCLE_OFFSETS, 3, axis=0)[::-1]))


def test_import_without_hypothesis_names_testing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    monkeypatch.delitem(sys.modules, "mammotex.testing")
    with pytest.raises(ImportError, match=r"mammotex\[testing\]"):
        importlib.import_module("mammotex.testing")
