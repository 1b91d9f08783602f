"""Inputs that the benchmarks generate, in a temporary directory."""

import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pydicom

import mammotex
from benchmarks.pages import get_data_path
from mammotex.learning.tuning import FeatureTable

_temporary_directory = tempfile.TemporaryDirectory()
SCRATCH_DIRECTORY = Path(_temporary_directory.name)


def find_ge_sample() -> Path:
    return next(get_data_path("dicom").glob("ge_essential*"))


@cache
def write_dicom_export(patient_count: int, shape: tuple[int, int] | None = None) -> Path:
    """Write an uncompressed copy of the GE sample per patient, optionally resized to `shape`."""
    (directory := SCRATCH_DIRECTORY / f"export-{patient_count}-{shape}").mkdir()
    dataset = pydicom.dcmread(find_ge_sample())
    dataset.decompress()
    pixels = dataset.pixel_array
    if shape:
        pixels = cv2.resize(pixels, shape[::-1])
        dataset.Rows, dataset.Columns = shape
        dataset.PixelSpacing = dataset.ImagerPixelSpacing = [0.07, 0.07]
    for index in range(patient_count):
        dataset.PatientID, dataset.SOPInstanceUID = str(index), f"1.2.{index}"
        dataset.PixelData = np.roll(pixels, index, axis=0).tobytes()
        dataset.save_as(directory / str(index))
    return directory


@cache
def write_phantoms(image_count: int) -> Path:
    """Write distinct phantoms with 0.8 mm pixels, and return their directory."""
    (directory := SCRATCH_DIRECTORY / f"phantoms-{image_count}").mkdir()
    for seed in range(image_count):
        image = mammotex.phantom(0.05 + seed % 9 / 10, seed, pixel_mm=0.8)
        cv2.imwrite(str(directory / f"{seed}.png"), image.pixels.astype(np.uint8))
    return directory


def extract_feature_table(dataset: str, recipe: str) -> FeatureTable:
    """Return the features of a dataset's labelled images, grouped by patient."""
    result = mammotex.extract(get_data_path(dataset), recipe)
    indices = [i for i, row in enumerate(result.images) if row["status"] == "ok" and row["label"]]
    y = np.array(["FGD1234".index(result.images[i]["label"]) for i in indices])
    patients = np.unique([result.images[i]["patient_id"] for i in indices], return_inverse=True)[1]
    sources = np.zeros(len(result.names), int)
    return FeatureTable(result.features[indices], y - y.min(), patients, sources)
