"""Table cells as text, stored in little more memory than their characters need."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

# Common spellings of a missing value.
MISSING = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-"}
BLANKS = MISSING | {"?", "unknown", "removed"}
# A spreadsheet keeps 15 significant digits of a number.
_EXACT_INTEGER_LIMIT = 1e15
_CELL_SEPARATOR = "\0"


def convert_to_text(cell: object) -> str:
    """Format `cell` as text.

    An integral float has no decimals. One that has lost digits keeps its exponent, so that the
    rounding can be detected.
    """
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < _EXACT_INTEGER_LIMIT else f"{cell:.15E}"
    if isinstance(cell, str):
        return cell.strip()
    text = "" if cell is None else str(cell)
    if isinstance(cell, datetime):
        text = text.removesuffix(" 00:00:00")
    return "" if text in ("nan", "NaT", "<NA>") else text


class PackedRow(NamedTuple):
    """A table row, with the `number` that a spreadsheet shows for it.

    The cells are joined into one string, because a separate string costs about 60 bytes per cell.
    """

    number: int
    text: str

    @property
    def cells(self) -> list[str]:
        """The cells. The list is cached, so callers must not modify it."""
        return _split_cells(self.text)


@lru_cache(maxsize=8)
def _split_cells(text: str) -> list[str]:
    return text.split(_CELL_SEPARATOR)


def pack_row(number: int, cells: list[str], width: int) -> PackedRow:
    """Return `cells` as a row, truncated or padded to `width` columns."""
    cells = cells[:width] + [""] * (width - len(cells))
    text = _CELL_SEPARATOR.join(cells)
    if text.count(_CELL_SEPARATOR) >= width:
        text = _CELL_SEPARATOR.join(cell.replace(_CELL_SEPARATOR, "") for cell in cells)
    return PackedRow(number, text)


class RowView(Mapping[str, str]):
    """Some cells of `row`, by column name. All rows of a table share one `indices` mapping."""

    __slots__ = ("_indices", "_row")

    def __init__(self, row: PackedRow, indices: Mapping[str, int]) -> None:
        self._row, self._indices = row, indices

    def __getitem__(self, name: str) -> str:
        return self._row.cells[self._indices[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)

    def __repr__(self) -> str:
        return repr(dict(self))
