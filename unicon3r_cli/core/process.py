"""Settings for the whole process, and so for the command and not for the library."""

import atexit
import ctypes
import gc
import platform

TRIM_THRESHOLD = -1
MMAP_THRESHOLD = -3
"""The numbers by which glibc's `mallopt` knows these two settings."""
OBJECTS_PER_COLLECTION = 50_000
KEPT_BYTES = 256 << 20


def tune_memory() -> None:
    # Importing torch makes a million objects that never die. Searching them for cycles, then and at exit, is wasted.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    # glibc hands each large array back to the system, and faulting its pages in again can cost more than the work.
    if platform.libc_ver()[0] == "glibc":
        for setting in (TRIM_THRESHOLD, MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, KEPT_BYTES)
