"""People, camera, scene and contact from one ordinary video, in one metric world.

Modules load on first use, so that the command starts at once.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.inputs import named_input
from unicon3r_cli.core.options import BoneNaming, Export, NamedFormat, Options, Setup, Up

if TYPE_CHECKING:
    from unicon3r_cli.pipeline import Pipeline, Progress
    from unicon3r_cli.result import Result

__all__ = ["Unicon3rError", "contact", "load", "reconstruct", "save", "stream"]


def reconstruct(
    path: str | int | PathLike[str],
    *,
    focal: float | str | None = None,
    height: float | Mapping[int | None, float] | None = None,
    start: float = 0.0,
    end: float | None = None,
    fps: float | None = None,
    vertices: bool = False,
    refine: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **setup: Unpack[Setup],
) -> Result:
    """Reconstruct a video, photo, folder of frames, webcam or stream. The options are `unicon3r reconstruct`'s.

    `focal` is in pixels, or a 35 mm equivalent such as "85mm". `height` is the most prominent person's stature in
    metres, or statures by person id.
    """
    options = Options(focal, _heights(height), start, end, fps, vertices, refine)
    return _pipeline(setup).run(named_input(path), options, progress)


def stream(
    path: str | int | PathLike[str],
    *,
    focal: float | str | None = None,
    height: float | Mapping[int | None, float] | None = None,
    start: float = 0.0,
    end: float | None = None,
    fps: float | None = None,
    **setup: Unpack[Setup],
) -> Generator[Result, None, None]:
    """A result for each frame, half a second behind the input: in the world as then known, and with no scene."""
    return _pipeline(setup).stream(named_input(path), Options(focal, _heights(height), start, end, fps))


def contact(
    path: str | PathLike[str],
    *,
    focal: float | str | None = None,
    **setup: Unpack[Setup],
) -> Result:
    """Reconstruct one photo. The result has a row for each person, with `contact` and `part_contact`."""
    from unicon3r_cli.media.frames import check_photo

    check_photo(Path(path))
    return reconstruct(Path(path), focal=focal, **setup)


def _heights(height: float | Mapping[int | None, float] | None) -> dict[int | None, float]:
    return {} if height is None else dict(height) if isinstance(height, Mapping) else {None: height}


def _pipeline(setup: Setup) -> Pipeline:
    from unicon3r_cli.pipeline import Pipeline

    # A user's own files may change between calls, and Human3R is too large to keep unasked.
    return Pipeline(**setup) if setup.keys() - {"device"} else _default_pipeline(setup.get("device", "auto"))


@lru_cache(1)
def _default_pipeline(device: str) -> Pipeline:
    from unicon3r_cli.pipeline import Pipeline

    return Pipeline(device)


def save(
    result: Result,
    path: str | PathLike[str],
    *,
    source: str | PathLike[str] | None = None,
    format: NamedFormat | None = None,
    surface: bool = False,
    up: Up | None = None,
    origin: bool = False,
    names: BoneNaming = "smplx",
    character: str | PathLike[str] | None = None,
    keep_pops: bool = False,
    robot: str | PathLike[str] | None = None,
) -> list[Path]:
    """Write a result in the format that the suffix or `format` names, and return the paths written.

    A preview, a picture and a camera folder's images need the input, as `source`.
    """
    from unicon3r_cli import export
    from unicon3r_cli.export.inputs import Inputs

    source = None if source is None else Path(source)
    how = Export(format, surface, up, origin, names, character, keep_pops, robot)
    inputs = Inputs([source, Path(character) if character else None])
    (output,) = export.outputs([Path(path)], source, how, inputs)
    output.check_place()
    return output.write(result, source, inputs)


def load(path: str | PathLike[str], *, body: str | PathLike[str] | None = None) -> Result:
    """Read a result file (.npz). With `body`, an SMPL-X file, its people are put in that; a result that was made with
    one needs it again to give meshes."""
    from unicon3r_cli import result

    stored = result.load(path)
    if body is None:
        return stored
    from unicon3r_cli.body.licensed import read_body
    from unicon3r_cli.world.dress import wearing

    return wearing(stored, read_body(Path(body)))
