"""A webcam's or a stream's frames, as many of them as the work can keep up with."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Thread

import av
import numpy as np

from unicon3r_cli.core.inputs import Input, Live
from unicon3r_cli.core.options import Options
from unicon3r_cli.core.prefetch import detached
from unicon3r_cli.media.display import Screen, deinterlaced
from unicon3r_cli.media.frames import Frame, Source, checked, chosen
from unicon3r_cli.media.video import Video, open_video

BEHIND_SECONDS = (1.0, 3.0)
IN_HAND = (6, 2)
"""About how many frames the pipeline's stages hold between them, when the work is that far behind."""
MIN_SPACING_SECONDS = 0.004
"""Frames that are timed closer than this have arrived in a bunch, and would make motion seem violent."""
MAX_WAITING_PACKETS = 45
"""With more, even decoding is behind, and it starts again at the next picture that needs no earlier one."""
UNTIMED = ("mpjpeg", "mjpeg")
"""Formats whose frames are timed as they arrive. FFmpeg would make up 25 a second."""
NANOSECOND = Fraction(1, 10**9)


class LiveSource:
    """Like `Source`, with times that count from the first frame. The work must say what it has `done`."""

    def __init__(self, live: Live, start: float = 0.0, end: float | None = None, fps: float | None = None) -> None:
        self.live = live
        self.start = start
        self.end = end
        self.fps = fps
        self._undecoded = 0
        self._unused = 0
        self._done = -np.inf
        self._handed = -np.inf
        self._in_hand = deque[float]()
        """The times of the frames that are handed over and not yet done."""

    @property
    def dropped(self) -> int:
        return self._undecoded + self._unused

    def check(self) -> None:
        """Nothing is known beforehand: many senders take only one connection."""

    def frames(self) -> Generator[Frame, None, None]:
        return checked(self.live, detached(self._frames()), self.start, self.end)

    def done(self, frame_time: float) -> None:
        self._done = frame_time

    def _frames(self) -> Iterator[Frame]:
        with open_video(self.live) as video, closing(self._recent_packets(video)) as packets:
            # A file on a web server comes as fast as it is read, and can wait. Some cameras make a length up.
            recorded = (video.container.size or 0) > 0 and video.kind != "mpjpeg"
            decoded = deinterlaced(video.decode(None if recorded else packets), video.stream)
            screen = Screen(self.live, video.pixel_aspect)
            for frame_time, frame in chosen(_from_first(decoded), video.period, self.start, self.end, self.fps):
                if recorded or self._has_room(frame_time):
                    self._handed = frame_time
                    self._in_hand.append(frame_time)
                    yield Frame(frame_time, screen.show(frame))
                else:
                    self._unused += 1

    def _has_room(self, frame_time: float) -> bool:
        """Frames are spaced by how far behind the work is.

        Taking every frame would fill the pipeline's queues with seconds of delay. A fixed limit on the frames in hand
        would leave a hole at each keyframe, and lose the people in it.
        """
        while self._in_hand and self._in_hand[0] <= self._done:
            self._in_hand.popleft()
        behind = frame_time - self._in_hand[0] if self._in_hand else 0
        spacing = behind / float(np.interp(behind, BEHIND_SECONDS, IN_HAND))
        return frame_time - self._handed >= max(spacing, MIN_SPACING_SECONDS)

    def _recent_packets(self, video: Video) -> Generator[av.Packet, None, None]:
        """Received on a thread that does nothing else, so that none waits unseen in the network's buffers."""
        waiting = SimpleQueue[av.Packet | Exception | None]()
        unwanted = Event()

        def receive() -> None:
            try:
                for packet in video.container.demux(video.stream):
                    if unwanted.is_set():
                        return
                    if video.kind in UNTIMED:
                        packet.time_base = NANOSECOND
                        packet.pts = packet.dts = time.monotonic_ns()
                    if packet.is_keyframe and waiting.qsize() > MAX_WAITING_PACKETS:
                        self._undecoded += _empty(waiting)
                    waiting.put(packet)
                waiting.put(None)
            except Exception as error:
                waiting.put(error)

        receiver = Thread(target=receive, daemon=True)
        receiver.start()
        try:
            for received in iter(waiting.get, None):
                if isinstance(received, Exception):
                    raise received
                yield received
        finally:
            unwanted.set()
            receiver.join()  # before the container is closed under it


def _empty[T](queue: SimpleQueue[T]) -> int:
    count = 0
    with suppress(Empty):
        while True:
            queue.get_nowait()
            count += 1
    return count


def _from_first(frames: Iterable[av.VideoFrame]) -> Iterator[tuple[float | None, av.VideoFrame]]:
    origin = None
    for frame in frames:
        origin = frame.time if origin is None else origin
        yield None if frame.time is None or origin is None else frame.time - origin, frame


def source_of(given: Input, options: Options) -> Source | LiveSource:
    span = options.start, options.end, options.fps
    return Source(given, *span) if isinstance(given, Path) else LiveSource(given, *span)
