"""Hashes of values and files."""

from pathlib import Path

import numpy as np
import xxhash

_CHUNK_BYTES = 2**16  # fits in the CPU cache


def hash_values(*parts: object) -> str:
    """Hash bytes and contiguous arrays by their content, and other values by their `repr`."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        hasher.update(part if isinstance(part, bytes | np.ndarray) else ascii(part).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()


def hash_file(path: Path) -> str:
    """Hash the content of the file at `path`."""
    hasher = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            hasher.update(chunk)
    return hasher.hexdigest()


def hash_bytes(content: bytes) -> str:
    """Return what `hash_file` returns for a file that holds `content`."""
    return xxhash.xxh3_128_hexdigest(content)
