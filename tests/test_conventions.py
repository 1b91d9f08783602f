"""The generated pages are current, and the package follows its naming conventions."""

import ast
import inspect
from pathlib import Path

import mammotex
from mammotex import testing
from mammotex.status import Reason
from tools import api_reference

DOCS = Path(__file__).parents[1] / "docs"


def test_api_reference_matches_the_docstrings():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.render_page(), (
        "Run python -m tools.api_reference"
    )


def test_troubleshooting_page_lists_every_reason_code():
    page = (DOCS / "troubleshooting.md").read_text("utf-8")
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []


def test_every_public_function_has_an_example():
    values = [getattr(mammotex, name) for name in mammotex.__all__]
    values += [value for name, value in vars(testing).items() if name.startswith("check_")]
    functions = filter(inspect.isroutine, values)
    assert [f.__name__ for f in functions if "Examples\n" not in (f.__doc__ or "")] == []


def test_only_public_functions_have_one_word_names():
    names = {
        node.name
        for path in Path(mammotex.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.FunctionDef) and "_" not in node.name.strip("_")
    }
    assert names - {*mammotex.__all__, "main", "__getattr__"} == set()
