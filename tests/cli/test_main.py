"""The entry point: signals, imports, options and output encoding."""

import inspect
import os
import subprocess
import sys

import pytest

import mammotex
from mammotex.cli import main

# A command that gets SIGINT three times: while it runs, during clean-up, and at exit.
INTERRUPTED_PROGRAM = """
import atexit, signal
from mammotex.cli import main

# A shell's background jobs inherit an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)

@main.command()
def interrupt():
    atexit.register(lambda: signal.raise_signal(signal.SIGINT))
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.raise_signal(signal.SIGINT)
        print("cleaned up")

main(["interrupt"])
"""


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8")


def test_repeated_sigint_prints_one_message():
    result = run_python("-c", INTERRUPTED_PROGRAM)
    assert (result.returncode, result.stdout) == (130, "cleaned up\n")
    assert result.stderr.startswith("Interrupted.")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("arguments", ["--help", "evaluate --help", "predict x --jobs 1"])
def test_argument_parsing_imports_no_slow_modules(arguments):
    import_log = run_python("-X", "importtime", "-m", "mammotex", *arguments.split()).stderr
    assert "click" in import_log
    assert not [name for name in ("numpy", "loky", "multiprocessing") if name in import_log]


@pytest.mark.parametrize("name", sorted(main.commands.keys() - {"plugins", "recipes"}))
def test_command_options_match_function_keywords_and_defaults(name):
    keywords = inspect.signature(getattr(mammotex, name)).parameters
    options = {p.name: p for p in main.commands[name].params if p.expose_value}
    assert options.keys() == keywords.keys() - {"caveat", "report"}
    for key, option in options.items():
        if getattr(option, "show_default", False):
            assert option.default == keywords[key].default


@pytest.mark.parametrize("arguments", [["plugins"], ["recipes", "default"]])
def test_redirected_output_is_utf8_under_windows_code_page(arguments):
    command = [sys.executable, "-m", "mammotex", *arguments]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    assert not output.decode("utf-8").isascii()
