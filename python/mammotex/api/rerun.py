"""The `rerun` command."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Unpack

from mammotex.batch.provenance import RECORD_SUFFIX, RunRecord, read_run_record
from mammotex.batch.tables import Result
from mammotex.data.result_tables import lacks_reason_codes
from mammotex.errors import MammotexError, UsageError, describe_error, format_list
from mammotex.model.model import load_model
from mammotex.options import RunningOptions, expand_options
from mammotex.plugins.registry import get_registry, load_plugin
from mammotex.storage.output_directory import OutputDirectory
from mammotex.storage.paths import PathLike, make_absolute

COMMANDS = ("evaluate", "compare", "validate", "predict", "segment")
CHANGES_FILE, MAX_NOTED_CHANGES = "changes.txt", 20
UNCHANGED_NOTE = "Nothing has changed, and the tables are the same."


@dataclass(repr=False)
class Rerun(Result):
    """The result of `rerun`.

    Attributes
    ----------
    changes
        A sentence for each input, plugin, version and table that differs from the original run's.
    results
        What each command returned, by its name. The demo's directory holds two.
    """

    changes: list[str] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)


@expand_options
def rerun(folder: PathLike, out: PathLike, **options: Unpack[RunningOptions]) -> Rerun:
    """Repeat the run that wrote a directory, and report any changes, as `mammotex rerun` does.

    It starts in the original working directory, with the recipes as they were resolved then. The
    plugin files that the original run used are loaded again.

    Parameters
    ----------
    folder
        The output directory of `evaluate`, `compare`, `validate`, `predict`, `segment` or `demo`.
    out
        Another directory, for the new results. Any changes are also listed in its `changes.txt`.

    Returns
    -------
    Rerun
        The images and notes of the new run, and the `changes`.

    Examples
    --------
    >>> import mammotex
    >>> _ = mammotex.predict("demo/phantoms/new.csv", out="first")
    >>> mammotex.rerun("first", "second").changes
    []
    """
    old_directory, new_directory = Path(make_absolute(folder)), Path(make_absolute(out))
    paths = (old_directory / (command + RECORD_SUFFIX) for command in COMMANDS)
    records = [read_run_record(path) for path in paths if path.is_file()]
    if not records:
        raise UsageError(
            f"{folder} has no run record, such as predict{RECORD_SUFFIX}. Name the --out directory "
            f"of one of: {', '.join(COMMANDS)}."
        )
    if new_directory.resolve() == old_directory.resolve():
        raise UsageError(f"{out} holds the results to compare with. Choose another --out.")

    summary, changes = Rerun(), list[str]()
    for record in records:
        command = record["command"]
        result = _repeat_command(record, old_directory, new_directory, options)
        summary.results[command] = result
        summary.images += result.images
        summary.notes += result.notes
        changes += _compare_records(
            record, read_run_record(new_directory / (command + RECORD_SUFFIX))
        )
    changes = list(dict.fromkeys(changes))
    differences = list(_compare_tables(old_directory, new_directory))
    notes = changes[:MAX_NOTED_CHANGES]
    if len(changes) > MAX_NOTED_CHANGES:
        notes.append(f"{CHANGES_FILE} lists {len(changes) - MAX_NOTED_CHANGES} more.")
    notes += differences or ["The tables are still the same." if changes else UNCHANGED_NOTE]
    summary.notes = list(dict.fromkeys(summary.notes + notes))
    summary.changes = changes + differences
    with OutputDirectory(new_directory, "rerun", [CHANGES_FILE]) as directory:
        if summary.changes:
            directory.write(CHANGES_FILE, "".join(f"{change}\n" for change in summary.changes))
    return summary


def _repeat_command(
    record: RunRecord, old_directory: Path, out: Path, options: RunningOptions
) -> Result:
    function = getattr(import_module("mammotex"), record["command"])
    arguments = record["arguments"] | options | {"out": out}
    working_directory = Path(record["working_folder"])
    try:
        # If that directory is gone, absolute paths still resolve. Relative ones must not resolve
        # to unrelated files in the current directory.
        with chdir(working_directory if working_directory.is_dir() else old_directory):
            for plugin in record["plugins"]:
                _reload_plugin_file(plugin)
            if isinstance(model := arguments.get("model"), dict):
                arguments["model"] = load_model(old_directory / model["saved_as"])
            return function(record["data"], **arguments)
    except MammotexError as error:
        prefix = f"The {record['command']} that was run in {working_directory} cannot be repeated"
        raise error.with_prefix(prefix) from error


def _reload_plugin_file(plugin: dict[str, str]) -> None:
    """Load a plugin's file, unless another plugin of that name has been registered instead."""
    entry = get_registry().get_entries(plugin["kind"]).get(plugin["name"])
    if "file" in plugin and (entry is None or entry.plugin == plugin["file"]):
        load_plugin(plugin["file"])


def _compare_records(old: RunRecord, new: RunRecord) -> Iterator[str]:
    for name in old["versions"] | new["versions"]:
        before, after = (record["versions"].get(name, "not installed") for record in (old, new))
        if before != after:
            yield f"The version of {name} has changed from {before} to {after}."
    hashes = {(plugin["kind"], plugin["name"]): plugin["source_hash"] for plugin in new["plugins"]}
    for plugin in old["plugins"]:
        if hashes.get((plugin["kind"], plugin["name"])) != plugin["source_hash"]:
            origin = plugin.get("file") or plugin.get("package") or plugin["registered"]
            yield f"The plugin {origin} has changed: its {plugin['kind']} '{plugin['name']}'."
    if old["recipes"] != new["recipes"]:
        yield f"The recipe has changed: compare the two copies of {old['command']}{RECORD_SUFFIX}."
    for path in old["inputs"] | new["inputs"]:
        before, after = old["inputs"].get(path), new["inputs"].get(path)
        if before is None:
            yield f"{path} is a new input."
        elif before != after and not Path(path).exists():
            yield f"{path} is missing."
        elif after is None:
            yield f"{path} is no longer an input."
        elif before != after and not (before and after):
            yield f"{path} was read in only one of the two runs."
        elif before != after:
            yield f"{path} has changed."


def _compare_tables(old_directory: Path, new_directory: Path) -> Iterator[str]:
    for path in sorted(new_directory.glob("*.csv")):
        try:
            old_rows, new_rows = _read_rows(old_directory / path.name), _read_rows(path)
        except (OSError, csv.Error) as error:
            yield f"{old_directory / path.name} could not be compared ({describe_error(error)})."
            continue
        if len(old_rows) != len(new_rows):
            yield f"{path.name} had {len(old_rows)} rows, and now has {len(new_rows)}."
            continue
        ignored = _get_ignored_columns(list(old_rows[0]) if old_rows else [])
        rows_by_column = defaultdict(list)
        for number, (old, new) in enumerate(zip(old_rows, new_rows, strict=True), 1):
            for name in old | new:
                if old.get(name) != new.get(name) and name not in ignored:
                    rows_by_column[str(name)].append(number)
        if numbers := sorted(set().union(*rows_by_column.values())):
            rows = f"{len(numbers)} row(s) ({format_list(list(map(str, numbers)))})"
            columns = format_list(list(rows_by_column), 12)
            yield f"{path.name} differs in {rows}, in the columns {columns}."


def _get_ignored_columns(old_header: list[str]) -> set[str]:
    """Timings always differ. A table from 0.2.0 lacks two columns, and has other messages."""
    ignored = {"seconds_per_image"} | ({"labels_shuffled"} - set(old_header))
    return ignored | {"reason", "reason_code"} if lacks_reason_codes(old_header) else ignored


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file))
