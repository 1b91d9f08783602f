"""The options that commands share, declared once for Python, `help()` and the command line.

An API function takes `**options: Unpack[BatchOptions]`, or another of the four groups, and has the
decorator `expand_options`. The command line imports this module, so it imports no NumPy.
"""

import codecs
import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple, TypedDict, cast, get_args

from mammotex import runtime
from mammotex.checks import check_number, check_positive
from mammotex.errors import UsageError
from mammotex.imaging.limits import PIXEL_MM_RANGE
from mammotex.logs import log_to_stderr
from mammotex.storage.paths import PathLike

MAX_BIT_DEPTH, MAX_JOBS = 32, 1024


class Option(NamedTuple):
    """An option's description, its placeholder on the command line, and its default."""

    help: str
    metavar: str | None = None
    default: Any = None


class LoggingOptions(TypedDict, total=False):
    """For every command that reads images."""

    verbose: Annotated[
        bool, Option("Log each step, and each failure's traceback, to standard error.", None, False)
    ]


class ReadingOptions(LoggingOptions, total=False):
    """How one image is read."""

    pixel_mm: Annotated[
        float | None, Option("The pixel size, in mm, of images that specify none.", "MM")
    ]
    bit_depth: Annotated[int | None, Option("The bit depth of images without a window.", "BITS")]


class RunningOptions(LoggingOptions, total=False):
    """Where and how the work runs. None of these changes a result."""

    jobs: Annotated[int | None, Option("The number of cores to use; all by default.", "N")]
    scheduler: Annotated[
        str | None, Option("The address of a Dask cluster that processes the images.", "ADDRESS")
    ]
    timeout: Annotated[float, Option("The time limit for one image, in seconds.", "SECONDS", 120)]
    cache: Annotated[bool, Option("Read results from the cache, and write them to it.", None, True)]
    progress: Annotated[bool, Option("Show progress on standard error.", None, True)]


class BatchOptions(ReadingOptions, RunningOptions, total=False):
    """For a command that takes files, directories and tables."""

    view: Annotated[str | None, Option("Use only this view, such as MLO.", "VIEW")]
    exclude: Annotated[
        PathLike | None, Option("A table of images to skip, as the batch report saves it.", "FILE")
    ]
    images: Annotated[
        PathLike | None,
        Option(
            "The directory that a table's paths are relative to; by default the table's, or the "
            "working directory for a DataFrame.",
            "DIR",
        ),
    ]
    encoding: Annotated[
        str | None, Option("The encoding of text tables; UTF-8 by default.", "NAME")
    ]
    path_column: Annotated[
        str | None,
        Option(
            "The column of paths or file stems, or a template such as "
            "'{study_id}/{image_id}.dicom'.",
            "NAME",
        ),
    ]
    patient_column: Annotated[str | None, Option("The column of patient ids.", "NAME")]
    label_column: Annotated[str | None, Option("The column of density labels.", "NAME")]
    exam_column: Annotated[str | None, Option("The column of exam ids.", "NAME")]
    laterality_column: Annotated[str | None, Option("The column of lateralities.", "NAME")]
    view_column: Annotated[str | None, Option("The column of views.", "NAME")]
    patient_pattern: Annotated[
        str | None,
        Option(
            "A regular expression for the part of each patient id, or else of the path, that "
            "identifies the patient.",
            "REGEX",
        ),
    ]


class LabelOptions(BatchOptions, total=False):
    """For a command that needs labels."""

    classes: Annotated[
        Sequence[str] | None,
        Option(
            "The classes from fatty to dense. A+B merges labels, and low=A+B names the result.",
            "A,B,...",
        ),
    ]
    ignore_labels: Annotated[
        Sequence[str] | None,
        Option("Labels that are not a density. Their images are left out.", "X,..."),
    ]


# What `resolve_options` returns. It has every key.
type Options = LabelOptions


def get_option_specs(group: type) -> dict[str, tuple[Any, Option]]:
    """Return the type and the `Option` of each key of `group`."""
    return {name: cast(Any, get_args(hint)) for name, hint in group.__annotations__.items()}


def resolve_options(specified: Mapping[str, Any]) -> Options:
    """Return the `specified` options, validated and completed with the defaults."""
    defaults = {name: spec.default for name, (_, spec) in get_option_specs(LabelOptions).items()}
    options = cast(Options, defaults | dict(specified))
    check_number("--pixel-mm", options["pixel_mm"], *PIXEL_MM_RANGE, choices=[None])
    check_number(
        "--bit-depth", options["bit_depth"], 1, MAX_BIT_DEPTH, integer=True, choices=[None]
    )
    check_number("--jobs", options["jobs"], 1, MAX_JOBS, integer=True, choices=[None, -1])
    check_positive("--timeout", options["timeout"])
    if not isinstance(options["exclude"], str | os.PathLike | None):
        raise UsageError("exclude takes a table's path. With a DataFrame, drop the rows instead.")
    try:
        re.compile(options["patient_pattern"] or "")
    except re.error as error:
        raise UsageError(f"--patient-pattern is not a regular expression: {error}.") from None
    try:
        codecs.lookup(options["encoding"] or "utf-8")
    except LookupError:
        raise UsageError(
            f"--encoding takes a name such as windows-1252 or utf-16, not '{options['encoding']}'."
        ) from None
    return options


def select_result_options(options: Options) -> dict[str, Any]:
    """Return the options that can change a result, and that differ from their defaults."""
    values = dict(options)
    return {
        name: values[name]
        for name, (_, spec) in get_option_specs(LabelOptions).items()
        if name not in RunningOptions.__annotations__ and values[name] is not spec.default
    }


def get_core_count(options: Options) -> int:
    jobs = options["jobs"]
    return jobs if jobs and jobs > 0 else runtime.count_cores()


class KeywordError(UsageError, TypeError):
    """A function was called with a keyword that it does not have."""


def expand_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """List the keys of `**options: Unpack[...]` in a function's signature and docstring.

    The returned function also implements `verbose`, and suggests a correction for an unknown
    keyword.
    """
    signature = inspect.signature(function)
    (group,) = get_args(function.__annotations__["options"])
    specs = get_option_specs(group)
    parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    parameters += [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=spec.default, annotation=hint
        )
        for name, (hint, spec) in specs.items()
    ]
    names = [parameter.name for parameter in parameters]

    @functools.wraps(function)
    def call_with_options(*arguments: P.args, **keywords: P.kwargs) -> R:
        for keyword in keywords:
            if keyword not in names:
                (closest,) = get_close_matches(keyword, names, n=1, cutoff=0)
                raise KeywordError(
                    f"{function.__name__}() has no keyword '{keyword}'. Did you mean '{closest}'?"
                )
        with log_to_stderr() if keywords.get("verbose") else nullcontext():
            return function(*arguments, **keywords)

    entries = "".join(f"{name}\n    {spec.help}\n" for name, (_, spec) in specs.items())
    start, heading, examples = (inspect.getdoc(function) or "").partition("Examples\n--------")
    section = f"Other Parameters\n----------------\n{entries}"
    call_with_options.__doc__ = f"{start.rstrip()}\n\n{section}\n{heading}{examples}"
    call_with_options.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return call_with_options
