"""Enforcing the time limit for one image, and naming the plugin that was running."""

import faulthandler
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mammotex.errors import PluginError
from mammotex.plugins.steps import track_running_plugin
from mammotex.status import Reason, Status

# A plugin that times out this often will probably continue to, and could stall a run for days.
MAX_TIMEOUTS_PER_PLUGIN = 3
# A state file starts with the running plugin's title, padded to this length.
_TITLE_BYTES = 512


class Interruption(NamedTuple):
    """A task that timed out, or whose worker died.

    `plugin` is the title of the plugin that was running, or empty. `stack` is for the log.
    """

    is_timeout: bool
    plugin: str = ""
    stack: str = ""


class TimeoutTracker:
    """Converts interruptions to statuses, and stops a run in which one plugin keeps timing out."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._counts: Counter[str] = Counter()

    def record_interruption(self, interruption: Interruption) -> Status:
        plugin, limit = interruption.plugin, f"{self.timeout:g} seconds"
        if not interruption.is_timeout:
            # A Dask worker that crashes leaves no title, whichever step was running.
            cause = f"The {plugin}" if plugin else "A decoder or plugin"
            message = f"{cause} crashed a worker process. Export the file again, or fix the plugin."
            return Status("failed", Reason.WORKER_CRASHED, message)
        if not plugin:
            message = f"Reading the file took over {limit}. Export it again, or raise --timeout."
            return Status("failed", Reason.TIMEOUT, message)
        cause = f"The {plugin} timed out after {limit}"
        remedy = "Fix the plugin, or raise --timeout if it is only slow."
        self._counts[plugin] += 1
        if self._counts[plugin] == MAX_TIMEOUTS_PER_PLUGIN:
            message = f"{cause} on {MAX_TIMEOUTS_PER_PLUGIN} images. {remedy}"
            raise PluginError(message, Reason.TIMEOUT)
        return Status("failed", Reason.TIMEOUT, f"{cause}. {remedy}")


@contextmanager
def exit_on_timeout(seconds: float, state_path: Path) -> Iterator[None]:
    """Exit this process if the block takes over `seconds`, even in native code that holds the GIL.

    If the process exits or crashes, it leaves the file `state_path` for `read_interruption`.
    """
    with ExitStack() as stack:
        descriptor = 2
        with suppress(OSError):  # without a temporary directory, the limit still applies
            file = state_path.open("xb", buffering=0)
            stack.callback(state_path.unlink, missing_ok=True)  # runs last: Windows needs it closed
            stack.enter_context(file)

            def write_title(title: str) -> None:
                with suppress(OSError):
                    file.seek(0)
                    file.write(title.encode(errors="replace").ljust(_TITLE_BYTES)[:_TITLE_BYTES])

            write_title("")  # faulthandler writes after it
            stack.enter_context(track_running_plugin(write_title))
            descriptor = file.fileno()
        faulthandler.dump_traceback_later(seconds, exit=True, file=descriptor)
        stack.callback(faulthandler.cancel_dump_traceback_later)
        yield


def read_interruption(state_path: Path) -> Interruption:
    """Return what `exit_on_timeout` recorded. Only a timeout leaves a stack after the title."""
    try:
        content = state_path.read_bytes()
    except OSError:
        return Interruption(is_timeout=False)
    title, stack = content[:_TITLE_BYTES], content[_TITLE_BYTES:]
    return Interruption(bool(stack), *(b.decode(errors="replace").strip() for b in (title, stack)))


def call_or_raise_timeout(seconds: float, function: Callable[[], object]) -> None:
    """Call `function` in this process, and raise `PluginError` if it takes over `seconds`."""
    # SIGALRM is preferred, because a process with a second thread cannot fork its workers.
    call = _call_with_alarm if _is_alarm_available() else call_with_timeout
    if isinstance(interruption := call(seconds, function), Interruption):
        status = TimeoutTracker(seconds).record_interruption(interruption)
        raise PluginError(status.message, status.reason_code)


def _is_alarm_available() -> bool:
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and hasattr(signal, "setitimer")):
        return False
    return not any(signal.getitimer(signal.ITIMER_REAL))


class _AlarmExpired(BaseException):
    """Not an `Exception`, so that the error handling of a plugin or pipeline lets it through."""


def _call_with_alarm[T](seconds: float, function: Callable[[], T]) -> T | Interruption:
    titles = [""]

    def raise_expired(*_: object) -> None:
        raise _AlarmExpired

    previous_handler = signal.signal(signal.SIGALRM, raise_expired)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            with track_running_plugin(titles.append):
                return function()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _AlarmExpired:
        return Interruption(True, titles[-1])
    finally:
        signal.signal(signal.SIGALRM, previous_handler or signal.SIG_DFL)


def call_with_timeout[T](seconds: float, function: Callable[[], T]) -> T | Interruption:
    """Call `function` in a thread, which is left running if it takes over `seconds`.

    This is for a process that must not be terminated, such as a Dask worker.
    """
    future: Future[T] = Future()
    titles = [""]

    def run_function() -> None:
        try:
            with track_running_plugin(titles.append):
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run_function, daemon=True)
    thread.start()
    thread.join(seconds)
    return future.result() if future.done() else Interruption(True, titles[-1])
