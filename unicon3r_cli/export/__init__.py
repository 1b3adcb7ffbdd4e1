"""One writer a format, found through one table."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from typing import Literal

from unicon3r_cli.errors import Unicon3rError, UsageError, enough_memory
from unicon3r_cli.export.cameras import write_colmap, write_nerfstudio, write_tum
from unicon3r_cli.export.contact_map import write_contact_map
from unicon3r_cli.export.events import write_events
from unicon3r_cli.export.glb import write_glb
from unicon3r_cli.export.motion import write_amass, write_bvh, write_trc
from unicon3r_cli.export.ply import people_folder, write_people, write_points
from unicon3r_cli.export.preview import write_preview
from unicon3r_cli.export.surface import tidy_surface, write_obj
from unicon3r_cli.files import atomic, atomic_files
from unicon3r_cli.media.photos import SUFFIXES
from unicon3r_cli.options import Export
from unicon3r_cli.result import Result, write_npz

log = getLogger(__name__)


@dataclass(frozen=True)
class Format:
    write: Callable[[Result, Path, Path | None, bool], None]
    """Of a result, to a path, given the input if it is at hand, and whether the scene is wanted as a surface."""
    makes: Literal["a file", "a file a person", "a file a shot", "a folder"] = "a file"
    needs_source: bool = False


def _plain(write: Callable[[Result, Path], None]) -> Callable[[Result, Path, Path | None, bool], None]:
    return lambda result, path, *_: write(result, path)


def _write_ply(result: Result, path: Path, _: Path | None, surface: bool) -> None:
    if surface:
        vertices, faces, colors = tidy_surface(result)
        write_points(vertices, colors, path, faces)
    else:
        write_points(result.scene_points, result.scene_colors, path)


_PICTURE = Format(lambda result, path, source, _: write_contact_map(result, path, source), needs_source=True)
FORMATS = {
    ".glb": Format(lambda result, path, _, surface: write_glb(result, path, surface)),
    ".npz": Format(_plain(write_npz)),
    ".ply": Format(_write_ply, "a file a shot"),
    ".obj": Format(_plain(write_obj), "a file a shot"),
    ".bvh": Format(_plain(write_bvh), "a file a person"),
    ".trc": Format(_plain(write_trc), "a file a person"),
    ".tum": Format(_plain(write_tum), "a file a shot"),
    ".csv": Format(_plain(write_events)),
    ".mp4": Format(lambda result, path, source, _: write_preview(result, path, source), needs_source=True),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), _PICTURE),
    "amass": Format(_plain(write_amass), "a file a person"),
    "colmap": Format(lambda result, path, source, _: write_colmap(result, path, source), "a folder"),
    "nerfstudio": Format(lambda result, path, source, _: write_nerfstudio(result, path, source), "a folder"),
}
MARKER = ".unicon3r"
"""An empty file in each folder that we made, where a later export may therefore replace files."""


def format_of(path: Path, how: Export) -> Format:
    """The format that was named is for the paths that suit it. Others go by their suffix."""
    suffix = path.suffix.lower()
    if how.format and (suffix == ".npz" if how.format == "amass" else suffix not in FORMATS):
        return FORMATS[how.format]
    if suffix not in FORMATS:
        suffixes = ", ".join(name for name in FORMATS if name[0] == ".")
        raise UsageError(f"cannot tell a format from {path}: end its name with one of {suffixes}, or give --format")
    return FORMATS[suffix]


def check(paths: Sequence[Path], source: Path | None, how: Export) -> None:
    """Refuse now what could not be written later. Leaves nothing behind."""
    formats = [format_of(path, how) for path in paths]
    if how.format and FORMATS[how.format] not in formats:
        raise UsageError(
            f"--format {how.format} needs an --out that is {'an .npz' if how.format == 'amass' else 'a folder'}"
        )
    for path, kind in zip(paths, formats):
        if kind.needs_source and source is None:
            raise UsageError(f"{path} is drawn over the input, so it needs that as a file: its `source`")
        try:
            _check_place(path, kind, source)
        except OSError as error:
            raise Unicon3rError(f"cannot write {path}: {error.strerror}") from error


def _check_place(path: Path, kind: Format, source: Path | None) -> None:
    refuse_input([path], source)
    if kind.makes == "a folder":
        if path.exists() and not (path / MARKER).exists() and (path.is_file() or any(path.iterdir())):
            raise Unicon3rError(f"cannot write {path}: it exists, and is not a folder that unicon3r made")
        if source is not None and source.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"cannot write {path}: the input is in it")
    elif path.is_dir():
        raise Unicon3rError(f"cannot write {path}: it is a folder")
    elif path.exists():
        path.open("ab").close()
    folder = people_folder(path) if path.suffix.lower() == ".ply" else path.resolve().parent
    with tempfile.TemporaryDirectory(dir=next(p for p in (folder, *folder.parents) if p.exists())):
        pass


def refuse_input(paths: Sequence[Path], source: Path | None) -> None:
    if source is None or not source.exists():
        return
    for path in paths:
        if path.exists() and path.samefile(source):
            raise UsageError(f"cannot write {path}: it is the input")
        if path.suffix.lower() in SUFFIXES and source.resolve() in (path.parent.resolve(), path.resolve().parent):
            raise UsageError(f"cannot write {path}: it would be one of the input's frames")


def is_written(path: Path) -> bool:
    """Under this name, or in parts."""
    part = re.compile(re.escape(path.stem) + r"_(person|shot)\d+" + re.escape(path.suffix))
    return path.exists() or any(part.fullmatch(other.name) for other in path.parent.glob("*"))


def default_paths(stem: str) -> list[Path]:
    """`<stem>.glb` and `<stem>.npz`. Nobody asked for these names, so they replace only our own earlier results."""
    paths = [Path(f"{stem}.glb"), Path(f"{stem}.npz")]
    for path, mark in zip(paths, (b'"generator":"unicon3r"', b"format_version.npy")):
        if path.is_file():
            with path.open("rb") as file:
                if mark not in file.read(200):
                    raise Unicon3rError(f"{path} exists and is not a unicon3r result: name the outputs with --out")
    return paths


def write(result: Result, path: Path, source: Path | None, how: Export) -> list[Path]:
    """Returns what was written. Where a file holds one of several people or shots, the number joins its name."""
    kind = format_of(path, how)
    parts = {path: result}
    if kind.makes in ("a file a shot", "a folder") and len(shots := result.shots()) > 1:
        parts = {path.with_stem(f"{path.stem}_shot{shot.shot[0]}"): shot for shot in shots}
        for target in parts:
            _check_place(target, kind, source)
    if kind.makes == "a file a person" and len(result.people) != 1:
        parts = {path.with_stem(f"{path.stem}_person{person}"): result.only([person]) for person in result.people}
        if not parts:
            log.warning("%s was not written: nobody was found", path)
    try:
        for target, part in parts.items():
            staged = atomic_files if kind.makes == "a folder" else atomic
            with enough_memory(f"writing {path}"), staged(target) as scratch:
                if kind.makes == "a folder":
                    (scratch / MARKER).touch()
                kind.write(part, scratch, source, how.surface)
                if kind is FORMATS[".ply"]:
                    write_people(part, people_folder(target))
    except OSError as error:
        raise Unicon3rError(f"cannot write {path}: {error.strerror or str(error).splitlines()[0]}") from error
    return list(parts)
