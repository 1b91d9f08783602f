"""Local executors. Even one job gets a worker process, so that a crash fails only one image."""

import faulthandler
import multiprocessing
import os
import secrets
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mammotex.batch.memory import keep_freed_memory
from mammotex.batch.results import ImageResult
from mammotex.batch.timeouts import Interruption, exit_on_timeout, read_interruption
from mammotex.batch.worker import run_task
from mammotex.data.records import ImageRecord

# Enough that no worker is idle while earlier results are collected.
TASKS_PER_WORKER = 8
IDLE_SECONDS, PARENT_POLL_SECONDS = 30, 0.3
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


class ImageExecutor(Protocol):
    """Runs one job on many images. `max_pending` is the number of tasks to keep submitted."""

    max_pending: int

    def submit(self, record: ImageRecord) -> Any:
        """Start processing an image, and return a handle for `get_result`."""

    def get_result(self, task: Any) -> ImageResult | Interruption:
        """Wait for a task. A worker's crash may also interrupt the other pending tasks."""

    def close(self, abort: bool) -> None: ...


class InlineExecutor:
    """For a process that is itself a worker, as under `GridSearchCV(n_jobs=...)`."""

    max_pending = 1

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    def submit(self, record: ImageRecord) -> ImageResult:
        return run_task(self.payload, record)

    def get_result(self, task: ImageResult) -> ImageResult:
        return task

    def close(self, abort: bool) -> None:
        pass


class _Task(NamedTuple):
    future: Future[ImageResult]
    state_path: Path


class LocalExecutor:
    """Worker processes, which are forked where that is safe.

    Otherwise loky spawns them, and reuses them for later calls with the same `version`.
    """

    def __init__(self, payload: bytes, worker_count: int, version: str, timeout: float) -> None:
        self.payload, self.worker_count = payload, worker_count
        self.version, self.timeout = version, timeout
        self.max_pending = TASKS_PER_WORKER * worker_count
        self._state_paths: set[Path] = set()
        with _block_interrupts():
            self._forked = _fork_workers(worker_count) if _can_fork() else None

    def _get_executor(self) -> Any:
        if self._forked:
            return self._forked
        from loky import get_reusable_executor

        return get_reusable_executor(
            self.worker_count,
            timeout=IDLE_SECONDS,
            initializer=_initialize_worker,
            initargs=(os.getpid(), self.version),
            env=_SINGLE_THREAD_ENVIRONMENT,
        )

    def submit(self, record: ImageRecord) -> _Task:
        state_path = Path(tempfile.gettempdir(), f"mammotex-{secrets.token_hex(8)}.state")
        self._state_paths.add(state_path)
        executor: Executor = self._get_executor()
        try:
            with _block_interrupts():
                arguments = self.payload, record, self.timeout, state_path
                future = executor.submit(_run_task_with_timeout, *arguments)
        except BrokenExecutor as error:
            future = Future()
            future.set_exception(error)
        return _Task(future, state_path)

    def get_result(self, task: _Task) -> ImageResult | Interruption:
        try:
            result = task.future.result()
        except BrokenExecutor:
            if self._forked:
                self._forked.kill_workers()
                self._forked = None
            return read_interruption(task.state_path)
        self._state_paths.discard(task.state_path)
        return result

    def close(self, abort: bool) -> None:
        if self._forked and abort:
            self._forked.kill_workers()
        elif self._forked:
            self._forked.shutdown()
        elif abort:
            self._get_executor().shutdown(wait=True, kill_workers=True)
        for path in self._state_paths:
            with suppress(OSError):
                path.unlink()


def _initialize_worker(parent_id: int, version: str = "") -> None:
    """`version` is unused, but a new value makes loky replace workers that have older plugins."""
    os.environ.update(_SINGLE_THREAD_ENVIRONMENT)
    keep_freed_memory()

    def exit_with_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_task_with_timeout(
    payload: bytes, record: ImageRecord, timeout: float, state_path: Path
) -> ImageResult:
    faulthandler.disable()  # loky enables it, and a crash would print a stack
    with exit_on_timeout(timeout, state_path):
        return run_task(payload, record)


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Block SIGINT. Workers that start meanwhile inherit the mask, so only the parent gets it."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _can_fork() -> bool:
    """Whether this process has no other thread, native ones included, that could hold a lock."""
    threads = Path("/proc/self/task")
    return sys.platform == "linux" and threads.is_dir() and len(os.listdir(threads)) == 1


def _fork_workers(count: int) -> ProcessPoolExecutor:
    """Return an executor of copies of this process, which have nothing left to import or load."""
    context = multiprocessing.get_context("fork")
    executor = ProcessPoolExecutor(count, context, _initialize_worker, (os.getpid(),))
    executor.submit(int)  # the first task starts every worker
    return executor
