"""Run a generator ahead of its consumer."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager


@contextmanager
def prefetch[T](items: Generator[T, None, None], count: int) -> Iterator[Iterator[T]]:
    """The same items, made on another thread from now on, up to `count` ahead. None of them may be None."""
    with closing(items), ThreadPoolExecutor(1) as thread:
        ahead = deque(thread.submit(next, items, None) for _ in range(count))

        def take() -> Iterator[T]:
            while (item := ahead.popleft().result()) is not None:
                ahead.append(thread.submit(next, items, None))
                yield item

        try:
            yield take()
        finally:
            thread.shutdown(cancel_futures=True)
