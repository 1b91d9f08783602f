"""Model files: a zip of `model.json` and NumPy arrays. Reading runs no code from the file."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mammotex.errors import ModelError

DESCRIPTION_NAME = "model.json"
MAX_BYTES, MAX_JSON_BYTES = 2**29, 2**22


class Archive(NamedTuple):
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def write(self, file: BinaryIO) -> None:
        text = json.dumps(self.description, indent=1)
        size = sum(np.asarray(array).nbytes for array in self.arrays.values())
        if size > MAX_BYTES - MAX_JSON_BYTES or len(text) > MAX_JSON_BYTES:
            raise ModelError(
                f"The model is too large: the limits are {MAX_BYTES >> 20} MiB in all and "
                f"{MAX_JSON_BYTES >> 20} MiB for its recipe. Use fewer features."
            )
        with zipfile.ZipFile(file, "w") as archive:
            # ZipInfo's fixed date makes the file the same for the same fit.
            archive.writestr(zipfile.ZipInfo(DESCRIPTION_NAME), text, zipfile.ZIP_DEFLATED)
            for name, array in self.arrays.items():
                buffer = io.BytesIO()
                np.save(buffer, array, allow_pickle=False)
                member = zipfile.ZipInfo(f"{name}.npy")
                archive.writestr(member, buffer.getvalue(), zipfile.ZIP_DEFLATED)

    @classmethod
    def read(cls, path: Path) -> Archive:
        size_error = ModelError(f"It is too large: the limit is {MAX_BYTES >> 20} MiB, unpacked.")
        if path.stat().st_size > MAX_BYTES:
            raise size_error
        if not path.is_file():  # reading a pipe could block for ever
            raise ModelError("It is not a file. Name the file that train or adapt wrote.")
        with zipfile.ZipFile(path) as archive:
            unpacked_size = sum(member.file_size for member in archive.infolist())
            if (
                unpacked_size > MAX_BYTES
                or archive.getinfo(DESCRIPTION_NAME).file_size > MAX_JSON_BYTES
            ):
                raise size_error

            def read_member(name: str) -> bytes:
                with archive.open(name) as member:  # never unpack more than the declared size
                    return member.read(archive.getinfo(name).file_size + 1)

            arrays = {
                name.removesuffix(".npy"): np.load(
                    io.BytesIO(read_member(name)), allow_pickle=False
                )
                for name in archive.namelist()
                if name.endswith(".npy")
            }
            return cls(json.loads(read_member(DESCRIPTION_NAME)), arrays)


def is_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {DESCRIPTION_NAME, "probe.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False
