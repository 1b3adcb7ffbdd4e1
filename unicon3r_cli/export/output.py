"""One output and the whole set of its files: checked, replaced and cleared away together."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from logging import getLogger
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unicon3r_cli.core.errors import Unicon3rError, enough_memory
from unicon3r_cli.core.files import Replacement, check_writable, replacing
from unicon3r_cli.core.options import Export, Up
from unicon3r_cli.export.cameras import PICTURES
from unicon3r_cli.export.formats import FORMATS, Format, format_of
from unicon3r_cli.export.inputs import Inputs
from unicon3r_cli.export.names import ANY, RECORD, Names
from unicon3r_cli.export.placement import at_origin, turned
from unicon3r_cli.export.record import Record, digest
from unicon3r_cli.export.takes import TakeTable, takes
from unicon3r_cli.result import Result

log = getLogger(__name__)
NOTE_START = b"The result ends at "


class Part(NamedTuple):
    number: int | None
    """Of its person or shot, unless it is the only part."""
    take: int | None
    """If the person has several."""
    result: Result


@dataclass(frozen=True)
class Output:
    """The file that the user named is theirs to have replaced. Any other must be as an earlier run left it."""

    path: Path
    how: Export
    is_spare: bool = False
    """It takes an incomplete result in place of a whole output, under a name that nobody asked for."""

    @cached_property
    def format(self) -> str:
        return format_of(self.path, self.how)

    @property
    def kind(self) -> Format:
        return FORMATS[self.format]

    @property
    def up(self) -> Up:
        return (self.how.up if self.kind.obeys_up else None) or self.kind.up or "y"

    @cached_property
    def names(self) -> Names:
        return Names(self.path, self.kind)

    @cached_property
    def spare(self) -> "Output":
        return Output(self.names.variant("incomplete"), self.how, is_spare=True)

    def is_done(self) -> bool:
        """Whether every file of a complete result is there."""
        with suppress(OSError):  # `check_place` says what is wrong
            if self._has_note():
                return False
            record = Record.read(self.names.records)
            if record.format == self.format and self.kind.holds_one:
                return record.whole and all(path.exists() for path in record.files)
            return not self.kind.folder and self.path.is_file()
        return False

    def check_place(self) -> None:
        """Refuse a place that cannot be written. Leaves nothing behind."""
        with self._errors():
            if self.kind.folder:
                if not self._may_fill_folder():
                    raise Unicon3rError(f"cannot write {self.path}: it exists, and is not a folder that unicon3r made")
            elif self.path.is_dir():
                raise Unicon3rError(f"cannot write {self.path}: it is a folder")
            elif self.path.exists():
                self.path.open("ab").close()
            for pattern in self.names.patterns:
                check_writable(Path(str(pattern).replace(ANY, "0")))

    def check_free(self) -> None:
        """Refuse before the work whatever could be in the way of its result, whoever and whichever shots it has."""
        with self._errors():
            ours = self._ours()
            for path in self._existing():
                self._refuse_unless_free(path, ours)
            if not self.is_spare and self._holds_whole():
                self.spare.check_free()

    def write(self, result: Result, source: Path | None, inputs: Inputs) -> list[Path]:
        """Returns the file or folder of each part."""
        with self._errors(), enough_memory(f"writing {self.path}"):
            if not result.complete and not self.is_spare and self._holds_whole():
                log.warning("%s is kept, since an incomplete result never replaces a complete one", self.path)
                return self.spare.write(result, source, inputs)
            written = []
            table = TakeTable()
            with replacing() as change:
                staged: dict[Path, Path] = {}
                for part in self._parts(at_origin(result) if self.how.origin and self.kind.obeys_origin else result):
                    staged |= self._stage(part, source, change)
                    written.append(self.names.part(part.number, part.take))
                    if self.kind.holds_one == "person":
                        table.add(os.path.relpath(written[-1], self.names.home), part.result)
                if table.is_needed:
                    staged[self.names.take_table] = self._staged_text(table.text(), change)
                removed = self._replace(staged, result, source, inputs, change)
            _remove_empty_folders(removed, self.names.home)
        if not written:
            log.warning("%s was not written: nobody was found", self.path)
        if table.is_needed:
            log.info("%s says when each take starts, and which gaps were filled", self.names.take_table)
        return written

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unicon3rError(f"cannot write {self.path}: {error.strerror or str(error).splitlines()[0]}") from error

    def _may_fill_folder(self) -> bool:
        if not self.path.is_dir():
            return not self.path.exists()
        # Systems leave such entries on an empty disk.
        shown = [path for path in self.path.iterdir() if path.name[0] != "." and path.name != "lost+found"]
        return not shown or any(record.exists() for record in self.names.records)

    def _existing(self) -> list[Path]:
        note = [self.names.note] if os.path.lexists(self.names.note) else []
        return self.names.existing() + note

    def _holds_whole(self) -> bool:
        return bool(self.names.existing()) and not self._has_note()

    def _has_note(self) -> bool:
        if not self.names.note.is_file():
            return False
        with self.names.note.open("rb") as file:
            return file.read(len(NOTE_START)) == NOTE_START

    def _ours(self) -> set[Path]:
        """The files that an earlier run wrote for this output, and that have not changed since."""
        if self.is_spare and not self._has_note():  # a whole output that somebody gave this name
            return set()
        record = Record.read(self.names.records)
        marked = set(self.names.marked_folders())
        ours = {path for path in self.names.existing() if marked & {*path.parents} or record.vouches_for(path)}
        ours = {path for path in ours if path.stat().st_mode & stat.S_IWUSR}  # making one read-only is a change too
        return ours | {self.names.note} if self._has_note() else ours

    def _refuse_unless_free(self, path: Path, ours: set[Path]) -> None:
        if path not in ours and (self.is_spare or path != self.path):
            raise Unicon3rError(
                f"cannot write {self.path}: {path} is in the way, and is not as unicon3r wrote it for this output; "
                "move it, or give another name"
            )

    def _parts(self, result: Result) -> Iterator[Part]:
        if self.kind.holds_one == "shot" and len(shots := result.shots()) > 1:
            yield from (Part(int(shot.shot[0]), None, shot) for shot in shots)
        elif self.kind.holds_one == "person":
            people = result.people
            for person in people:
                own = takes(result, person)
                if len(own) > 1:
                    yield from (Part(person, number, take) for number, take in enumerate(own))
                else:
                    yield Part(person if len(people) > 1 else None, None, own[0])
        else:
            yield Part(None, None, result)

    def _stage(self, part: Part, source: Path | None, change: Replacement) -> dict[Path, Path]:
        """Write one part to scratch. Returns each file's scratch path by its final one."""
        target = self.names.part(part.number, part.take)
        scratch = change.scratch(target.resolve())
        if self.kind.folder:
            scratch.mkdir()
        else:
            scratch = scratch.with_suffix(target.suffix)
        self.kind.write(part.result, scratch, source, replace(self.how, up=self.up))
        staged = _files_under(scratch, target) if self.kind.folder else {target: scratch}
        if self.kind.write_people:
            folder = self.names.people_folder(part.number)
            scratch = change.scratch(folder)
            scratch.mkdir()
            self.kind.write_people(turned(part.result, self.up), scratch)
            staged |= _files_under(scratch, folder)
        return staged

    def _replace(
        self, staged: dict[Path, Path], result: Result, source: Path | None, inputs: Inputs, change: Replacement
    ) -> list[Path]:
        """Have the staged files take the place of the last run's. Returns those that are to be removed."""
        old = Record.read(self.names.records)
        ours = self._ours()
        if not result.complete:  # the note goes first, so that it is there even if the run is killed midway
            text = NOTE_START + f"{result.time[-1]:.2f} s, before its input does.\n".encode()
            staged = {self.names.note: self._staged_text(text, change)} | staged
        for target, scratch in staged.items():
            inputs.refuse(target)
            if os.path.lexists(target) and target not in ours and not _same_contents(target, scratch):
                self._refuse_unless_free(target, ours)

        stale = ours - staged.keys()
        footage = _footage(result)
        if self.kind.folder and source is None and old.footage in (None, footage):
            stale = {path for path in stale if path.parent.name != PICTURES}  # they are still right
        removed = [path for path in sorted(stale) if not inputs.clash(path)]
        removed.sort(key=lambda path: path == self.names.note)  # last, for the same reason
        if result.complete and (spare := self.spare._ours()):
            removed += [path for path in (*sorted(spare), *self.spare.names.records) if not inputs.clash(path)]

        if not self.kind.holds_one and not self.is_spare:  # one file under the user's own name needs no record
            _put_and_remove(staged, removed, change)
            return removed
        # The same folder may hold another format's files too.
        others = {path: old.files[path] for path in old.files.keys() - self.names.existing() if path.exists()}
        before = others | {path: old.files.get(path) or [digest(path)] for path in ours - {self.names.note}}
        after = {path: before[path] for path in before.keys() - removed}
        after |= {target: [digest(scratch)] for target, scratch in staged.items() if target != self.names.note}
        # A run that is killed midway leaves a record that knows both sets, and says that neither is whole.
        both = {path: before.get(path, []) + after.get(path, []) for path in before | after}
        self._put_record(Record(both, self.format), change)
        _put_and_remove(staged, removed, change)
        self._put_record(Record(after, self.format, result.complete, footage), change)
        return removed + self.names.records

    def _put_record(self, record: Record, change: Replacement) -> None:
        places = self.names.records
        place = next(place for place in places if all(path.is_relative_to(place.parent) for path in record.files))
        others = {*places, *(folder / RECORD for folder in self.names.marked_folders())} - {place}
        _put_and_remove({place: self._staged_text(record.text(place).encode(), change)}, sorted(others), change)

    def _staged_text(self, text: bytes, change: Replacement) -> Path:
        scratch = change.scratch(self.names.home)
        scratch.write_bytes(text)
        return scratch


def _put_and_remove(staged: dict[Path, Path], removed: list[Path], change: Replacement) -> None:
    for target, scratch in staged.items():
        change.put(scratch, target)
    for path in removed:
        change.remove(path)


def _same_contents(path: Path, scratch: Path) -> bool:
    return path.is_file() and path.stat().st_size == scratch.stat().st_size and digest(path) == digest(scratch)


def _footage(result: Result) -> str:
    numbers = np.r_[result.time, result.shot, result.image_size].astype("<f8")
    return hashlib.sha256(ascii(result.meta.get("source")).encode() + numbers.tobytes()).hexdigest()


def _files_under(scratch: Path, target: Path) -> dict[Path, Path]:
    return {target / path.relative_to(scratch): path for path in sorted(scratch.rglob("*")) if path.is_file()}


def _remove_empty_folders(removed: list[Path], home: Path) -> None:
    folders = {home / folder for path in removed for folder in path.relative_to(home).parents} - {home}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()
