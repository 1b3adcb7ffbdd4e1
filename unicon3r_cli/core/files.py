"""Writing files so that nobody ever sees half of one, or half of a set."""

import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

SCRATCH_PREFIX = ".unicon3r-"
SCRATCH_LETTERS = 8
SCRATCH_MODE = 0o777 if sys.platform == "win32" else 0o700
"""On Windows 0o700 means an owner-only access list, which a file would take with it when it is moved out."""
STALE_SECONDS = 24 * 3600
FEW_FILES = 100
"""In a larger set, only the files that replace others are flushed: a new one can damage nothing."""


class Replacement:
    """Files to put in place and files to remove: all of them, in order, or none."""

    def __init__(self) -> None:
        self._scratch_folders: dict[Path, Path] = {}
        self._numbers = count()
        self._steps: list[tuple[Path | None, Path]] = []

    def scratch(self, target: Path) -> Path:
        """An unused path on the disk that `target` is on, or will be on."""
        place = next(folder for folder in (target, *target.parents) if folder.is_dir())
        if place not in self._scratch_folders:
            _clear_old_scratch(place)
            self._scratch_folders[place] = _new_scratch_folder(place)
        return self._scratch_folders[place] / f"partial{next(self._numbers)}"

    def put(self, staged: Path, target: Path) -> None:
        target = Path(os.path.realpath(target))  # write through a link instead of replacing it
        # A folder within an output may be on another disk, and a rename cannot cross to it.
        self._steps.append((Path(shutil.move(staged, self.scratch(target.parent))), target))

    def remove(self, target: Path) -> None:
        if not target.is_dir():
            self._steps.append((None, target))

    def commit(self) -> None:
        for staged, target in self._steps:
            if staged:
                if target.exists() or len(self._steps) <= FEW_FILES:
                    _flush(staged)
                if target.exists():
                    _copy_access(target, staged)
                target.parent.mkdir(parents=True, exist_ok=True)
        match self._steps:
            case [(Path() as staged, target)]:
                staged.replace(target)
            case _:
                self._swap()

    def _swap(self) -> None:
        olds: list[tuple[Path, Path | None]] = []
        try:
            for staged, target in self._steps:
                old = self.scratch(target.parent) if os.path.lexists(target) else None
                if staged and old:
                    _duplicate(target, old)  # and not moved, so that even a kill leaves a file there
                olds.append((target, old))
                if staged:
                    staged.replace(target)
                elif old:
                    target.replace(old)
        except BaseException:
            for target, old in reversed(olds):
                if old is None:
                    target.unlink(missing_ok=True)
                elif os.path.lexists(old):
                    old.replace(target)
            raise

    def close(self) -> None:
        for folder in self._scratch_folders.values():
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing() -> Iterator[Replacement]:
    """Carry out the replacement if the block succeeds."""
    replacement = Replacement()
    try:
        yield replacement
        replacement.commit()
    finally:
        replacement.close()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to, and move it onto `path` if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing() as replacement:
        yield (scratch := replacement.scratch(path.parent).with_suffix(path.suffix))
        replacement.put(scratch, path)


def check_writable(path: Path) -> None:
    """Raise what making this file and its folders would, and leave nothing behind."""
    path = Path(os.path.realpath(path))
    place = next(folder for folder in path.parents if folder.exists())
    for name in path.relative_to(place).parts:
        with suppress(FileNotFoundError):  # whether the disk can hold such a name
            (place / name).lstat()
    _new_scratch_folder(place).rmdir()


def _duplicate(path: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(path)
    except OSError:  # memory cards and some shared disks have no links
        shutil.copy2(path, copy)


def _flush(path: Path) -> None:
    """A disk may say that it is full only now, and after a power cut a renamed file may otherwise be empty."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _copy_access(old: Path, new: Path) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # anybody may choose among their own groups, but only root may choose the owner
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):  # some disks have no modes
        shutil.copystat(old, new)  # Linux's access lists too
    os.utime(new)


def _clear_old_scratch(parent: Path) -> None:
    for left in parent.glob(SCRATCH_PREFIX + "?" * SCRATCH_LETTERS):  # by a run that was killed
        with suppress(OSError):
            if max(path.stat().st_mtime for path in (left, *left.iterdir())) < time.time() - STALE_SECONDS:
                shutil.rmtree(left)


def _new_scratch_folder(parent: Path) -> Path:
    folder = parent / (SCRATCH_PREFIX + uuid.uuid4().hex[:SCRATCH_LETTERS])
    folder.mkdir(SCRATCH_MODE)
    return folder
