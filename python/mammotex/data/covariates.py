"""Manifest columns as features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from mammotex.data.cells import BLANKS
from mammotex.data.inputs import InputSet
from mammotex.data.records import ImageRecord
from mammotex.errors import DataError, format_list
from mammotex.status import Reason, Status

# Squares of features are summed, and must stay finite.
MAX_VALUE = 1e100


def match_covariate_columns(patterns: Sequence[str], inputs: InputSet) -> list[str]:
    """Return the columns that a recipe's `columns` select. A pattern's are in the table's order."""
    available = dict.fromkeys(inputs.extra_columns if patterns else [])
    names = []
    for pattern in patterns:
        if pattern in available:
            names.append(pattern)
        elif matches := [name for name in available if fnmatchcase(name, pattern)]:
            names += matches
        else:
            raise DataError(
                f"{inputs.name} has no column '{pattern}' for the recipe to use as a feature. "
                f"Add it, or choose from: {format_list(list(available), 12) or 'nothing'}."
            )
    return list(dict.fromkeys(names))


def skip_missing_covariates(inputs: InputSet, names: Sequence[str]) -> None:
    """Mark the labelled records that lack a value as skipped. Raise for a non-numeric value."""
    for index, record in enumerate(inputs.records):
        if names and record.label and not (record.skip or record.error):
            try:
                get_covariates(record, names)
            except DataError as error:
                if error.reason_code != Reason.MISSING_VALUE:
                    raise error.with_prefix(record.origin) from error
                status = Status("skipped", error.reason_code, str(error))
                inputs.records[index] = replace(record, skip=status)


def get_covariates(record: ImageRecord, names: Sequence[str]) -> np.ndarray:
    """Return the record's numbers in the columns `names`, or raise `DataError`."""
    return np.array([_parse_number(record.extras.get(name, ""), name) for name in names], float)


def _parse_number(cell: str, column: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if abs(value) < MAX_VALUE:
        return value
    if cell.strip().casefold() in BLANKS:
        message = f"The image has no value in the column '{column}', which the recipe needs."
        raise DataError(message, Reason.MISSING_VALUE)
    raise DataError(
        f"The image's cell in the column '{column}' is not a number, which the recipe needs. Write "
        "decimals with a point, and categories as 0 and 1.",
        Reason.INVALID_VALUE,
    )


def append_covariate_sources(sources: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Extend each feature's descriptor index to the covariates, which count as one descriptor."""
    return np.append(sources, np.full(len(names), sources.max(initial=-1) + 1))
