"""Atomic file replacement."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_OWNER_ONLY_MODE, _DEFAULT_MODE = 0o600, 0o666  # the umask restricts both


@contextmanager
def open_temporary_file(
    temporary_path: Path, target_path: Path, durable: bool = True
) -> Iterator[BinaryIO]:
    """Create `temporary_path`, and give it the permissions of `target_path` before any write.

    If `durable`, the content is flushed to disk when the block exits.
    """
    try:
        target_stat = target_path.stat()
    except FileNotFoundError:
        target_stat = None
    mode = _OWNER_ONLY_MODE if target_stat else _DEFAULT_MODE
    with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if target_stat:
            _copy_permissions(target_path, target_stat, temporary_path)
        yield file
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _copy_permissions(source: Path, source_stat: os.stat_result, destination: Path) -> None:
    mode = stat.S_IMODE(source_stat.st_mode)
    if destination.stat().st_gid != source_stat.st_gid:
        try:
            os.chown(destination, -1, source_stat.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG  # these permissions apply to a different group
    if hasattr(os, "getxattr"):
        # If the file has an ACL, the mode's group bits are only the ACL's mask.
        with suppress(OSError):
            name = "system.posix_acl_access"
            os.setxattr(destination, name, os.getxattr(source, name))
    with suppress(PermissionError):  # some network file systems have a fixed mode
        destination.chmod(mode)


@contextmanager
def write_atomically(
    path: Path, durable: bool = True, before_replace: Callable[[Path], None] = lambda _: None
) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block exits without an exception.

    `before_replace` is called with the path of the complete temporary file.
    """
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open_temporary_file(temporary_path, path, durable) as file:
            yield file
        before_replace(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
