"""Replay a function's CUDA kernels without Python between them."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, cast

import torch
from torch import Tensor

MAX_GRAPHS = 24
"""For one function. Further sets of shapes run uncaptured."""
_CAPTURING = threading.Lock()
"""Captures share a stream and begin by waiting for the whole device, so the stages' threads must take turns."""


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing a discarded model's graph would spoil a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def captured[Function: Callable[..., tuple[Tensor, ...]]](function: Function) -> Function:
    """Under `inference_mode` on CUDA, each set of shapes and plain arguments is captured once. The function must not
    read a tensor's values in Python."""
    graphs: dict[Any, Any] = {}
    running = threading.Lock()

    def capture(arguments: tuple[Any, ...]) -> Any:
        inputs = [x.clone() if isinstance(x, Tensor) else x for x in arguments]
        graph = torch.cuda.CUDAGraph()
        # The graphs run one at a time and their outputs are copied, so they can share their memory.
        pool = next((other.pool() for other, _, _ in graphs.values()), None)
        with _CAPTURING, _no_collection():
            function(*inputs)  # libraries set themselves up on first use, which cannot be captured
            with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
                return graph, inputs, function(*inputs)

    @wraps(function)
    def run(*arguments: Any) -> tuple[Tensor, ...]:
        key = tuple(x.shape if isinstance(x, Tensor) else x for x in arguments)
        device = arguments[0].device
        if (
            device.type != "cuda"
            or not torch.is_inference_mode_enabled()
            or (len(graphs) >= MAX_GRAPHS and key not in graphs)
        ):
            return function(*arguments)
        with running, torch.cuda.device(device):
            graph, inputs, outputs = graphs[key] = graphs.get(key) or capture(arguments)
            for slot, value in zip(inputs, arguments):
                if isinstance(slot, Tensor):
                    slot.copy_(value)
            graph.replay()
            return tuple(x.clone() for x in outputs)

    return cast(Function, run)
