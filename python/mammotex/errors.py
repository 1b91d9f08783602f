"""Errors about user input. Each message gives the cause and the remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Self

from mammotex.status import Reason, Status, StatusName


class MammotexError(ValueError):
    """The base class of all errors about user input.

    Attributes
    ----------
    reason_code
        The value of the `reason_code` column if the error fails or skips an image.
    """

    reason_code: str = Reason.UNEXPECTED_ERROR

    def __init__(self, message: str = "", reason_code: str | None = None) -> None:
        super().__init__(message)
        if reason_code:
            self.reason_code = reason_code

    def with_prefix(self, prefix: object) -> Self:
        """Return an error of the same type and reason code, whose message starts with `prefix`."""
        return type(self)(f"{prefix}: {self}", self.reason_code)


class UsageError(MammotexError):
    """An argument or option is invalid, regardless of the images."""


class PluginError(UsageError):
    """A plugin is unknown, cannot be loaded, or violates its contract."""

    reason_code = Reason.PLUGIN_ERROR


class RecipeError(UsageError):
    """A recipe cannot be read, or is invalid."""


class DataError(MammotexError):
    """A table or data set cannot be used."""


class ModelError(MammotexError):
    """A model file cannot be used."""


class OutputError(MammotexError):
    """An output cannot be written."""


class ClusterError(MammotexError):
    """A Dask cluster is unreachable, or its workers cannot run the job."""


class ImageError(MammotexError):
    """One image cannot be analysed. In a batch, its status is `failed` and the others continue."""

    reason_code = Reason.IMAGE_ERROR


class Unsuitable(ImageError):
    """An image is rejected on purpose. In a batch, its status is `skipped`.

    A plugin raises it as `Unsuitable(message)` or `Unsuitable(message, reason_code)`.
    """

    reason_code = Reason.UNSUITABLE


def convert_error_to_status(error: BaseException) -> Status:
    """Return the status of an image whose processing raised `error`."""
    if isinstance(error, MammotexError):
        name: StatusName = "skipped" if isinstance(error, Unsuitable) else "failed"
        return Status(name, error.reason_code, describe_error(error))
    cause = f"Processing raised {describe_error(error)}."
    return Status("failed", Reason.UNEXPECTED_ERROR, f"{cause} Pass --verbose for the traceback.")


def convert_status_to_error(status: Status) -> ImageError:
    """Return the error that corresponds to a status other than "ok"."""
    error_type = Unsuitable if status.name == "skipped" else ImageError
    return error_type(status.message, status.reason_code)


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the choice closest to `value`, and lists all `choices`."""
    sorted_choices = sorted(choices)
    closest = get_close_matches(value.lower(), sorted_choices, n=1)
    hint = f"Did you mean '{closest[0]}'? " if closest else ""
    return f"{hint}Choose from: {', '.join(sorted_choices) or 'nothing'}."


def describe_error(error: BaseException) -> str:
    """Format any exception on one line. An `OSError` is formatted without its path."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    text = " ".join(str(error).split())
    return text if isinstance(error, MammotexError) else f"{type(error).__name__}: {text}"


def format_list(items: Sequence[str], max_count: int = 5) -> str:
    """Join the first `max_count` distinct items for a message."""
    distinct = list(dict.fromkeys(items))
    return ", ".join([*distinct[:max_count], "…"] if len(distinct) > max_count else distinct)
