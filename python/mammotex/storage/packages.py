"""Versions of installed packages."""

from functools import cache
from importlib import metadata


@cache
def get_package_version(package: str) -> str | None:
    """Return the version of `package`, or None if it is not installed.

    `importlib.metadata.version` parses the full description, which would slow every start-up.
    """
    for distribution in metadata.distributions(name=package):
        for line in (distribution.read_text("METADATA") or "").splitlines():
            if line.startswith("Version: "):
                return line.removeprefix("Version: ")
    return None
