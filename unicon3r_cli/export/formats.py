"""One writer a format, found through one table."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.core.options import Export, Up
from unicon3r_cli.export.cameras import COLMAP_FILES, NERFSTUDIO_FILES, write_colmap, write_nerfstudio, write_tum
from unicon3r_cli.export.contact_map import write_contact_map
from unicon3r_cli.export.events import write_events
from unicon3r_cli.export.glb import write_glb
from unicon3r_cli.export.motion import write_amass, write_bvh, write_trc
from unicon3r_cli.export.placement import turn_for, turned
from unicon3r_cli.export.ply import write_people, write_points
from unicon3r_cli.export.preview import write_preview
from unicon3r_cli.export.surface import tidy_surface, write_obj
from unicon3r_cli.result import Result, write_npz

Writer = Callable[[Result, Path, Path | None, Export], None]
"""Of a result with Y up, to a path, given the input if it is at hand, and the options."""


@dataclass(frozen=True)
class Format:
    write: Writer
    holds_one: Literal["person", "shot"] | None = None
    """A result with several is written in parts. A person's part is one take."""
    folder: tuple[str, ...] = ()
    """If it makes a folder, the files in that, apart from the pictures."""
    write_people: Callable[[Result, Path], None] | None = None
    """Fills a folder beside the file."""
    needs_source: bool = False
    up: Up | None = None
    """What its readers expect, if anything."""
    obeys_up: bool = True
    obeys_origin: bool = True


def _plain(write: Callable[[Result, Path], None]) -> Writer:
    return lambda result, path, *_: write(result, path)


def _with_source(write: Callable[[Result, Path, Path | None], None]) -> Writer:
    return lambda result, path, source, _: write(result, path, source)


def _with_options(write: Callable[[Result, Path, Export], None]) -> Writer:
    return lambda result, path, _, how: write(result, path, how)


def _turned(write: Writer) -> Writer:
    """For a writer that does not mind which way is up."""
    return lambda result, path, source, how: write(turned(result, how.up), path, source, how)


def _as_it_is(write: Writer, needs_source: bool = False) -> Format:
    return Format(write, needs_source=needs_source, up="y", obeys_up=False, obeys_origin=False)


def _write_ply(result: Result, path: Path, how: Export) -> None:
    points, faces, colors = tidy_surface(result) if how.surface else (result.scene_points, None, result.scene_colors)
    write_points(points @ turn_for(how.up).T, colors, path, faces)


FORMATS = {
    ".glb": Format(_with_options(write_glb), up="y", obeys_up=False),
    ".npz": _as_it_is(_plain(write_npz)),
    ".ply": Format(_with_options(_write_ply), "shot", write_people=write_people),
    ".obj": Format(_with_options(write_obj), "shot"),
    ".bvh": Format(_with_options(write_bvh), "person", up="y"),
    ".trc": Format(_turned(_plain(write_trc)), "person", up="y"),
    ".tum": Format(_turned(_plain(write_tum)), "shot"),
    ".csv": Format(_turned(_plain(write_events))),
    ".mp4": _as_it_is(_with_source(write_preview), needs_source=True),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), _as_it_is(_with_source(write_contact_map), needs_source=True)),
    "amass": Format(_with_options(write_amass), "person", up="z"),
    "colmap": Format(_turned(_with_source(write_colmap)), "shot", COLMAP_FILES),
    "nerfstudio": Format(_turned(_with_source(write_nerfstudio)), "shot", NERFSTUDIO_FILES, up="z"),
}


def format_of(path: Path, how: Export) -> str:
    """Its key in the table. The format that was named is for the paths that suit it. Others go by their suffix."""
    suffix = path.suffix.lower()
    if how.format and (suffix == ".npz" if how.format == "amass" else suffix not in FORMATS):
        return how.format
    if suffix not in FORMATS:
        suffixes = ", ".join(name for name in FORMATS if name[0] == ".")
        raise UsageError(f"cannot tell a format from {path}: end its name with one of {suffixes}, or give --format")
    return suffix
