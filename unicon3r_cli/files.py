"""Writing files so that nobody ever sees half of one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to, and move it onto `path` if the block succeeds."""
    path = path.resolve()  # write through a link instead of replacing it
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unicon3r-", dir=path.parent) as folder:
        scratch = Path(folder) / f"partial{path.suffix}"
        yield scratch
        scratch.replace(path)
