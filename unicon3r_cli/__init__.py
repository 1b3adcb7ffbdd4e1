"""People, camera, scene and contact from one ordinary video, in one metric world.

Modules load on first use, so that the command starts at once.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.options import Options

if TYPE_CHECKING:
    from unicon3r_cli.pipeline import Progress
    from unicon3r_cli.result import Result

__all__ = ["Unicon3rError", "load", "reconstruct", "save"]


def reconstruct(
    path: str | PathLike[str],
    *,
    focal: float | None = None,
    height: float | Mapping[int | None, float] | None = None,
    start: float = 0.0,
    end: float | None = None,
    fps: float | None = None,
    vertices: bool = False,
    device: str = "auto",
    weights_dir: str | PathLike[str] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Reconstruct a video, a photo or a folder of frames. The options are those of `unicon3r reconstruct`.

    `height` is the most prominent person's stature in metres, or statures by person id.
    """
    heights: dict[int | None, float] = {}
    if height is not None:
        heights.update(height if isinstance(height, Mapping) else {None: height})
    options = Options(focal, heights, start, end, fps, vertices)
    from unicon3r_cli import pipeline

    return pipeline.run(Path(path), options, device, None if weights_dir is None else Path(weights_dir), progress)


def save(result: Result, path: str | PathLike[str], *, source: str | PathLike[str] | None = None) -> None:
    """Write a result in the format that the suffix names. A preview (.mp4) also needs the input, as `source`."""
    from unicon3r_cli import export

    export.write(result, Path(path), None if source is None else Path(source))


def load(path: str | PathLike[str]) -> Result:
    """Read a result file (.npz)."""
    from unicon3r_cli import result

    return result.load(path)
