"""The table of images to exclude (`--exclude`)."""

import os
from dataclasses import replace
from pathlib import Path

from mammotex.data.columns import NAMES_BY_ROLE
from mammotex.data.records import EXCLUDED, ImageRecord
from mammotex.data.result_tables import unescape_formulas
from mammotex.data.tables import normalize_column_name, read_sheets
from mammotex.errors import DataError
from mammotex.options import Options

# The kind of identifier in each column, by priority. The batch report has no paths, so it exports
# keys.
_KINDS_BY_COLUMN = {
    "key": "key",
    **dict.fromkeys(NAMES_BY_ROLE["path"], "path"),
    **dict.fromkeys(NAMES_BY_ROLE["patient"], "patient"),
}


def apply_exclusions(
    records: list[ImageRecord], table_path: Path, options: Options
) -> tuple[list[ImageRecord], str]:
    """Return `records` with those in `table_path` marked as skipped, and a note for the user."""
    kind, entries = _read_entries(table_path, options)
    record_identifiers = [_get_identifiers(record, kind) for record in records]
    all_identifiers = set().union(*record_identifiers)
    if kind == "path":
        # A path that resolves to an image excludes only that one, not others with the same suffix.
        roots = table_path.parent, Path(options["images"] or ".")
        resolved = ([os.path.realpath(root / entry) for root in roots] for entry in entries)
        entries = [
            next((path for path in paths if path in all_identifiers), entry)
            for paths, entry in zip(resolved, entries, strict=True)
        ]
    excluded_identifiers = set(entries)
    unmatched_count = sum(entry not in all_identifiers for entry in entries)
    if entries and unmatched_count == len(entries):
        raise DataError(
            f"{table_path} lists none of the input images. A table exported from a report is valid "
            "only for the same image paths. If the images have moved, mark them in a new report."
        )
    updated = [
        record if excluded_identifiers.isdisjoint(identifiers) else replace(record, skip=EXCLUDED)
        for record, identifiers in zip(records, record_identifiers, strict=True)
    ]
    note = f"{sum(record.is_excluded for record in updated)} image(s) were excluded on request."
    if unmatched_count:
        note += f" {unmatched_count} row(s) of the --exclude table match no image."
    return updated, note


def _read_entries(table_path: Path, options: Options) -> tuple[str, list[str]]:
    """Return the kind of identifier that the table lists, and its non-empty values."""
    if not table_path.exists():
        raise DataError(f"{table_path} does not exist. Check --exclude.")
    sheets = read_sheets(
        table_path, lambda names: len(names & _KINDS_BY_COLUMN.keys()), options["encoding"]
    )
    for normalized_name, kind in _KINDS_BY_COLUMN.items():
        columns = [
            (sheet, index)
            for sheet in map(unescape_formulas, sheets)
            for index, name in enumerate(sheet.header)
            if normalize_column_name(name) == normalized_name
        ]
        if columns:
            cells = (line.cells[index] for sheet, index in columns for line in sheet.lines)
            return kind, [cell for cell in cells if cell]
    raise DataError(
        f"{table_path} has no column of images to exclude. Pass the table that the report exports, "
        "or one with a path or patient_id column."
    )


def _get_identifiers(record: ImageRecord, kind: str) -> set[str]:
    """Return the entries of this `kind` that match `record`.

    A path also matches by its stem or its trailing components, as a manifest would list it.
    """
    if kind != "path":
        return {record.key if kind == "key" else record.patient_id}
    parts = record.path.parts
    suffixes = ("/".join(parts[start:]) for start in range(len(parts)))
    return {os.path.realpath(record.path), record.path.stem, *suffixes}
