"""Progress on standard error: a bar on a terminal, and an occasional line in a log file."""

import itertools
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mammotex.logs import logger

LOG_INTERVAL_SECONDS = 30


@contextmanager
def track_progress(title: str, total: int, is_enabled: bool) -> Iterator[Callable[[], None]]:
    """Yield a thread-safe function to call after each of `total` steps."""
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    # A bar would overwrite the lines of --verbose.
    if is_enabled and is_interactive and not logger.isEnabledFor(logging.DEBUG):
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(title, total=total)
            yield lambda: bar.advance(task)
        return
    counter, last_print_time = itertools.count(1), time.monotonic()

    def advance() -> None:
        nonlocal last_print_time
        completed = next(counter)
        if is_enabled and time.monotonic() - last_print_time > LOG_INTERVAL_SECONDS:
            last_print_time = time.monotonic()
            print(f"{title}: {completed} of {total}", file=sys.stderr, flush=True)

    yield advance
