"""MP4: the bodies over the input, beside a side view of the world."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Num

from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.errors import Unicon3rError, UsageError
from unicon3r_cli.core.geometry import invert, project, resize_intrinsics, transform
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.export import colors
from unicon3r_cli.export.draw import (
    BACKDROP,
    Viewpoint,
    draw_camera,
    draw_camera_step,
    draw_people,
    draw_scene,
    side_view,
)
from unicon3r_cli.media.encode import write_mp4
from unicon3r_cli.media.frames import Source
from unicon3r_cli.media.video import is_pipe
from unicon3r_cli.result import Result

HEIGHT = 540
SIDE_WIDTH = 720
"""Of the side view, in pixels."""
BODY_OPACITY = 0.85
LABEL_MARGIN = 25
"""Pixels between a person's number and the photo's edge."""
LABEL_RISE = 0.25
"""Metres from the head's joint up to their number."""
FONT_SCALE = 0.7
TEXT_THICKNESS = 2
LABEL_PAD = 5
"""Pixels."""


def source_frames(result: Result, source: Path | None) -> Iterator[Rgb]:
    """The input's RGB picture for each of the result's frames."""
    if source is None or is_pipe(source):
        raise UsageError("this format is drawn over the input, so it needs `source`, as a file")
    options = result.meta["options"]
    frames = Source(source, options["start"], options["end"], options["fps"]).frames()
    for time in result.time:
        frame = next((frame for frame in frames if frame.time >= time), None)
        if frame is None or frame.time != time or frame.rgb.shape[1::-1] != tuple(result.image_size):
            raise Unicon3rError(f"{source} is not the input that this result was made from")
        yield frame.rgb


def overlay(result: Result, frame: int, rgb: Rgb, opacity: float = BODY_OPACITY) -> Rgb:
    width = 2 * round(HEIGHT * result.image_size[0] / result.image_size[1] / 2)
    photo = resize(rgb, width, HEIGHT)
    K = resize_intrinsics(result.intrinsics[frame], width, HEIGHT)
    bodies = photo.copy()
    draw_people(bodies, result, frame, Viewpoint(K, result.T_world_cam[frame]))
    return cv2.addWeighted(bodies, opacity, photo, 1 - opacity, 0)


def draw_ids(photo: Rgb, result: Result, frame: int, size: float = 1) -> None:
    K = resize_intrinsics(result.intrinsics[frame], *photo.shape[1::-1])
    T_cam_world = invert(result.T_world_cam[frame])
    for row in result.rows_at(frame):
        person = int(result.person[row])
        above_cam = transform(T_cam_world, result.joints[row, JOINT["head"]] + [0, LABEL_RISE, 0])
        pixel = project(K, above_cam).clip(size * LABEL_MARGIN, np.array(photo.shape[1::-1]) - size * LABEL_MARGIN)
        draw_label(photo, str(person), pixel, person, size)


def draw_label(image: Rgb, text: str, pixel: Num[np.ndarray, "2"], person: int, size: float = 1) -> None:
    font = cv2.FONT_HERSHEY_SIMPLEX, size * FONT_SCALE
    (width, height), _ = cv2.getTextSize(text, *font, TEXT_THICKNESS)
    x, y = pixel.astype(int).tolist()
    cv2.rectangle(image, (x - LABEL_PAD, y - height), (x + width + LABEL_PAD, y + LABEL_PAD), BACKDROP, cv2.FILLED)
    cv2.putText(image, text, (x, y), *font, colors.person_color(person).tolist(), TEXT_THICKNESS, cv2.LINE_AA)


def pictures(result: Result, source: Path | None) -> Iterator[Rgb]:
    frames = source_frames(result, source)
    for shot in result.shots():
        side = side_view(shot, SIDE_WIDTH, HEIGHT)
        scene = draw_scene(shot, side)
        for frame, rgb in zip(range(len(shot.time)), frames):
            draw_camera_step(scene, shot, frame, side)
            world = scene.copy()
            draw_people(world, shot, frame, side)
            draw_camera(world, shot, frame, side)
            yield np.hstack([overlay(shot, frame, rgb), world])


def write_preview(result: Result, path: Path, source: Path | None) -> None:
    # The video's rate is constant, so each frame is held for as many ticks as it lasted in the source.
    period = float(np.median(np.diff(result.time))) if len(result.time) > 1 else 1.0
    ticks = np.rint((result.time - result.time[0]) / period).astype(int)
    repeats = np.diff(ticks, append=ticks[-1] + 1).tolist()
    write_mp4(path, zip(pictures(result, source), repeats), 1 / period)
