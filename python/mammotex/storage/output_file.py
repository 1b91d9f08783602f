"""Atomic output files, which never overwrite a user's file or enter an input directory."""

import csv
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from mammotex.errors import OutputError, UsageError, describe_error
from mammotex.storage.atomic import write_atomically
from mammotex.storage.checksums import ChecksumFile, make_overwrite_error
from mammotex.storage.paths import PathLike

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")


@contextmanager
def translate_os_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to an `OutputError` that names `path` and the remedy."""
    try:
        yield
    except OSError as error:
        remedy = "Free disk space or choose another --out, and run again."
        raise OutputError(
            f"{path} cannot be written ({describe_error(error)}). {remedy}"
        ) from error


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of `path`, or None if it is inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def prepare_directory(path: Path, directory: Path, inputs: Sequence[Path]) -> None:
    """Create `directory` for the output `path`, and check that it is writable."""
    real_path = Path(os.path.realpath(path))
    ancestor_ids = {_get_file_id(ancestor) for ancestor in (real_path, *real_path.parents)} - {None}
    for input_directory in inputs:
        if _get_file_id(input_directory) in ancestor_ids:
            raise UsageError(
                f"{path} is inside the input directory {input_directory}. Choose another --out."
            )
    with translate_os_errors(path):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory):
            pass


class OutputFile:
    """A single output file, which is checked on construction and again before it is replaced.

    If `owner` is a command's name, the directory's `ChecksumFile` determines whether an existing
    file is that command's unmodified output. For a format that users do not edit, `owner` can be
    a predicate that recognises an output by its content.
    """

    def __init__(
        self, path: PathLike, owner: str | Callable[[Path], bool], inputs: Sequence[Path] = ()
    ) -> None:
        self.path = Path(path)
        self._owner = ChecksumFile(self.path.parent, owner) if isinstance(owner, str) else owner
        with translate_os_errors(self.path):
            self._check_replaceable()
        prepare_directory(self.path, self.path.parent, inputs)

    def _check_replaceable(self) -> None:
        if not self.path.exists() or (self.path.is_file() and not self.path.stat().st_size):
            return
        if isinstance(self._owner, ChecksumFile):
            self._owner.check_replaceable(self.path)
        elif not (self.path.is_file() and self._owner(self.path)):
            raise make_overwrite_error(self.path)

    def _check_and_record(self, temporary_path: Path) -> None:
        self._check_replaceable()
        if isinstance(self._owner, ChecksumFile):
            self._owner.record_files([temporary_path])

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with (
            translate_os_errors(self.path),
            write_atomically(self.path, before_replace=self._check_and_record) as file,
        ):
            yield file


def _escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def write_csv(file: BinaryIO, columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write UTF-8 CSV, with formulas escaped. None is written as an empty cell."""
    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows(map(_escape_formula, row) for row in rows)
    text.detach()
