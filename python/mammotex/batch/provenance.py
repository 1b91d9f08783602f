"""The run record: what is needed to repeat a run, and to report what has changed since."""

import json
import os
import platform
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mammotex.batch.cache import hash_build
from mammotex.batch.results import ImageResult
from mammotex.data.inputs import InputSet
from mammotex.data.tables import convert_to_sheet
from mammotex.errors import DataError, describe_error
from mammotex.options import select_result_options
from mammotex.plugins.provenance import describe_plugins
from mammotex.plugins.registry import PluginEntry
from mammotex.recipes.defaults import resolve_defaults
from mammotex.recipes.schema import LEARNER_KINDS, Recipe, validate_recipe
from mammotex.storage.hashing import hash_file
from mammotex.storage.output_directory import OutputDirectory
from mammotex.storage.packages import get_package_version
from mammotex.storage.paths import PathLike, make_absolute

type RunRecord = dict[str, Any]

FORMAT = 2
RECORD_SUFFIX, MODEL_SUFFIX = ".run.json", ".run.mtx"
# The libraries whose versions can change a table. OpenCV is packaged under several names.
_LIBRARIES = (
    *("mammotex", "numpy", "scipy", "scikit-learn", "opencv-python-headless", "opencv-python"),
    *("onnxruntime", "imagecodecs", "pydicom"),
)
_RECORD_TYPES = {
    "command": str,
    "working_folder": str,
    "data": list,
    "arguments": dict,
    "recipes": list,
    "versions": dict,
    "plugins": list,
    "inputs": dict,
}
_PLUGIN_KEYS = {"kind", "name", "source_hash"}


class RunDirectory(OutputDirectory):
    """An output directory that also holds `<command>.run.json`, which `rerun` reads."""

    def __init__(
        self, path: PathLike, command: str, patterns: Sequence[str], inputs: InputSet
    ) -> None:
        record_files = [command + RECORD_SUFFIX, command + MODEL_SUFFIX]
        super().__init__(path, command, [*patterns, *record_files], inputs.directories)
        self._inputs = inputs
        # Hashed now, because a table may be edited during a long run.
        self._table_digests = {make_absolute(table): hash_file(table) for table in inputs.tables}

    def write_record(
        self,
        arguments: Mapping[str, Any],
        results: Sequence[ImageResult],
        recipes: Sequence[Recipe],
        entries: Sequence[PluginEntry],
    ) -> None:
        """Write the run record.

        Parameters
        ----------
        arguments
            The keywords of the command's function, except its data, `out` and shared options.
            Recipes have their settings applied, and `model` is what the user passed.
        results
            Those of all inputs.
        recipes, entries
            The recipes that ran, and the plugins that they used.
        """
        arguments, digests = dict(arguments), dict(self._table_digests)
        model = arguments.get("model")
        if isinstance(model, str | os.PathLike):
            digests[make_absolute(model)] = hash_file(Path(model))
        elif model is not None:
            with self.open(self.command + MODEL_SUFFIX) as file:
                model.write(file)
            arguments["model"] = {"saved_as": self.command + MODEL_SUFFIX}
        for result in results:
            digests.setdefault(make_absolute(result.record.path), result.file_digest)
            if result.record.mask:
                digests.setdefault(make_absolute(result.record.mask), result.mask_digest)
        record = {
            "format": FORMAT,
            "command": self.command,
            "working_folder": os.getcwd(),
            "data": [_serialize_source(source) for source in self._inputs.sources],
            "arguments": arguments | select_result_options(self._inputs.options),
            "recipes": recipes,
            "versions": _get_versions(),
            "plugins": describe_plugins(entries),
            "inputs": digests,
        }
        unused_kinds = set(LEARNER_KINDS) - {entry.kind for entry in entries}  # slow to import
        text = json.dumps(record, indent=1, default=lambda v: _convert_for_json(v, unused_kinds))
        self.write(self.command + RECORD_SUFFIX, text + "\n")


def read_run_record(path: Path) -> RunRecord:
    """Return a validated record of this release or an earlier one, in today's format."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] <= FORMAT:
            _check_record(record, path)
            return _migrate_record(record)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{path} is damaged ({describe_error(error)})."
        raise DataError(f"{cause} Restore it, or run the original command again.") from error
    raise DataError(f"{path} was written by a newer release. Upgrade mammotex.")


def _check_record(record: RunRecord, path: Path) -> None:
    for key, expected_type in _RECORD_TYPES.items():
        if not isinstance(record.get(key), expected_type):
            raise ValueError(f"'{key}' is missing or is not a {expected_type.__name__}")
    if not all(plugin.keys() >= _PLUGIN_KEYS for plugin in record["plugins"]):
        raise ValueError("an entry of 'plugins' is incomplete")
    if path.name != record["command"] + RECORD_SUFFIX:
        raise ValueError(f"its command is '{record['command']}'")


def _migrate_record(record: RunRecord) -> RunRecord:
    """Format 1 has the recipe key `tidy`. Recipes in `arguments` are migrated as they are read."""
    if record["format"] == 1:
        recipes = [validate_recipe(table).table() for table in record["recipes"]]
        return record | {"format": FORMAT, "recipes": recipes}
    return record


def _get_versions() -> dict[str, str]:
    installed = {name: version for name in _LIBRARIES if (version := get_package_version(name))}
    return {"python": platform.python_version(), **installed, "the build": hash_build()}


def _serialize_source(source: Any) -> Any:
    """Return a path as it is, and an in-memory table as a list of rows."""
    if isinstance(source, str | os.PathLike):
        return source
    sheet = convert_to_sheet(source, "The table")
    return [dict(zip(sheet.header, line.cells, strict=True)) for line in sheet.lines]


def _convert_for_json(value: Any, unused_kinds: Collection[str]) -> Any:
    """Convert a value that JSON cannot hold to an equivalent that the commands accept."""
    if isinstance(value, Recipe):
        return resolve_defaults(value, unused_kinds)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # the numbers and arrays of NumPy and pandas
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)
