"""Where the pictures beside the 3D view come from."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from unicon3r_cli.backends.downloads import SAMPLE_CLIP
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Frame, Source
from unicon3r_cli.media.replay import Replay
from unicon3r_cli.result import Result

KEPT_BYTES = 2**28
"""Some 5,000 pictures."""
KEPT_QUALITY = 85


class Footage(Protocol):
    def at(self, time: float) -> Rgb | None: ...


class KeptPictures:
    """The latest pictures of an input that cannot be read again, as small JPEGs."""

    def __init__(self) -> None:
        self._jpegs: dict[float, bytes] = {}
        self._size = 0

    def add(self, frame: Frame) -> None:
        bgr = cv2.cvtColor(frame.small, cv2.COLOR_RGB2BGR)
        self._jpegs[frame.time] = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, KEPT_QUALITY])[1].tobytes()
        self._size += len(self._jpegs[frame.time])
        while self._size > KEPT_BYTES:
            self._size -= len(self._jpegs.pop(next(iter(self._jpegs))))

    def at(self, time: float) -> Rgb | None:
        jpeg = self._jpegs.get(time)
        return None if jpeg is None else cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)


def matching_source(result: Result, path: Path) -> Source | None:
    """If it has pictures of the result's size at the result's first and last times."""
    source = Source(path, fps=result.meta["options"]["fps"])
    replay = Replay(source)
    pictures = (replay.at(time) for time in result.time[[0, -1]])
    first = next(pictures)
    fits = first is not None and first.shape[1::-1] == tuple(result.image_size) and next(pictures) is not None
    return source if fits else None


def find_source(result: Result, folders: Iterable[Path]) -> Source | None:
    """The name is the file's word, so it leads only to a file or folder directly in one of these."""
    name = result.meta.get("source")
    if not isinstance(name, str) or name in ("", "-", "..") or Path(name).name != name:
        return None
    paths = [folder / name for folder in folders]
    if name == SAMPLE_CLIP.name:
        paths.append(SAMPLE_CLIP.path)
    # No name makes these raise.
    present = (path for path in paths if os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113
    return next(filter(None, (matching_source(result, path) for path in present)), None)
