"""The entry point: error messages, exit statuses and Ctrl-C."""

import gc
import io
import os
import signal
import sys
import time
from typing import Any, NoReturn

import click

from mammotex.cli.printing import print_text
from mammotex.errors import MammotexError, UsageError, describe_error
from mammotex.logs import log_to_stderr

EXIT_FAILED, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130
# After Ctrl-C, a second one is ignored for this long, so that the run can clean up.
CLEANUP_SECONDS = 3
# The workers already use every core, so libraries' threads would only compete with them.
_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
# Imports create about this many long-lived objects. Collecting garbage among them, at the start and
# again at exit, would take a fifth of a short command.
_GC_THRESHOLD = 200_000


def _handle_interrupt(*_: object) -> NoReturn:
    _ignore_interrupts_briefly()
    raise KeyboardInterrupt


def _ignore_interrupts_briefly() -> None:
    """Stop Ctrl-C from raising during clean-up. After `CLEANUP_SECONDS`, it exits at once."""
    deadline = time.monotonic() + CLEANUP_SECONDS

    def exit_after_deadline(*_: object) -> None:
        if time.monotonic() > deadline:
            os._exit(EXIT_INTERRUPTED)

    signal.signal(signal.SIGINT, exit_after_deadline)


def _exit_with_message(message: str, status: int) -> NoReturn:
    print_text(message, err=True)
    sys.exit(status)


class Command(click.Command):
    """Passes on only the options that the user specified, so the function's defaults apply."""

    def invoke(self, context: click.Context) -> Any:
        context.params = {
            name: value
            for name, value in context.params.items()
            if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT
        }
        return super().invoke(context)


class Program(click.Group):
    command_class = Command

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Run as the main program, which may set the process's signals and environment."""
        for name in _THREAD_VARIABLES:
            os.environ.setdefault(name, "1")
        for stream in (sys.stdout, sys.stderr):
            # Windows encodes redirected output in a code page that lacks characters such as κ.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
        gc.set_threshold(_GC_THRESHOLD)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _handle_interrupt)
        try:
            return self.main(*arguments, **keywords)
        finally:
            _ignore_interrupts_briefly()
            gc.freeze()

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except MammotexError as error:
            status = EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILED
            _exit_with_message(f"Error: {error}", status)
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = f"{error.filename or 'A file'} cannot be used ({describe_error(error)})."
            _exit_with_message(f"Error: {cause}", EXIT_FAILED)
        except MemoryError:
            message = "Error: Out of memory. Use fewer --jobs, or a recipe with fewer features."
            _exit_with_message(message, EXIT_FAILED)
        except KeyboardInterrupt:
            message = "Interrupted. Run the command again to continue: finished images are cached."
            _exit_with_message(message, EXIT_INTERRUPTED)


@click.group("mammotex", cls=Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mammotex")
@click.option("--verbose", is_flag=True, help="The same as a command's own --verbose.")
@click.pass_context
def main(context: click.Context, verbose: bool) -> None:
    """Breast density from mammogram texture. Research software, not a medical device.

    DATA is a directory in the MIAS or INbreast layout, or a table with the columns path,
    patient_id and label. INPUT is any of those, or image files and directories.

    The exit status is 0 on success, 1 if any input failed, and 2 for a usage error.
    """
    if verbose:
        context.with_resource(log_to_stderr())
