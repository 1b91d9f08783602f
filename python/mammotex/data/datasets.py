"""The directory layouts of mini-MIAS and INbreast."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from mammotex.data.records import ImageRecord
from mammotex.data.tables import Sheet, normalize_column_name
from mammotex.errors import DataError, format_list
from mammotex.io.dicom.tags import parse_view
from mammotex.io.loading import IMAGE_SUFFIXES

MIAS_PIXEL_MM, INBREAST_PIXEL_MM = 0.2, 0.07
_MIAS_STEM = re.compile(r"mdb(\d{3})", re.IGNORECASE)
_MIAS_LINE = re.compile(r"\s*mdb(\d{3})[\s,;]+(\w+)", re.IGNORECASE)
_INBREAST_STEM = re.compile(r"(\d+)_([0-9a-f]+)_MG_([LR])_([A-Z]+)_ANON", re.IGNORECASE)
_INBREAST_COLUMNS = ("filename", "acr", "acquisitiondate")
type RecordsAndNotes = tuple[list[ImageRecord], list[str]]


def _filter_images(files: list[Path]) -> list[Path]:
    return [f for f in files if f.suffix.lower() in IMAGE_SUFFIXES and not f.name.startswith("._")]


def _join_rows(
    records_by_key: dict[str, list[ImageRecord]], rows_by_key: dict[str, list[dict]]
) -> RecordsAndNotes:
    """Update each record from its table row. Conflicting rows give one record each."""
    joined = [
        replace(record, **row)
        for key, records in records_by_key.items()
        for record in records
        for row in rows_by_key.get(key, [{}])
    ]
    missing = [rows[0]["origin"] for key, rows in rows_by_key.items() if key not in records_by_key]
    if not missing:
        return joined, []
    return joined, [
        f"{len(missing)} image(s) of the table are not in the directory: {format_list(missing)}."
    ]


def is_mias(files: list[Path]) -> bool:
    return any(_MIAS_STEM.fullmatch(file.stem) for file in _filter_images(files))


def list_mias_images(info_path: Path, files: list[Path]) -> RecordsAndNotes:
    """Return a record for each image in `files`, labelled from `info_path` (Info.txt).

    Images 2k−1 and 2k belong to one patient. According to Info.txt, the odd one is the right
    breast.
    """
    rows: dict[str, list[dict]] = defaultdict(list)
    for number, line in enumerate(info_path.read_text("utf-8-sig", "replace").splitlines(), 1):
        match = _MIAS_LINE.match(line)
        if match and all(row["label"] != match[2].upper() for row in rows[match[1]]):
            rows[match[1]].append({"label": match[2].upper(), "origin": f"line {number}"})
    records: dict[str, list[ImageRecord]] = defaultdict(list)
    for path in _filter_images(files):
        if match := _MIAS_STEM.fullmatch(path.stem):
            number = int(match[1])
            patient_id, laterality = f"mias{(number + 1) // 2:03}", "LR"[number % 2]
            records[match[1]].append(
                ImageRecord(
                    path, patient_id, patient_id, laterality, "MLO", layout_mm=MIAS_PIXEL_MM
                )
            )
        else:
            records[""].append(ImageRecord(path))
    return _join_rows(records, rows)


def is_inbreast(sheet: Sheet) -> bool:
    return set(_INBREAST_COLUMNS) <= set(map(normalize_column_name, sheet.header))


def list_inbreast_images(table_path: Path, sheet: Sheet, files: list[Path]) -> RecordsAndNotes:
    """Return a record for each INbreast image in `files`, labelled from `sheet`.

    The table's patient ids are redacted, so they are parsed from the file names. Only the original
    DICOM files are known to have 0.07 mm pixels.
    """
    header = [normalize_column_name(name) for name in sheet.header]
    name_index, label_index, date_index = map(header.index, _INBREAST_COLUMNS)
    records: dict[str, list[ImageRecord]] = defaultdict(list)
    for path in _filter_images(files):
        if match := _INBREAST_STEM.fullmatch(path.stem):
            view = parse_view(match[4]).replace("ML", "MLO").replace("OO", "O")
            pixel_mm = INBREAST_PIXEL_MM if path.suffix.lower() == ".dcm" else None
            records[match[1]].append(
                ImageRecord(path, match[2], "", match[3].upper(), view, layout_mm=pixel_mm)
            )
    if not records:
        raise DataError(
            f"No INbreast images were found for {table_path}. Pass their directory as --images."
        )
    rows: dict[str, list[dict]] = defaultdict(list)
    for line in sheet.lines:
        cells = line.cells
        key = cells[name_index].removesuffix(".0")
        if key.isdecimal():
            patient_id = records[key][0].patient_id if key in records else ""
            exam_id, origin = f"{patient_id}-{cells[date_index]}", f"row {line.number}"
            rows[key].append({"label": cells[label_index], "exam_id": exam_id, "origin": origin})
    return _join_rows(records, rows)
