"""Listing the files under a directory, and resolving a table's image names to files."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from mammotex.io.loading import IMAGE_SUFFIXES
from mammotex.status import Reason, Status

MISSING_FILE = Status(
    "failed",
    Reason.MISSING_FILE,
    "names a missing file. Correct the path, or pass --images.",
)
# CBIS-DDSM's tables give every file this name. Its downloads keep only the first path component.
_CBIS_FILE_NAME = "000000.dcm"


def walk_files(directory: Path, visited: set[str] | None = None) -> Iterator[Path]:
    """Yield the files under `directory`, depth first and sorted by name.

    Symbolic links are followed, except into the real paths in `visited`, to which each directory is
    added. An unreadable directory is yielded like a file, so that it gets a result row.
    """
    visited = set() if visited is None else visited
    if (real_path := os.path.realpath(directory)) in visited or not directory.is_dir():
        return
    visited.add(real_path)
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError:
        yield directory
        return
    for entry in entries:
        if os.path.isdir(entry):
            yield from walk_files(Path(entry), visited)
        else:
            yield Path(entry)


class ResolvedPath(NamedTuple):
    """The file that a table's cell refers to.

    Attributes
    ----------
    error
        Why there is no such file. Its message completes a sentence whose subject is the row.
    is_id
        Whether the cell is an id that needed a search, rather than a path.
    """

    path: Path
    error: Status | None = None
    is_id: bool = False


class PathResolver:
    """Resolves names to files under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._first_path_by_directory: dict[str, Path] = {}

    def resolve_name(self, name: str) -> ResolvedPath:
        """Resolve a path relative to `root`, the stem of an image under it, or a CBIS-DDSM path."""
        relative_path = Path(name.replace("\\", "/"))
        path = self.root / relative_path
        if os.path.isfile(path):
            # Each Path stores its components. Those made by with_name share their directory's.
            sibling = self._first_path_by_directory.setdefault(os.path.dirname(path), path)
            return ResolvedPath(sibling.with_name(path.name))
        # macOS stores accented letters decomposed (NFD), and other systems composed (NFC).
        for form in () if name.isascii() else ("NFC", "NFD"):
            if os.path.isfile(normalized_path := self.root / normalize(form, str(relative_path))):
                return ResolvedPath(normalized_path)
        if path.name == name and path.suffix.lower() not in IMAGE_SUFFIXES:
            matches = self._paths_by_stem.get(name, [])
        elif path.name == _CBIS_FILE_NAME and not relative_path.is_absolute():
            matches = list(walk_files(self.root / relative_path.parts[0]))
        else:
            return ResolvedPath(path, MISSING_FILE)
        if not matches:
            return ResolvedPath(path, MISSING_FILE, is_id=True)
        if len(matches) > 1:
            remedy = "Pass a template as --path-column, such as {a}/{b}.dcm."
            error = Status("failed", Reason.INVALID_PATH, f"matches {len(matches)} files. {remedy}")
            return ResolvedPath(path, error, is_id=True)
        return ResolvedPath(matches[0], is_id=True)

    @cached_property
    def _paths_by_stem(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in walk_files(self.root):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                paths[path.stem].append(path)
        return paths
