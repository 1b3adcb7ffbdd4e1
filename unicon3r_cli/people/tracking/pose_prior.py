"""The pose prior: BlazePose on one person's crop, giving 2D and 3D landmarks and a mask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from scipy.special import expit

from unicon3r_cli.core.evidence import Regression, Sighting
from unicon3r_cli.core.imaging import cut_out
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.people.tracking.tflite import LiteRunner, TorchRunner

SIDE = 256
NEARBY = np.mgrid[-3:4, -3:4].reshape(2, -1).T
BOX_VISIBILITY = 0.3
BOX_MARGIN = 0.08
"""A box reaches this many of the crop's radii past the landmarks that are at least that visible."""
Pixel = Float[np.ndarray, " 2"]
Box = Float[np.ndarray, " 4"]
"""x0, y0, x1, y1."""


@dataclass(frozen=True)
class Crop:
    """A square of the picture, centred on the hips and turned so that the body is upright in it."""

    centre: Pixel
    top: Pixel
    """From the centre to the middle of the square's upper side, in pixels."""

    @staticmethod
    def around(box: Box) -> "Crop":
        return Crop((box[:2] + box[2:4]) / 2, np.array([0, -0.65 * max(box[2:4] - box[:2])]))

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.top))

    @property
    def A_image_crop(self) -> Float[np.ndarray, "2 3"]:
        """The affine map from the crop's pixels to the picture's."""
        x, y = self.top
        linear = np.array([[-y, -x], [x, -y]]) * 2 / SIDE
        return np.c_[linear, self.centre - linear.sum(1) * SIDE / 2]


@dataclass(frozen=True)
class Pose:
    score: float
    pixels: Float[np.ndarray, "33 2"]
    points: Float[np.ndarray, "33 3"]
    """Metres from the hips, along the picture's axes, as seen from straight ahead."""
    visibility: Float[np.ndarray, " 33"]
    """The chance that a landmark is inside the picture and not hidden."""
    crop: Crop
    mask: UInt8[np.ndarray, "128 128"]
    """Ones and zeros over `crop`."""
    next_crop: Crop
    body: Regression | None = None

    def silhouette(
        self, A_out_image: Float[np.ndarray, "2 3"], shape: tuple[int, ...], margin: int = 0
    ) -> Bool[np.ndarray, "height width"]:
        """The person's mask in another picture, given the map into it. `margin` is in 128ths of the crop."""
        mask = cv2.dilate(self.mask, np.ones((2 * margin + 1,) * 2, np.uint8))
        A = A_out_image @ np.r_[self.crop.A_image_crop * [2, 2, 1], [[0, 0, 1]]]
        return cv2.warpAffine(mask, A, (shape[1], shape[0]), flags=cv2.INTER_NEAREST) > 0

    def box(self, shape: tuple[int, ...]) -> Box:
        """Roughly what the detector would draw around this pose, in a picture of this shape."""
        seen = self.pixels[self.visibility >= min(BOX_VISIBILITY, self.visibility.max())]
        margin = BOX_MARGIN * self.next_crop.radius
        corners = np.array([seen.min(0) - margin * np.array([1, 1.5]), seen.max(0) + margin])  # the crown is higher
        return corners.clip(0, shape[1::-1]).ravel()

    def sighting(self, person: int) -> Sighting:
        return Sighting(person, self.pixels, self.points, self.visibility, body=self.body)

    def shifted(self, pixels: Pixel) -> "Pose":
        return replace(self, crop=Crop(self.crop.centre + pixels, self.crop.top))


class PosePrior:
    """May be called from several threads at once."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self.runner = TorchRunner(path, device) if device.type == "cuda" else LiteRunner(path)

    def __call__(self, rgb: Rgb, crop: Crop, others: Sequence[Pose] = (), own: Pose | None = None) -> Pose:
        """`others` are painted out, except where `own` was, because the prior drifts to whoever is plainest."""
        A = crop.A_image_crop
        cut = cut_out(rgb, A, SIDE)
        A_crop_image = cv2.invertAffineTransform(A)
        if near := [o for o in others if np.linalg.norm(o.crop.centre - crop.centre) < crop.radius + o.crop.radius / 3]:
            hidden = np.any([other.silhouette(A_crop_image, cut.shape, 1) for other in near], 0)
            cut[hidden & ~own.silhouette(A_crop_image, cut.shape, 1) if own else hidden] = cv2.mean(cut)[:3]
        flat, score, mask, heat, metres = self.runner(cut)
        landmarks = flat.reshape(39, 5).astype(float)
        pixels = _sharpen(landmarks[:, :2], heat) @ A[:, :2].T + A[:, 2]
        points = metres.reshape(39, 3)[:33].astype(float)
        points[:, :2] = points[:, :2] @ A[:, :2].T * SIDE / 2 / crop.radius
        inside = ((pixels > 0) & (pixels < rgb.shape[1::-1])).all(1)
        visibility = (expit(landmarks[:, 3:].min(1)) * inside)[:33]
        next_crop = Crop(pixels[33], 1.25 * (pixels[34] - pixels[33]))
        return Pose(
            float(score[0]), pixels[:33], points, visibility, crop, (mask[::2, ::2, 0] > -1).view(np.uint8), next_crop
        )


def _sharpen(
    pixels: Float[np.ndarray, "landmarks 2"], heat_logits: Float[np.ndarray, "rows columns landmarks"]
) -> Float[np.ndarray, "landmarks 2"]:
    """Move each regressed landmark to the centre of its heat map's peak, where there is one close by."""
    cell = SIDE / len(heat_logits)
    near = (pixels // cell).astype(int)[:, None] + NEARBY
    inside = ((near >= 0) & (near < len(heat_logits))).all(-1)
    x, y = near.clip(0, len(heat_logits) - 1).transpose(2, 0, 1)
    heat = expit(heat_logits[y, x, np.arange(len(pixels))[:, None]]) * inside
    peak = (heat[..., None] * near).sum(1) / (heat.sum(1, keepdims=True) + 1e-9) * cell
    return np.where(heat.max(1, keepdims=True) > 0.5, peak, pixels)
