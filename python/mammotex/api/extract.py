"""The `extract` command."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

import numpy as np

from mammotex.batch.results import ImageResult
from mammotex.batch.runner import probe_pipelines, process_inputs
from mammotex.batch.tables import (
    Result,
    Row,
    align_columns,
    append_manifest_columns,
    build_input_columns,
    build_status_columns,
)
from mammotex.batch.windows import POSITION_COLUMNS, WindowPipeline
from mammotex.data.inputs import Inputs, InputSet, collect_inputs
from mammotex.errors import UsageError
from mammotex.options import BatchOptions, expand_options
from mammotex.pipeline import Pipeline
from mammotex.recipes.loading import RecipeLike, read_recipe
from mammotex.recipes.overrides import Settings
from mammotex.results import NO_FEATURES
from mammotex.storage.output_file import OutputFile, write_csv
from mammotex.storage.paths import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

_NUMERIC_COLUMNS = ("pixel_mm", *POSITION_COLUMNS)


@dataclass(repr=False)
class Extraction(Result):
    """The result of `extract`.

    Attributes
    ----------
    names
        The features' names.
    features
        A row for each of `images`, or of `windows` if those were requested. It is NaN where the
        status is not "ok".
    windows
        If requested, a row for each window, and one for each image that has none.
    """

    names: list[str] = field(default_factory=list)
    features: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    windows: list[Row] = field(default_factory=list)

    def to_frame(self, table: str | None = None) -> DataFrame:
        """Return one of the `tables` as a DataFrame; by default, the rows with their features."""
        feature_table = "windows" if self.windows else "images"
        frame = super().to_frame(table or feature_table)
        if table not in (None, feature_table):
            return frame
        return frame.join(type(frame)(self.features, columns=self.names))


@expand_options
def extract(
    inputs: Inputs,
    recipe: RecipeLike = None,
    out: PathLike | None = None,
    *,
    settings: Settings = (),
    windows: bool = False,
    **options: Unpack[BatchOptions],
) -> Extraction:
    """Compute a recipe's features for each image or window, as `mammotex extract` does.

    Parameters
    ----------
    inputs
        Image files, directories, tables or a DataFrame.
    recipe, settings
        A recipe, and overrides.
    out
        A .csv or .parquet file. Without it, nothing is written.
    windows
        Whether to return a row for each window of the recipe's lattices, instead of their summary.

    Returns
    -------
    Extraction
        The array `features`, their `names`, and the table that identifies each row.

    Examples
    --------
    >>> import mammotex
    >>> result = mammotex.extract("demo/phantoms/new.csv")
    >>> len(result.features), result.names[0]
    (12, '0:15000px:breast:density:share')
    """
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(Path(out or "").suffix.lower())
    if out and not write:
        raise UsageError(f"{out} must end in .csv or .parquet. Rename --out.")
    loaded = read_recipe(recipe, settings)
    if windows and not any(block.lattice_mm for block in loaded.features):
        raise UsageError(
            f"Recipe {loaded.name} has no lattice, and so no windows. Pass --set lattice_mm=6.3, "
            "or --recipe radiomics."
        )
    pipeline = (WindowPipeline if windows else Pipeline).from_recipe(loaded)
    input_set = collect_inputs(inputs, options)
    output = OutputFile(out, "extract", input_set.directories) if out else None
    probe_pipelines([pipeline], input_set.options)
    if isinstance(pipeline, WindowPipeline):
        extraction = _extract_windows(input_set, pipeline)
    else:
        extraction = _extract_images(input_set, pipeline)
    if output and write:
        with output.open() as file:
            write(file, extraction)
    return extraction


def _build_row(result: ImageResult, position: Row | None = None) -> Row:
    row = build_status_columns(result) | build_input_columns(result) | (position or {})
    return append_manifest_columns(row, result.record)


def _extract_images(inputs: InputSet, pipeline: Pipeline) -> Extraction:
    names = pipeline.columns.names
    features = np.full((len(inputs.records), len(names)), np.nan)

    def move_features(index: int, result: ImageResult) -> ImageResult:
        if result.status.is_ok:
            features[index] = result.output.features
        return result.with_first_output(features=NO_FEATURES)

    rows = list(map(_build_row, process_inputs(inputs, [pipeline], move_features)))
    return Extraction(align_columns(rows), inputs.notes, names, features)


def _extract_windows(inputs: InputSet, pipeline: WindowPipeline) -> Extraction:
    results, names = process_inputs(inputs, [pipeline]), pipeline.feature_names
    missing = np.full(len(POSITION_COLUMNS) + len(names), np.nan)
    window_rows: list[Row] = []
    tables = []
    for result in results:
        values = result.output.features if result.status.is_ok else missing
        positions, features = pipeline.split_table(values)
        row = _build_row(result, dict.fromkeys(POSITION_COLUMNS))
        for position in positions:
            window_rows.append(
                row | dict(zip(POSITION_COLUMNS, _convert_to_cells(position), strict=True))
            )
        tables.append(features)
    image_rows = align_columns(list(map(_build_row, results)))
    return Extraction(
        image_rows, inputs.notes, names, np.vstack(tables), align_columns(window_rows)
    )


def _convert_to_cells(values: np.ndarray) -> Iterable[float | None]:
    return (None if math.isnan(value) else value for value in values.tolist())


def _write_csv(file: BinaryIO, extraction: Extraction) -> None:
    rows = extraction.windows or extraction.images
    lines = (
        [*(row[name] for name in rows[0]), *_convert_to_cells(values)]
        for row, values in zip(rows, extraction.features, strict=True)
    )
    write_csv(file, [*rows[0], *extraction.names], lines)


def _write_parquet(file: BinaryIO, extraction: Extraction) -> None:
    import pyarrow
    from pyarrow import parquet

    rows = extraction.windows or extraction.images
    columns: dict[str, Any] = {}
    for name in rows[0]:
        cells = [row[name] for row in rows]
        if name in _NUMERIC_COLUMNS and not any(isinstance(cell, str) for cell in cells):
            columns[name] = pyarrow.array(cells, pyarrow.float64())
        else:  # a file name need not be valid UTF-8
            columns[name] = [cell.encode("utf-8", "backslashreplace").decode() for cell in cells]
    columns |= dict(zip(extraction.names, extraction.features.T, strict=True))
    parquet.write_table(pyarrow.table(columns), file)
