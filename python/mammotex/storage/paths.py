"""Path normalisation, and the location of the cache."""

import os
from pathlib import Path

type PathLike = str | os.PathLike[str]


def make_absolute(path: PathLike) -> str:
    """Return `path` as an absolute path. Symbolic links are resolved only to remove a `..`."""
    absolute_path = Path(path).absolute()
    if ".." in absolute_path.parts:
        return os.path.join(os.path.realpath(absolute_path.parent), absolute_path.name)
    return str(absolute_path)


def get_cache_directory() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("MAMMOTEX_CACHE") or user_cache_path("mammotex")).absolute()
