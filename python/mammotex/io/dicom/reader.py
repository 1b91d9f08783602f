"""The reader of DICOM files and pydicom Datasets."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import pydicom
from pydicom import Dataset

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.transform import ImageTransform
from mammotex.io.dicom import tags, triage
from mammotex.io.dicom.luts import apply_luts, is_safe_to_downsample
from mammotex.io.dicom.pixels import decode_pixel_data, is_jpeg_2000
from mammotex.io.readers import ImageReader, build_mammogram, translate_decoder_errors


class DicomReader(ImageReader):
    """Without a `path`, `header` also holds the pixel data. It is never modified."""

    def __init__(self, header: Dataset, path: Path | None = None) -> None:
        super().__init__(path)
        self.header = header
        with translate_decoder_errors():
            spacing = tags.get_pixel_spacing(header)
            self.metadata = {
                "pixel_mm": spacing[1] if spacing else None,
                "aspect": spacing[0] / spacing[1] if spacing else 1.0,
                "laterality": tags.get_laterality(header),
                "view": tags.get_view(header),
                "quarter_turns": tags.get_quarter_turns(header),
                "patient_id": tags.get_text(header, "PatientID"),
                "exam_id": tags.get_text(header, "StudyInstanceUID"),
                "instance_id": tags.get_text(header, "SOPInstanceUID"),
            }
            self.scanner = tags.join_texts(header, "Manufacturer", "ManufacturerModelName")
            self.visit = tags.join_texts(header, "StudyDate", "PatientAge")
            if is_jpeg_2000(header):
                self.reducible_shape = tags.get_shape(header)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        with translate_decoder_errors():
            return cls(pydicom.dcmread(path, stop_before_pixels=True, force=True), path)

    def check_header(self) -> None:
        with translate_decoder_errors():
            triage.check_header(self.header)

    def _decode(self, bit_depth: int | None, step: int) -> Mammogram:
        dataset = _parse_dataset(self.content) if self.path else self.header
        stored = decode_pixel_data(
            dataset, step if step > 1 and is_safe_to_downsample(dataset) else 1
        )
        mammogram = build_mammogram(stored.values, *apply_luts(stored, dataset, bit_depth))
        transform = ImageTransform.from_file_shape(tags.get_shape(dataset), stored.step)
        return replace(mammogram, transform=transform)


def _parse_dataset(content: bytes) -> Dataset:
    return pydicom.dcmread(io.BytesIO(content), force=True)


def read_dicom_values(content: bytes) -> np.ndarray:
    """Return a file's stored values without applying any LUT, as a mask needs them."""
    return decode_pixel_data(_parse_dataset(content)).values
