"""Configuring a worker's allocator."""

import ctypes
import functools
import os

# The parameters of glibc's mallopt(3).
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


@functools.cache
def keep_freed_memory() -> None:
    """Let this process retain 128 MiB of freed memory.

    glibc returns large arrays to the system, so each image causes new page faults. Under Dask's
    nanny, that nearly triples the time for an image.
    """
    if "CS_GNU_LIBC_VERSION" in getattr(os, "confstr_names", ()):
        for option, size in ((_TRIM_THRESHOLD, 2**27), (_TOP_PAD, 2**26), (_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)
