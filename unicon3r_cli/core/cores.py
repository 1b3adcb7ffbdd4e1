"""How many threads the libraries may use while a clip is being reconstructed."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
import torch
from threadpoolctl import threadpool_limits

_SHARING = threading.Lock()
"""The settings are the whole process's, so of runs that overlap only the first changes them and puts them back."""


@contextmanager
def shared_cores(stages: int) -> Iterator[None]:
    """Give each of the stages that run at once its share. More threads than cores only spin, waiting for each other."""
    if not _SHARING.acquire(blocking=False):
        yield
        return
    with ExitStack() as undo:
        undo.callback(_SHARING.release)
        undo.enter_context(threadpool_limits(1, "blas"))  # NumPy's matrices are too small to share out
        for count, use in ((torch.get_num_threads(), torch.set_num_threads), (cv2.getNumThreads(), cv2.setNumThreads)):
            undo.callback(use, count)
            use(max(count // stages, 1))
        yield
