"""The two pictures that Human3R looks at."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.layers import IMAGENET_MEAN, IMAGENET_STD

SIDE = 512


def _layout(width: int, height: int, side: int) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
    """The size to resize to, and the box to cut from that."""
    w, h = (round(x * side / max(width, height)) for x in (width, height))
    a = 8 * (w // 16)
    b = 3 * a // 4 if w == h else 8 * (h // 16)
    return (w, h), (w // 2 - a, h // 2 - b, w // 2 + a, h // 2 + b)


def scene_picture(rgb: Array, side: int = SIDE) -> Array:
    size, box = _layout(rgb.shape[1], rgb.shape[0], side)
    resample = Image.Resampling.LANCZOS if max(rgb.shape[:2]) > side else Image.Resampling.BICUBIC
    return np.array(Image.fromarray(rgb).resize(size, resample).crop(box))


def scene_intrinsics(K: Array, width: int, height: int, side: int = SIDE) -> Array:
    """Of the scene picture, from those of the input."""
    (w, h), (left, top, _, _) = _layout(width, height, side)
    return np.array([[w / width, 0, -left], [0, h / height, -top], [0, 0, 1]]) @ K


def scene_input(pictures: Tensor) -> Tensor:
    """(batch, 3, height, width) from a batch of scene pictures."""
    return pictures.permute(0, 3, 1, 2) / 127.5 - 1


def human_input(scene: Tensor, side: int) -> Tensor:
    """The same, enlarged and padded with black to a square."""
    height, width = (int(side / max(scene.shape[2:]) * x) for x in scene.shape[2:])
    left, top = (side - width) // 2, (side - height) // 2
    resized = F.interpolate(scene, (height, width), mode="bilinear")
    padded = F.pad(resized, (left, side - width - left, top, side - height - top), value=-1.0)
    channels = zip(padded.unbind(1), IMAGENET_MEAN.tolist(), IMAGENET_STD.tolist())
    return torch.stack([(127.5 * (x + 1) - mean) / deviation for x, mean, deviation in channels], 1)
