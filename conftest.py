"""Fixtures for the tests, the example plugins' tests, and the examples in docstrings."""

import shutil

import pytest

import mammotex


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MAMMOTEX_CACHE", str(directory))
    return directory


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    mammotex.demo(directory, cache=False)
    return directory


@pytest.fixture(autouse=True)
def isolate_doctest(request, monkeypatch):
    """Run each docstring's examples in a new directory, with the demo's files if they use them."""
    if isinstance(request.node, pytest.DoctestItem):
        directory = request.getfixturevalue("tmp_path")
        monkeypatch.chdir(directory)
        if '"demo/' in request.node.dtest.docstring:
            shutil.copytree(request.getfixturevalue("demo_directory"), directory / "demo")
