"""An input's pictures in any order, by the times that a result has for them."""

from collections.abc import Iterator
from contextlib import suppress

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Picture, Source

SEEK_BEYOND_SECONDS = 2.0
"""A picture that is nearer ahead than this is reached by decoding on."""
LEAD_SECONDS = 10.0
"""Some formats seek to a place from which the next whole picture is too late. They are then sent this far back."""


class Replay:
    """It keeps one picture, and is for one thread at a time."""

    def __init__(self, source: Source) -> None:
        self.source = Source(source.path, fps=source.fps if source.path.is_dir() else None)
        """All of it. Only a folder's times depend on the rate."""
        self._pictures: Iterator[Picture] = iter(())
        self._last: Picture | None = None

    def at(self, time: float) -> Rgb | None:
        """None if the input has no picture with that time, or can no longer be read."""
        near = self._last and 0 <= time - self._last[0] < SEEK_BEYOND_SECONDS
        if near and (rgb := self._advance(time)) is not None:
            return rgb
        for since in (time, time - LEAD_SECONDS, None):
            self._pictures = self.source.pictures(since)
            self._last = None
            if (rgb := self._advance(time)) is not None:
                return rgb
        return None

    def _advance(self, time: float) -> Rgb | None:
        with suppress(Unicon3rError, OSError, StopIteration):
            while self._last is None or self._last[0] < time:
                self._last = next(self._pictures)
            reached, read = self._last
            return read() if reached == time else None
        return None
