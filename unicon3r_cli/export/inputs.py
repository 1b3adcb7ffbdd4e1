"""The files and folders that a command reads, which it must never write."""

from collections.abc import Iterable
from pathlib import Path

from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.media.photos import SUFFIXES


class Inputs:
    """Known by what they are and not by name, since a link or another case of letters leads to the same file."""

    def __init__(self, paths: Iterable[Path | None]) -> None:
        self._identities = {identity for path in paths if path and (identity := _identity(path))}

    def clash(self, path: Path) -> str | None:
        """Why this path must be left alone."""
        if _identity(path) in self._identities:
            return "it is the input"
        if path.suffix.lower() in SUFFIXES and self._identities & {
            *map(_identity, (path.parent, path.resolve().parent))
        }:
            return "it would be one of the input's frames"
        return None

    def refuse(self, path: Path) -> None:
        if reason := self.clash(path):
            raise UsageError(f"cannot write {path}: {reason}")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
