"""Colour maps for rendered scenes: drawn here, and optionally read from a folder of photographs."""

from colorsys import hsv_to_rgb
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, Int

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.shapes import Vector
from unicon3r_cli.media.photos import image_files, read_image

SIDE = 128
"""Texels along a map's side."""
TILE = SIDE + 1
"""In the atlas, a map repeats its first row and column, so that interpolation wraps round."""
ACROSS = 128
"""Tiles in a row of the atlas."""
MOST_PHOTOS = 7000
"""OpenCV's `remap` takes an atlas of fewer than 32,767 rows."""
BLURS = (0.3, 1.2, 4.0, 12.0)
"""Each map is kept at these blurs, in texels, so that far surfaces do not alias."""

PHOTO_KINDS = {
    "floor": ("woodfloor", "tiles", "carpet", "concrete", "marble", "terrazzo", "planks", "rubber", "tatami"),
    "wall": ("plaster", "paint", "wallpaper", "bricks", "concrete", "woodsiding", "corrugated"),
    "terrain": ("grass", "ground", "asphalt", "paving", "gravel", "road", "moss", "snow", "scattered"),
    "wood": ("wood", "chipboard", "cardboard", "cork"),
    "cloth": ("fabric", "carpet"),
    "bark": ("bark", "rock"),
    "any": ("",),
}
"""What a photograph may cover, by the start of its file name."""

Texture = Float[np.ndarray, "side side 3"]


def colour(rng: np.random.Generator) -> Vector:
    """Display RGB in [0, 1]. Like real things, most are near grey."""
    saturation = (0.08, 0.08, 0.3, 0.95)[rng.integers(4)] * rng.uniform(0.3, 1)
    return np.array(hsv_to_rgb(rng.random(), saturation, 0.08 + 0.9 * rng.beta(0.8, 0.65)))


def _noise(rng: np.random.Generator) -> Texture:
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(SIDE) * rng.choice([1, 1, 6]), np.fft.fftfreq(SIDE))) + 0.01
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=(SIDE, SIDE))) / frequency ** rng.uniform(0.4, 1.4)).real
    return colour(rng) * (1 + rng.uniform(0.02, 0.25) * field / field.std())[..., None]


def _print(rng: np.random.Generator) -> Texture:
    """A poster, label or screen."""
    image = np.full((SIDE, SIDE, 3), 255 * colour(rng), np.uint8)
    for _ in range(rng.integers(3, 25)):
        ink = (255 * colour(rng)).tolist()
        a, b = rng.integers(0, SIDE, (2, 2)).tolist()
        if (kind := rng.random()) < 0.3:
            cv2.rectangle(image, a, b, ink, -1)
        elif kind < 0.5:
            cv2.ellipse(image, a, (b[0] // 4, b[1] // 4), rng.uniform(0, 180), 0, 360, ink, -1)
        else:
            word = "".join(map(chr, rng.integers(65, 123, 14)))
            cv2.putText(image, word, (a[0] // 4, a[1]), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.25, 1), ink)
    return image / 255


def _page(rng: np.random.Generator) -> Texture:
    """A sheet of paper, a cover or a document on a screen: a heading, lines of type and a picture."""
    paper = colour(rng) if rng.random() < 0.4 else np.full(3, rng.uniform(0.85, 1))
    image = np.full((SIDE, SIDE, 3), 255 * paper, np.uint8)
    ink = [0 if paper.mean() > 0.5 else 255] * 3
    cv2.putText(image, "".join(map(chr, rng.integers(65, 91, 8))), (10, 20), 0, rng.uniform(0.3, 0.6), ink, 2)
    for y in range(30, SIDE - 8, int(rng.integers(4, 9))):
        image[y, 12:116][rng.random(104) < 0.7 * (rng.random() < 0.85)] = ink
    x, y = rng.integers(10, 60, 2)
    side = int(rng.integers(20, 68))
    image[y : y + side, x : x + side] = 255 * cv2.resize(_print(rng), (side, side), interpolation=cv2.INTER_AREA)
    return image / 255


def _keys(rng: np.random.Generator) -> Texture:
    shade = rng.choice([0.12, 0.2, 0.8])
    image = np.full((SIDE, SIDE, 3), shade * rng.uniform(0.3, 0.7))
    for y in range(8, SIDE - 16, 19):
        for x in range(int(rng.integers(3, 7)), SIDE - 8, 7):
            image[y : y + 15, x : x + 5] = shade
            image[y + 3 : y + 7, x + 1 : x + 3] = (shade + 0.5) / 2
    return image


def _grid(rng: np.random.Generator) -> Texture:
    """Windows, tiles, drawers, keys or book spines."""
    counts = rng.choice([1, 2, 4, 8], 2)
    gaps = rng.choice([0.04, 0.15, 0.45], 2)
    y, x = (np.arange(SIDE) * n / SIDE for n in counts)
    cells = np.array([colour(rng) for _ in range(64)]).reshape(8, 8, 3)
    cells = cells[0, 0] + rng.choice([0.05, 0.2, 1]) * (cells - cells[0, 0])
    inside = (y % 1 > gaps[0])[:, None] & (x % 1 > gaps[1])
    return np.where(inside[..., None], cells[y.astype(int)][:, x.astype(int)], colour(rng))


DRAWN = (("noise", _noise, 150), ("print", _print, 150), ("grid", _grid, 150), ("page", _page, 100), ("keys", _keys, 8))


class Textures:
    def __init__(self, folder: Path | None = None) -> None:
        rng = np.random.default_rng(0)
        maps: list[Texture] = []
        self.kinds = {}
        for kind, draw, count in DRAWN:
            self.kinds[kind] = range(len(maps), len(maps) + count)
            maps += [draw(rng) for _ in range(count)]
        paths = image_files(folder) if folder else []
        if folder and not paths:
            raise Unicon3rError(f"{folder} holds no images")
        if len(paths) > MOST_PHOTOS:
            raise Unicon3rError(f"{folder} holds {len(paths)} images, and the limit is {MOST_PHOTOS}")
        self.photos = {
            kind: [len(maps) + i for i, path in enumerate(paths) if path.name.lower().startswith(starts)]
            for kind, starts in PHOTO_KINDS.items()
        }
        maps += [cv2.resize(read_image(path), (SIDE, SIDE), interpolation=cv2.INTER_AREA) / 255 for path in paths]
        sharp = (np.clip(maps, 0, 1) * 255).astype(np.uint8)
        self.means = sharp.mean((1, 2), dtype=np.float32) / 255
        # One image holds them all, so that OpenCV can interpolate a whole picture's texels in one call.
        self.atlas = np.zeros((TILE * (len(sharp) * len(BLURS) // ACROSS + 1), TILE * ACROSS, 3), np.uint8)
        for index, (image, blur) in enumerate(product(sharp, BLURS)):
            y, x = (TILE * n for n in divmod(index, ACROSS))
            blurred = cv2.GaussianBlur(image, (0, 0), blur)
            self.atlas[y : y + TILE, x : x + TILE] = cv2.copyMakeBorder(blurred, 0, 1, 0, 1, cv2.BORDER_WRAP)

    def pick(self, kind: str, rng: np.random.Generator) -> int:
        choices = self.photos.get(kind) or self.kinds.get(kind, self.kinds["noise"])
        return choices[rng.integers(len(choices))]

    def sample(
        self,
        texture: Int[np.ndarray, "rows columns"],
        uv: Float[np.ndarray, "rows columns 2"],
        repeats_a_pixel: Float[np.ndarray, "rows columns"],
    ) -> Float[np.ndarray, "rows columns 3"]:
        """Display RGB at texture coordinates, blurred to suit the pixels' size."""
        level = np.searchsorted(1.3 * np.array(BLURS[1:]) / SIDE, repeats_a_pixel)
        y, x = np.divmod((texture * len(BLURS) + level).astype(np.int32), ACROSS)
        at = (uv - np.floor(uv)) * SIDE + np.stack([x, y], -1, dtype=np.float32) * TILE
        return cv2.remap(self.atlas, at[..., 0], at[..., 1], cv2.INTER_LINEAR) / np.float32(255)
