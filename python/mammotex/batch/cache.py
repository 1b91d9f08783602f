"""Pipeline results on disk, keyed by content, recipe and code.

The cache only saves time, so an entry that cannot be read or written is ignored.
"""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mammotex.batch.previews import Previews
from mammotex.pipeline import Pipeline
from mammotex.plugins.provenance import hash_package_source, hash_plugin
from mammotex.results import PipelineResult
from mammotex.segmentation.measurements import Measurements
from mammotex.status import Status
from mammotex.storage.atomic import write_atomically
from mammotex.storage.hashing import hash_values
from mammotex.storage.packages import get_package_version

# Their versions are read from metadata, because importing them would slow every start.
_DECODERS = ("pydicom", "imagecodecs", "pillow", "tifffile")
_BUILD_SUFFIXES = (".py", ".json", ".onnx", ".npz", ".npy", ".mtx", ".so", ".pyd")
_SCALAR_FIELDS = ("pixel_digest", "mask_source", "bit_depth", "seconds")


class CacheEntry(NamedTuple):
    output: PipelineResult
    previews: Previews


@cache
def hash_build() -> str:
    """Hash mammotex's files, and the versions of the libraries that can change a result."""
    versions = [np.__version__, cv2.__version__, *map(get_package_version, _DECODERS)]
    return hash_values(hash_package_source("mammotex", _BUILD_SUFFIXES), versions)


def hash_pipeline(pipeline: Pipeline) -> str:
    """Hash a pipeline's recipe and code.

    The probe image's features are included, because they also depend on a plugin's helper modules
    and data files.
    """
    plugin_hashes = [hash_plugin(entry) for entry in pipeline.entries if not entry.is_built_in]
    return hash_values(hash_build(), pipeline.key, plugin_hashes, pipeline.columns.probe)


def load_entry(directory: Path, key: str) -> CacheEntry | None:
    try:
        checksum, header, body = _get_entry_path(directory, key).read_bytes().split(b"\n", 2)
    except OSError, ValueError:
        return None
    if checksum != hash_values(key, header, body).encode():
        return None
    status, flags, measurements, scalars, sizes = json.loads(header)
    blobs, start = [], 0
    for size in sizes:
        blobs.append(body[start : start + size])
        start += size
    features, fingerprint, *previews = blobs
    output = PipelineResult(
        Status(*status),
        tuple(flags),
        Measurements(*measurements),
        np.frombuffer(features),
        fingerprint=fingerprint,
        **scalars,
    )
    return CacheEntry(output, Previews(*previews))


def store_entry(directory: Path, key: str, entry: CacheEntry) -> None:
    output, previews = entry
    blobs = [output.features.tobytes(), output.fingerprint, *previews]
    scalars = {name: getattr(output, name) for name in _SCALAR_FIELDS}
    values = [output.status, output.flags, output.measurements, scalars, list(map(len, blobs))]
    header, body = json.dumps(values).encode(), b"".join(blobs)
    path = _get_entry_path(directory, key)
    with suppress(OSError):
        directory.mkdir(0o700, parents=True, exist_ok=True)  # entries contain images of patients
        path.parent.mkdir(0o700, exist_ok=True)
        with write_atomically(path, durable=False) as file:
            file.write(b"\n".join([hash_values(key, header, body).encode(), header, body]))


def _get_entry_path(directory: Path, key: str) -> Path:
    return directory / key[:2] / key[2:]
