"""Open a video and decode it, noticing when it has been cut short."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av

from unicon3r_cli.core.errors import CutShort, Unicon3rError
from unicon3r_cli.core.inputs import Input
from unicon3r_cli.media import capture
from unicon3r_cli.media.limits import MAX_PIXELS, check_pixels

STANDARD_INPUT = Path("-")
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,dv,yuv4mpegpipe,h264,hevc,ivf,nut"
"""Formats that hold their own pictures. A playlist could open other files and URLs."""
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
USUAL_FPS = 30.0
"""Taken for any input that does not give its rate."""
UNKNOWN_AVI_LENGTH = 2**30
LENGTH_TOLERANCE = 0.5
"""Seconds that a whole video may fall short of the length in its header."""
GIF_TAIL = 64
"""Bytes at the end of a GIF's last packet in which its trailer is looked for."""
TS_PACKET_SIZES = (188, 192, 204)
"""In bytes. A whole MPEG transport stream is a multiple of one of them."""


def is_pipe(path: Path) -> bool:
    """It can be read only once, and may stall."""
    return path == STANDARD_INPUT or path.is_fifo()


def reads_once(source: Input) -> bool:
    return not isinstance(source, Path) or is_pipe(source)


@dataclass(frozen=True)
class Video:
    path: Input
    container: av.container.InputContainer
    stream: av.VideoStream

    @property
    def kind(self) -> str:
        return self.container.format.name.partition(",")[0]

    @property
    def start(self) -> float:
        return self._seconds(self.stream.start_time)

    @property
    def period(self) -> float:
        return 1 / float(self.stream.guessed_rate or USUAL_FPS)

    @property
    def pixel_aspect(self) -> float:
        return float(self.stream.sample_aspect_ratio or 1)

    @property
    def _is_timed_apart(self) -> bool:
        """Some formats give only their longest stream's length, which may be the sound's."""
        return bool(self.stream.duration) and self.kind != "asf"

    @property
    def length(self) -> float:
        """In seconds, as the header has it, or zero."""
        if self.kind == "avi" and self.stream.frames >= UNKNOWN_AVI_LENGTH:
            return 0
        if self._is_timed_apart:
            return self._seconds(self.stream.duration)
        # All but FLV count from zero, wherever their frames start.
        return max((self.container.duration or 0) / av.time_base - self.start * (self.kind != "flv"), 0)

    def _seconds(self, ticks: int | None) -> float:
        return float((ticks or 0) * (self.stream.time_base or 0))

    def seek(self, seconds: float) -> None:
        """To a whole picture at or before this time, in most formats."""
        self.container.seek(round(seconds * av.time_base))

    def decode(self, packets: Iterable[av.Packet] | None = None) -> Iterator[av.VideoFrame]:
        """The frames that can be decoded, passing over damaged ones as a player does."""
        # A thread for each frame holds a frame back for each thread.
        self.stream.codec_context.thread_type = "AUTO" if isinstance(self.path, Path) else "SLICE"
        self.stream.codec_context.options = dict(DECODER_OPTIONS)
        reached = self.start
        last = None
        decoded = 0
        failing = False
        if packets is None:
            packets = self.container.demux(self.stream) if self._is_timed_apart else self.container.demux()
        for packet in packets:
            last = packet if packet.size else last
            try:
                frames = self.stream.decode(packet) if packet.stream is self.stream else []
            except av.InvalidDataError:
                failing = True
                continue
            yield from frames
            decoded += len(frames)
            failing = failing and not frames
            if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                reached = max(reached, float((ticks + (packet.duration or 0)) * packet.time_base))
        # FFmpeg shortens an AVI's length to suit its size. A pipe's header is written before the length is known.
        delivered = reached - self.start
        promised = self.length
        if self.kind == "avi" and promised:
            promised = self._seconds(self.stream.frames)
        if 0 < delivered < promised - LENGTH_TOLERANCE and not reads_once(self.path):
            raise CutShort(f"{self.path} breaks off after {delivered:.1f} s of its {promised:.1f} s")
        if last is not None and decoded and (failing or self._is_torn(last)):
            raise CutShort(f"{self.path} breaks off after {decoded} frames")

    def _is_torn(self, last: av.Packet) -> bool:
        if self.kind == "gif":
            return b"\0;" not in bytes(last)[-GIF_TAIL:]
        if self.kind == "mpegts":
            size = self.container.size or 0
            return size > 0 and all(size % packet for packet in TS_PACKET_SIZES)
        return last.is_corrupt


def _container(path: Input) -> av.container.InputContainer:
    options = {"format_whitelist": CONTAINERS} | DECODER_OPTIONS
    if not isinstance(path, Path):
        return capture.connect(path, options)
    # The "file:" prefix keeps a name with a colon from being read as a protocol.
    return av.open("pipe:0" if path == STANDARD_INPUT else f"file:{path}", options=options)


@contextmanager
def open_video(path: Input) -> Iterator[Video]:
    try:
        with _container(path) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
                raise Unicon3rError(f"{path} has no video in it")
            if stream.codec_context is None:
                raise Unicon3rError(f"cannot read {path}: its video is in a codec that we do not read")
            check_pixels(path, stream.codec_context.width, stream.codec_context.height)
            yield Video(path, container, stream)
    except av.FFmpegError as error:
        if not isinstance(path, Path):
            raise Unicon3rError(f"cannot read {path}: {capture.reason(path, error)}") from None
        of_the_file = not isinstance(error, OSError | MemoryError)
        reason = "it is damaged, or not a video or photo that we read" if of_the_file else error.strerror
        raise Unicon3rError(f"cannot read {path}: {reason}") from error
