"""Reading back the tables that mammotex writes, from this release or an earlier one."""

import re
from itertools import takewhile

from mammotex.data.cells import PackedRow, pack_row
from mammotex.data.tables import Sheet
from mammotex.status import Reason

RENAMED_PREFIX = "manifest_"
_MEASUREMENTS = ("breast_cm2", "dense_cm2", "percent_density")
# These describe one run, so the next run must not pass them through as the user's columns.
RESULT_COLUMNS = {
    *("status", "reason", "reason_code", "flags", "predicted", "row", "overlay", "mask_source"),
    *(name + side for name in _MEASUREMENTS for side in ("", "_left", "_right")),
    *("recipe", "repeat", "fold", "unclassified", "protocol", "labels_shuffled", "learnt_from"),
    *("n_exams", "n_views", "views", "rows", "varying"),
    *("window_x", "window_y", "window_mm", "window_share"),
}
_FEATURE_NAME = re.compile(r"\d+:.+:.+")
_SIGNATURES = ({"path", "status", "reason", "flags"}, {"path", "label", "predicted", "protocol"})
# The apostrophe that keeps a spreadsheet from evaluating text as a formula.
_FORMULA_ESCAPE = re.compile(r"^'(?=[\t\r]|\s*[=+\-@])")
# Tables from 0.2.0 have these texts instead of `reason_code` and `labels_shuffled`.
_EXCLUDED_REASON_0_2, _SHUFFLED_PROTOCOL_0_2 = "It was excluded on request.", "(shuffled labels)"


def is_result_table(sheet: Sheet) -> bool:
    return any(signature <= set(sheet.header) for signature in _SIGNATURES)


def is_aggregate_table(sheet: Sheet) -> bool:
    """Whether `sheet` is an `exams.csv` or a `women.csv`, which have no paths."""
    return {"patient_id", "status", "n_views", "rows"} <= set(sheet.header)


def expand_aggregate_table(groups: Sheet, images: Sheet) -> Sheet:
    """Return the rows of `images` that belong to the exams or patients in `groups`.

    A cell that the user has filled in for a group, such as a label, applies to each of its images.
    """
    result_columns = get_result_columns(groups.header)
    user_columns = [name for name in groups.header if name and name not in result_columns]
    header = list(dict.fromkeys([*images.header, *user_columns]))
    id_columns = [name for name in ("patient_id", "exam_id") if name in groups.header]
    groups_by_ids: dict[tuple[str, ...], PackedRow] = {}
    groups_by_row: dict[str, PackedRow] = {}
    for line in groups.lines:
        cells = dict(zip(groups.header, line.cells, strict=True))
        groups_by_row |= dict.fromkeys(cells["rows"].split(), line)
        if any(ids := tuple(cells[name] for name in id_columns)):
            groups_by_ids[ids] = line
    lines = []
    for line in images.lines:
        row = dict(zip(images.header, line.cells, strict=True))
        ids = tuple(row[name] for name in id_columns)
        if group := groups_by_row.get(row["row"]) or groups_by_ids.get(ids):
            pairs = zip(groups.header, group.cells, strict=True)
            row |= {name: cell for name, cell in pairs if cell and name in user_columns}
            values = [row.get(name, "") for name in header]
            lines.append(pack_row(group.number, values, len(header)))
    return Sheet(header, lines)


def get_result_columns(header: list[str]) -> set[str]:
    """Return the names of the columns that a run computed, rather than passed through.

    Probabilities are the `p_` columns directly after `predicted`; a user may have a `p_value`.
    """
    following = header[header.index("predicted") + 1 :] if "predicted" in header else []
    probabilities = takewhile(lambda name: name.startswith("p_"), following)
    return RESULT_COLUMNS | {*probabilities, *filter(_FEATURE_NAME.fullmatch, header)}


def unescape_formulas(sheet: Sheet) -> Sheet:
    """Return `sheet` without the apostrophes that were added before text like a formula."""

    def unescape_cells(cells: list[str]) -> list[str]:
        return [_FORMULA_ESCAPE.sub("", cell) for cell in cells]

    width = len(sheet.header)
    lines = [
        pack_row(line.number, unescape_cells(line.cells), width) if "'" in line.text else line
        for line in sheet.lines
    ]
    return sheet._replace(header=unescape_cells(sheet.header), lines=lines)


def lacks_reason_codes(header: list[str]) -> bool:
    """Whether a table with statuses is from 0.2.0. A user's `reason_code` would follow `flags`."""
    return "flags" in header and "reason_code" not in header[: header.index("flags")]


def migrate_result_table(sheet: Sheet) -> Sheet:
    """Return a table from 0.2.0 with the columns that a later run reads, derived from its text.

    Only the reason code "excluded" affects a later run, so the others are left empty.
    """
    header = sheet.header
    if "reason" in header and lacks_reason_codes(header):
        indices = [index for index, name in enumerate(header) if name in ("reason", "reason_code")]
        markers = {_EXCLUDED_REASON_0_2, Reason.EXCLUDED}  # the second if columns were reordered
        codes = [
            Reason.EXCLUDED if any(line.cells[index] in markers for index in indices) else ""
            for line in sheet.lines
        ]
        return _append_column(sheet, "reason_code", codes)
    if "protocol" in header and "labels_shuffled" not in header:
        protocols = (line.cells[header.index("protocol")] for line in sheet.lines)
        values = [str(_SHUFFLED_PROTOCOL_0_2 in protocol) for protocol in protocols]
        sheet = _append_column(sheet, "reason_code", [""] * len(values))
        return _append_column(sheet, "labels_shuffled", values)
    return sheet


def _append_column(sheet: Sheet, name: str, values: list[str]) -> Sheet:
    """A column of the user's that already has this `name` is renamed."""
    header = [*(RENAMED_PREFIX + name if title == name else title for title in sheet.header), name]
    lines = [
        pack_row(line.number, [*line.cells, value], len(header))
        for line, value in zip(sheet.lines, values, strict=True)
    ]
    return sheet._replace(header=header, lines=lines)
