"""Open an input and stream its frames, upright and with the source's own timestamps."""

import math
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps

from unicon3r_cli.errors import CutShort, Unicon3rError, UsageError
from unicon3r_cli.geometry import Array
from unicon3r_cli.media.display import as_displayed, deinterlaced

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".ppm", ".pgm")
STANDARD_INPUT, FOLDER_FPS = Path("-"), 30.0
MIN_SIDE, MAX_PIXELS, MAX_FRAMES = 32, 80_000_000, 500_000
FILM_DIAGONAL = 43.27
"""Millimetres, of the 35 mm film that photos give their focal length for."""
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,dv,yuv4mpegpipe,h264,hevc,ivf,nut"
"""Formats that hold their own pictures. A playlist could open other files and URLs."""

pi_heif.register_heif_opener()


@dataclass(frozen=True)
class Frame:
    time: float
    rgb: Array


@dataclass(frozen=True)
class Source:
    """A video, a photo or a folder of frames, and which of its frames to use."""

    path: Path
    start: float = 0.0
    end: float | None = None
    fps: float | None = None
    """At most this many frames a second. A folder has no times of its own, so there it is their rate."""

    def frames(self) -> Generator[Frame, None, None]:
        size = None
        for frame in self._video_frames() if self._is_video else self._image_frames():
            height, width, _ = size = size or frame.rgb.shape
            if min(width, height) < MIN_SIDE or max(width, height) > 8 * min(width, height):
                raise Unicon3rError(f"{self.path} is {width}x{height}: too small or too narrow to reconstruct")
            if frame.rgb.shape != size:
                raise Unicon3rError(f"{self.path}: the picture changes size at {frame.time:.2f} s")
            yield frame
        if size is None:
            limited = self.start > 0 or self.end is not None
            raise Unicon3rError(f"{self.path} has no frames" + limited * " between the start and end given")

    def check(self) -> int | None:
        """Decode the first frame, so that a bad input fails at once. Returns about how many frames there are."""
        if self.path == STANDARD_INPUT:  # it can be read only once
            if sys.stdin.isatty():
                raise UsageError(
                    "- reads a video from a pipe, as in: ffmpeg ... -f matroska - | unicon3r reconstruct -"
                )
            return None
        if not self.path.exists():
            raise Unicon3rError(f"{self.path}: no such file or folder")
        if self.path.is_file() and self.path.stat().st_size == 0:
            raise Unicon3rError(f"{self.path} is empty")
        height, width = next(self.frames()).rgb.shape[:2]
        if not self._is_video:
            paths = [path for _, path in self._images()]
            for path in paths[1:]:
                if (size := _upright_size(path)) != (width, height):
                    raise Unicon3rError(f"{path} is {size[0]}x{size[1]}, but {paths[0].name} is {width}x{height}")
            return len(paths)
        with _open_video(self.path) as (container, stream):
            rate = float(stream.average_rate or stream.guessed_rate or 0)
            seconds = stream.frames / rate if stream.frames and rate else (container.duration or 0) / av.time_base
        count = max(round((min(seconds, self._end) - self.start) * min(rate, self.fps or rate)), 0)
        if count > MAX_FRAMES:
            raise Unicon3rError(f"{self.path} has {count} frames, past the limit of {MAX_FRAMES}: give --end or --fps")
        return count or None

    def focal(self) -> float | None:
        """In pixels, from the first photo's EXIF data, unless it has since been cropped to another shape."""
        if self._is_video:
            return None
        with _open_image(self._images()[0][1]) as image:
            tags, sides = image.getexif().get_ifd(ExifTags.IFD.Exif), sorted(image.size)
        taken = tags.get(ExifTags.Base.ExifImageWidth, sides[0]), tags.get(ExifTags.Base.ExifImageHeight, sides[1])
        millimetres = tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
        if not all(isinstance(x, int) and x > 4 for x in (*taken, millimetres)):
            return None
        uncropped = math.isclose(min(taken) / max(taken), sides[0] / sides[1], rel_tol=0.01)
        return tags[ExifTags.Base.FocalLengthIn35mmFilm] / FILM_DIAGONAL * math.hypot(*sides) if uncropped else None

    @property
    def _end(self) -> float:
        return math.inf if self.end is None else self.end

    @property
    def _is_video(self) -> bool:
        return not self.path.is_dir() and self.path.suffix.lower() not in IMAGE_SUFFIXES

    def _images(self) -> list[tuple[float, Path]]:
        paths = image_files(self.path) if self.path.is_dir() else [self.path]
        timed = ((index / (self.fps or FOLDER_FPS), path) for index, path in enumerate(paths))
        return [(time, path) for time, path in timed if self.start <= time < self._end]

    def _image_frames(self) -> Iterator[Frame]:
        return (Frame(time, read_image(path)) for time, path in self._images())

    def _video_frames(self) -> Iterator[Frame]:
        with _open_video(self.path) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            period = 1 / float(stream.guessed_rate or FOLDER_FPS)
            origin, time, slot = None, -period, -1
            for frame in deinterlaced(_decode(self.path, container, stream), stream):
                # Raw streams carry no times, and some files repeat one; animation needs them to increase.
                time = (
                    time + period if frame.time is None or (origin is not None and frame.time <= time) else frame.time
                )
                origin = time if origin is None else origin
                elapsed = time - origin + 1e-6
                if elapsed >= self._end:
                    return
                # Timestamps are rounded, so a frame may come a little before its slot.
                own_slot = int((elapsed + period / 4) * self.fps) if self.fps else slot + 1
                if elapsed >= self.start and own_slot > slot:
                    slot = own_slot
                    yield Frame(time, as_displayed(frame, float(stream.sample_aspect_ratio or 1)))


@contextmanager
def _open_video(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        # The "file:" prefix keeps a name with a colon from being read as a protocol.
        with av.open(
            "pipe:0" if path == STANDARD_INPUT else f"file:{path}", options={"format_whitelist": CONTAINERS}
        ) as container:
            streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
            if not streams:
                raise Unicon3rError(f"{path} has no video in it")
            _check_pixels(path, streams[0].codec_context.width, streams[0].codec_context.height)
            yield container, streams[0]
    except av.FFmpegError as error:
        reason = error.strerror if isinstance(error, OSError) else "it is damaged, or not a video or photo that we read"
        raise Unicon3rError(f"cannot read {path}: {reason}") from error


def _decode(path: Path, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """The frames that can be decoded, passing over damaged ones as a player does."""
    reached = start = stream.start_time or 0
    for packet in container.demux(stream):
        if packet.pts is not None:
            reached = max(reached, packet.pts + (packet.duration or 0))
        with suppress(av.InvalidDataError):
            yield from packet.decode()
    if stream.duration and stream.time_base and reached > start:
        got, promised = (float(ticks * stream.time_base) for ticks in (reached - start, stream.duration))
        if got < promised - 0.5:
            raise CutShort(f"{path} breaks off after {got:.1f} s of its {promised:.1f} s")


def _check_pixels(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unicon3rError(f"{path} is {width}x{height}, past the limit of {MAX_PIXELS // 10**6} megapixels")


def check_photo(path: Path) -> None:
    if path.is_dir() or (path.exists() and path.suffix.lower() not in IMAGE_SUFFIXES):
        raise UsageError(f"{path} is not a photo ({' '.join(IMAGE_SUFFIXES)}); `reconstruct` takes videos and folders")


def image_files(folder: Path) -> list[Path]:
    """The images in a folder, with 2 before 10."""
    paths = (p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))
    return sorted(paths, key=lambda p: [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", p.name))])


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            _check_pixels(path, *image.size)
            yield image
    except (OSError, EOFError, ValueError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, too large or not an image"
        raise Unicon3rError(f"cannot read {path}: {reason}") from error


def _upright_size(path: Path) -> tuple[int, int]:
    with _open_image(path) as image:
        # The base class reads only the header; a PNG's own method decodes the whole picture.
        sideways = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) > 4
        return (image.height, image.width) if sideways else image.size


def read_image(path: Path) -> Array:
    with _open_image(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # Pillow clips 16-bit grey instead of scaling it
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        if upright.has_transparency_data:  # what lies under a clear pixel is not meant to be seen
            upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
        return np.array(upright.convert("RGB"))
