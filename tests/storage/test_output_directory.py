"""Outputs preserve the user's files and permissions, and leave a directory consistent."""

import errno
import itertools
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import mammotex
from factories import read_table
from mammotex.storage.output_directory import OutputDirectory
from mammotex.storage.output_file import OutputFile

KILLED_RUN_SCRIPT = """
import os, sys
from mammotex.storage.output_directory import OutputDirectory
with OutputDirectory(sys.argv[1], "predict", []) as directory:
    directory.write("a", "1")
    os._exit(0)
"""


def write_outputs(path, command="predict", **files):
    with OutputDirectory(path, command, ["a", "b", "c"]) as directory:
        for name, text in files.items():
            directory.write(name, text)


def read_files(path):
    files = [file for file in path.iterdir() if file.name != ".mammotex-outputs"]
    return {file.name: file.read_text(encoding="utf-8") for file in files}


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def raises_for_path(error_type, path):
    """Expect an `error_type` whose message starts with `path`."""
    return pytest.raises(error_type, check=lambda error: str(error).startswith(f"{path} "))


def test_second_run_replaces_previous_outputs_and_keeps_user_files(tmp_path):
    write_outputs(tmp_path, a="1", b="2")
    (tmp_path / "notes").write_text("kept", encoding="utf-8")
    write_outputs(tmp_path, a="3", c="4")
    assert read_files(tmp_path) == {"a": "3", "c": "4", "notes": "kept"}


def test_output_edited_before_or_during_run_is_not_overwritten(tmp_path):
    write_outputs(tmp_path, a="1", b="2")
    with (
        raises_for_path(mammotex.UsageError, tmp_path / "b"),
        OutputDirectory(tmp_path, "predict", ["a", "b"]) as directory,
    ):
        directory.write("a", "3")
        (tmp_path / "b").write_text("edited", encoding="utf-8")
    with raises_for_path(mammotex.UsageError, tmp_path / "b"):
        OutputDirectory(tmp_path, "predict", ["b"])
    assert read_files(tmp_path) == {"a": "1", "b": "edited"}


def test_output_of_another_command_is_not_overwritten(tmp_path):
    write_outputs(tmp_path, "evaluate", a="1")
    with pytest.raises(mammotex.UsageError, match="mammotex evaluate"):
        write_outputs(tmp_path, "compare", a="2")
    with OutputDirectory(tmp_path, "compare", ["d"]) as directory:
        directory.write("d", "3")
    assert read_files(tmp_path) == {"a": "1", "d": "3"}


def test_full_disk_leaves_directory_unchanged(tmp_path):
    write_outputs(tmp_path, a="1", b="2")
    with (
        raises_for_path(mammotex.OutputError, tmp_path / "b"),
        OutputDirectory(tmp_path, "predict", ["a", "b"]) as directory,
    ):
        directory.write("a", "3")
        with directory.open("b"):
            raise OSError(errno.ENOSPC, "No space left on device")
    assert read_files(tmp_path) == {"a": "1", "b": "2"}


@pytest.mark.parametrize("failing_index", range(4))
def test_failed_rename_rolls_back_commit(tmp_path, monkeypatch, failing_index):
    write_outputs(tmp_path, a="1", b="2")
    call_indices, original_replace = itertools.count(), Path.replace

    def replace_or_fail(source, target):
        if next(call_indices) == failing_index:
            raise OSError(errno.ENOSPC, "No space left on device")
        original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(mammotex.OutputError):
        write_outputs(tmp_path, a="3", b="4")
    assert read_files(tmp_path) == {"a": "1", "b": "2"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and file modes")
def test_staging_directory_of_killed_run_is_private_and_removed(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_RUN_SCRIPT, tmp_path], check=True)
    assert [get_mode(path) for path in tmp_path.iterdir()] == [0o700]
    write_outputs(tmp_path, a="2")
    assert read_files(tmp_path) == {"a": "2"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")
@pytest.mark.parametrize("expected_mode", [0o600, 0o440, 0o666])
def test_temporary_file_and_output_keep_previous_mode(tmp_path, expected_mode):
    write_outputs(tmp_path, a="1")
    (tmp_path / "a").chmod(expected_mode)
    write_outputs(tmp_path, a="2")
    with OutputFile(tmp_path / "a", "predict").open() as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == expected_mode
    assert get_mode(tmp_path / "a") == expected_mode


def test_output_file_rejects_edited_file(tmp_path):
    path = tmp_path / "features.csv"
    for content in (b"first", b"second"):
        with OutputFile(path, "extract").open() as file:
            file.write(content)
    path.write_bytes(b"second,note")
    with raises_for_path(mammotex.UsageError, path):
        OutputFile(path, "extract")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX symbolic links")
def test_output_inside_symlinked_input_directory_is_rejected(tmp_path):
    input_directory, output_path = tmp_path / "in", tmp_path / "link/nested/out"
    input_directory.mkdir()
    (tmp_path / "link").symlink_to("in", target_is_directory=True)
    with raises_for_path(mammotex.UsageError, output_path) as error:
        OutputDirectory(output_path, "predict", [], [input_directory])
    assert str(input_directory) in str(error.value)


def test_write_table_escapes_formulas_but_not_numbers(tmp_path):
    with OutputDirectory(tmp_path, "predict", []) as directory:
        directory.write_table("t.csv", [{"a": "-1.5", "b": "-1+A1"}, {"c": "=A1", "a": "+2e-3"}])
    assert read_table(tmp_path / "t.csv") == [
        {"a": "-1.5", "b": "'-1+A1", "c": ""},
        {"a": "+2e-3", "b": "", "c": "'=A1"},
    ]
