"""The code blocks in the README and the docs run as they are written."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mammotex
from factories import read_table
from mammotex.recipes.preprocess import STANDARD_PREPROCESSORS

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
requires_shell = pytest.mark.skipif(sys.platform == "win32", reason="The examples need sh")


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def read_code_blocks(page):
    """Return (lead paragraph, language, code) for each block of `page`, except `text` outputs."""
    blocks = re.findall(r"((?:.+\n)*)\n```(\w+)\n((?:.*\n)*?)```", read_page(page))
    return [(lead, language, code) for lead, language, code in blocks if language != "text"]


def run_shell(code, directory, **environment):
    """Run `code` with `sh` in `directory`, with this interpreter's scripts first on the PATH."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | environment | {"PATH": path}
    subprocess.run(["sh", "-ec", code], check=True, cwd=directory, env=environment)


def get_file_name(lead):
    """Return the name that a block is saved under: the last code span of its lead paragraph."""
    return re.findall("`(.+?)`", lead)[-1]


def save_files(page, directory):
    for lead, language, code in read_code_blocks(page):
        if language != "sh":
            (directory / get_file_name(lead)).write_text(code, "utf-8")


def run_page(page, directory, **environment):
    """Run the `sh` blocks of `page`, and save its other blocks as files, in order."""
    for lead, language, code in read_code_blocks(page):
        if language == "sh":
            run_shell(code, directory, **environment)
        else:
            (directory / get_file_name(lead)).write_text(code, "utf-8")


def execute_python_blocks(page):
    """Execute the blocks of `page` in one namespace, and return it."""
    exec("".join(code for _, _, code in read_code_blocks(page)), namespace := {})
    return namespace


def list_anchors(text):
    headings = re.findall(r"(?m)^#+ (.*)", text.lower())
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.fixture
def working_directory(tmp_path, demo_directory, monkeypatch):
    """The working directory, with the files of `mammotex demo --out demo`."""
    shutil.copytree(demo_directory, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@requires_shell
def test_readme_examples_run(tmp_path, cohort):
    manifest_text = cohort.read_text("utf-8").replace("\n0", f"\n{cohort.parent}/0")
    (tmp_path / "labels.csv").write_text(manifest_text, "utf-8")
    (tmp_path / "EXPORT").symlink_to(cohort.parent)
    _, (_, _, commands), (_, _, code) = read_code_blocks("README.md")
    (tmp_path / "example.py").write_text(code, "utf-8")
    run_shell(f"{commands}python example.py", tmp_path)
    assert len(read_table(tmp_path / "versus/comparison.csv")) == 2


def test_python_page_examples_run(working_directory, caplog):
    shutil.copytree("demo", "out/demo")
    caplog.set_level(logging.NOTSET, "mammotex")  # restores the level that the page sets
    namespace = execute_python_blocks("docs/python.md")
    assert namespace["spectra"].shape == namespace["counts"].shape == (4, 28)
    assert namespace["blank"].reason_code == "blank"
    assert any(r.levelname == "INFO" and "00L.png" in r.getMessage() for r in caplog.records)


def test_images_page_examples_run(working_directory):
    namespace = execute_python_blocks("docs/images.md")
    assert namespace["mammogram"].pixel_mm == 0.4
    assert namespace["result"].counts["ok"] == 1


@requires_shell
def test_plugins_page_examples_run(tmp_path):
    (directory := tmp_path / "empty").mkdir()
    site = str(tmp_path / "site")
    python_path = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    # pip installs outside the environment. "0" disables build isolation, which needs a network.
    environment = {"PIP_TARGET": site, "PYTHONPATH": python_path, "PIP_NO_BUILD_ISOLATION": "0"}
    run_page("docs/plugins.md", directory, **environment)
    assert read_table(directory / "versus/comparison.csv")[1]["n_features"] == "40"
    (skipped,) = read_table(directory / "skipped/images.csv")
    assert (skipped["status"], skipped["reason_code"]) == ("skipped", "unscaled")
    assert read_table(directory / "cropped/images.csv")[0]["status"] == "ok"


def test_recipes_page_files_load(tmp_path):
    save_files("docs/recipes.md", tmp_path)
    for name in ("example.toml", "mine.toml"):
        assert mammotex.load_recipe(tmp_path / name).selector == {"name": "rfe"}
    assert mammotex.load_recipe(f"{tmp_path}/mine.toml:coarse").features[0].pixel_mm == 0.8


@requires_shell
@pytest.mark.parametrize(
    ("page", "table"),
    [("docs/recipes.md", "features.csv"), ("docs/segmentation.md", "segmented/images.csv")],
)
def test_page_commands_process_every_phantom(working_directory, page, table):
    run_page(page, working_directory)
    assert [row["status"] for row in read_table(working_directory / table)] == ["ok"] * 12


@requires_shell
def test_preprocessing_page_measures_unprocessed_pixels(working_directory):
    run_page("docs/preprocessing.md", working_directory)
    (row,) = read_table(working_directory / "features.csv")
    expected = np.asarray(Image.open("demo/phantoms/images/00L.png")).mean()
    assert float(row["0:native:breast:first-order:mean"]) == pytest.approx(expected)


def test_preprocessing_page_lists_standard_preprocessors_in_order():
    section = read_page("docs/preprocessing.md").partition("## Built-in preprocessors")[2]
    actual = re.findall(r"(?m)^\| `(.+?)` \|", section.partition("\n###")[0])
    assert tuple(actual) == STANDARD_PREPROCESSORS


def test_preprocessing_page_settings_change_the_steps(tmp_path):
    save_files("docs/plugins.md", tmp_path)
    settings = re.findall(r"(?m)^\| `(preprocess.*?=.*?)` \|", read_page("docs/preprocessing.md"))
    plugin_name = mammotex.load_plugin(tmp_path / "preprocessors.py")
    try:
        recipes = [mammotex.load_recipe("default", [setting]) for setting in settings]
    finally:
        mammotex.unregister(plugin_name)
    standard = list(STANDARD_PREPROCESSORS)
    assert [[step["name"] for step in recipe.preprocess] for recipe in recipes] == [
        [],
        [*standard[:3], *standard[4:]],
        [*standard, "gamma"],
        [*standard[:5], "gamma", *standard[5:]],
        [*standard[:3], "gamma", *standard[4:]],
    ]


@pytest.mark.parametrize(
    "options", re.findall(r"\| `(--recipe .*)` \|", read_page("docs/papers.md"))
)
def test_papers_page_experiment_runs(cli, cohort, tmp_path, options):
    fast_options = "--folds", 2, "--set", "pixel_mm=2", "--set", "tuning.folds=3"
    cli("compare", cohort, *shlex.split(options), *fast_options, "--out", tmp_path)
    assert len(read_table(tmp_path / "comparison.csv")) > 1


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken_links = []
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", read_page(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.is_file() or (
            anchor and anchor not in list_anchors(target.read_text("utf-8"))
        ):
            broken_links.append(f"{file}#{anchor}")
    assert broken_links == []
