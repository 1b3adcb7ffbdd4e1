"""The exceptions that mean "the user can fix this"."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

NO_MEMORY = (
    "allocate memory|out of memory|insufficient memory|bad_alloc|can't start new thread|failed to map segment"
    "|failed to create XNNPACK runtime"
)
"""Torch, OpenCV, LiteRT, threads and the loader of libraries say it only in words."""


class Unicon3rError(Exception):
    """A bad input, output or download. Its message is one line that names the cause."""


class UsageError(Unicon3rError, ValueError):
    """An option that makes no sense."""


class CutShort(Unicon3rError):
    """An input ended early, or passed a limit. The frames before are still good."""


class ModelError(Unicon3rError):
    """A model that cannot be fetched or loaded."""


@contextmanager
def enough_memory(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        said = not isinstance(error, Unicon3rError) and re.search(NO_MEMORY, str(error), re.IGNORECASE)
        if said or isinstance(error, MemoryError):
            raise Unicon3rError(f"ran out of memory while {doing}") from error
        raise


def damaged_model(path: Path) -> Unicon3rError:
    return Unicon3rError(f"{path} is damaged: delete it and run again")


def check_version(path: str | PathLike[str], version: int, newest: int) -> None:
    if version > newest:
        raise Unicon3rError(f"{path} is from a newer unicon3r, with format version {version}: upgrade to read it")
