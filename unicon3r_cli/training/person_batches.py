"""Batches for the person network: the newest rendered crops, kept on the device and varied at every use."""

from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.body.keypoints import OTHER_KEYPOINT
from unicon3r_cli.body.landmarks import OTHER_SIDE
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS, mirrored
from unicon3r_cli.data.crops.studio import SIDE, Example
from unicon3r_cli.people.regression.network import GRID, LANDMARKS, MASK_CELLS, VIEW_SHARE, VIEW_SIDE, View
from unicon3r_cli.people.tracking.tflite import TorchRunner

Crops = tuple[Example[Tensor], Float[Tensor, "batch 33 6"]]
"""With the tracker's landmarks."""
UNTOLD_SHARE = 0.25
"""Of views that come without up, and without the lens. Twice as many come without landmarks."""
UP_SIGMA = 0.035
"""Radians of error put on the up that it is told."""
REACH_SIGMA = 0.15
"""The same for the lens, as a share."""
LANDMARK_SIGMA = 0.006
"""The same for the landmarks, in the view's unit."""
COVERED_SHARE = 0.25


class Landmarker:
    """BlazePose, on whole batches of crops."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self.runner = TorchRunner(path, device, torch.float16 if device.type == "cuda" else torch.float32)

    def __call__(self, examples: Example[Tensor]) -> Crops:
        with torch.inference_mode():
            flat, _, _, _, metres = self.runner.run(examples.image)
        flat = flat.view(len(flat), -1, 5)[:, :LANDMARKS]
        places = flat[..., :2] * 2 / SIDE - 1
        points = metres.view(len(flat), -1, 3)[:, :LANDMARKS]
        # Black is beyond the video's frame, where the tracker gives a landmark no visibility.
        brightness = examples.image[:, None, ::4, ::4].amax(-1).float()
        inside = F.grid_sample(brightness, places[:, None], "nearest", align_corners=False)[:, 0, 0] > 0
        visibility = flat[..., 3:].amin(-1).sigmoid() * inside
        return examples, torch.cat([places, points, visibility[..., None]], -1).nan_to_num(0, 0, 0).clamp(-3, 3)


class Pool:
    """Holds the last `room` crops."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.added = 0
        self.columns: list[Tensor] = []

    def add(self, crops: Crops) -> None:
        examples, landmarks = crops
        new = [*examples, landmarks]
        self.columns = self.columns or [x.new_empty(self.room, *x.shape[1:]) for x in new]
        rows = (self.added + torch.arange(len(landmarks), device=landmarks.device)) % self.room
        for column, values in zip(self.columns, new):
            column[rows] = values
        self.added += len(landmarks)

    def draw(self, count: int) -> Crops:
        rows = torch.randint(min(self.added, self.room), (count,), device=self.columns[0].device)
        *fields, landmarks = (column[rows] for column in self.columns)
        return Example(*fields), landmarks


class Augmenter:
    """Turns crops into views, and their labels to match."""

    def __init__(self, device: torch.device) -> None:
        parts = default_body().part_names.tolist()
        self.other_part = torch.tensor([parts.index(mirrored(name)) for name in parts], device=device)
        self.other_keypoint = torch.tensor(OTHER_KEYPOINT, device=device)
        self.other_landmark = torch.tensor(OTHER_SIDE, device=device)
        self.flip = torch.tensor([-1.0, 1, 1], device=device)
        self.recoloured = torch.compile(_recoloured, dynamic=False) if device.type == "cuda" else _recoloured

    def __call__(self, crops: Crops, strength: float = 1.0) -> tuple[View[Tensor], Example[Tensor]]:
        """With a `strength` of zero, the views are as the pipeline makes them."""
        examples, landmarks = crops
        count = len(landmarks)

        def noise(*shape: int) -> Tensor:
            return strength * torch.randn(count, *shape, device=landmarks.device)

        def chosen(share: float) -> Tensor:
            return torch.rand(count, device=landmarks.device) < strength * share

        flipped = chosen(0.5)
        flips = torch.where(flipped[:, None], self.flip, 1.0)[:, None]
        R_view_crop = _roll(0.06 * noise() + 0.5 * noise() * chosen(0.1)) * flips
        zoom = (0.06 * noise()).exp() / VIEW_SHARE
        linear = zoom[:, None, None] * R_view_crop[:, :2, :2]
        shift = 0.02 * noise(1, 2)
        inverse = linear.mT / zoom[:, None, None] ** 2
        A_crop_view = torch.cat([inverse, -inverse @ shift.mT], 2)

        def sided(values: Tensor, other: Tensor) -> Tensor:
            return torch.where(flipped.view(-1, *[1] * (values.ndim - 1)), values[:, other], values)

        image = _warped(examples.image.permute(0, 3, 1, 2), A_crop_view, VIEW_SIDE)
        if strength:
            image = self.recoloured(image, noise(12), chosen(COVERED_SHARE))
        labels = Example(
            image=image,
            mask=_warped(examples.mask[:, None], A_crop_view, GRID * MASK_CELLS)[:, 0] / 255,
            present=examples.present,
            R_cam_joint=R_view_crop[:, None] @ sided(examples.R_cam_joint, self.other_keypoint[:BODY_JOINTS]),
            points_cam=sided(examples.points_cam, self.other_keypoint) @ R_view_crop.mT,
            keypoints=sided(examples.keypoints, self.other_keypoint) @ linear.mT + shift,
            shape=examples.shape,
            contact=sided(examples.contact, self.other_part),
            up_cam=(R_view_crop @ examples.up_cam[..., None])[..., 0],
            reach=examples.reach / zoom,
        )
        labels.R_cam_joint.mul_(flips[:, None])

        places, points, visibility = sided(landmarks, self.other_landmark).split([2, 3, 1], -1)
        places = places @ linear.mT + shift + LANDMARK_SIGMA * noise(LANDMARKS, 2)
        landmarks = torch.cat([places, points @ R_view_crop.mT, visibility], -1)
        view = View(
            image=image,
            landmarks=landmarks * ~chosen(2 * UNTOLD_SHARE)[:, None, None],
            up_cam=F.normalize(labels.up_cam + UP_SIGMA * noise(3)) * ~chosen(UNTOLD_SHARE)[:, None],
            reach=labels.reach * (REACH_SIGMA * noise()).exp() * ~chosen(UNTOLD_SHARE),
        )
        return view, labels


def _roll(angles: Float[Tensor, " batch"]) -> Float[Tensor, "batch 3 3"]:
    cosine = angles.cos()
    sine = angles.sin()
    zero = torch.zeros_like(angles)
    return torch.stack([cosine, -sine, zero, sine, cosine, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)


def _warped(images: Tensor, A_crop_view: Float[Tensor, "batch 2 3"], side: int) -> Tensor:
    steps = (torch.arange(side, device=images.device) + 0.5) * 2 / side - 1
    x, y, offset = A_crop_view[:, None, None].unbind(-1)
    grid = x * steps[:, None] + (y * steps[:, None, None] + offset)
    return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)


def _recoloured(
    images: Float[Tensor, "batch 3 side side"], normals: Float[Tensor, "batch 12"], covered: Tensor
) -> Tensor:
    """Other colours, sharpness and noise, and on some a patch of the next picture. What was black stays so."""
    saturation, gain, haze, gamma, sharpness, grain, x, y, size = normals[:, :9, None, None, None].unbind(1)
    steps = torch.linspace(-1, 1, images.shape[-1], device=images.device)
    radius = 0.08 + 0.12 * size.abs()
    patch = ((steps - 0.35 * x).abs() < radius) & ((steps[:, None] - 0.5 * y).abs() < radius * (0.5 * grain).exp())
    images = torch.where(patch & covered[:, None, None, None], images.roll(1, 0).flip(-2), images) / 255
    grey = images.mean(1, keepdim=True)
    images = images + (0.2 + 0.6 * sharpness).clamp(-1, 1.5) * (images - F.avg_pool2d(images, 3, 1, 1, False, False))
    images = grey + (images - grey) * (0.9 + 0.3 * saturation).clamp(0, 1.6)
    images = (images * (0.18 * gain + 0.05 * normals[:, 9:, None, None]).exp()).clamp(1e-4, 1) ** (0.17 * gamma).exp()
    images = images.lerp(torch.full_like(images, 0.7), 0.04 * haze.clamp(min=0) ** 2)
    images = images + 0.008 * grain.abs() * torch.randn_like(images)
    return 255 * images.clamp(0, 1) * (grey > 0)
