"""Parsing the rows of a manifest into image records."""

import re
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from mammotex.data import result_tables
from mammotex.data.cells import BLANKS, MISSING, PackedRow, RowView
from mammotex.data.columns import NAMES_BY_ROLE, ColumnRoles
from mammotex.data.paths import PathResolver, ResolvedPath
from mammotex.data.records import EXCLUDED, ImageRecord, parse_cbis_id
from mammotex.data.tables import Sheet, format_unclosed_quote, normalize_column_name
from mammotex.errors import DataError
from mammotex.imaging.limits import PIXEL_MM_RANGE, is_plausible_pixel_size
from mammotex.io.dicom.tags import parse_laterality, parse_view
from mammotex.io.dicom.triage import IMPLANT, classify_special_view
from mammotex.io.loading import IMAGE_SUFFIXES
from mammotex.options import Options
from mammotex.status import Reason, Status

# Up to this number, missing files suggest typos, which each get a result row, and not a subset.
_MAX_TYPO_COUNT = 10
_TRUE_VALUES = {"1", "1.0", "true", "t", "yes", "y", "x", "present"}
_FALSE_VALUES = {"0", "0.0", "false", "f", "no", "n", "absent"}
_SCIENTIFIC_NOTATION = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_INTEGRAL_FLOAT = re.compile(r"^(\d+)\.0$")
_EMPTY_PATH = Status("failed", Reason.INVALID_PATH, "has no path. Fill it in, or remove the row.")


class Manifest:
    """One sheet that lists images.

    Parameters
    ----------
    name
        The table's name in messages.
    directory
        The base of relative paths, unless `options` has `images`.
    origin_suffix
        Appended to a row's number if the number alone does not identify the row.
    """

    def __init__(
        self, name: str, directory: Path, sheet: Sheet, options: Options, origin_suffix: str = ""
    ) -> None:
        self.name, self.origin_suffix = name, origin_suffix
        self.is_result_table = result_tables.is_result_table(sheet)
        if self.is_result_table:
            sheet = result_tables.migrate_result_table(result_tables.unescape_formulas(sheet))
        self.sheet = sheet
        self.columns = ColumnRoles(name, sheet.header, options, self.is_result_table)
        self._passthrough_indices = self.columns.get_passthrough_indices(
            result_tables.get_result_columns(sheet.header) if self.is_result_table else set()
        )
        self._image_resolver = PathResolver(Path(options["images"] or directory))
        # The mask paths that `segment` writes are relative to its table, even with `--images`.
        self._mask_resolver = (
            PathResolver(directory) if self.is_result_table else self._image_resolver
        )
        self._uses_image_ids = bool(self.columns.template)

    def parse_records(self) -> list[ImageRecord]:
        self.columns.require_role("path", "path")
        records = [self._parse_row(line) for line in self.sheet.lines]
        if not self.is_result_table:
            return records
        # A result table has one row per image and repeat, recipe or window.
        distinct: dict[object, ImageRecord] = {}
        for record in records:
            distinct.setdefault((record.path, record.mask), record)
        return list(distinct.values())

    def drop_missing_if_subset(self, records: list[ImageRecord]) -> list[ImageRecord]:
        """Return `records` without missing files, if the directory has a subset of a data set.

        At least two of three conditions must hold: more than `_MAX_TYPO_COUNT` files are missing,
        the majority are missing, and the table lists ids instead of paths, as public sets do.
        """
        present = [
            record
            for record in records
            if not record.error or record.error.reason_code != Reason.MISSING_FILE
        ]
        missing_count = len(records) - len(present)
        conditions = (
            missing_count > _MAX_TYPO_COUNT,
            missing_count > len(present),
            self._uses_image_ids,
        )
        return present if sum(conditions) >= 2 else records

    def make_no_image_error(self, example: ImageRecord) -> DataError:
        """Return the error for a table in which no path resolves, with `example` as an instance."""
        summary = f"No image in {self.name} was found, such as {example.path}"
        if self.columns.is_path_specified or self._get_column_name("path") == "path":
            return DataError(f"{summary}: {example.error and example.error.message}")
        return DataError(
            f"{summary}. Its column '{self._get_column_name('path')}' was used for the paths. Pass "
            "the correct column or a template as --path-column, or the image directory as --images."
        )

    def _get_column_name(self, role: str) -> str:
        return self.sheet.header[self.columns.indices[role]]

    def _get_raw_cell(self, cells: list[str], role: str) -> str:
        return cells[self.columns.indices[role]] if role in self.columns.indices else ""

    def _get_cell(self, cells: list[str], role: str) -> str:
        text = self._get_raw_cell(cells, role)
        return "" if text.casefold() in BLANKS else text

    def _get_normalized_cell(self, cells: list[str], role: str) -> str:
        """Return a cell with full-width characters as ASCII. It must be parsed, not stored."""
        return normalize("NFKC", self._get_cell(cells, role))

    def _parse_id(self, cells: list[str], role: str, location: str) -> str:
        """Return an id without the ".0" that pandas adds in a column with a missing value."""
        text = self._get_cell(cells, role)
        if _SCIENTIFIC_NOTATION.fullmatch(text):
            raise DataError(
                f"{location} has an id in scientific notation in the column "
                f"'{self._get_column_name(role)}'. A spreadsheet has rounded it, so distinct ids "
                "may be equal. Import the column again from its source, formatted as text."
            )
        return _INTEGRAL_FLOAT.sub(r"\1", text)

    def _parse_image_name(self, cells: list[str], location: str) -> str:
        if self.columns.template:
            return self.columns.fill_template(cells)
        return self._parse_id(cells, "path", location)

    def _parse_row(self, line: PackedRow) -> ImageRecord:
        origin, cells = f"row {line.number}{self.origin_suffix}", line.cells
        location = f"{self.name}: row {line.number}"
        if self.sheet.title:
            location += f" of the sheet '{self.sheet.title}'"
        if "\n" in line.text and self.sheet.separator:
            self._check_quotes(cells, location)
        image_name = self._parse_image_name(cells, location)
        image = self._resolve_image(image_name, location)
        mask_name, view = self._get_cell(cells, "mask"), self._get_normalized_cell(cells, "view")
        view_status = classify_special_view(view) if view else None
        patient_id = self._parse_id(cells, "patient", location)
        exam_id = self._parse_id(cells, "exam", location)
        if not exam_id and parse_cbis_id(image_name.partition("/")[0]):
            exam_id = patient_id
        record = ImageRecord(
            image.path,
            patient_id,
            exam_id,
            parse_laterality(self._get_normalized_cell(cells, "laterality")),
            view if view_status else parse_view(view),
            _parse_pixel_size(self._get_normalized_cell(cells, "pixel_mm"), location),
            mask=self._mask_resolver.resolve_name(mask_name).path if mask_name else None,
            label=self._get_cell(cells, "label"),
            origin=origin,
            error=image.error
            and image.error._replace(message=f"In the table, {origin} {image.error.message}"),
            skip=view_status or _parse_implant_status(self._get_raw_cell(cells, "implant")),
            extras=RowView(line, self._passthrough_indices),
            ambiguous_fields=self.columns.ambiguous_fields,
        )
        return self._apply_result_columns(record, cells) if self.is_result_table else record

    def _resolve_image(self, name: str, location: str) -> ResolvedPath:
        if not name:
            return ResolvedPath(Path(self.name), _EMPTY_PATH)
        image = self._image_resolver.resolve_name(name)
        if image.error and normalize_column_name(name) in set().union(*NAMES_BY_ROLE.values()):
            raise DataError(
                f"{location} is a second header, whose columns differ from the first. Save each "
                "table in a separate file, and pass all the files."
            )
        self._uses_image_ids |= image.is_id
        return image

    def _check_quotes(self, cells: list[str], location: str) -> None:
        """Raise `DataError` if two unmatched quotes have merged several rows into one cell.

        A valid cell may also span lines, but then at most one of its row's lines lists an image.
        """
        separator, width, image_count = self.sheet.separator, len(cells), 0
        for text in separator.join(cells).split("\n"):
            parts = [part.strip() for part in text.split(separator)]
            if len(parts) < min(width, 2):
                continue
            name = self._parse_image_name(parts + [""] * width, location)
            has_image_suffix = name.lower().endswith(tuple(IMAGE_SUFFIXES))
            if has_image_suffix or not self._image_resolver.resolve_name(name).error:
                image_count += 1
        if image_count > 1:
            raise DataError(format_unclosed_quote(location))

    def _apply_result_columns(self, record: ImageRecord, cells: list[str]) -> ImageRecord:
        """Keep an earlier run's exclusion, and drop a label that a control run shuffled."""
        header = self.sheet.header
        if "reason_code" in header and cells[header.index("reason_code")] == Reason.EXCLUDED:
            return replace(record, skip=EXCLUDED)
        if (
            "labels_shuffled" in header
            and cells[header.index("labels_shuffled")].casefold() in _TRUE_VALUES
        ):
            return replace(record, label="")
        return record


def _parse_implant_status(text: str) -> Status | None:
    """Return the status that skips a row with this implant cell, or None if it has no implant."""
    if text.casefold() in _FALSE_VALUES | MISSING:
        return None
    if text.casefold() in _TRUE_VALUES:
        return IMPLANT
    return IMPLANT._replace(
        message="The image may show an implant: its implant cell is neither yes nor no. Correct it."
    )


def _parse_pixel_size(text: str, location: str) -> float | None:
    if not text:
        return None
    try:
        pixel_mm = float(text.lower().removesuffix("mm").replace(",", "."))
    except ValueError:
        pixel_mm = 0
    if not is_plausible_pixel_size(pixel_mm):
        min_mm, max_mm = PIXEL_MM_RANGE
        raise DataError(
            f"{location} has the pixel_mm '{text}'. Specify millimetres, from {min_mm} to {max_mm}."
        )
    return pixel_mm
