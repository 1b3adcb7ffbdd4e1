"""A picture: the bodies over the input, and each one's contact from the front, the back and below."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import Array, invert, look_at, pinhole, project, resize_intrinsics, transform
from unicon3r_cli.export import colors
from unicon3r_cli.export.draw import BACKDROP, Viewpoint, draw_bodies
from unicon3r_cli.export.preview import HEIGHT, overlay, source_frames
from unicon3r_cli.result import Result

WIDTH, ACROSS = 260, 2
"""Of one view, and how many people's views go side by side."""
VIEWS = {"front": (0, 0.85, 9), "back": (0, 0.85, -9), "underside": (0, -9, -0.01)}


def write_contact_map(result: Result, path: Path, source: Path | None) -> None:
    """Of the first frame that has people in it."""
    frame = int(result.frame[0]) if len(result.frame) else 0
    photo = overlay(
        result, frame, next(rgb for index, rgb in enumerate(source_frames(result, source)) if index == frame)
    )
    K, T = resize_intrinsics(result.intrinsics[frame], *photo.shape[1::-1]), result.T_world_cam[frame]
    cards = []
    for row in result.rows_at(frame):
        person, head = int(result.person[row]), transform(invert(T), result.joints[row, JOINT["head"]])
        _label(photo, str(person), project(K, head).clip(25, np.array(photo.shape[1::-1]) - 25), person)
        cards.append(np.hstack([_view(result, row, name) for name in VIEWS]))
    across = 1 if len(cards) < 3 else ACROSS
    size = photo.shape[1] + 3 * WIDTH * across * bool(cards), HEIGHT * max(-(-len(cards) // across), 1)
    sheet = Image.new("RGB", size, BACKDROP)
    sheet.paste(Image.fromarray(photo))
    for index, card in enumerate(cards):
        sheet.paste(Image.fromarray(card), (photo.shape[1] + 3 * WIDTH * (index % across), HEIGHT * (index // across)))
    sheet.save(path, quality=92)


def _view(result: Result, row: int, name: str) -> Array:
    eye, person, pose = VIEWS[name], int(result.person[row]), np.zeros((55, 3))
    pose[JOINT["left_shoulder"], 2], pose[JOINT["right_shoulder"], 2] = -1.1, 1.1
    vertices = result.body.vertices(pose, np.zeros(3), 0 * result.shape[row])
    vertices[:, 1] -= vertices[:, 1].min()
    image, T = np.full((HEIGHT, WIDTH, 3), BACKDROP, np.uint8), look_at(np.array(eye), np.array([0, 0.85, 0]))
    draw_bodies(image, result, {row: vertices}, Viewpoint(pinhole(2400, WIDTH, HEIGHT), T))
    _label(image, f"{person}: {name}", np.array([15, 30]), person)
    return image


def _label(image: Array, text: str, place: Array, person: int) -> None:
    for color, thickness in ((BACKDROP, 5), (colors.person_color(person).tolist(), 2)):
        cv2.putText(
            image, text, place.astype(int).tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.7, color, thickness, cv2.LINE_AA
        )
