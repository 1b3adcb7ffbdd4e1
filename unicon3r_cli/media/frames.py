"""Open an input and stream its frames, upright and with the source's own timestamps."""

import math
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from logging import getLogger
from pathlib import Path

from unicon3r_cli.core.errors import CutShort, Unicon3rError, UsageError
from unicon3r_cli.core.imaging import fit_within
from unicon3r_cli.core.inputs import Input
from unicon3r_cli.core.prefetch import detached
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.display import Screen, deinterlaced
from unicon3r_cli.media.limits import check_length, check_shape
from unicon3r_cli.media.photos import (
    SUFFIXES,
    animation_length,
    exif_focal,
    frame_files,
    is_photo,
    read_animation,
    read_image,
    upright_rgb,
    upright_size,
)
from unicon3r_cli.media.video import STANDARD_INPUT, USUAL_FPS, is_pipe, open_video

log = getLogger(__name__)
SMALL_SIDE = 640
"""The longer side of `Frame.small`, in pixels."""
EARLY_PERIODS = 0.25
"""Timestamps are rounded, so a frame may come this share of a period before its slot."""
Picture = tuple[float, Callable[[], Rgb]]
"""A time, and what gives its picture."""


@dataclass(frozen=True)
class Frame:
    time: float
    rgb: Rgb

    @cached_property
    def small(self) -> Rgb:
        """For the work that needs no detail. A large picture is then read only once for all of it."""
        return fit_within(self.rgb, SMALL_SIDE)


@dataclass(frozen=True)
class Source:
    """A video, a photo or a folder of frames, and which of its frames to use."""

    path: Path
    start: float = 0.0
    end: float | None = None
    fps: float | None = None
    """At most this many frames a second. A folder has no times of its own, so there it is their rate."""

    def frames(self) -> Generator[Frame, None, None]:
        return checked(self.path, self._frames(), self.start, self.end)

    def pictures(self, since: float | None) -> Iterator[Picture]:
        """With the times that `frames` gives, and converted only on demand. A video seeks to about `since`."""
        if not self._is_video:
            return ((time, partial(read_image, path)) for time, path in self._images)
        return self._animation_pictures() if self._animation_length else self._video_pictures(since)

    def check(self) -> int | None:
        """Decode the first frame, so that a bad input fails at once. Returns about how many frames there are."""
        if self.path == STANDARD_INPUT and sys.stdin.isatty():
            raise UsageError("- reads a video from a pipe, as in: ffmpeg ... -f matroska - | unicon3r reconstruct -")
        if is_pipe(self.path):
            return None
        if not self.path.exists():
            raise Unicon3rError(f"{self.path}: no such file or folder")
        if self.path.is_file() and self.path.stat().st_size == 0:
            raise Unicon3rError(f"{self.path} is empty")
        height, width = next(self.frames()).rgb.shape[:2]
        if not self._is_video:
            paths = [path for _, path in self._images]
            check_length(self.path, len(paths))
            for path in paths[1:]:
                if (size := upright_size(path)) != (width, height):
                    raise Unicon3rError(f"{path} is {size[0]}x{size[1]}, but {paths[0].name} is {width}x{height}")
            return len(paths)
        if self._animation_length:
            if self.start or self.end is not None or self.fps:  # only decoding every frame would tell their times
                return None
            check_length(self.path, self._animation_length)
            return self._animation_length
        with open_video(self.path) as video:
            rate = float(video.stream.average_rate or video.stream.guessed_rate or 0)
            seconds = video.length
        count = max(round((min(seconds, self._end) - self.start) * min(rate, self.fps or rate)), 0)
        check_length(self.path, count)
        return count or None

    def focal(self) -> float | None:
        """In pixels, from the first photo's EXIF data."""
        return None if self._is_video else exif_focal(self._images[0][1])

    @property
    def _end(self) -> float:
        return math.inf if self.end is None else self.end

    @cached_property
    def _is_video(self) -> bool:
        return is_pipe(self.path) or not (self.path.is_dir() or is_photo(self.path))

    @cached_property
    def _animation_length(self) -> int:
        return animation_length(self.path)

    @cached_property
    def _images(self) -> list[tuple[float, Path]]:
        paths = frame_files(self.path) if self.path.is_dir() else [self.path]
        timed = ((index / (self.fps or USUAL_FPS), path) for index, path in enumerate(paths))
        return [(time, path) for time, path in timed if self.start <= time < self._end]

    @cached_property
    def _first_image(self) -> Rgb:
        """Kept from `check`, since a large photo is slow to decode."""
        return read_image(self._images[0][1])

    def _frames(self) -> Iterator[Frame]:
        if not self._is_video:
            return self._image_frames()
        frames = (Frame(time, read()) for time, read in self.pictures(None))
        return detached(frames) if is_pipe(self.path) else frames

    def _image_frames(self) -> Iterator[Frame]:
        yield from (Frame(time, self._first_image) for time, _ in self._images[:1])
        for time, path in self._images[1:]:
            try:
                yield Frame(time, read_image(path))
            except Unicon3rError as error:
                log.warning("A frame was passed over: %s", error)

    def _animation_pictures(self) -> Iterator[Picture]:
        period = 1 / USUAL_FPS
        for time, image in chosen(read_animation(self.path, period), period, self.start, self.end, self.fps):
            yield time, upright_rgb(image).view  # Pillow draws the next frame over this one

    def _video_pictures(self, since: float | None) -> Iterator[Picture]:
        with open_video(self.path) as video:
            screen = Screen(self.path, video.pixel_aspect)
            timed = ((frame.time, frame) for frame in deinterlaced(video.decode(), video.stream))
            if since is None:
                pictures = chosen(timed, video.period, self.start, self.end, self.fps)
            else:
                video.seek(since)
                pictures = chosen(timed, video.period, 0, None, None)
            for time, frame in pictures:
                yield time, partial(screen.show, frame)


def checked(name: Input, frames: Iterator[Frame], start: float, end: float | None) -> Generator[Frame, None, None]:
    """Whatever goes wrong after the first frame is a `CutShort`, so that the work done is kept."""
    size = None
    try:
        for count, frame in enumerate(frames, 1):
            check_length(name, count)
            check_shape(name, frame.rgb.shape[1], frame.rgb.shape[0])
            size = size or frame.rgb.shape
            if frame.rgb.shape != size:
                raise Unicon3rError(f"{name} changes shape at {frame.time:.2f} s")
            yield frame
    except Unicon3rError as error:
        raise (CutShort if size else Unicon3rError)(str(error)) from error
    if size is None:
        limited = start > 0 or end is not None
        raise Unicon3rError(f"{name} has no frames" + limited * " between the start and end given")


def chosen[T](
    timed: Iterable[tuple[float | None, T]], period: float, start: float, end: float | None, fps: float | None
) -> Iterator[tuple[float, T]]:
    """The pictures that the start, the end and the rate ask for."""
    origin = None
    time = -period
    slot = -1
    for given, picture in timed:
        # Raw streams carry no times, and some files repeat one; animation needs them to increase.
        time = time + period if given is None or (origin is not None and given <= time) else given
        origin = time if origin is None else origin
        elapsed = time - origin + 1e-6
        if end is not None and elapsed >= end:
            return
        own_slot = int((elapsed + EARLY_PERIODS * period) * fps) if fps else slot + 1
        if elapsed >= start and own_slot > slot:
            slot = own_slot
            yield time, picture


def check_photo(path: Path) -> None:
    if path.is_dir() or (path.exists() and not is_photo(path)):
        raise UsageError(
            f"{path} is not a photo ({' '.join(SUFFIXES)}); `reconstruct` takes videos, animations and folders"
        )
