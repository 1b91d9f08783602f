"""Measuring time and memory, and formatting the results."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

import mammotex


def measure_best_times(
    *functions: Callable[[], Any], seconds: float = 1.0, rounds: int = 3
) -> list[float]:
    """Return each function's minimum time, from about `seconds` of calls in total.

    The functions are interleaved, so that a drift in the machine's speed affects all equally.
    """
    best_times = [float("inf")] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            deadline = time.perf_counter() + seconds / rounds / len(functions)
            while (start := time.perf_counter()) < deadline:
                function()
                best_times[index] = min(best_times[index], time.perf_counter() - start)
    return best_times


def bind_kernels(
    function: Callable[[], Any], backend: str | None = None, threads: int = 1
) -> Callable[[], Any]:
    """Return a wrapper that calls `function` with this SIMD `backend` and number of `threads`."""

    def call_function() -> Any:
        with mammotex.kernels(threads, backend):
            return function()

    return call_function


def format_duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (1000 * seconds, "ms")
    return f"{float(f'{value:.3g}'):g} {unit}"


def format_ratio(numerator: float, denominator: float) -> str:
    ratio = numerator / denominator
    return f"{ratio:,.{2 if ratio < 3 else 1 if ratio < 30 else 0}f}×"


def format_baseline(baseline_seconds: float, mammotex_seconds: float) -> str:
    """Return a baseline's time, followed by mammotex's speed-up over it in bold."""
    speedup = format_ratio(baseline_seconds, mammotex_seconds)
    return f"{format_duration(baseline_seconds)}, **{speedup}**"


class ResourceUsage(NamedTuple):
    """The wall time, and the peak resident memory of a process, its largest child, and all."""

    seconds: float
    parent_mb: float
    worker_mb: float
    total_mb: float


def run_python(*arguments: object, track_memory: bool = False) -> ResourceUsage:
    """Run a new interpreter. `track_memory` polls its processes, which adds a little time."""
    start, peaks_by_pid = time.perf_counter(), {}
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while track_memory and process.poll() is None:
            try:
                for member in [process, *process.children(recursive=True)]:
                    peaks_by_pid[member.pid] = _read_peak_memory_mb(member.pid)
            except OSError, IndexError, psutil.Error:
                continue  # a process has just exited
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds, total_mb = time.perf_counter() - start, sum(peaks_by_pid.values())
    parent_mb = peaks_by_pid.pop(process.pid, 0)
    return ResourceUsage(seconds, parent_mb, max(peaks_by_pid.values(), default=0), total_mb)


def _read_peak_memory_mb(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status_file:
        return int(status_file.read().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def run_command(*arguments: object, track_memory: bool = False) -> ResourceUsage:
    return run_python("-m", "mammotex", *arguments, track_memory=track_memory)
