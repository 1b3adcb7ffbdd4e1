"""What an earlier run wrote for an output, so that nothing else is taken for ours."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


def digest(path: Path) -> str | None:
    """None for anything but a file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Record:
    files: dict[Path, list[str | None]] = field(default_factory=dict)
    """Each one's digest. While a set is being replaced, a file may have its old one or its new one."""
    format: str | None = None
    whole: bool = False
    """The files are all of a complete result."""
    footage: str | None = None
    """A digest of which frames the result is of."""

    @classmethod
    def read(cls, places: Sequence[Path]) -> "Record":
        """From the first place that has one. Without it, or if it is damaged, no file counts as ours."""
        for place in places:
            try:
                stored = json.loads(place.read_bytes())
                files = {place.parent / name: list(digests) for name, digests in stored["files"].items()}
                if all(path.is_relative_to(place.parent) for path in files):
                    return cls(files, stored["format"], stored["whole"], stored["footage"])
            except (OSError, ValueError, KeyError, TypeError, AttributeError):
                continue
        return cls()

    def text(self, place: Path) -> str:
        files = {path.relative_to(place.parent).as_posix(): digests for path, digests in self.files.items()}
        return json.dumps(vars(self) | {"files": files}, sort_keys=True)

    def vouches_for(self, path: Path) -> bool:
        return path in self.files and digest(path) in self.files[path]
