"""Collecting image records from the inputs: files, directories, data set layouts and tables."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mammotex.data import datasets, result_tables
from mammotex.data.columns import find_roles, make_header_scorer
from mammotex.data.exclusions import apply_exclusions
from mammotex.data.manifest import Manifest
from mammotex.data.paths import walk_files
from mammotex.data.records import ImageRecord
from mammotex.data.tables import TABLE_SUFFIXES, DataFrameLike, Sheet, convert_to_sheet, read_sheets
from mammotex.errors import DataError, UsageError, format_list
from mammotex.io.dicom.tags import parse_view
from mammotex.options import Options, resolve_options
from mammotex.storage.paths import PathLike, get_cache_directory

type Rows = Sequence[Mapping[str, Any]]
type Inputs = PathLike | DataFrameLike | Rows | Iterable[PathLike | DataFrameLike]
_IN_MEMORY_TABLE_NAME = "The table"


@dataclass
class InputSet:
    """The image records of a command, and where they came from.

    Attributes
    ----------
    directories
        The directories of the input images. No output may be written into them.
    sources
        The paths and in-memory tables that the caller passed.
    tables
        The table files that were read.
    name
        The name of the input in messages.
    """

    options: Options
    records: list[ImageRecord] = field(default_factory=list)
    directories: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sources: list[Any] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    name: str = ""

    @property
    def extra_columns(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record.extras))


def collect_inputs(
    inputs: Inputs, specified: Mapping[str, Any], labelled: bool = False
) -> InputSet:
    """Return the records of `inputs` under the `specified` options.

    If `labelled` is true, each input must have labels.
    """
    options = resolve_options(specified)
    if options["view"]:
        if not parse_view(options["view"]):
            raise UsageError(f"--view takes a view such as MLO or CC, not '{options['view']}'.")
        options["view"] = parse_view(options["view"])
    raw_sources = _split_inputs(inputs)
    sources = [_parse_source(source) for source in raw_sources]
    names = [str(s) if isinstance(s, Path) else _IN_MEMORY_TABLE_NAME for s in sources]
    input_set = InputSet(
        options,
        directories=[Path(options["images"])] if options["images"] else [],
        sources=raw_sources,
        name=format_list(names) or "The input",
    )
    _InputCollector(input_set, sources, labelled).collect_records()
    if pattern := options["patient_pattern"]:
        input_set.records = [record.apply_patient_pattern(pattern) for record in input_set.records]
    if options["exclude"]:
        exclusions_path = Path(options["exclude"])
        input_set.records, note = apply_exclusions(input_set.records, exclusions_path, options)
        input_set.notes.append(note)
        input_set.tables.append(exclusions_path)
    input_set.directories = list(dict.fromkeys(input_set.directories))
    cache = get_cache_directory().resolve()
    if options["cache"] and any(cache.is_relative_to(d.resolve()) for d in input_set.directories):
        input_set.notes.append("The cache is inside an input directory, so it was not used.")
        options["cache"] = False
    return input_set


def _is_row_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(r, Mapping) for r in value)


def _split_inputs(inputs: Any) -> list[Any]:
    """Return `inputs` as a list of sources. A DataFrame or a list of rows is one source."""
    if isinstance(inputs, str) or hasattr(inputs, "columns") or not isinstance(inputs, Iterable):
        return [inputs]
    elements = list(inputs)
    return [elements] if _is_row_list(elements) else elements


def _parse_source(source: Any) -> Path | Sheet:
    if hasattr(source, "columns") or _is_row_list(source):
        return convert_to_sheet(source, _IN_MEMORY_TABLE_NAME)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"An input must be a path or a DataFrame, not a {type(source).__name__}. For an image "
            "in memory, use mammotex.analyse."
        )
    if not os.path.exists(source):
        raise UsageError(f"{source} does not exist. Check the path.")
    return Path(source)


def _is_table(source: Path | Sheet) -> bool:
    if isinstance(source, Sheet):
        return True
    return source.suffix.lower() in TABLE_SUFFIXES and not source.is_dir()


class _InputCollector:
    """Adds the records of `sources` to `input_set`."""

    def __init__(self, input_set: InputSet, sources: list[Path | Sheet], labelled: bool) -> None:
        self.input_set, self.options = input_set, input_set.options
        self.sources, self.labelled = sources, labelled
        # Among images, as after a shell glob, a table without a path column is not a manifest.
        self.allows_unrelated_tables = not labelled and not all(map(_is_table, sources))
        self.seen_labels: dict[object, set[str]] = {}
        self.sheet_cache: dict[Path, list[Sheet]] = {}
        self.table_counts_by_patient: Counter[str] = Counter()
        self.no_image_errors: list[DataError] = []  # one per table whose images are all missing

    def collect_records(self) -> None:
        for number, source in enumerate(self.sources, 1):
            if isinstance(source, Sheet):
                self._add_sheets(_IN_MEMORY_TABLE_NAME, Path(), [source], f"table {number}")
            elif source.is_dir():
                self._add_directory(source)
            elif self.labelled or (_is_table(source) and not self._is_unrelated_table(source)):
                self._add_table(source)
            else:
                self._add_records([ImageRecord(source)])
        if not self.input_set.records:
            if self.no_image_errors:
                raise self.no_image_errors[0]
            raise DataError(f"{self.input_set.name} holds no images. Check the path.")
        if self.no_image_errors:
            self.input_set.notes.append(
                f"{len(self.no_image_errors)} table(s) list no image that was found."
            )
        if shared_count := sum(count > 1 for count in self.table_counts_by_patient.values()):
            self.input_set.notes.append(
                f"{shared_count} patient id(s) are in more than one table, and each was treated as "
                "one patient. If the tables number their patients independently, prefix the ids."
            )

    def _add_records(self, records: list[ImageRecord], notes: Sequence[str] = ()) -> None:
        """Add the `records` whose image no earlier source has listed.

        An image is added again with a different mask, which is a second measurement, or with a
        different label, which is a conflict that must be reported.
        """
        keys = [(os.path.abspath(r.path), r.mask and os.path.abspath(r.mask)) for r in records]
        self.input_set.records += [
            record
            for record, key in zip(records, keys, strict=True)
            if record.label not in self.seen_labels.get(key, ())
        ]
        for record, key in zip(records, keys, strict=True):
            self.seen_labels.setdefault(key, {""}).add(record.label)
        self.input_set.notes += notes

    def _read_sheets(self, path: Path) -> list[Sheet]:
        if path not in self.sheet_cache:
            self.sheet_cache[path] = read_sheets(
                path, make_header_scorer(self.options), self.options["encoding"]
            )
        return self.sheet_cache[path]

    def _has_path_column(self, sheet: Sheet) -> bool:
        return "path" in find_roles(sheet.header, self.options)

    def _is_unrelated_table(self, path: Path) -> bool:
        if not self.allows_unrelated_tables:
            return False
        try:
            return not any(map(self._has_path_column, self._read_sheets(path)))
        except DataError:
            if path.suffix.lower() == ".txt":  # usually prose rather than a table
                return True
            raise

    def _add_directory(self, directory: Path) -> None:
        self.input_set.directories.append(directory)
        files = list(walk_files(directory, {os.path.realpath(get_cache_directory())}))
        top_level = {file.name.lower(): file for file in files if file.parent == directory}
        for suffix in TABLE_SUFFIXES:
            manifest_path = top_level.get(f"manifest{suffix}")
            if manifest_path and not self._is_unrelated_table(manifest_path):
                self._add_table(manifest_path)
                note = f"Only the images listed in the directory's {manifest_path.name} were used."
                self.input_set.notes.append(note)
                return
        table_names = ["inbreast.csv", "inbreast.xls", "inbreast.xlsx"]
        if datasets.is_mias(files):
            table_names.insert(0, "info.txt")
        if table_path := next((top_level[n] for n in table_names if n in top_level), None):
            self._add_table(table_path)
        elif self.labelled:
            raise DataError(
                f"{directory} has no labels: no manifest.csv, MIAS Info.txt or INbreast.csv. Pass "
                "a table with the columns path, patient_id and label."
            )
        else:
            self._add_records([ImageRecord(file) for file in files])

    def _add_table(self, path: Path) -> None:
        self.input_set.tables.append(path)
        root = Path(self.options["images"] or path.parent)
        is_info_file = path.name.lower() == "info.txt" and path.is_file()
        if is_info_file and datasets.is_mias(files := list(walk_files(root))):
            self._add_table_records(*datasets.list_mias_images(path, files))
            return
        sheets = self._read_sheets(path)
        if result_tables.is_aggregate_table(sheets[0]) and not self._has_path_column(sheets[0]):
            images_sheet = self._read_sibling_images_table(path)
            sheets = [result_tables.expand_aggregate_table(sheets[0], images_sheet)]
        if inbreast_sheet := next(filter(datasets.is_inbreast, sheets), None):
            files = list(walk_files(root))
            self._add_table_records(*datasets.list_inbreast_images(path, inbreast_sheet, files))
        else:
            self._add_sheets(str(path), path.parent, sheets, path.name)

    def _read_sibling_images_table(self, aggregate_path: Path) -> Sheet:
        path = aggregate_path.with_name("images.csv")
        sheet = self._read_sheets(path)[0] if path.exists() else Sheet([], [])
        if not (result_tables.is_result_table(sheet) and "row" in sheet.header):
            raise DataError(
                f"{aggregate_path} has no paths. Keep it in the same directory as the images.csv "
                "of its run."
            )
        self.input_set.tables.append(path)
        return sheet

    def _add_table_records(self, records: list[ImageRecord], notes: Sequence[str]) -> None:
        """Add `records`, and register their directories as input directories."""
        self.input_set.directories += dict.fromkeys(r.path.parent for r in records if not r.error)
        self._add_records(records, notes)

    def _add_sheets(self, name: str, directory: Path, sheets: list[Sheet], short_name: str) -> None:
        """Add each sheet that has the path, patient and label columns of the most complete one."""
        sheets_with_paths = [sheet for sheet in sheets if self._has_path_column(sheet)]
        candidates = sheets_with_paths or [max(sheets, key=lambda sheet: len(sheet.lines))]
        sheet_roles = [find_roles(sheet.header, self.options) for sheet in candidates]
        required_roles = max(sheet_roles, key=len) & {"path", "patient", "label"}
        for sheet, roles in zip(candidates, sheet_roles, strict=True):
            if not required_roles <= roles:
                self.input_set.notes.append(
                    f"The sheet '{sheet.title}' lacks columns that another sheet has, so it was "
                    "not read."
                )
                continue
            origin_suffix = f" of the sheet '{sheet.title}'" if len(candidates) > 1 else ""
            if len(self.sources) > 1:
                origin_suffix += f" of {short_name}"
            self._add_manifest(Manifest(name, directory, sheet, self.options, origin_suffix))

    def _add_manifest(self, manifest: Manifest) -> None:
        records = manifest.parse_records()
        if records and all(record.error for record in records):
            self.no_image_errors.append(manifest.make_no_image_error(records[0]))
            return
        if self.labelled:
            manifest.columns.require_role("label", "label")
            if not (self.options["patient_pattern"] or any(r.may_be_dicom for r in records)):
                manifest.columns.require_role("patient", "patient_id")
        retained, notes = manifest.drop_missing_if_subset(records), []
        if dropped_count := len(records) - len(retained):
            notes.append(
                f"{dropped_count:,} of the table's {len(records):,} images are not in the "
                "directory, and were omitted."
            )
        self.table_counts_by_patient.update({record.patient_id for record in retained} - {""})
        self._add_table_records(retained, notes)
