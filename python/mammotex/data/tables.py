"""Reading tables: delimited text, workbooks, Parquet files and DataFrames.

The separator and the header row are detected, so a title above the header and empty rows are
accepted.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mammotex.data.cells import PackedRow, convert_to_text, pack_row
from mammotex.errors import DataError, describe_error

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", *WORKBOOK_SUFFIXES)
SEPARATORS = ",;\t|"
HEADER_SEARCH_ROWS = 50
# Text needs about its file size in memory. A workbook is compressed, and is decompressed in full.
MAX_MIB, MAX_WORKBOOK_MIB = 1024, 32
# Each row becomes a record of about a kilobyte. The largest public sets have half as many rows.
MAX_ROWS = 1_000_000
# A row with this score is certainly the header, so the search stops there.
MAX_HEADER_SCORE = 1000

type HeaderScorer = Callable[[set[str]], int]


class DataFrameLike(Protocol):
    """A pandas or Polars DataFrame."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, column: Any, /) -> Any: ...


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


class Sheet(NamedTuple):
    """One table. `title` is set for a sheet of a workbook, and `separator` for a text file."""

    header: list[str]
    lines: list[PackedRow]
    title: str = ""
    separator: str = ""


class _HeaderCandidate(NamedTuple):
    """A row that may be the header. Of two with the same `score`, the wider is preferred."""

    score: int
    width: int
    row_index: int


def read_sheets(path: Path, score_header: HeaderScorer, encoding: str | None = None) -> list[Sheet]:
    """Return the table in the file at `path`, or each visible sheet of a workbook.

    The header is the row whose normalized names maximize `score_header`.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    if not path.is_file():
        raise DataError(f"{path} is not a regular file. Save the table to one.")
    if path.stat().st_size > (MAX_WORKBOOK_MIB if is_workbook else MAX_MIB) * 2**20:
        raise DataError(
            f"{path} is too large: the limit is {MAX_MIB} MiB for a table, and {MAX_WORKBOOK_MIB} "
            "MiB for a workbook. Split it, or save a workbook as CSV."
        )
    try:
        if is_workbook:
            return list(_read_workbook(path, score_header)) or [Sheet([], [])]
        if path.suffix.lower() == ".parquet":
            return [_read_parquet(path)]
        return [_read_text_table(path, score_header, encoding or "utf-8-sig")]
    except DataError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path} is not text in {encoding or 'UTF-8'}. Save it as 'CSV UTF-8' or xlsx, or pass "
            "its encoding: --encoding windows-1252 for Excel's plain CSV (Windows-1252), or "
            "--encoding utf-16 for its Unicode text (UTF-16)."
        ) from error
    except Exception as error:
        cause = f"{path} cannot be read as a table ({describe_error(error)})."
        raise DataError(f"{cause} Save it again as CSV or xlsx.") from error


def convert_to_sheet(table: DataFrameLike | Sequence[Mapping[str, Any]], name: str) -> Sheet:
    """Convert a DataFrame or a list of rows. Rows are numbered from 0, as in `iloc`."""
    if isinstance(table, Sequence):
        header = list(dict.fromkeys(column for row in table for column in row))
        return _build_sheet(name, header, ([row.get(c) for c in header] for row in table), 0)
    frame: Any = table
    if not hasattr(frame, "itertuples"):
        rows = zip(*(frame[column] for column in frame.columns), strict=True)
        return _build_sheet(name, frame.columns, rows, 0)
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return _build_sheet(name, frame.columns, frame.itertuples(index=False, name=None), 0)


def _find_header(rows: Iterable[Sequence[Any]], score_header: HeaderScorer) -> _HeaderCandidate:
    best = _HeaderCandidate(-1, 0, 0)
    try:
        for index, row in enumerate(islice(rows, HEADER_SEARCH_ROWS)):
            names = {normalize_column_name(convert_to_text(cell)) for cell in row} - {""}
            candidate = _HeaderCandidate(score_header(names), len(names), index)
            if (candidate.score, candidate.width) > (best.score, best.width):
                best = candidate
            if best.score == MAX_HEADER_SCORE:
                break
    except _UnclosedQuoteError:
        pass  # The separator may be wrong. If it is correct, reading the rows raises this again.
    return best


def _build_sheet(
    name: object, columns: Iterable[Any], rows: Iterable[Iterable[Any]], first_row_number: int
) -> Sheet:
    """Return a sheet of `rows`, without empty rows, comments and repeated headers."""
    header = [convert_to_text(column) for column in columns]
    lines: list[PackedRow] = []
    for number, row in enumerate(rows, first_row_number):
        cells = [cell.strip() if type(cell) is str else convert_to_text(cell) for cell in row]
        if not any(cells) or cells == header or _is_comment(cells, len(header)):
            continue
        if any(cells[len(header) :]):
            raise DataError(
                f"{name}, row {number}, has more cells than the header. Quote any value that "
                "contains the separator."
            )
        if len(lines) == MAX_ROWS:
            raise DataError(f"{name} is too long: the limit is {MAX_ROWS:,} rows. Split it.")
        lines.append(pack_row(number, cells, len(header)))
    return Sheet(header, lines)


def _is_comment(cells: list[str], width: int) -> bool:
    """Return whether a row is a comment. In a table with one column, `#1.png` is a path."""
    return cells[0].startswith("#" if width > 1 else "# ") and not any(cells[1:])


def _build_sheet_from_header(
    name: object, rows: Iterable[Sequence[Any]], header: _HeaderCandidate
) -> Sheet:
    """Return a sheet of the `rows` that follow `header`."""
    remaining = islice(rows, header.row_index, None)
    return _build_sheet(name, next(remaining, []), remaining, header.row_index + 2)


class _UnclosedQuoteError(DataError):
    pass


def _read_text_rows(path: Path, separator: str, encoding: str) -> Iterator[list[str]]:
    """Yield the rows of a text file, and raise `_UnclosedQuoteError` if it ends inside a quote.

    The csv module's strict mode also detects this, but it rejects `"a" ,b` too.
    """
    is_at_eof, row_count = False, 0

    def read_lines() -> Iterator[str]:
        nonlocal is_at_eof
        with path.open(encoding=encoding) as file:
            for line in file:
                if "\0" in line:  # UTF-16 without a byte order mark decodes as UTF-8 with NULs
                    raise UnicodeError
                yield line
        is_at_eof = True

    try:
        for row in csv.reader(read_lines(), delimiter=separator, skipinitialspace=True):
            if is_at_eof:
                raise csv.Error
            row_count += 1
            yield row
    except csv.Error:  # also raised for a cell of over 128 KiB
        raise _UnclosedQuoteError(format_unclosed_quote(f"{path}, row {row_count + 1},")) from None


def format_unclosed_quote(location: str) -> str:
    """Return the error message for an unclosed quote at `location`."""
    return (
        f"{location} opens a quote that it does not close, so the following rows would be lost. "
        "Close the quote or remove it."
    )


def _read_text_table(path: Path, score_header: HeaderScorer, encoding: str) -> Sheet:
    """Read a text file with the separator that gives the best header."""
    headers = {
        separator: _find_header(_read_text_rows(path, separator, encoding), score_header)
        for separator in SEPARATORS
    }
    separator = max(headers, key=lambda s: (headers[s].score, headers[s].width))
    rows = _read_text_rows(path, separator, encoding)
    return _build_sheet_from_header(path, rows, headers[separator])._replace(separator=separator)


def _read_workbook(path: Path, score_header: HeaderScorer) -> Iterator[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    workbook = CalamineWorkbook.from_path(path)
    for metadata in workbook.sheets_metadata:
        if metadata.visible != SheetVisibleEnum.Visible or metadata.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
        rows = sheet.to_python(skip_empty_area=False)
        # A cell that is merged vertically, as across a patient's rows, applies to each row.
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
            for row in rows[top + 1 : bottom + 1]:
                row[column : column + 1] = rows[top][column : column + 1]
        header = _find_header(rows, score_header)
        yield _build_sheet_from_header(path, rows, header)._replace(title=metadata.name)


def _read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        rows = (
            row
            for batch in file.iter_batches(batch_size=256)
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
        )
        return _build_sheet(path, file.schema_arrow.names, rows, 1)
