"""Building the rows of result tables, which have one row for each input."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from mammotex.batch.duplicates import SAME_PIXELS_FLAG
from mammotex.batch.html_repr import render_result
from mammotex.batch.results import ImageResult
from mammotex.data.cells import MISSING
from mammotex.data.records import ImageRecord
from mammotex.data.result_tables import RENAMED_PREFIX, RESULT_COLUMNS
from mammotex.errors import UsageError, suggest_choice
from mammotex.pipeline import ENLARGED_FLAG
from mammotex.segmentation.measurements import IMPLAUSIBLE_SIZE_FLAG, Measurements
from mammotex.status import STATUS_NAMES
from mammotex.storage.paths import make_absolute

if TYPE_CHECKING:
    from pandas import DataFrame

type Row = dict[str, Any]

_RECORD_COLUMNS = ("patient_id", "exam_id", "laterality", "view")
# A manifest's other column with one of these names is renamed, in every table alike.
RESERVED_COLUMNS = frozenset(
    {"path", "label", "pixel_mm", "mask", *_RECORD_COLUMNS} | RESULT_COLUMNS
)
# No leading zero, and no more digits than a float holds. Other digit strings are ids.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-][0-9]+)?")


@dataclass(repr=False)
class Result:
    """The base class of what the commands return.

    Attributes
    ----------
    images
        A row for every input file, as a dict.
    notes
        Caveats and other messages about the run.
    """

    images: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """The number of images with each status."""
        counts = Counter(row["status"] for row in self.images)
        return {status: counts[status] for status in STATUS_NAMES}

    @property
    def tables(self) -> dict[str, list[Row]]:
        """The result's tables, by attribute name."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.type == list[Row]}

    def to_frame(self, table: str = "images") -> DataFrame:
        """Return one of the `tables` as a DataFrame. A manifest's column of numbers is numeric."""
        if table not in self.tables:
            hint = suggest_choice(table, self.tables)
            raise UsageError(f"This result has no table '{table}'. {hint}")
        try:
            from pandas import DataFrame, to_numeric
        except ImportError:
            raise UsageError("to_frame needs pandas. Install it: pip install pandas") from None
        frame = DataFrame(self.tables[table])
        for name in frame.columns:
            if name not in RESERVED_COLUMNS and _is_numeric(frame[name].unique()):
                frame[name] = to_numeric(frame[name], errors="coerce")
        return frame

    def _get_headline(self) -> Mapping[str, Any]:
        """Return the values that a notebook shows first."""
        return self.counts

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.counts}>"

    def _repr_html_(self) -> str:
        return render_result(type(self).__name__, self._get_headline(), self.notes, self.tables)


def _is_numeric(cells: Iterable[object]) -> bool:
    texts = [cell for cell in cells if isinstance(cell, str) and cell.casefold() not in MISSING]
    return bool(texts) and all(map(_NUMBER.fullmatch, texts))


def is_mask_quality_flag(flag: str) -> bool:
    """Whether `flag` concerns the mask, and not the recipe, the batch or the pixel size."""
    return flag not in (SAME_PIXELS_FLAG, ENLARGED_FLAG, IMPLAUSIBLE_SIZE_FLAG, "no-muscle")


def build_status_columns(result: ImageResult) -> Row:
    """Return the columns that every table of images starts with."""
    return {
        "path": make_absolute(result.record.path),
        **result.status.to_columns(),
        "flags": " ".join(result.output.flags),
        **{name: getattr(result.record, name) for name in _RECORD_COLUMNS},
    }


def build_input_columns(result: ImageResult) -> Row:
    """Return the columns that a table needs to give the same results when used as a manifest."""
    record = result.record
    return {
        "pixel_mm": record.pixel_mm,
        "mask": make_absolute(record.mask) if record.mask else "",
        "mask_source": result.output.mask_source,
    }


def build_class_columns(classes: Sequence[str], probabilities: np.ndarray | None) -> Row:
    """Return the columns `predicted` and `p_<class>`, which are empty without probabilities."""
    if probabilities is None:
        return {"predicted": ""} | {f"p_{name}": None for name in classes}
    pairs = zip(classes, probabilities, strict=True)
    columns = {f"p_{name}": round(float(probability), 7) for name, probability in pairs}
    return {"predicted": classes[int(np.argmax(probabilities))]} | columns


def build_measurement_columns(measurements: Measurements) -> Row:
    return {name: round_measurement(value) for name, value in measurements._asdict().items()}


def round_measurement(value: float | None) -> float | None:
    """Round an area or a percentage to the precision of the tables."""
    return None if value is None else round(value, 2)


def get_passthrough_columns(record: ImageRecord, used_names: Iterable[str] = ()) -> Row:
    """Return the label, and the manifest's other columns under names that are not in use."""
    reserved = RESERVED_COLUMNS.union(name.casefold() for name in used_names)
    cells: Row = {"label": record.label}
    for column, cell in record.extras.items():
        name = column
        while name.casefold() in reserved or (name != column and name in record.extras):
            name = RENAMED_PREFIX + name
        cells[name] = cell
    return cells


def append_manifest_columns(row: Row, record: ImageRecord) -> Row:
    """Return `row` followed by the record's passthrough columns. A label in `row` is kept."""
    columns = get_passthrough_columns(record, row)
    return row | {name: cell for name, cell in columns.items() if name not in row}


def align_columns(rows: list[Row]) -> list[Row]:
    """Give all rows the same columns. Rows from different manifests start with different ones."""
    blank_row = dict.fromkeys((name for row in rows for name in row), "")
    return [row if len(row) == len(blank_row) else blank_row | row for row in rows]


def build_image_row(row_number: int, result: ImageResult, **class_columns: Any) -> Row:
    """Return a row of `images.csv` or `inputs.csv`."""
    row = build_status_columns(result) | class_columns
    row |= build_measurement_columns(result.output.measurements)
    row |= {"pixel_mm": result.record.pixel_mm, "row": row_number} | build_input_columns(result)
    row = append_manifest_columns(row, result.record)
    return row | {"scanner": row.get("scanner") or result.scanner}  # the manifest's comes first
