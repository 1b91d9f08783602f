"""Detecting the role of each column of a manifest: path, patient, label and so on."""

import re

from mammotex.data.tables import MAX_HEADER_SCORE, HeaderScorer, normalize_column_name
from mammotex.errors import DataError, suggest_choice
from mammotex.options import Options

# The normalized column names of each role, by priority. Later ones are from public data sets.
NAMES_BY_ROLE = {
    "path": ("path", "filepath", "imagepath", "imagefilepath", "file", "filename", "imageid"),
    "patient": ("patientid", "patient", "subjectid", "woman"),
    "label": ("label", "density", "breastdensity", "acr"),
    "exam": ("examid", "exam", "studyid"),
    "laterality": ("laterality", "imagelaterality", "leftorrightbreast", "side"),
    "view": ("view", "viewposition", "imageview"),
    "pixel_mm": ("pixelmm",),
    "mask": ("mask",),
    "implant": ("implant", "implants", "breastimplant", "breastimplantpresent", "hasimplant"),
}
# Names that often mean something else, such as the side of a lesion or the name of a trial, and
# the `ImageRecord` field that each sets.
_FIELDS_BY_AMBIGUOUS_NAME = {"side": "laterality", "studyid": "exam_id", "exam": "exam_id"}
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_MAX_HEADER_MESSAGE_LENGTH = 400


def _get_specified_names(options: Options) -> dict[str, str]:
    return {role: str(name) for role in NAMES_BY_ROLE if (name := options.get(f"{role}_column"))}


def _get_candidate_names(options: Options) -> dict[str, set[str]]:
    """Return the normalized names of each role: those in `options`, or else the defaults."""
    return {role: set(names) for role, names in NAMES_BY_ROLE.items()} | {
        role: {normalize_column_name(column) for column in _PLACEHOLDER.findall(name) or [name]}
        for role, name in _get_specified_names(options).items()
    }


def find_roles(header: list[str], options: Options) -> set[str]:
    """Return the roles for which `header` has a column."""
    header_names = set(map(normalize_column_name, header))
    return {role for role, names in _get_candidate_names(options).items() if names & header_names}


def make_header_scorer(options: Options) -> HeaderScorer:
    """Return a function that scores a candidate header row by its number of known names."""
    candidates = _get_candidate_names(options)
    known_names = set().union(*NAMES_BY_ROLE.values(), *candidates.values())

    def score_header(names: set[str]) -> int:
        count = len(names & known_names)
        return MAX_HEADER_SCORE if count > 1 and names & candidates["path"] else count

    return score_header


class ColumnRoles:
    """The roles of the columns in `header`.

    Attributes
    ----------
    indices
        The column index of each role that has a column.
    template
        The value of `--path-column` if it has placeholders, or else empty.
    ambiguous_fields
        The `ImageRecord` fields that come from a column with an ambiguous name.
    """

    def __init__(
        self, table_name: str, header: list[str], options: Options, is_result_table: bool
    ) -> None:
        self.table_name, self.header, self._is_result_table = table_name, header, is_result_table
        self._normalized_header = [normalize_column_name(name) for name in header]
        specified = _get_specified_names(options)
        self.is_path_specified = "path" in specified
        has_template = _PLACEHOLDER.search(specified.get("path", ""))
        self.template = specified.pop("path") if has_template else ""
        self._placeholder_indices = {
            name: self._find_index(name) for name in _PLACEHOLDER.findall(self.template)
        }
        detected = {
            role: name
            for role, names in NAMES_BY_ROLE.items()
            for name in reversed(names)
            if name in self._normalized_header and role not in specified
        }
        if self.template:
            detected.pop("path", None)
        self.indices = {
            role: self._find_index(name) for role, name in (detected | specified).items()
        }
        self._ambiguous_roles = {
            role: _FIELDS_BY_AMBIGUOUS_NAME[name]
            for role, name in detected.items()
            if name in _FIELDS_BY_AMBIGUOUS_NAME
        }
        self.ambiguous_fields = frozenset(self._ambiguous_roles.values())

    def _find_index(self, name: str) -> int:
        """Return the index of the column `name`.

        A result table may have several matches: its own column precedes those passed through.
        """
        normalized = normalize_column_name(name)
        matches = [i for i, column in enumerate(self._normalized_header) if column == normalized]
        if not matches:
            raise DataError(
                f"{self.table_name} has no column '{name}'. {suggest_choice(name, self.header)}"
            )
        if len(matches) > 1 and not self._is_result_table:
            raise DataError(
                f"{self.table_name} has {len(matches)} columns named '{name}'. Rename all but one."
            )
        return matches[0]

    def has_role(self, role: str) -> bool:
        return role in self.indices or (role == "path" and bool(self.template))

    def require_role(self, role: str, default_name: str) -> None:
        """Raise `DataError` if no column has `role`. The message suggests `default_name`."""
        if not self.has_role(role):
            columns = ", ".join(self.header)[:_MAX_HEADER_MESSAGE_LENGTH] or "none"
            raise DataError(
                f"{self.table_name} has no {default_name} column. Add one, or specify it with "
                f"--{role}-column. Its columns are: {columns}."
            )

    def fill_template(self, cells: list[str]) -> str:
        """Return `template` with each placeholder replaced by its value in `cells`."""
        indices = self._placeholder_indices
        return _PLACEHOLDER.sub(lambda match: cells[indices[match[1]]], self.template)

    def get_passthrough_indices(self, omitted_names: set[str]) -> dict[str, int]:
        """Return the indices, by name, of the columns that no result column duplicates."""
        duplicated = {
            index
            for role, index in self.indices.items()
            if role not in (*self._ambiguous_roles, "implant")
            and (role != "path" or self._normalized_header[index] == "path")
        }
        passthrough: dict[str, int] = {}
        for index, name in enumerate(self.header):
            if name and index not in duplicated and name not in omitted_names:
                passthrough[f"{name} ({index + 1})" if name in passthrough else name] = index
        return passthrough
