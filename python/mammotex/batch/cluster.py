"""The executor for a `dask.distributed` cluster."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from mammotex.batch.memory import keep_freed_memory
from mammotex.batch.results import ImageResult
from mammotex.batch.timeouts import Interruption, call_with_timeout
from mammotex.batch.worker import Job, run_task
from mammotex.data.records import ImageRecord
from mammotex.errors import ClusterError, describe_error
from mammotex.plugins.provenance import hash_package_source
from mammotex.storage.packages import get_package_version

CONNECT_TIMEOUT, NO_WORKER_TIMEOUT, POLL_SECONDS = 10, 60, 0.2
SAMPLED_FILE_COUNT, TASKS_PER_THREAD, RETRY_COUNT, MAX_LISTED_ERRORS = 64, 4, 2, 10
_DASK_LOGGERS = ("distributed", "distributed.client", "tornado.application")


class DaskExecutor:
    """The workers of the scheduler at `address`, which are checked before any image is sent."""

    def __init__(
        self, address: str, payload: bytes, job: Job, records: Sequence[ImageRecord], timeout: float
    ) -> None:
        try:
            from distributed import Client
        except ImportError:
            remedy = "Install mammotex with its dask extra: pip install '.[dask]'"
            raise ClusterError(f"--scheduler needs dask.distributed. {remedy}") from None
        self.address, self.timeout = address, timeout
        with ExitStack() as stack:
            stack.enter_context(_silence_dask_loggers())
            try:
                self.client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
            except (OSError, ValueError) as error:
                cause = f"No Dask scheduler responds at {address} ({describe_error(error)})."
                raise ClusterError(f"{cause} Start one, or correct --scheduler.") from error
            stack.callback(self._disconnect)
            with self._translate_errors():
                self._wait_for_workers(CONNECT_TIMEOUT)
                self._check_workers(job, records)
                self.max_pending = TASKS_PER_THREAD * sum(self.client.nthreads().values())
                # As a task's result, it is sent to each worker once, and recomputed if it is lost.
                self.payload = self.client.submit(bytes, payload, pure=False)
            self._exit_stack = stack.pop_all()

    def submit(self, record: ImageRecord) -> Any:
        with self._translate_errors():
            arguments = self.payload, record, self.timeout
            return self.client.submit(_run_dask_task, *arguments, pure=False, retries=RETRY_COUNT)

    def get_result(self, task: Any) -> ImageResult | Interruption:
        from distributed import KilledWorker

        with self._translate_errors():
            while True:
                try:
                    return task.result(CONNECT_TIMEOUT)
                except TimeoutError:
                    self._wait_for_workers(NO_WORKER_TIMEOUT)
                except KilledWorker:
                    return Interruption(is_timeout=False)

    def close(self, abort: bool) -> None:
        self._exit_stack.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:
            cause = f"The cluster at {self.address} failed ({describe_error(error)})."
            remedy = "Check its scheduler, and run again: finished images are cached."
            raise ClusterError(f"{cause} {remedy}") from error

    def _disconnect(self) -> None:
        with suppress(OSError):  # the scheduler may be unreachable
            self.client.close()

    def _wait_for_workers(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self.client.nthreads():
            if time.monotonic() > deadline:
                raise ClusterError(f"The scheduler at {self.address} has no workers. Start some.")
            time.sleep(POLL_SECONDS)

    def _check_workers(self, job: Job, records: Sequence[ImageRecord]) -> None:
        plugins = {
            entry.cls.__module__: [
                f"'{entry.name}' of {entry.package}",
                hash_package_source(entry.cls.__module__),
            ]
            for pipeline in job.pipelines
            for entry in pipeline.entries
            if entry.package and not entry.is_built_in
        }
        sample = [*records[:: len(records) // SAMPLED_FILE_COUNT + 1], records[-1]]
        paths = [job.working_directory / p for r in sample for p in (r.path, r.mask) if p]
        file_sizes = {str(path): path.stat().st_size for path in paths if os.access(path, os.R_OK)}
        build = get_package_version("mammotex"), hash_package_source("mammotex")
        errors = self.client.run(
            _make_worker_check(), *build, plugins, file_sizes, on_error="return"
        )
        lines = [f"Worker {worker} {error}." for worker, error in errors.items() if error]
        if lines:
            heading = "The cluster cannot run the job."
            raise ClusterError("\n".join([heading, *lines[:MAX_LISTED_ERRORS]]))


def _run_dask_task(
    payload: bytes, record: ImageRecord, timeout: float
) -> ImageResult | Interruption:
    keep_freed_memory()
    return call_with_timeout(timeout, lambda: run_task(payload, record))


@contextmanager
def _silence_dask_loggers() -> Iterator[None]:
    """Dask's client logs a traceback for every failure. One `ClusterError` is raised instead."""
    levels = {name: logging.getLogger(name).level for name in _DASK_LOGGERS}
    try:
        for name in levels:
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)


def _make_worker_check() -> Any:
    """Return a local function. It is pickled by value, so it runs even where mammotex is absent."""

    def check_worker(
        version: str, source_hash: str, plugins: dict[str, list[str]], file_sizes: dict[str, int]
    ) -> str:
        import importlib
        import os

        try:
            worker_version = importlib.import_module("mammotex").__version__
            if worker_version != version:
                return f"has mammotex {worker_version}, not {version}. Install the same version"
            hash_source = importlib.import_module("mammotex.plugins.provenance").hash_package_source
            importlib.import_module("mammotex.batch.worker")
        except ImportError as error:
            return f"cannot import mammotex ({error}). Install the same version there"
        if hash_source("mammotex") != source_hash:
            return f"has another build of mammotex version {version}. Install the same one there"
        for module, (plugin, expected_hash) in plugins.items():
            try:
                importlib.import_module(module)
            except Exception:
                return f"lacks the plugin {plugin}. Install it there"
            if hash_source(module) != expected_hash:
                return f"has another version of the plugin {plugin}. Install the same one there"
        for path, size in file_sizes.items():
            if not os.access(path, os.R_OK) or os.path.getsize(path) != size:
                return f"cannot read the file {path}. Mount the images at the same path everywhere"
        return ""

    return check_worker
