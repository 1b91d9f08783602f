"""Header triage: skip DICOM objects that are not standard, processed views of a full breast.

Manifests use the same view names, so pydicom is imported only when a header is checked.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

from mammotex.errors import convert_status_to_error
from mammotex.io.dicom import tags
from mammotex.io.dicom.tags import get_items, get_number, get_text, join_texts
from mammotex.status import Reason, Status

if TYPE_CHECKING:
    from pydicom import Dataset

TOMOSYNTHESIS = Status(
    "skipped", Reason.TOMOSYNTHESIS, "The image is a tomosynthesis image, or derived from one."
)
SYNTHETIC = Status(
    "skipped",
    Reason.SYNTHETIC_2D,
    "The image is a synthetic 2-D image, derived from tomosynthesis.",
)
BIOPSY = Status("skipped", Reason.BIOPSY, "The image is a biopsy view (stereotactic or specimen).")
CONTRAST = Status("skipped", Reason.CONTRAST_ENHANCED, "The image is contrast-enhanced.")
QUALITY_CONTROL = Status("skipped", Reason.QUALITY_CONTROL, "The image is a quality-control image.")
SPOT = Status("skipped", Reason.SPOT_VIEW, "The image is a spot compression view.")
MAGNIFIED = Status("skipped", Reason.MAGNIFIED_VIEW, "The image is a magnification view.")
IMPLANT = Status("skipped", Reason.IMPLANT, "The image shows a breast with an implant.")
PARTIAL = Status("skipped", Reason.PARTIAL_VIEW, "The image is a partial view, not a full breast.")

# Contact views reach about 1.1, and magnification tables start at 1.5.
_MAGNIFICATION_THRESHOLD = 1.3
# Breast, left breast, right breast and both breasts, in SNOMED CT and the older SNOMED RT.
_BREAST_CODES = {
    *("76752008", "80248007", "73056007", "63762007"),
    *("T-04000", "T-04030", "T-04020", "T-04080"),
}
_VIEW_PATTERN = "(CC|MLO|ML|LM|LMO|XCCL|XCCM)"


class _ViewModifier(NamedTuple):
    """A view modifier of context group 4015 (PS3.16), with patterns for its name and for its ACR
    abbreviation."""

    status: Status
    codes: tuple[str, ...]
    name_pattern: str
    abbreviation_pattern: str


def _make_partial_view_modifier(
    title: str, codes: str, name_pattern: str, abbreviation: str
) -> _ViewModifier:
    """Return a modifier whose `abbreviation` may follow a side, a view or both: RAT or RMLOAT."""
    status = PARTIAL._replace(message=f"The image is a partial view ({title}), not a full breast.")
    abbreviation_pattern = rf"\b[LR]?{_VIEW_PATTERN}?({abbreviation})\b"
    return _ViewModifier(status, tuple(codes.split()), name_pattern, abbreviation_pattern)


_VIEW_MODIFIERS = (
    _ViewModifier(SPOT, ("399055006", "R-102D7"), r"\bSPOT", rf"\b[LR]?M?SM?{_VIEW_PATTERN}\b"),
    _ViewModifier(
        MAGNIFIED, ("399163009", "R-102D6"), r"\bMAG(NIF\w*)?\b", rf"\b[LR]?M{_VIEW_PATTERN}\b"
    ),
    _ViewModifier(
        IMPLANT,
        ("399209000", "R-102D5"),
        rf"IMPLANT DISP|EKLUND|{_VIEW_PATTERN} ?ID\b",
        r"\b[LR]?ID\b",
    ),
    _make_partial_view_modifier("cleavage", "399161006 R-102D2", "CLEAVAGE", "CV"),
    # LAT is a lateral view, not the left axillary tail.
    _make_partial_view_modifier(
        "axillary", "399011000 R-102D1 442580003 R-40AB2", "AXILLA", r"(?<!\bL)AT|AX"
    ),
    _make_partial_view_modifier(
        "rolled",
        "399197002 R-102D3 399226006 R-102D4 414493004 R-102CA 415670009 R-102C9",
        r"\bROLL",
        "R[LMIS]",
    ),
    _make_partial_view_modifier("tangential", "399110001 R-102C2", "TANGENT", "TAN"),
    _make_partial_view_modifier(
        "nipple in profile", "442581004 R-40AB3", r"NIPPLE (IN )?PROFILE", "NP|NIP"
    ),
    _make_partial_view_modifier(
        "anterior compression", "441752004 P2-00161", "ANTERIOR COMP", "AC"
    ),
    _make_partial_view_modifier("infra-mammary fold", "442593008 R-40ABE", "INFRA ?MAMMARY", "IMF"),
)
_SYNTHETIC_PATTERN = (
    r"\b[CS] ?VIEW\b|\bV ?PREVIEW|(INTELLIGENT|INSIGHT|GENERATED) ?2 ?D|SYNTH|\b[SI]2D\b"
)
_CONTRAST_PATTERN = r"\b(CESM|CEDM|CEM|TICEM|CE2D|I ?VIEW)\b|RECOMBINED|CONTRAST ENHANCED"
# Patterns for Image Type (PS3.3 C.8.11.7.1.4), and for view names.
_IMAGE_TYPE_PATTERNS = {
    SYNTHETIC: _SYNTHETIC_PATTERN,
    TOMOSYNTHESIS: r"\bTOMO|\bVOLUME\b",
    BIOPSY: r"STEREO|(PRE|POST)(FIRE|MARKER)|BIOPSY|SPECIMEN",
    CONTRAST: rf"{_CONTRAST_PATTERN}|CONTRAST|SUBTRACTION|ADDITION\b|(HIGH|LOW) ENERGY",
    QUALITY_CONTROL: r"PHANTOM|\bQC\b|FLAT ?FIELD",
    IMPLANT: r"\bIMPLANT",
}
_PADDLE_PATTERNS = {
    SPOT: r"SPOT|SPT|\b(7 5|10) ?CM CONTACT",
    MAGNIFIED: r"(?<!I)MAG",
    BIOPSY: r"BIOPSY|STEREO|\bLOC(ALI\w+)?\b",
}
# Descriptions are free text, and a protocol "with tomo" or "with C-View" also acquires standard
# views. So only unambiguous terms are matched in them.
_PROTOCOL_PATTERNS = {BIOPSY: "STEREO", CONTRAST: _CONTRAST_PATTERN}
_SERIES_PATTERNS = {SYNTHETIC: _SYNTHETIC_PATTERN, **_PROTOCOL_PATTERNS}


def _normalize_description(description: str) -> str:
    return re.sub("[^A-Z0-9]+", " ", description.upper())


def _match_status(description: str, patterns: dict[Status, str]) -> Status | None:
    normalized = _normalize_description(description)
    return next(
        (status for status, pattern in patterns.items() if re.search(pattern, normalized)), None
    )


def classify_special_view(name: str) -> Status | None:
    """Return the "skipped" status for the view `name`, or None if it is a standard view."""
    modifier_patterns = {
        modifier.status: f"{modifier.name_pattern}|{modifier.abbreviation_pattern}"
        for modifier in _VIEW_MODIFIERS
    }
    return _match_status(name, modifier_patterns) or _match_status(name, _IMAGE_TYPE_PATTERNS)


def check_header(header: Dataset) -> None:
    """Raise `Unsuitable` if `header` shows that the image must not be classified."""
    for classify in (_classify_object, _classify_acquisition, _classify_view):
        if status := classify(header):
            raise convert_status_to_error(status)


def _classify_object(header: Dataset) -> Status | None:
    from pydicom import uid

    sop_class = uid.UID(
        get_text(header, "SOPClassUID")
        or get_text(tags.get_file_meta(header), "MediaStorageSOPClassUID")
    )
    if sop_class == uid.MediaStorageDirectoryStorage:
        return Status("skipped", Reason.NOT_AN_IMAGE, "The file is a DICOMDIR index, not an image.")
    if not _is_possible_mammogram(header):
        modality = get_text(header, "Modality").upper()
        modality_code = modality if re.fullmatch("[A-Z]{2,8}", modality) else "unknown"
        return Status(
            "skipped",
            Reason.NOT_A_MAMMOGRAM,
            f"The image is not a mammogram: its modality is {modality_code}, and it is not an "
            "X-ray of a breast.",
        )
    if "Storage" in sop_class.name and "Image" not in sop_class.name:
        return Status(
            "skipped", Reason.NOT_AN_IMAGE, f"The file is a {sop_class.name} object, not an image."
        )
    if get_number(header, "NumberOfFrames", 1) > 1:
        return Status(
            "skipped", Reason.MULTI_FRAME, "The file is a tomosynthesis or other multi-frame image."
        )
    if re.search(r"Tomosynthesis|Breast Projection|\bCT\b|\b3D\b", sop_class.name):
        return TOMOSYNTHESIS
    if "FOR PROCESSING" in f"{get_text(header, 'PresentationIntentType')} {sop_class.name}".upper():
        return Status(
            "skipped",
            Reason.FOR_PROCESSING,
            "The image is raw (FOR PROCESSING). Use the corresponding FOR PRESENTATION image.",
        )
    return None


def _is_possible_mammogram(header: Dataset) -> bool:
    modality = get_text(header, "Modality").upper()
    regions = get_items(header, "AnatomicRegionSequence")
    body_parts = [
        get_text(header, "BodyPartExamined"),
        *(get_text(region, "CodeMeaning") for region in regions),
    ]
    is_breast = any(get_text(region, "CodeValue") in _BREAST_CODES for region in regions) or any(
        re.search(r"\b[LR]?(BREAST|MAMM)", _normalize_description(part)) for part in body_parts
    )
    if modality in ("", "RG", "OT", "SC"):  # digitised film
        return is_breast or not any(body_parts)
    if modality in ("CR", "DX"):  # storage phosphor
        return is_breast
    return modality == "MG"


def _classify_acquisition(header: Dataset) -> Status | None:
    def has_value(keyword: str, *values: str) -> bool:
        return get_text(header, keyword).upper() in values

    has_position = get_text(header, "SliceLocation") or get_text(header, "ImagePositionPatient")
    is_slice = (
        has_value("VolumetricProperties", "VOLUME", "SAMPLED", "MIXED")
        or get_text(header, "ConcatenationUID")
        or (has_position and get_number(header, "SliceThickness", 0) > 0)
    )
    has_agent_name = not has_value("ContrastBolusAgent", "", "NO", "NONE")
    has_contrast_agent = get_items(header, "ContrastBolusAgentSequence") or has_agent_name
    is_quality_control_image = has_value("QualityControlImage", "YES", "BOTH")
    is_quality_control = is_quality_control_image or has_value("QualityControlSubject", "YES")
    indicators = {
        TOMOSYNTHESIS: is_slice,
        CONTRAST: has_contrast_agent,
        QUALITY_CONTROL: is_quality_control,
        IMPLANT: has_value("BreastImplantPresent", "YES"),
    }
    return (
        _match_status(join_texts(header, "ImageType", "BodyPartExamined"), _IMAGE_TYPE_PATTERNS)
        or _match_status(get_text(header, "SeriesDescription"), _SERIES_PATTERNS)
        or _match_status(get_text(header, "ProtocolName"), _PROTOCOL_PATTERNS)
        or next((status for status, is_present in indicators.items() if is_present), None)
    )


def _classify_view(header: Dataset) -> Status | None:
    views = get_items(header, "ViewCodeSequence")
    modifiers = [
        modifier
        for parent in (header, *views)
        for modifier in get_items(parent, "ViewModifierCodeSequence")
    ]
    codes = {get_text(item, "CodeValue") for item in views + modifiers}
    for modifier in _VIEW_MODIFIERS:
        if codes & set(modifier.codes):
            return modifier.status

    names = [tags.get_view(header), get_text(header, "ViewPosition")]
    names += [get_text(item, "CodeMeaning") for item in views + modifiers]
    modifier_patterns = {modifier.status: modifier.name_pattern for modifier in _VIEW_MODIFIERS}
    series = _normalize_description(get_text(header, "SeriesDescription"))
    is_single_view_series = re.search(rf"\b[LR]?{_VIEW_PATTERN}(ID)?\b", series)
    if status := (
        classify_special_view(" ".join(names))
        or _match_status(get_text(header, "ImageType"), modifier_patterns)
        or _match_status(series if is_single_view_series else "", modifier_patterns)
        or _match_status(get_text(header, "PaddleDescription"), _PADDLE_PATTERNS)
    ):
        return status
    factors = tags.get_magnification(header), tags.compute_magnification_from_distances(header)
    if max(factors) >= _MAGNIFICATION_THRESHOLD:
        return MAGNIFIED
    is_partial_view = get_text(header, "PartialView").upper() == "YES"
    if is_partial_view or get_items(header, "PartialViewCodeSequence"):
        return PARTIAL
    return None
