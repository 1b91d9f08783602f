"""An output directory whose files are replaced in one transaction."""

import json
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

from mammotex.storage.atomic import open_temporary_file
from mammotex.storage.checksums import ChecksumFile
from mammotex.storage.hashing import hash_values
from mammotex.storage.output_file import prepare_directory, translate_os_errors, write_csv
from mammotex.storage.paths import PathLike


class OutputDirectory:
    """The files that one command writes to a directory.

    Construct it before processing starts. It checks that files that match the glob `patterns` are
    unmodified outputs of `command`, and that `path` is outside the `inputs` directories. Write
    inside a `with` block. If the block raises no exception, the new files replace all files that
    match `patterns`; otherwise no file changes.
    """

    def __init__(
        self, path: PathLike, command: str, patterns: Sequence[str], inputs: Sequence[Path] = ()
    ) -> None:
        self.path, self.command, self._patterns = Path(path), command, patterns
        self._checksums = ChecksumFile(self.path, command)
        self._staged_names: list[str] = []
        prepare_directory(self.path, self.path, inputs)
        with translate_os_errors(self.path):
            self._check_existing_outputs()

    def _check_existing_outputs(self) -> list[Path]:
        """Return the files to replace. Raise `UsageError` if one must not be overwritten."""
        paths = {path for pattern in self._patterns for path in self.path.glob(pattern)}
        paths |= {path for name in self._staged_names if (path := self.path / name).exists()}
        for path in sorted(paths):
            self._checksums.check_replaceable(path)
        return sorted(paths)

    def __enter__(self) -> Self:
        prefix = f".draft-{hash_values(platform.node())[:8]}-"
        with translate_os_errors(self.path):
            for directory in self.path.glob(f"{prefix}*"):
                if _has_process_exited(directory.name.removeprefix(prefix).partition("-")[0]):
                    shutil.rmtree(directory, ignore_errors=True)
            self._staging_path = Path(tempfile.mkdtemp("", f"{prefix}{os.getpid()}-", self.path))
        self._staged_names = []
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if error_type is None:
                with translate_os_errors(self.path):
                    self._commit_files()
        finally:
            shutil.rmtree(self._staging_path, ignore_errors=True)

    def _commit_files(self) -> None:
        """Move all old files out before any new one in, so that a killed run cannot mix them."""
        old_paths, staging = self._check_existing_outputs(), self._staging_path
        backups = [(path, staging / f"old{index}") for index, path in enumerate(old_paths)]
        replacements = [
            (staging / str(index), self.path / name)
            for index, name in enumerate(self._staged_names)
        ]
        self._checksums.record_files(source for source, _ in replacements)
        for parent in {target.parent for _, target in replacements}:
            parent.mkdir(exist_ok=True)
        completed_moves = []
        try:
            for source, target in backups + replacements:
                source.replace(target)
                completed_moves.append((source, target))
        except BaseException:
            for source, target in reversed(completed_moves):
                target.replace(source)
            raise

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        path, temporary_path = self.path / name, self._staging_path / str(len(self._staged_names))
        self._staged_names.append(name)
        # Subdirectories are not synced: an fsync per mask would take longer than computing it.
        with (
            translate_os_errors(path),
            open_temporary_file(temporary_path, path, durable=path.parent == self.path) as file,
        ):
            yield file

    def write(self, name: str, content: bytes | str | Iterator[str]) -> None:
        """Write bytes, a string, or an iterator of strings. Text is encoded as UTF-8."""
        with self.open(name) as file:
            for chunk in content if isinstance(content, Iterator) else [content]:
                file.write(chunk.encode("utf-8", "replace") if isinstance(chunk, str) else chunk)

    def write_json(self, name: str, content: Any) -> None:
        self.write(name, json.dumps(content, indent=2) + "\n")

    def write_table(
        self, name: str, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()
    ) -> None:
        """Write a CSV file whose header is `columns`, followed by any other keys of `rows`."""
        header = list(dict.fromkeys([*columns, *(column for row in rows for column in row)]))
        with self.open(name) as file:
            write_csv(file, header, (map(row.get, header) for row in rows))


def _has_process_exited(process_id: str) -> bool:
    """Return whether a local process is known to have exited. It is only known on POSIX."""
    if os.name != "posix" or not process_id.isdecimal():
        return False
    try:
        os.kill(int(process_id), 0)  # signal 0 only tests for existence
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
