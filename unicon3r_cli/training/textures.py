"""Colour maps for rendered scenes: drawn here, and optionally read from a folder of photographs."""

from pathlib import Path

import cv2
import numpy as np

from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.geometry import Array
from unicon3r_cli.media.frames import image_files, read_image

SIDE = 128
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


def colour(rng: np.random.Generator) -> Array:
    """Display RGB in [0, 1]. Like real things, most are near grey."""
    hsv = [rng.uniform(0, 360), rng.choice([0.08, 0.3, 0.95], p=[0.45, 0.25, 0.3]) * rng.uniform(0.3, 1), 0]
    hsv[2] = 0.08 + 0.9 * rng.beta(0.9, 0.65)
    return cv2.cvtColor(np.array([[hsv]], np.float32), cv2.COLOR_HSV2RGB)[0, 0]


def _noise(rng: np.random.Generator) -> Array:
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(SIDE) * rng.choice([1, 1, 6]), np.fft.fftfreq(SIDE))) + 0.01
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=(SIDE, SIDE))) / frequency ** rng.uniform(0.4, 1.4)).real
    return colour(rng) * (1 + rng.uniform(0.02, 0.25) * field / field.std())[..., None]


def _print(rng: np.random.Generator) -> Array:
    """A poster, label or screen."""
    image = np.full((SIDE, SIDE, 3), 255 * colour(rng), np.uint8)
    for _ in range(rng.integers(3, 25)):
        ink, (a, b) = (255 * colour(rng)).tolist(), rng.integers(0, SIDE, (2, 2)).tolist()
        if (kind := rng.random()) < 0.3:
            cv2.rectangle(image, a, b, ink, -1)
        elif kind < 0.5:
            cv2.ellipse(image, a, (b[0] // 4, b[1] // 4), rng.uniform(0, 180), 0, 360, ink, -1)
        else:
            word = "".join(map(chr, rng.integers(65, 123, 14)))
            cv2.putText(image, word, (a[0] // 4, a[1]), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.25, 1), ink)
    return image / 255


def _grid(rng: np.random.Generator) -> Array:
    """Windows, tiles, drawers, keys or book spines."""
    counts, gaps = rng.choice([1, 2, 4, 8], 2), rng.choice([0.04, 0.15, 0.45], 2)
    y, x = (np.arange(SIDE) * n / SIDE for n in counts)
    cells = np.array([colour(rng) for _ in range(64)]).reshape(8, 8, 3)
    cells = cells[0, 0] + rng.choice([0.05, 0.2, 1]) * (cells - cells[0, 0])
    inside = (y % 1 > gaps[0])[:, None] & (x % 1 > gaps[1])
    return np.where(inside[..., None], cells[y.astype(int)][:, x.astype(int)], colour(rng))


class Textures:
    def __init__(self, folder: Path | None = None) -> None:
        rng = np.random.default_rng(0)
        maps = [draw(rng) for draw in (_noise, _print, _grid) for _ in range(150)]
        self.kinds = {kind: range(150 * i, 150 * i + 150) for i, kind in enumerate(("noise", "print", "grid"))}
        paths = image_files(folder) if folder else []
        if folder and not paths:
            raise Unicon3rError(f"{folder} holds no images")
        self.photos = {
            kind: [len(maps) + i for i, path in enumerate(paths) if path.name.lower().startswith(starts)]
            for kind, starts in PHOTO_KINDS.items()
        }
        maps += [cv2.resize(read_image(path), (SIDE, SIDE), interpolation=cv2.INTER_AREA) / 255 for path in paths]
        sharp = (np.clip(maps, 0, 1) * 255).astype(np.uint8)
        self.means = sharp.mean((1, 2), dtype=np.float32) / 255
        self.texels = np.array([[cv2.GaussianBlur(image, (0, 0), blur) for blur in BLURS] for image in sharp])

    def pick(self, kind: str, rng: np.random.Generator) -> int:
        return int(rng.choice(self.photos.get(kind) or self.kinds.get(kind, self.kinds["noise"])))
