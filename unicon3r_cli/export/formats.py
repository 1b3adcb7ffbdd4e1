"""One writer a format, found through one table."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.core.options import Export
from unicon3r_cli.export.cameras import COLMAP_FILES, NERFSTUDIO_FILES, write_colmap, write_nerfstudio, write_tum
from unicon3r_cli.export.contact_map import write_contact_map
from unicon3r_cli.export.events import write_events
from unicon3r_cli.export.glb import write_glb
from unicon3r_cli.export.motion import write_amass, write_bvh, write_trc
from unicon3r_cli.export.ply import write_people, write_points
from unicon3r_cli.export.preview import write_preview
from unicon3r_cli.export.surface import tidy_surface, write_obj
from unicon3r_cli.result import Result, write_npz

Writer = Callable[[Result, Path, Path | None, bool], None]
"""Of a result, to a path, given the input if it is at hand, and whether the scene is wanted as a surface."""


@dataclass(frozen=True)
class Format:
    write: Writer
    holds_one: Literal["person", "shot"] | None = None
    """A result with several is written in parts."""
    folder: tuple[str, ...] = ()
    """If it makes a folder, the files in that, apart from the pictures."""
    write_people: Callable[[Result, Path], None] | None = None
    """Fills a folder beside the file."""
    needs_source: bool = False


def _plain(write: Callable[[Result, Path], None]) -> Writer:
    return lambda result, path, *_: write(result, path)


def _with_source(write: Callable[[Result, Path, Path | None], None]) -> Writer:
    return lambda result, path, source, _: write(result, path, source)


def _write_ply(result: Result, path: Path, _: Path | None, surface: bool) -> None:
    if surface:
        vertices, faces, colors = tidy_surface(result)
        write_points(vertices, colors, path, faces)
    else:
        write_points(result.scene_points, result.scene_colors, path)


FORMATS = {
    ".glb": Format(lambda result, path, _, surface: write_glb(result, path, surface)),
    ".npz": Format(_plain(write_npz)),
    ".ply": Format(_write_ply, "shot", write_people=write_people),
    ".obj": Format(_plain(write_obj), "shot"),
    ".bvh": Format(_plain(write_bvh), "person"),
    ".trc": Format(_plain(write_trc), "person"),
    ".tum": Format(_plain(write_tum), "shot"),
    ".csv": Format(_plain(write_events)),
    ".mp4": Format(_with_source(write_preview), needs_source=True),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), Format(_with_source(write_contact_map), needs_source=True)),
    "amass": Format(_plain(write_amass), "person"),
    "colmap": Format(_with_source(write_colmap), "shot", COLMAP_FILES),
    "nerfstudio": Format(_with_source(write_nerfstudio), "shot", NERFSTUDIO_FILES),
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
