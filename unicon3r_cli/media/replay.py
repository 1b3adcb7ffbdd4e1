"""An input's pictures in any order, by the times that a result has for them."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Picture, Source

SEEK_BEYOND_SECONDS = 2.0
"""A picture that is nearer ahead than this is reached by decoding on."""
RECENT = 16
"""Pictures that are kept, since a step back would otherwise decode from the last keyframe."""
LEAD_SECONDS = 10.0
"""Some formats seek to a place from which the next whole picture is too late. They are then sent this far back."""


class Replay:
    """For one thread at a time."""

    def __init__(self, source: Source) -> None:
        self.source = Source(source.path, fps=source.fps if source.path.is_dir() else None)
        """All of it. Only a folder's times depend on the rate."""
        self._pictures: Iterator[Picture] = iter(())
        self._recent = deque[Picture](maxlen=RECENT)

    def at(self, time: float) -> Rgb | None:
        """None if the input has no picture with that time, or can no longer be read."""
        near = self._recent and self._recent[0][0] <= time < self._recent[-1][0] + SEEK_BEYOND_SECONDS
        if near and (rgb := self._advance(time)) is not None:
            return rgb
        for since in (time, time - LEAD_SECONDS, None):
            self._pictures = self.source.pictures(since)
            self._recent.clear()
            if (rgb := self._advance(time)) is not None:
                return rgb
        return None

    def _advance(self, time: float) -> Rgb | None:
        with suppress(Unicon3rError, OSError, StopIteration):
            while not self._recent or self._recent[-1][0] < time:
                self._recent.append(next(self._pictures))
            return next(read for own, read in self._recent if own == time)()
        return None
