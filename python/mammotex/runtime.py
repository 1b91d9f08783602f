"""The thread count and SIMD back end of the native kernels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mammotex.errors import UsageError

_settings: ContextVar[tuple[int | None, str | None]] = ContextVar("kernels", default=(None, None))


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


def get_kernel_settings() -> tuple[int, str | None]:
    """Return the thread count and back end for the next kernel call."""
    threads, backend = _settings.get()
    if threads is None:
        # joblib and Dask set OMP_NUM_THREADS in their workers, to prevent oversubscription.
        names = ("MAMMOTEX_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS")
        values = (os.environ.get(name, "") for name in names)
        threads = next((int(value) for value in values if value.isdecimal()), 0) or count_cores()
    return threads, backend or os.environ.get("MAMMOTEX_SIMD") or None


@contextmanager
def kernels(threads: int | None = None, backend: str | None = None) -> Iterator[None]:
    """Set the thread count and SIMD back end of the native kernels inside a `with` block.

    An argument that is None keeps the value of the enclosing block, or else the default.

    Parameters
    ----------
    threads
        The number of threads. The default is the first that is set of `MAMMOTEX_THREADS`,
        `RAYON_NUM_THREADS` and `OMP_NUM_THREADS`, or else the number of cores.
    backend
        One of `backends()`. The default is `MAMMOTEX_SIMD`, or else the fastest one available.

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> image = np.arange(25, dtype=np.uint8).reshape(5, 5)
    >>> with mammotex.kernels(threads=1, backend="portable"):
    ...     codes = mammotex.local_binary_pattern(image, 8, 1)
    >>> np.array_equal(codes, mammotex.local_binary_pattern(image, 8, 1))
    True
    """
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}.")
    outer_threads, outer_backend = _settings.get()
    token = _settings.set((threads or outer_threads, backend or outer_backend))
    try:
        yield
    finally:
        _settings.reset(token)


def backends() -> list[str]:
    """List the instruction sets that the kernels can use on this processor.

    Returns
    -------
    list
        The names that `kernels` and `MAMMOTEX_SIMD` accept, with the fastest first.

    Examples
    --------
    >>> import mammotex
    >>> "portable" in mammotex.backends()
    True
    """
    from mammotex import _core

    return _core.backends()
