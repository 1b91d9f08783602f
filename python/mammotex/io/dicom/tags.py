"""Accessors for DICOM tags. A tag that is empty or malformed is treated as absent.

Manifests use the same laterality and view parsers, so this module does not import pydicom.
"""

import math
import re
from collections.abc import MutableSequence
from typing import TYPE_CHECKING

from mammotex.imaging.limits import is_plausible_pixel_size

if TYPE_CHECKING:
    from pydicom import Dataset

_MAX_MAGNIFICATION = 4  # twice that of any magnification table; more is an error in the header
_MAX_ASPECT_RATIO = 2

# Context group 4014 of PS3.16, by SNOMED CT and by the older SNOMED RT codes.
_VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "XCCL": ("399192008", "R-1024A"),
    "XCCM": ("399101009", "R-1024B"),
    "SPECIMEN": ("127457009", "G-8310"),
}


def get_file_meta(header: Dataset) -> Dataset:
    """Return the file meta information, or `header` itself if it was built in memory without it."""
    return getattr(header, "file_meta", header)


def get_values(header: Dataset, keyword: str) -> list:
    try:
        value = header.get(keyword)
    except Exception:  # pydicom parses a value on first use, and raises many exception types
        return []
    if value is None or value in ("", b""):
        return []
    return list(value) if isinstance(value, MutableSequence) else [value]


def get_items(header: Dataset, keyword: str) -> list[Dataset]:
    return [value for value in get_values(header, keyword) if hasattr(value, "get")]


def get_text(header: Dataset, keyword: str) -> str:
    return "\\".join(str(value) for value in get_values(header, keyword)).strip()


def join_texts(header: Dataset, *keywords: str) -> str:
    return " ".join(" ".join(get_text(header, keyword) for keyword in keywords).split())


def get_numbers(header: Dataset, keyword: str) -> list[float]:
    try:
        numbers = [float(value) for value in get_values(header, keyword)]
    except TypeError, ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def get_number(header: Dataset, keyword: str, default: float) -> float:
    return next(iter(get_numbers(header, keyword)), default)


def get_shape(header: Dataset) -> tuple[int, int]:
    return int(get_number(header, "Rows", 0)), int(get_number(header, "Columns", 0))


def is_signed(header: Dataset) -> bool:
    return get_number(header, "PixelRepresentation", 0) == 1


def parse_laterality(name: str) -> str:
    """Return "L" or "R" for a `name` such as "l" or "Left"; otherwise an empty string."""
    return {"L": "L", "LEFT": "L", "R": "R", "RIGHT": "R"}.get(name.strip().upper(), "")


def parse_view(name: str) -> str:
    """Return the abbreviation for a `name` such as "mlo" or "L-CC"; an empty string if unknown."""
    letters = re.sub("[^A-Z]", "", name.upper())
    abbreviation = {"CRANIOCAUDAL": "CC", "MEDIOLATERALOBLIQUE": "MLO"}.get(letters, letters)
    candidates = abbreviation, re.sub("^[LR]", "", abbreviation)
    return next((view for view in candidates if view in _VIEW_CODES), "")


def get_laterality(header: Dataset) -> str:
    return parse_laterality(get_text(header, "ImageLaterality")) or parse_laterality(
        get_text(header, "Laterality")
    )


def get_view(header: Dataset) -> str:
    for item in get_items(header, "ViewCodeSequence"):
        for name, codes in _VIEW_CODES.items():
            if get_text(item, "CodeValue") in codes:
                return name
    return parse_view(get_text(header, "ViewPosition"))


def get_quarter_turns(header: Dataset) -> int:
    """Return the number of anticlockwise 90° rotations to the standard display orientation.

    Patient Orientation gives the directions in which rows and columns run (PS3.3 C.7.6.1.1.1).
    In the standard orientation, rows run anterior or posterior. Columns run toward the feet, or in
    a craniocaudal view, toward the midline.
    """
    directions = get_text(header, "PatientOrientation").upper().split("\\")
    is_anteroposterior = [direction.strip().startswith(("A", "P")) for direction in directions]
    if is_anteroposterior not in ([True, False], [False, True]):
        return 0
    vertical_direction = directions[is_anteroposterior.index(False)]
    is_craniocaudal = get_view(header) in ("CC", "XCCL", "XCCM", "FB")
    is_transverse = is_craniocaudal or not {"H", "F"} & set(vertical_direction)
    if is_transverse:
        laterality = get_laterality(header)
        is_reversed = bool(laterality) and laterality in vertical_direction
    else:
        is_reversed = "H" in vertical_direction
    if is_anteroposterior[0]:
        return 2 if is_reversed else 0
    return 1 if is_reversed else 3


def _sanitize_magnification(factor: float) -> float:
    return factor if 1 <= factor <= _MAX_MAGNIFICATION else 1


def get_magnification(header: Dataset) -> float:
    factor = get_number(header, "EstimatedRadiographicMagnificationFactor", 1)
    return _sanitize_magnification(factor)


def compute_magnification_from_distances(header: Dataset) -> float:
    source_to_detector = get_number(header, "DistanceSourceToDetector", 0)
    source_to_patient = get_number(header, "DistanceSourceToPatient", 0) or math.inf
    return _sanitize_magnification(source_to_detector / source_to_patient)


def get_pixel_spacing(header: Dataset) -> tuple[float, float] | None:
    """Return the row and column spacing at the breast, in mm (PS3.3 10.7.1).

    Pixel Spacing is calibrated if it has a calibration type or differs from Imager Pixel Spacing.
    Otherwise the detector's spacing is used, divided by the magnification.
    """
    max_side = max(get_shape(header))

    def read_spacing(keyword: str) -> tuple[float, float] | None:
        numbers = get_numbers(header, keyword)
        if len(numbers) in (1, 2) and all(is_plausible_pixel_size(mm, max_side) for mm in numbers):
            is_aspect_plausible = max(numbers) <= _MAX_ASPECT_RATIO * min(numbers)
            return (numbers[0], numbers[-1]) if is_aspect_plausible else None
        return None

    pixel_spacing = read_spacing("PixelSpacing")
    detector_spacing = read_spacing("ImagerPixelSpacing")
    detector_spacing = detector_spacing or read_spacing("NominalScannedPixelSpacing")
    if detector_spacing is None:
        return pixel_spacing
    is_calibrated = get_text(header, "PixelSpacingCalibrationType")
    if pixel_spacing and (
        is_calibrated or not math.isclose(pixel_spacing[0], detector_spacing[0], rel_tol=1e-3)
    ):
        return pixel_spacing
    magnification = get_magnification(header)
    return detector_spacing[0] / magnification, detector_spacing[1] / magnification
