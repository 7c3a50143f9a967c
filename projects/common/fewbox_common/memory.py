"""Reducing the overhead of the allocator and the garbage collector."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks. Page faults take a third of a large backbone's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        for option, value in ((trim_threshold, 2**30), (mmap_max, 0)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Use this for code that allocates millions of objects and no reference cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
