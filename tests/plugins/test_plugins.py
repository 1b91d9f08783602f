"""Plugins that are loaded from files, registered in Python, or installed as packages."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import mammotex
from factories import read_table
from mammotex.errors import ModelError, PluginError
from mammotex.plugins.registry import get_registry

SOURCE = """
import mammotex

class Cross:
    def offsets(self):
        return [(2, 0), (0, 2), (-2, 0), (0, -2)]

@mammotex.hookimpl
def mammotex_topologies():
    return {"cross": Cross}
"""
RECIPE = {"features": [{"pixel_mm": 1.0, "topologies": ["cross"]}], "classifier": "ordinal"}


@pytest.fixture(autouse=True)
def isolated_registry():
    yield
    get_registry.cache_clear()


@pytest.fixture
def plugin_file(tmp_path):
    (tmp_path / "cross.py").write_text(SOURCE)
    return tmp_path / "cross.py"


def test_editing_plugin_file_invalidates_cached_features(cohort, plugin_file):
    def extract_features():
        mammotex.load_plugin(plugin_file)
        return mammotex.extract(cohort, RECIPE, jobs=2).features

    original_features, original_stat = extract_features(), plugin_file.stat()
    plugin_file.write_text(SOURCE.replace("2", "5"))
    os.utime(plugin_file, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert not np.array_equal(extract_features(), original_features)
    plugin_file.write_text(SOURCE)
    assert np.array_equal(extract_features(), original_features)


def test_registered_class_runs_in_workers_and_can_be_redefined(cohort):
    def extract_features(radius):
        @dataclass
        class Cross:
            def offsets(self):
                return mammotex.Circle(radius, 4).offsets()

        mammotex.register(topologies={"cross": Cross})
        return mammotex.extract(cohort, RECIPE, jobs=2).features

    for radius in (2, 5):
        settings = {"topologies": [{"name": "circle", "radius": radius, "points": 4}]}
        expected = mammotex.extract(cohort, RECIPE, settings=settings).features
        assert np.array_equal(extract_features(radius), expected)


@pytest.mark.parametrize(
    ("source", "value_pattern"),
    [
        ("import absent_module", r"cross\.py.*absent_module"),
        (SOURCE.replace('"cross"', '"circle"'), r"cross\.py.*topology.*'circle'"),
        (SOURCE.replace("topologies", "topology"), r"cross\.py.*mammotex_topology"),
        (SOURCE.replace("@mammotex.hookimpl", ""), r"cross\.py.*hookimpl"),
        (SOURCE.replace("(0, 2)", "(0, float('nan'))"), "'cross'.*offsets.*NaN"),
    ],
    ids=["import error", "name conflict", "unknown hook", "no hookimpl", "invalid offsets"],
)
def test_invalid_plugin_is_named_and_built_ins_remain(plugin_file, source, value_pattern):
    plugin_file.write_text(source)
    with pytest.raises(PluginError, match=value_pattern):
        mammotex.load_plugin(plugin_file)
        mammotex.load_recipe(RECIPE)
    assert get_registry().get_entry("topology", "circle").cls is mammotex.Circle


def test_load_model_error_names_required_plugin_file(cohort, plugin_file, tmp_path, cli):
    plugin_name, model_path = mammotex.load_plugin(plugin_file), tmp_path / "m.mtx"
    mammotex.train(cohort, RECIPE, model_path)
    mammotex.unregister(plugin_name)
    with pytest.raises(ModelError, match=r"--plugin cross\.py"):
        mammotex.load_model(model_path)
    cli("predict", cohort, "--model", model_path, "--plugin", plugin_file, "-o", tmp_path / "out")


def test_broken_and_missing_packages_are_named(cohort, tmp_path):
    site_directory = tmp_path / "site"
    for name, source in (("crosses", SOURCE), ("broken", "raise ImportError('no wheel')")):
        (dist_info := site_directory / f"{name}-1.dist-info").mkdir(parents=True)
        (dist_info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (dist_info / "entry_points.txt").write_text(f"[mammotex]\n{name} = {name}\n")
        (site_directory / f"{name}.py").write_text(source)

    def run_command(*arguments, has_packages=True):
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
        if has_packages:
            paths = str(site_directory), os.environ.get("PYTHONPATH")
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        command = [sys.executable, "-m", "mammotex", *arguments]
        return subprocess.run(
            command, capture_output=True, cwd=tmp_path, env=environment, encoding="utf-8"
        )

    listing = run_command("plugins")
    assert "cross()  [crosses]" in listing.stdout
    assert re.search("package broken.*ImportError: no wheel", listing.stderr)
    training = run_command("train", cohort, "--set", "topologies=cross", "-o", "m.mtx")
    assert training.returncode == 0, training.stderr
    prediction = run_command("predict", cohort, "--model", "m.mtx", "-o", "out", has_packages=False)
    assert prediction.returncode != 0 and "package crosses" in prediction.stderr


def test_example_package_plugins_run_in_train_and_predict(cohort, tmp_path, cli):
    (tmp_path / "all.toml").write_text("""
        segmenter = "threshold"
        selector = { name = "mrmr", n_features = 6 }
        classifier = { name = "random-forest", n_estimators = 20 }
        [[features]]
        pixel_mm = 1
        region = "retroareolar"
        topologies = ["spiral", "concentric"]
        encoding = "similarity"
        mapping = "runs"
        descriptors = ["histogram", "pair-correlation"]
    """)
    model = mammotex.train(cohort, tmp_path / "all.toml", tmp_path / "m.mtx")
    cli("predict", cohort, "--model", tmp_path / "m.mtx", "-o", tmp_path / "out")
    actual = [float(row["p_A"]) for row in read_table(tmp_path / "out/images.csv")]
    assert actual == [row["p_A"] for row in mammotex.predict(cohort, model).images]


DEFERRED_ANNOTATIONS = """
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

import mammotex

if TYPE_CHECKING:
    from numbers import Real

    from mammotex import Descriptor, Region

def compute_mean(region: Region) -> Real:
    return float(region.image.mean())

@dataclass(frozen=True)
class Mean:
    scale: Real = 1

    def describe(self, region: Region) -> dict[str, Real]:
        return {"mean": self.scale * compute_mean(region)}

class KeepAll(BaseEstimator):
    def __init__(self, scale: Real = 1):
        self.scale = scale

    def fit(self, X: Real, y: Real):
        self.support_ = (X == X).all(axis=0)

    def get_support(self):
        return self.support_

@mammotex.hookimpl
def mammotex_descriptors() -> dict[str, type[Descriptor]]:
    return {"mean": Mean}

@mammotex.hookimpl
def mammotex_selectors():
    return {"keep-all": KeepAll}
"""


def test_plugin_annotations_may_name_type_checking_imports(cohort, tmp_path):
    (tmp_path / "deferred.py").write_text(DEFERRED_ANNOTATIONS)
    plugin_name = mammotex.load_plugin(tmp_path / "deferred.py")
    descriptors = [{"name": "mean", "scale": 1}, {"name": "mean", "scale": 2}]
    recipe = {"features": [{"descriptors": descriptors}], "selector": "keep-all"}
    try:
        features = mammotex.extract(cohort, recipe).features
        model = mammotex.train(cohort, recipe, folds=0)
    finally:
        mammotex.unregister(plugin_name)
    assert (features[:, 1] == 2 * features[:, 0]).all()
    assert model.n_features == 2
