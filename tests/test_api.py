"""The public names, as editors and `help()` see them."""

import inspect
import os
import pydoc
import re
from pathlib import Path

import pytest

import mammotex
from mammotex.cli import main

FUNCTION_NAMES = ["analyse", *sorted(main.commands.keys() - {"plugins", "recipes"})]


def test_mypy_infers_type_of_every_public_name(tmp_path, monkeypatch):
    mypy_api = pytest.importorskip("mypy.api")
    lines = [f"reveal_type(mammotex.{name})" for name in mammotex.__all__]
    program = "\n".join(["import mammotex", *lines, "mammotex.evaluate('x', jobs='two')"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", str(Path(mammotex.__file__).parents[1]))
    # Skipping third-party packages saves a minute.
    options = ["--no-site-packages", "--follow-imports=silent", f"--cache-dir={os.devnull}"]
    output = mypy_api.run([*options, "-c", program])[0]
    types = dict(zip(mammotex.__all__, re.findall('Revealed type is "(.*)"', output), strict=True))
    # pluggy, which gives `hookimpl` its type, is one of the skipped packages.
    assert [name for name, type_name in types.items() if type_name == "Any"] == ["hookimpl"]
    assert not [name for name in FUNCTION_NAMES if "**options: Any" in types[name]]
    assert types["evaluate"].endswith("-> mammotex.study.results.Evaluation")
    assert 'Argument "jobs" to "evaluate" has incompatible type "str"' in output


def test_every_public_name_loads():
    assert [name for name in dir(mammotex) if getattr(mammotex, name) is None] == []
    assert re.match(r"\d+\.\d+", mammotex.__version__)


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_help_documents_every_parameter(name):
    function = getattr(mammotex, name)
    assert "**" not in str(inspect.signature(function))
    text = pydoc.plain(pydoc.render_doc(function))
    headings = " ".join(re.findall(r"(?m)^    (\w+(?:, \w+)*)(?: : .*)?$", text))
    documented = set(re.findall(r"\w+", headings))
    assert {*inspect.signature(function).parameters, "Returns"} - documented == set()


def test_unknown_keyword_error_names_function_and_closest_match():
    with pytest.raises(TypeError, match=r"evaluate\(\) .*'fold'.*'folds'") as caught:
        mammotex.evaluate("x", fold=5)
    assert isinstance(caught.value, mammotex.MammotexError)
    with pytest.raises(TypeError, match=r"predict\(\).*'pixel_mm'"):
        mammotex.predict("x", pixelmm=0.1)
