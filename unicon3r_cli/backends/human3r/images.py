"""The two pictures that Human3R looks at."""

import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.backends.human3r.config import SCENE_PATCH
from unicon3r_cli.core.layers import IMAGENET_MEAN, IMAGENET_STD
from unicon3r_cli.core.shapes import Rgb

SIDE = 512
"""The scene picture's longer side, in pixels."""

SceneInput = Float[Tensor, "batch 3 height width"]


def _layout(width: int, height: int, side: int) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
    """The size to resize to, and the box to cut from that: whole patches, or 4:3 from a square."""
    w, h = (round(x * side / max(width, height)) for x in (width, height))
    half_width = SCENE_PATCH // 2 * (w // SCENE_PATCH)
    half_height = 3 * half_width // 4 if w == h else SCENE_PATCH // 2 * (h // SCENE_PATCH)
    return (w, h), (w // 2 - half_width, h // 2 - half_height, w // 2 + half_width, h // 2 + half_height)


def scene_picture(rgb: Rgb, side: int = SIDE) -> Rgb:
    size, box = _layout(rgb.shape[1], rgb.shape[0], side)
    resample = Image.Resampling.LANCZOS if max(rgb.shape[:2]) > side else Image.Resampling.BICUBIC
    return np.array(Image.fromarray(rgb).resize(size, resample).crop(box))


def scene_intrinsics(
    K: Float[np.ndarray, "3 3"], width: int, height: int, side: int = SIDE
) -> Float[np.ndarray, "3 3"]:
    """Of the scene picture, from those of the input."""
    (w, h), (left, top, _, _) = _layout(width, height, side)
    return np.array([[w / width, 0, -left], [0, h / height, -top], [0, 0, 1]]) @ K


def scene_input(pictures: UInt8[Tensor, "batch height width 3"]) -> SceneInput:
    """From -1 to 1."""
    return pictures.permute(0, 3, 1, 2) / 127.5 - 1


def human_input(scene: SceneInput, side: int) -> Float[Tensor, "batch 3 side side"]:
    """The same, enlarged and padded with black to a square."""
    height, width = (int(side / max(scene.shape[2:]) * x) for x in scene.shape[2:])
    left = (side - width) // 2
    top = (side - height) // 2
    resized = F.interpolate(scene, (height, width), mode="bilinear")
    padded = F.pad(resized, (left, side - width - left, top, side - height - top), value=-1.0)
    channels = zip(padded.unbind(1), IMAGENET_MEAN.tolist(), IMAGENET_STD.tolist())
    return torch.stack([(127.5 * (x + 1) - mean) / deviation for x, mean, deviation in channels], 1)
