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


@contextmanager
def atomic_files(folder: Path) -> Iterator[Path]:
    """Give a scratch folder, and move its files into `folder` if the block succeeds. Other files there are kept."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unicon3r-", dir=folder.parent) as scratch:
        yield Path(scratch)
        for path in [path for path in Path(scratch).rglob("*") if path.is_file()]:
            (target := folder / path.relative_to(scratch)).parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
