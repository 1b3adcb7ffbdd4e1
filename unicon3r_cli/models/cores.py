"""How many threads the libraries may use while a clip is being reconstructed."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch
from threadpoolctl import threadpool_limits


@contextmanager
def shared_cores(stages: int) -> Iterator[None]:
    """Give each of the stages that run at once its share. More threads than cores only spin, waiting for each other."""
    for_torch, for_opencv = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(max(for_torch // stages, 1))
    cv2.setNumThreads(max(for_opencv // stages, 1))
    try:
        with threadpool_limits(1, "blas"):  # NumPy's matrices are too small to share out
            yield
    finally:
        torch.set_num_threads(for_torch)
        cv2.setNumThreads(for_opencv)
