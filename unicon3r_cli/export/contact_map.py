"""A picture: the bodies over the input, and each one's contact from the front, the back and below."""

from pathlib import Path

import numpy as np
from PIL import Image

from unicon3r_cli.body.model import STATURE
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import look_at, pinhole
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.export.draw import BACKDROP, Viewpoint, draw_bodies
from unicon3r_cli.export.preview import HEIGHT, draw_ids, draw_label, overlay, source_frames
from unicon3r_cli.result import Result

WIDTH = 260
"""Of one view, in pixels."""
ACROSS = 2
"""How many people's views go side by side, once there are more people than that."""
MIDDLE_HEIGHT = STATURE / 2
VIEWS = {"front": (0, MIDDLE_HEIGHT, 9), "back": (0, MIDDLE_HEIGHT, -9), "underside": (0, -9, -0.01)}
"""Where each is seen from, in metres. `look_at` cannot look straight up."""
FOCAL = 2400
"""In pixels. From those places, the average body nearly fills a view's height."""
ARM_DROP = 1.1
"""Radians down from the T-pose, so that the arms fit in a view."""
TITLE_PIXEL = np.array([15, 30])
JPEG_QUALITY = 92


def write_contact_map(result: Result, path: Path, source: Path | None) -> None:
    """Of the first frame that has people in it."""
    frame = int(result.frame[0]) if len(result.frame) else 0
    rgb = next(rgb for index, rgb in enumerate(source_frames(result, source)) if index == frame)
    photo = overlay(result, frame, rgb)
    draw_ids(photo, result, frame)
    cards = [np.hstack([_view(result, row, name) for name in VIEWS]) for row in result.rows_at(frame)]
    _sheet(photo, cards).save(path, quality=JPEG_QUALITY)


def _sheet(photo: Rgb, cards: list[Rgb]) -> Image.Image:
    card_width = len(VIEWS) * WIDTH
    across = 1 if len(cards) <= ACROSS else ACROSS
    size = photo.shape[1] + card_width * across * bool(cards), HEIGHT * max(-(-len(cards) // across), 1)
    sheet = Image.new("RGB", size, BACKDROP)
    sheet.paste(Image.fromarray(photo))
    for index, card in enumerate(cards):
        sheet.paste(Image.fromarray(card), (photo.shape[1] + card_width * (index % across), HEIGHT * (index // across)))
    return sheet


def _view(result: Result, row: int, name: str) -> Rgb:
    eye = VIEWS[name]
    person = int(result.person[row])
    pose = np.zeros((55, 3))
    pose[JOINT["left_shoulder"], 2] = -ARM_DROP
    pose[JOINT["right_shoulder"], 2] = ARM_DROP
    vertices = result.body.vertices(pose, np.zeros(3), 0 * result.shape[row])
    vertices[:, 1] -= vertices[:, 1].min()
    image = np.full((HEIGHT, WIDTH, 3), BACKDROP, np.uint8)
    T_world_cam = look_at(np.array(eye), np.array([0, MIDDLE_HEIGHT, 0]))
    draw_bodies(image, result, {row: vertices}, Viewpoint(pinhole(FOCAL, WIDTH, HEIGHT), T_world_cam))
    draw_label(image, f"{person}: {name}", TITLE_PIXEL, person)
    return image
