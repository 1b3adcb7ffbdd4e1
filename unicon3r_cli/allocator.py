"""A setting for the whole process, and so for the command and not for the library."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and faulting its pages in again can cost more than the work."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (TRIM_THRESHOLD, MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 256 << 20)
