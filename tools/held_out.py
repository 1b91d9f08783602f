"""The held-out patients, on whom nothing shipped was trained. All quoted figures use them."""

import csv
import hashlib
from pathlib import Path

import numpy as np

from mammotex.imaging.masks import PECTORAL
from mammotex.io.loading import read_mammogram

HASH_MODULUS = 5
# The reference masks hold 64 for background, 128 for fat, 192 for dense tissue and 255 for muscle.
MASK_INTENSITY_STEP = 64


def is_held_out(patient_id: str) -> bool:
    """Whether `patient_id` is held out. This depends only on its hash, and holds for a fifth."""
    return int(hashlib.sha256(patient_id.encode()).hexdigest(), 16) % HASH_MODULUS == 0


def read_manifest_rows(manifest: Path, held_out: bool) -> list[dict[str, str]]:
    """Return the held-out or the training rows of `manifest`, with absolute paths."""
    with manifest.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if is_held_out(row["patient_id"]) == held_out]
    return [row | {"path": str((manifest.parent / row["path"]).resolve())} for row in rows]


def list_reference_films(directory: Path, held_out: bool) -> list[Path]:
    """Return the held-out or the training DDSM films with reference masks, one per patient."""
    films = sorted((directory / "images").iterdir())
    return [film for film in films if is_held_out(film.name.partition(".")[0]) == held_out]


def read_reference_labels(film: Path) -> np.ndarray:
    """Return the reference mask of a DDSM `film` as a label map, in the codes of `Masks.labels`."""
    intensities = read_mammogram(film.parents[1] / "masks" / film.name).pixels
    return (np.rint(intensities / MASK_INTENSITY_STEP) - 1).clip(0, PECTORAL).astype(np.uint8)
