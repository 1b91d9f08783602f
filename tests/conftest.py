import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import mammotex
from factories import write_cohort_images, write_table
from mammotex.cli import main
from mammotex.plugins.registry import get_registry

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The directory of real mammograms."""
    if "MAMMOTEX_DATA" not in os.environ:
        pytest.skip("MAMMOTEX_DATA is not set")
    return Path(os.environ["MAMMOTEX_DATA"]).resolve()


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A manifest of 30 phantoms from 15 patients. Tests must not modify its directory."""
    directory = tmp_path_factory.mktemp("cohort")
    return write_table(directory / "manifest.csv", write_cohort_images(directory))


@pytest.fixture(scope="session")
def model(cohort, tmp_path_factory):
    """The path of a model that was trained on `cohort`."""
    path = tmp_path_factory.mktemp("model") / "phantoms.mtx"
    mammotex.train(cohort, out=path, folds=0, cache=False)
    return path


@pytest.fixture
def cli():
    """A function that runs a command in-process, checks its exit status and returns its output."""

    def run_command(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    yield run_command
    get_registry.cache_clear()  # unloads the files of --plugin
