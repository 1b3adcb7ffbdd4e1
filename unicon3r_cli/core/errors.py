"""The exceptions that mean "the user can fix this"."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

NO_MEMORY = (
    "allocate memory|out of memory|insufficient memory|bad_alloc|can't start new thread|failed to map segment"
    "|failed to create XNNPACK runtime|XNNPack delegate failed to reshape|not enough memory|paging file is too small"
    "|CUBLAS_STATUS_ALLOC_FAILED"
)
"""Torch, OpenCV, LiteRT, threads, Windows and the loader of libraries say it only in words."""


class Unicon3rError(Exception):
    """A bad input, output or download. Its message is one line that names the cause."""


class UsageError(Unicon3rError, ValueError):
    """An option that makes no sense."""


class CutShort(Unicon3rError):
    """An input ended early, or passed a limit. The frames before are still good."""


class ModelError(Unicon3rError):
    """A model that cannot be fetched or loaded."""


class OutOfMemory(Unicon3rError):
    """The machine's or the GPU's."""


@contextmanager
def enough_memory(doing: str) -> Iterator[None]:
    """A reader may have blamed its file for the failure, so the error's causes count too."""
    try:
        yield
    except Exception as error:
        causes = list(_causes(error))
        if any(map(_lacks_memory, causes)) and not any(isinstance(cause, OutOfMemory) for cause in causes):
            raise OutOfMemory(f"ran out of memory while {doing}") from error
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _lacks_memory(error: BaseException) -> bool:
    said = not isinstance(error, Unicon3rError) and re.search(NO_MEMORY, str(error), re.IGNORECASE)
    return bool(said) or isinstance(error, MemoryError)


def damaged_model(path: Path) -> Unicon3rError:
    return Unicon3rError(f"{path} is damaged: delete it and run again")


def check_version(path: str | PathLike[str], version: int, newest: int) -> None:
    if version > newest:
        raise Unicon3rError(f"{path} is from a newer unicon3r, with format version {version}: upgrade to read it")
