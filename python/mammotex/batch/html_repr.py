"""Results as HTML for a notebook. All text is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 5, 24, 48


def render_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Render the first rows and columns of a table."""
    header = list(rows[0])[:MAX_COLUMNS] if rows else []
    body = "".join(_render_row("td", map(row.get, header)) for row in rows[:MAX_ROWS])
    return f'<div style="overflow-x: auto"><table>{_render_row("th", header)}{body}</table></div>'


def render_result(
    title: str,
    headline: Mapping[str, Any],
    notes: Sequence[str],
    tables: Mapping[str, Sequence[Mapping[str, Any]]],
) -> str:
    """Render the headline values, the notes, and the start of each table. The first is expanded."""
    parts = [f"<b>{escape(title)}</b>", render_table([headline])]
    parts += [f"<p>{escape(note)}</p>" for note in notes]
    for index, (name, rows) in enumerate(tables.items()):
        summary = f"<summary><code>.{name}</code>: {len(rows)} rows</summary>"
        parts.append(f"<details{'' if index else ' open'}>{summary}{render_table(rows)}</details>")
    return f"<div>{''.join(parts)}</div>"


def _render_row(tag: str, values: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_format_cell(value)}</{tag}>" for value in values) + "</tr>"


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    if len(text) > MAX_CELL_LENGTH:
        text = f"{text[: MAX_CELL_LENGTH // 2]}…{text[-MAX_CELL_LENGTH // 2 :]}"
    return escape(text)
