"""Writing files so that nobody ever sees half of one."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SCRATCH_PREFIX, STALE_SECONDS = ".unicon3r-", 24 * 3600


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to, and move it onto `path` if the block succeeds."""
    path = path.resolve()  # write through a link instead of replacing it
    with _scratch_folder(path.parent) as folder:
        yield (scratch := folder / f"partial{path.suffix}")
        _flush(scratch)
        scratch.replace(path)


@contextmanager
def atomic_files(folder: Path) -> Iterator[Path]:
    """Give a scratch folder, and move its files into `folder` if the block succeeds. Other files there are kept."""
    folder = folder.resolve()
    with _scratch_folder(folder.parent) as scratch:
        yield scratch
        names = [path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()]
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (folder / name).exists():  # there may be thousands, and a new one can damage nothing
                _flush(scratch / name)
        for name in names:
            (scratch / name).replace(folder / name)


def _flush(path: Path) -> None:
    """A disk may say that it is full only now, and after a power cut a renamed file may otherwise be empty."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    for left in parent.glob(SCRATCH_PREFIX + "?" * 8):  # by a run that was killed
        with suppress(OSError):
            if max(path.stat().st_mtime for path in (left, *left.iterdir())) < time.time() - STALE_SECONDS:
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as folder:
        yield Path(folder)
