"""Run a generator on another thread, in such a way that a stalled one holds nobody up."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from contextvars import ContextVar
from threading import Event, Thread

PATIENCE_SECONDS = 0.1
while_waiting: ContextVar[Callable[[], None]] = ContextVar("while_waiting", default=lambda: None)
"""A thread calls its own now and then while it waits for an item. It may raise to end the wait."""


@contextmanager
def prefetch[T](items: Generator[T, None, None], count: int) -> Iterator[Iterator[T]]:
    """The same items, made on another thread from now on, up to `count` ahead. None of them may be None."""
    unwanted = Event()

    def stop_if_unwanted() -> None:
        if unwanted.is_set():
            raise CancelledError

    with closing(items), ThreadPoolExecutor(1, initializer=while_waiting.set, initargs=(stop_if_unwanted,)) as thread:
        ahead = deque(thread.submit(next, items, None) for _ in range(count))

        def take() -> Iterator[T]:
            while (item := _awaited(ahead.popleft())) is not None:
                ahead.append(thread.submit(next, items, None))
                yield item

        try:
            yield take()
        finally:
            unwanted.set()
            thread.shutdown(cancel_futures=True)


def detached[T](items: Iterator[T]) -> Iterator[T]:
    """For items that may never come. Each is made on a thread that is left behind if the wait for it is ended."""

    def make(future: Future[T | None]) -> None:
        try:
            future.set_result(next(items, None))
        except BaseException as error:
            future.set_exception(error)

    while True:
        future = Future[T | None]()
        Thread(target=make, args=(future,), daemon=True).start()  # Python waits for a pool's threads as it exits
        if (item := _awaited(future)) is None:
            return
        yield item


def _awaited[T](future: Future[T]) -> T:
    while not wait([future], PATIENCE_SECONDS).done:
        while_waiting.get()()
    return future.result()
