"""The record of which files in a directory mammotex wrote, and with which command."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from mammotex.errors import UsageError
from mammotex.storage.hashing import hash_file

CHECKSUM_FILE_NAME = ".mammotex-outputs"


def make_overwrite_error(path: Path) -> UsageError:
    return UsageError(
        f"{path} exists, and is not an unmodified output of mammotex. "
        "Move it, or choose another --out."
    )


class ChecksumFile:
    """A hidden file with one line per output: its checksum, and the command that wrote it.

    It is append-only. A line is written before its output exists, so a killed run leaves no
    unrecorded file.
    """

    def __init__(self, directory: Path, command: str) -> None:
        self.path, self.command = directory / CHECKSUM_FILE_NAME, command
        self._commands_by_checksum: dict[str, set[str]] = defaultdict(set)

    def _load_entries(self) -> None:
        if not self.path.is_file():
            return
        for line in self.path.read_text("ascii", "replace").splitlines():
            checksum, _, command = line.partition(" ")
            if command:
                self._commands_by_checksum[checksum].add(command)

    def check_replaceable(self, path: Path) -> None:
        """Raise `UsageError` if the user created or edited `path`, or another command wrote it."""
        if not path.exists():
            return
        if not path.is_file():
            raise make_overwrite_error(path)
        checksum = hash_file(path)
        if self.command not in self._commands_by_checksum[checksum]:
            self._load_entries()
        commands = self._commands_by_checksum[checksum]
        if not commands:
            raise make_overwrite_error(path)
        if self.command not in commands:
            raise UsageError(
                f"{path} is an output of `mammotex {min(commands)}`, and `{self.command}` would "
                "overwrite it. Choose another --out."
            )

    def record_files(self, paths: Iterable[Path]) -> None:
        checksums = {
            checksum
            for checksum in map(hash_file, paths)
            if self.command not in self._commands_by_checksum[checksum]
        }
        with self.path.open("a", encoding="ascii") as file:
            file.write("".join(f"\n{checksum} {self.command}" for checksum in sorted(checksums)))
