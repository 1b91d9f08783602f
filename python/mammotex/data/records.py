"""An image to process, and what its manifest says about it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from mammotex.errors import DataError
from mammotex.status import Reason, Status
from mammotex.storage.hashing import hash_values

EXCLUDED = Status("skipped", Reason.EXCLUDED, "The image was excluded on request.")
_RASTER_SUFFIXES = (".png", ".pgm", ".tif", ".tiff", ".jpg", ".jpeg")
_HEADER_FIELDS = ("patient_id", "exam_id", "laterality", "view", "pixel_mm")
# CBIS-DDSM gives each view its own PatientID and study: Mass-Test_P_00016_LEFT_CC.
_CBIS_ID = re.compile(r"(?:(?:Mass|Calc)-(?:Training|Test)_)?(P_\d{5})_(LEFT|RIGHT)_(CC|MLO)")
_KEY_DIGITS = 16


@dataclass(frozen=True, slots=True)
class ImageRecord:
    """What a table or a data set's layout says about one image.

    Attributes
    ----------
    layout_mm
        The pixel size that the data set is known to have.
    origin
        The table's row, for messages.
    error
        Why the file cannot be opened, such as a missing path.
    skip
        Why the image must be skipped.
    extras
        The row's other cells, by column name.
    ambiguous_fields
        The fields that come from a column with an ambiguous name, which the header overrides.
    id_pattern
        The `--patient-pattern` to apply once the header has supplied an id.
    """

    path: Path
    patient_id: str = ""
    exam_id: str = ""
    laterality: str = ""
    view: str = ""
    pixel_mm: float | None = None
    layout_mm: float | None = None
    mask: Path | None = None
    label: str = ""
    origin: str = ""
    error: Status | None = None
    skip: Status | None = None
    extras: Mapping[str, str] = field(default_factory=dict)
    ambiguous_fields: frozenset[str] = frozenset()
    id_pattern: str = ""

    @property
    def may_be_dicom(self) -> bool:
        return self.path.suffix.lower() not in _RASTER_SUFFIXES

    @property
    def is_excluded(self) -> bool:
        return self.skip is not None and self.skip.reason_code == Reason.EXCLUDED

    @property
    def key(self) -> str:
        """A hash of the path, for reports, which must not show paths. It starts with a letter, so
        that a spreadsheet does not parse it as a number."""
        return "k" + hash_values(os.path.realpath(self.path))[:_KEY_DIGITS]

    def with_label(self, label: str) -> Self:
        return self if label == self.label else replace(self, label=label)

    def apply_patient_pattern(self, pattern: str) -> Self:
        """Return the record whose id is what `pattern` selects from its id, or else its path."""
        if self.error:
            return self
        if not self.patient_id and self.may_be_dicom:
            return replace(self, id_pattern=pattern)
        patient_id = _extract_match(pattern, self.patient_id or self.path.as_posix())
        if not patient_id:
            raise DataError(
                f"{self.origin or self.path} has an id that --patient-pattern '{pattern}' does not "
                "match. Correct the id or the pattern."
            )
        return replace(self, patient_id=patient_id)

    def merge_header(self, header: Mapping[str, Any], pixel_mm: float | None = None) -> Self:
        """Return the record completed from the file's `header`.

        The table overrides the header, and the header overrides an ambiguous column. The pixel
        size falls back to the layout's, and then to `pixel_mm`.
        """
        header_id = header.get("patient_id") or ""
        header = {**header, **parse_cbis_id(header_id)}
        if self.id_pattern:
            header["patient_id"] = _extract_match(
                self.id_pattern, header_id or self.path.as_posix()
            )
        values = {
            name: header[name]
            for name in _HEADER_FIELDS
            if header.get(name) and (name in self.ambiguous_fields or not getattr(self, name))
        }
        values.setdefault("pixel_mm", self.pixel_mm or self.layout_mm or pixel_mm)
        return replace(self, **values)

    def check_view(self, view: str | None) -> Status | None:
        """Return the status with which `--view` skips this image, or None if it does not."""
        if not view or self.view == view:
            return None
        message = f"The image is not known to be a {view} view, which --view requires."
        return Status("skipped", Reason.OTHER_VIEW, message)


def _extract_match(pattern: str, text: str) -> str:
    """Return the pattern's first group, or else its entire match."""
    match = re.search(pattern, text)
    if match is None:
        return ""
    return match[1 if match.groups() else 0] or ""


def parse_cbis_id(name: str) -> dict[str, str]:
    """Return the fields in a CBIS-DDSM view id, or an empty dict if `name` is not one."""
    if match := _CBIS_ID.fullmatch(name):
        patient, side, view = match.groups()
        return {"patient_id": patient, "exam_id": patient, "laterality": side[0], "view": view}
    return {}
