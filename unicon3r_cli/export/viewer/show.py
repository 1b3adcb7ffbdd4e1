"""What every tab is shown: a stored result, or one that grows as its input is reconstructed."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from unicon3r_cli.core.geometry import Array
from unicon3r_cli.export.viewer.footage import Footage, KeptPictures
from unicon3r_cli.export.viewer.story import Story
from unicon3r_cli.media.frames import Frame, Source
from unicon3r_cli.media.replay import Replay
from unicon3r_cli.result import FRAME_FIELDS, ROW_FIELDS, SCENE_FIELDS, Result

SCENE_SECONDS = 2.0
"""The least time between looks at the scene so far."""
SCENE_SHARE = 0.05
"""Of the time, the most that those looks may take."""


class Show:
    """Tabs read `story` from other threads. It is replaced, and never changed."""

    def __init__(self, result: Result | None, source: Source | None) -> None:
        self.story = None if result is None else Story(result)
        self.source = source
        self.growing = False
        self.live = False

    def footage(self) -> Footage | None:
        """For one tab."""
        return Replay(self.source) if self.source else None


class GrowingShow(Show):
    """The pipeline's `Watcher`. Without a source that can be read again, it keeps the pictures itself."""

    def __init__(self, source: Source | None, live: bool) -> None:
        super().__init__(None, source)
        self.growing = True
        self.live = live
        self._kept = KeptPictures()
        self._columns = {name: _Column() for name in (*FRAME_FIELDS, *ROW_FIELDS) if name != "vertices"}
        self._scene: dict[str, Any] = {}
        self._scene_due = 0.0

    def footage(self) -> Footage:
        return super().footage() or self._kept

    def saw(self, frame: Frame) -> None:
        if not self.source:
            self._kept.add(frame)

    def solved(self, latest: Result, with_scene: Callable[[], Result]) -> None:
        began = time.monotonic()
        if began >= self._scene_due:
            whole = with_scene()
            self._scene = {name: getattr(whole, name) for name in SCENE_FIELDS}
            self._scene_due = began + max(SCENE_SECONDS, (time.monotonic() - began) / SCENE_SHARE)
        latest = replace(latest, frame=latest.frame + self._columns["time"].count)
        arrays: dict[str, Any] = {
            name: column.extended(getattr(latest, name)) for name, column in self._columns.items()
        }
        self.story = Story(replace(latest, **arrays, **self._scene), self.story)

    def finished(self, result: Result) -> None:
        self.story = Story(result)
        self.growing = False
        self._columns.clear()
        self._scene.clear()


class _Column:
    """An array that doubles when it is full, so that a frame costs the same however long the clip is."""

    def __init__(self) -> None:
        self.count = 0
        self._room: Array | None = None

    def extended(self, more: Array) -> Array:
        """A view that later calls leave as it is."""
        end = self.count + len(more)
        room = more[:0] if self._room is None else self._room
        if end > len(room):
            room = np.concatenate([room, np.empty((end, *more.shape[1:]), more.dtype)])
        room[self.count : end] = more
        self._room = room
        self.count = end
        return room[:end]
