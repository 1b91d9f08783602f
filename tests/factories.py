"""Factories for test data: images, DICOM files and tables."""

import csv
import itertools
from functools import cache

import cv2
import imagecodecs
import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

import mammotex

PIXEL_MM = 0.8
_instance_numbers = itertools.count(1)
_ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels, bits: imagecodecs.jpeg8_encode(
        pixels, lossless=True, predictor=1, bitspersample=bits
    ),
    uid.JPEGLSLossless: lambda pixels, bits: imagecodecs.jpegls_encode(pixels),
    uid.JPEG2000Lossless: lambda pixels, bits: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True, bitspersample=bits
    ),
}
COMPRESSED = [*_ENCODERS, uid.RLELossless]


@cache
def make_breast_pixels(density=0.4, seed=0, view="MLO"):
    """Return a read-only 8-bit phantom with its chest wall on the left."""
    pixels = mammotex.phantom(density, seed, view, PIXEL_MM).pixels.astype(np.uint8)
    pixels.flags.writeable = False
    return pixels


def scale_to_bit_depth(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
    return path


def make_dataset(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        if isinstance(value, tuple):
            dataset.add_new(keyword, *value)
        elif value is not ...:
            setattr(dataset, keyword, value)
    return dataset


def write_dicom(path, pixels, syntax=uid.ExplicitVRLittleEndian, damage=bytes, **tags):
    """Write a FOR PRESENTATION mammogram, and return `path`.

    In `tags`, the value `...` omits a tag, and a tuple is (VR, value). `damage` is applied to the
    encoded pixel data.
    """
    bits = tags.get("BitsStored", 8 * pixels.itemsize)
    default_tags = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
        "SOPInstanceUID": f"1.2.3.{next(_instance_numbers)}",
        "Modality": "MG",
        "ViewPosition": "MLO",
        "ImagerPixelSpacing": [PIXEL_MM, PIXEL_MM],
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    }
    dataset = make_dataset(**default_tags | tags)
    dataset.file_meta = FileMetaDataset()
    is_rle = syntax == uid.RLELossless
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if is_rle else syntax
    if syntax in _ENCODERS:
        dataset.PixelData = encapsulate([damage(_ENCODERS[syntax](pixels.copy(), bits))])
    elif is_rle:
        dataset.compress(syntax, pixels, "pydicom", generate_instance_uid=False)
        dataset.PixelData = encapsulate([damage(pydicom.encaps.get_frame(dataset.PixelData, 0))])
    else:
        order = "<" if syntax.is_little_endian else ">"
        dataset.PixelData = damage(pixels.astype(pixels.dtype.newbyteorder(order)).tobytes())
    dataset["PixelData"].VR = "OB" if syntax.is_compressed or bits <= 8 else "OW"
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_table(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_cohort_images(directory, patient_count=15):
    """Write two views per patient, in three well-separated classes. Return the manifest rows."""
    rows = []
    for patient_index, laterality in itertools.product(range(patient_count), "LR"):
        view = "MLO" if laterality == "L" else "CC"
        patient_id, label = f"{patient_index:03}", "ABC"[patient_index % 3]
        pixels = make_breast_pixels((0.1, 0.45, 0.8)[patient_index % 3], len(rows), view)
        pixels = pixels if laterality == "L" else pixels[:, ::-1]
        path = write_image(directory / f"{patient_id}{laterality}.png", pixels)
        metadata = {"laterality": laterality, "view": view, "pixel_mm": PIXEL_MM, "label": label}
        rows.append({"path": path.name, "patient_id": patient_id, **metadata})
    return rows
