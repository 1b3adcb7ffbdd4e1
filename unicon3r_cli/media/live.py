"""A webcam's or a stream's frames, as many of them as the work can keep up with."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from threading import Condition, Thread

import av

from unicon3r_cli.core.inputs import Input, Live
from unicon3r_cli.core.options import Options
from unicon3r_cli.core.prefetch import PATIENCE_SECONDS, while_waiting
from unicon3r_cli.media.display import Screen, deinterlaced
from unicon3r_cli.media.frames import Frame, Source, checked, chosen
from unicon3r_cli.media.video import open_video

IN_HAND = 6
"""About how many frames the pipeline's stages hold between them. With fewer, they would wait for each other."""
UNTIMED = ("mpjpeg", "mjpeg", "h264", "hevc")
"""Formats that carry no times, for which FFmpeg would make up 25 frames a second."""
CLOSING_SECONDS = 1
"""How long the reader is given to hang up. One whose stream has stalled is left to time out."""
Picture = tuple[Screen, av.VideoFrame]


class LiveSource:
    """Like `Source`. A thread decodes every frame and keeps the newest, and times count from the first."""

    def __init__(self, live: Live, start: float = 0.0, end: float | None = None, fps: float | None = None) -> None:
        self.live = live
        self.start = start
        self.end = end
        self.fps = fps
        self.dropped = 0
        """Frames that were asked for, but came while the work was behind."""
        self._changed = Condition()
        self._newest: tuple[float, Picture] | None = None
        self._in_hand = deque[tuple[float, float]]()
        """The time of each frame that is not yet done, and the clock's when it was handed over."""
        self._handed = -math.inf
        self._recorded = False
        self._closed = False
        self._error: Exception | None = None

    def check(self) -> None:
        """Nothing is known beforehand: many senders take only one connection."""

    def frames(self) -> Generator[Frame, None, None]:
        with closing(self._frames()) as frames:
            yield from checked(self.live, frames, self.start, self.end)

    def done(self, frame_time: float) -> None:
        """The work has come this far."""
        with self._changed:
            while self._in_hand and self._in_hand[0][0] <= frame_time:
                self._in_hand.popleft()
            self._changed.notify_all()

    def _frames(self) -> Generator[Frame, None, None]:
        reader = Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while taken := self._take():
                frame_time, (screen, frame) = taken
                yield Frame(frame_time, screen.show(frame))
        finally:
            self._close()
            reader.join(CLOSING_SECONDS)
        if self._error:
            raise self._error

    def _take(self) -> tuple[float, Picture] | None:
        while True:
            while_waiting.get()()
            with self._changed:
                early = self._seconds_early()
                if self._closed or (self._newest and early <= 0):
                    taken = self._newest
                    self._newest = None
                    self._handed = time.monotonic()
                    if taken:
                        self._in_hand.append((taken[0], self._handed))
                    self._changed.notify_all()
                    return taken
                self._changed.wait(min(early, PATIENCE_SECONDS) if self._newest else PATIENCE_SECONDS)

    def _seconds_early(self) -> float:
        """Frames are spaced in proportion to how far behind the work is.

        Taking every frame would fill the pipeline's queues with seconds of delay. A fixed limit on the frames in hand
        would leave a hole at each keyframe, and lose the people in it.
        """
        if self._recorded or not self._in_hand:
            return 0
        now = time.monotonic()
        behind = now - self._in_hand[0][1]
        return self._handed + behind / IN_HAND - now

    def _read(self) -> None:
        try:
            with closing(self._pictures()) as pictures:
                for picture in pictures:
                    with self._changed:
                        self._changed.wait_for(lambda: self._closed or not (self._recorded and self._newest))
                        if self._closed:
                            return
                        self.dropped += self._newest is not None
                        self._newest = picture
                        self._changed.notify_all()
        except Exception as error:
            self._error = error
        finally:
            self._close()

    def _close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _pictures(self) -> Generator[tuple[float, Picture], None, None]:
        with open_video(self.live) as video:
            untimed = video.kind in UNTIMED
            # A file on a web server comes as fast as it is read, and can wait.
            self._recorded = (video.container.size or 0) > 0 and video.kind != "mpjpeg"
            by_clock = untimed and not self._recorded
            screen = Screen(self.live, video.pixel_aspect)

            def timed() -> Iterator[tuple[float | None, Picture]]:
                origin = None
                for frame in deinterlaced(video.decode(), video.stream):
                    if self._closed:  # the frames before the start are never offered
                        return
                    given = time.monotonic() if by_clock else frame.time
                    origin = given if origin is None else origin
                    yield None if given is None or origin is None else given - origin, (screen, frame)

            yield from chosen(timed(), video.period, self.start, self.end, self.fps)


def source_of(given: Input, options: Options) -> Source | LiveSource:
    span = options.start, options.end, options.fps
    return Source(given, *span) if isinstance(given, Path) else LiveSource(given, *span)
