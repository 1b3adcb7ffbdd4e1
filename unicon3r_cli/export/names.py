"""Every name that the files of one output can have."""

import glob
import os
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unicon3r_cli.export.cameras import PICTURES
from unicon3r_cli.export.formats import Format

ANY = "\0"
"""In a pattern, the number of any person, take, shot or frame. No real name can hold it."""
NUMBER = re.compile(r"(?:(?<=person)|(?<=take)|(?<=shot))(?:0|[1-9][0-9]*)(?![0-9])|(?<=frame_)[0-9]{6}(?![0-9])")
MOST_NUMBERS = 3
"""In one pattern: a person's, a take's and a frame's."""
RECORD = ".unicon3r"
LONGEST_NAME = 235
"""In bytes. Disks allow 255, so this leaves room for all that we add."""
SHORTENED_NAME = 200


@dataclass(frozen=True)
class Names:
    path: Path
    kind: Format

    @cached_property
    def _self_contained(self) -> bool:
        """A folder that has no name to add to, or that nothing should go beside, keeps all its parts inside."""
        if not self.kind.folder:
            return False
        if self.path.name in ("", ".."):
            return True
        return os.path.ismount(os.path.realpath(self.path)) or (
            os.access(self.path, os.W_OK) and not os.access(self.path.parent, os.W_OK)
        )

    @cached_property
    def home(self) -> Path:
        """The folder that all the files are under."""
        return self.path if self._self_contained else self.path.parent

    @cached_property
    def _base(self) -> Path:
        """What our own names are made from."""
        name = os.fsencode(self.path.name)
        if len(name) <= LONGEST_NAME:
            return self.path
        start = name[:SHORTENED_NAME].decode(errors="ignore")
        suffix = "" if self.kind.folder else self.path.suffix
        return self.path.with_name(f"{start}~{zlib.crc32(name):08x}{suffix}")

    def variant(self, tag: str) -> Path:
        return self.path / tag if self._self_contained else self._base.with_stem(f"{self._base.stem}_{tag}")

    def part(self, number: int | str | None, take: int | str | None = None) -> Path:
        """Of one person or shot among several, or with None, of the only one."""
        if number is None:
            return self.path
        return self.variant(f"{self.kind.holds_one}{number}" + ("" if take is None else f"_take{take}"))

    def people_folder(self, number: int | str | None) -> Path:
        part = self._base if number is None else self.part(number)
        return part.with_name(f"{part.stem}_people")

    @property
    def note(self) -> Path:
        """Most formats have no place to say that they are incomplete."""
        return self.home / f"{'result' if self._self_contained else self._base.name}.incomplete"

    @property
    def take_table(self) -> Path:
        return self.home / f"{'result' if self._self_contained else self._base.name}.takes.csv"

    @property
    def records(self) -> list[Path]:
        """Where the list of what was written may be. A folder holds its own if it can, so that it may be moved."""
        inside = [self.path / RECORD] if self.kind.folder else []
        return inside if self._self_contained else [*inside, self.home / f".{self._base.name}{RECORD}"]

    @cached_property
    def patterns(self) -> list[Path]:
        """Of the files that hold the result."""
        patterns = []
        parts: list[tuple[str | None, str | None]] = [(None, None)]
        if self.kind.holds_one:
            parts.append((ANY, None))
        if self.kind.holds_one == "person":
            parts.append((ANY, ANY))
            patterns.append(self.take_table)
        for number, take in parts:
            part = self.part(number, take)
            if self.kind.folder:
                patterns += [part / name for name in (*self.kind.folder, f"{PICTURES}/frame_{ANY}.jpg")]
            else:
                patterns.append(part)
            if self.kind.write_people:
                patterns.append(self.people_folder(number) / f"frame_{ANY}.ply")
        return patterns

    def existing(self) -> list[Path]:
        """The files there now that match, whoever wrote them."""
        return [path for pattern in self.patterns for path in self._matches(pattern)]

    def marked_folders(self) -> list[Path]:
        """Those with an empty record, which stands for every file there that has one of our names."""
        markers = (path for number in (None, ANY) for path in self._matches(self.part(number) / RECORD))
        return [marker.parent for marker in markers if not marker.stat().st_size] if self.kind.folder else []

    def _matches(self, pattern: Path) -> list[Path]:
        if ANY not in str(pattern):
            return [pattern] if os.path.lexists(pattern) else []
        found = self.home.glob(glob.escape(str(pattern.relative_to(self.home))).replace(ANY, "[0-9]*"))
        return sorted(path for path in found if str(pattern) in generalised(str(path)))


def generalised(name: str) -> list[str]:
    """The name, and each pattern that it matches."""
    forms = [name]
    for number in reversed(list(NUMBER.finditer(name))[-MOST_NUMBERS:]):
        forms += [form[: number.start()] + ANY + form[number.end() :] for form in forms]
    return forms
