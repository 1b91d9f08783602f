"""What the commands print."""

import sys
from typing import TYPE_CHECKING

import click

from mammotex.logs import remove_control_characters

if TYPE_CHECKING:
    from mammotex.batch.tables import Result

MAX_LISTED_IMAGES = 10


def print_text(text: str, err: bool = False) -> None:
    """Print text that may come from users' files, without its control characters."""
    click.echo(remove_control_characters(text), err=err)


def print_images_with_status(result: Result, status: str) -> None:
    """Print the path and the reason of the first few inputs that have `status`."""
    rows = [row for row in result.images if row["status"] == status]
    for row in rows[:MAX_LISTED_IMAGES]:
        print_text(f"{status.capitalize()}: {row['path']}: {row['reason']}", err=True)
    if len(rows) > MAX_LISTED_IMAGES:
        print_text(f"{len(rows) - MAX_LISTED_IMAGES} more {status}.", err=True)


def print_summary_and_exit(result: Result, *lines: str) -> None:
    """Print the notes, failures, counts and `lines`. The exit status is 1 if any input failed."""
    for note in result.notes:
        print_text(note, err=True)
    print_images_with_status(result, "failed")
    counts = ", ".join(f"{count} {status}" for status, count in result.counts.items() if count)
    print_text("\n".join([f"{sum(result.counts.values())} file(s): {counts}.", *lines]))
    sys.exit(1 if result.counts["failed"] else 0)
