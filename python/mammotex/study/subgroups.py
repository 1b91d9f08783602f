"""A cohort's images grouped by the values of one column, for `--by` and `--hold-out`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mammotex.batch.results import ImageResult
from mammotex.data.inputs import InputSet
from mammotex.errors import UsageError, suggest_choice
from mammotex.study.cohort import Cohort

MAX_GROUPS = 200
BLANK = "(blank)"
SCANNER_COLUMN = "scanner"  # from the header, unless the table has a column of this name
_RECORD_FIELDS = ("view", "laterality", "label", "pixel_mm", "patient_id", "exam_id")


class Subgroups(NamedTuple):
    """`indices` gives each included image's index in `names`."""

    column: str
    names: list[str]
    indices: np.ndarray

    @classmethod
    def from_column(cls, cohort: Cohort, column: str) -> Subgroups:
        values = [_get_value(result, column) for result in cohort.included]
        indices = {name: index for index, name in enumerate(_sort_distinct(values, column))}
        return cls(column, list(indices), np.array([indices[value] for value in values]))


def resolve_group_column(inputs: InputSet, column: str | None) -> str | None:
    """Return the column's name as the data spells it, checked before any image is read."""
    if column is None:
        return None
    if not isinstance(column, str):
        raise UsageError(f"--by and --hold-out each take one column's name, not {column!r}.")
    extra_columns = inputs.extra_columns
    available = [*extra_columns, *_RECORD_FIELDS, SCANNER_COLUMN]
    matches = [name for name in available if name.casefold() == column.casefold()]
    if not matches:
        hint = suggest_choice(column, available)
        raise UsageError(f"{inputs.name} has no column '{column}'. {hint}")
    name = column if column in matches else matches[0]
    if name in extra_columns:
        _sort_distinct((r.extras.get(name, "") for r in inputs.records if r.label), name)
    return name


def _get_value(result: ImageResult, column: str) -> str:
    record = result.record
    if column in _RECORD_FIELDS and column not in record.extras:
        return str(getattr(record, column) or BLANK)
    header_value = result.scanner if column == SCANNER_COLUMN else ""
    return record.extras.get(column, "").strip() or header_value or BLANK


def _sort_distinct(values: Iterable[str], column: str) -> list[str]:
    """Return the distinct values in natural order, or raise `UsageError` if there are too many."""
    names = set(values)
    if len(names) > MAX_GROUPS:
        raise UsageError(
            f"The column '{column}' has {len(names)} values, and the limit is {MAX_GROUPS}. Add a "
            "column that groups them into bins."
        )
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(20), name), name))
