"""What lies behind a rendered scene: panoramas, and copies of them with sharp clutter pasted on."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.data.crops.dice import Dice
from unicon3r_cli.data.crops.records import Camera
from unicon3r_cli.data.sets.textures import ACROSS, BLURS, SIDE, TILE, Textures, colour
from unicon3r_cli.media.photos import image_files, read_image

WIDTH = 1536
HEIGHT = 768
COLLAGES = 48
MOST_PANORAMAS = 200


class Backdrops:
    def __init__(self, folder: Path | None, textures: Textures) -> None:
        paths = image_files(folder) if folder else []
        if folder and not 0 < len(paths) <= MOST_PANORAMAS:
            raise Unicon3rError(f"{folder} holds {len(paths)} images: give from 1 to {MOST_PANORAMAS} panoramas")
        panoramas = [cv2.resize(read_image(path), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC) for path in paths]
        dice = Dice(0)
        self.collages = [_collage(panoramas, textures, dice) for _ in range(COLLAGES)]
        self.panoramas = panoramas or self.collages

    def draw(self, camera: Camera, side: int, dice: Dice) -> UInt8[np.ndarray, "side side 3"]:
        """A window on one of them, upright in the world and with its horizon near the camera's."""
        source = dice.pick(self.panoramas if dice.chance(0.55) else self.collages)
        up = camera.R_world_cam[1]
        roll = np.arctan2(up[0], -up[1])
        span = dice.scale(220, 620)
        cosine = np.cos(roll)
        sine = np.sin(roll)
        linear = (
            span / side * np.diag([dice.pick([-1, 1]) * dice.scale(0.8, 1.25), 1]) @ [[cosine, sine], [-sine, cosine]]
        )
        centre = np.array([dice.between(span / 2, WIDTH - span / 2), HEIGHT * (0.52 - 0.3 * up[2])])
        A_source_image = np.c_[linear, centre - linear.sum(1) * side / 2]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = cv2.warpAffine(source, A_source_image, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
        mixing = np.eye(3)[dice.permutation(3)] if dice.chance(0.15) else np.eye(3)
        return cv2.transform(image, dice.between(0.65, 1.3) * mixing)


def _collage(
    panoramas: list[UInt8[np.ndarray, "height width 3"]], textures: Textures, dice: Dice
) -> UInt8[np.ndarray, "height width 3"]:
    """Panoramas are soft at a crop's scale, so without these only the person would have sharp edges."""
    if panoramas and dice.chance(0.7):
        image = dice.pick(panoramas).copy()
    else:
        image = np.full((HEIGHT, WIDTH, 3), 255 * colour(dice), np.uint8)
    count = round(dice.scale(20, 500))
    for size in sorted((dice.scale(8, 260) for _ in range(count)), reverse=True):
        width, height = (max(round(size * dice.scale(0.3, 1.5)), 2) for _ in range(2))
        x = int(dice.integers(WIDTH - width))
        y = int(np.clip(dice.normal(HEIGHT / 2, 110) - height / 2, 0, HEIGHT - height))
        ink = (255 * colour(dice)).tolist()
        if dice.chance(0.25):
            end = dice.pick([(0, 3 * height), (3 * width, 0), (width, 2 * height), (-2 * width, height)])
            cv2.line(image, (x, y), (x + end[0], y + end[1]), ink, int(dice.integers(1, 5)), cv2.LINE_AA)
            continue
        if panoramas and dice.chance(0.4):
            column = int(dice.integers(WIDTH - 300))
            row = int(dice.integers(HEIGHT // 4, HEIGHT // 2))
            patch = dice.pick(panoramas)[row : row + 200, column : column + 300]
        else:
            tile = textures.pick(dice.pick(["any", "noise", "noise", "grid", "print"]), dice) * len(BLURS)
            row, column = (TILE * n for n in divmod(tile, ACROSS))
            patch = textures.atlas[row : row + SIDE, column : column + SIDE]
        image[y : y + height, x : x + width] = cv2.resize(patch, (width, height), interpolation=cv2.INTER_AREA)
    return image
