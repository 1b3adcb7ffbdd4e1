"""The person network: from a view of somebody to their body.

A view is the picture of a camera that is turned to face the person. Places in it run from -1 to 1.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from unicon3r_cli.body.keypoints import KEYPOINT_NAMES, KEYPOINT_PARENTS, TIP_OFFSETS
from unicon3r_cli.body.landmarks import LANDMARK_NAMES
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, SIDES
from unicon3r_cli.core.dinov2 import PATCH, Dinov2
from unicon3r_cli.core.layers import IMAGENET_MEAN, IMAGENET_STD, mlp
from unicon3r_cli.people.regression import backbone

WEIGHTS_NAME = "person_network.safetensors"
GRID = 16
VIEW_SIDE = GRID * PATCH
CROP_MARGIN = 1.36
"""The tracker's crop reaches about this many times as far from the hips as the body does."""
VIEW_SHARE = 0.82
"""Of the side of the tracker's crop."""
WIDTH = 256
DEPTH = 4
HINT_WIDTH = 24
SHAPES = 9
KEYPOINTS = len(KEYPOINT_NAMES)
LANDMARKS = len(LANDMARK_NAMES)
MASK_CELLS = 2
"""Across a patch."""
HINT_SIGMA = 0.1
"""How far around a landmark the tokens are told of it."""
_LIMB_PARTS = {"foot": "ankle", "shin": "knee", "thigh": "hip", "hand": "wrist", "forearm": "elbow"}
PART_JOINTS = {"back": "spine2", "belly": "spine1", "chest": "spine3", "head": "head", "seat": "pelvis"}
PART_JOINTS |= {f"{side}_{part}": f"{side}_{joint}" for part, joint in _LIMB_PARTS.items() for side in SIDES}
PART_JOINTS |= {f"{side}_upper_arm": f"{side}_shoulder" for side in SIDES}
"""The joint whose query says whether a part touches."""


class View[A](NamedTuple):
    image: A
    """(batch, 3, 224, 224) RGB from 0 to 255."""
    landmarks: A
    """(batch, 33, 6) from the tracker: a place in the view, metres from the hips, and a visibility. Or all zero."""
    up_cam: A
    """(batch, 3), or zero if it is unknown."""
    reach: A
    """(batch): the tangent of half the view's angle, or zero if it is unknown."""


class Prediction[A](NamedTuple):
    R_cam_joint: A
    """(batch, 22, 3, 3)."""
    shape: A
    """(batch, 9): the default body's directions after the first, which is size."""
    points_cam: A
    """(batch, keypoints, 3) metres from the pelvis, at average stature."""
    keypoints: A
    """(batch, keypoints, 2)."""
    log_errors: A
    """(batch, keypoints, 2): the expected error of each keypoint in the view, and of the bone to it in metres."""
    contact_logits: A
    """(batch, parts)."""
    presence_logit: A
    """(batch): that this is a person at all."""
    mask_logits: A
    """(batch, 32, 32)."""
    heat_logits: A
    """(batch, keypoints, patches)."""
    peaks: A
    """(batch, keypoints, 2): where the heat maps alone put the keypoints."""
    tokens: A
    """(batch, keypoints, 256): what each query has gathered from the picture."""


class PersonNetwork(nn.Module):
    """A head with one query a keypoint. It finds the keypoints among the image tokens, reads there, and confers."""

    centres: Tensor
    parents: Tensor
    part_joints: Tensor
    chains: Tensor
    rest_bones: Tensor
    bone_directions: Tensor
    image_mean: Tensor
    image_std: Tensor

    def __init__(self, dinov2: Dinov2) -> None:
        super().__init__()
        self.backbone = backbone.Backbone(dinov2)
        self.embed = nn.Linear(len(backbone.TAPPED) * backbone.WIDTH, WIDTH)
        self.places = nn.Parameter(0.1 * torch.randn(GRID**2, WIDTH))
        self.near_landmarks = nn.Linear(LANDMARKS, WIDTH, bias=False)
        self.token_norm = nn.LayerNorm(WIDTH)
        self.maps = mlp(WIDTH, WIDTH, 3 * KEYPOINTS + MASK_CELLS**2)
        self.hints = mlp(6 * LANDMARKS, 384, KEYPOINTS * HINT_WIDTH)
        self.camera = mlp(5, 64, WIDTH)
        self.queries = nn.Parameter(0.3 * torch.randn(KEYPOINTS, WIDTH))
        self.told = nn.Linear(HINT_WIDTH + 4, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(WIDTH, 8, 3 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(DEPTH)
        )
        self.norm = nn.LayerNorm(WIDTH)
        self.each = nn.Parameter(0.02 * torch.randn(KEYPOINTS, WIDTH, 11))
        self.whole = nn.Linear(WIDTH, SHAPES + 1)
        for name, value in _constants().items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, view: View[Tensor]) -> Prediction[Tensor]:
        features = self.backbone((view.image - self.image_mean) / self.image_std)
        distances = (self.centres[:, None] - view.landmarks[:, None, :, :2]).square().sum(-1)
        nearness = (-distances / (2 * HINT_SIGMA**2)).exp() * view.landmarks[:, None, :, 5]
        patches = self.token_norm(self.embed(features) + self.places + self.near_landmarks(nearness))

        heat, offsets, mask = self.maps(patches).float().split([KEYPOINTS, 2 * KEYPOINTS, MASK_CELLS**2], -1)
        chances = heat.softmax(1)
        peaks = (chances[..., None] * (self.centres[:, None] + 0.1 * offsets.unflatten(-1, (-1, 2)))).sum(1)

        hints = self.hints(2 * view.landmarks.flatten(1)).unflatten(1, (KEYPOINTS, -1))
        told = self.told(torch.cat([hints, 4 * peaks, 8 * (peaks - peaks[:, self.parents])], -1))
        camera = self.camera(torch.cat([3 * view.up_cam, 4 * view.reach[:, None], view.reach[:, None].sign()], 1))
        x = self.queries + chances.mT @ patches + told + camera[:, None]
        for layer in self.layers:
            x = layer(x, patches)

        with torch.autocast(x.device.type, enabled=False):
            x = self.norm(x.float())
            axes, nudges, log_errors, contact = torch.einsum("bkc,kco->bko", x, self.each).split([6, 2, 2, 1], -1)
            shape, presence = self.whole(x.mean(1)).split([SHAPES, 1], -1)
            R_cam_joint = _rotations(axes[:, :BODY_JOINTS])
            bones = self.rest_bones + torch.einsum("kcs,bs->bkc", self.bone_directions, shape)
            return Prediction(
                R_cam_joint=R_cam_joint,
                shape=shape,
                points_cam=self.chains @ (R_cam_joint[:, self.parents] * bones[:, :, None]).sum(-1),
                keypoints=peaks + 0.2 * nudges,
                log_errors=log_errors - 3.5,
                contact_logits=contact[:, self.part_joints, 0],
                presence_logit=presence[:, 0],
                mask_logits=F.pixel_shuffle(mask.mT.unflatten(2, (GRID, GRID)), MASK_CELLS)[:, 0],
                heat_logits=heat.mT,
                peaks=peaks,
                tokens=x,
            )


def _rotations(axes: Float[Tensor, "*batch 6"]) -> Float[Tensor, "*batch 3 3"]:
    """From two rough axes, by Gram-Schmidt."""
    y, z = axes.chunk(2, -1)
    y = F.normalize(y, dim=-1)
    z = F.normalize(z - (y * z).sum(-1, keepdim=True) * y, dim=-1)
    return torch.stack([torch.linalg.cross(y, z), y, z], -1)


def _constants() -> dict[str, Tensor]:
    body = default_body()
    parents = torch.tensor(KEYPOINT_PARENTS)
    joints = torch.tensor(body.joint_template[:BODY_JOINTS]).float()
    directions = torch.tensor(body.joint_directions[:BODY_JOINTS, :, 1:]).float()
    chains = torch.eye(KEYPOINTS)
    for keypoint in range(1, KEYPOINTS):
        chains[keypoint] += chains[parents[keypoint]]
    steps = (torch.arange(GRID) + 0.5) * 2 / GRID - 1
    return {
        "centres": torch.cartesian_prod(steps, steps).flip(1),
        "parents": parents,
        "part_joints": torch.tensor([JOINT[PART_JOINTS[name]] for name in body.part_names]),
        "chains": chains,
        "rest_bones": torch.cat([joints - joints[parents[:BODY_JOINTS]], torch.tensor(TIP_OFFSETS).float()]),
        "bone_directions": F.pad(directions - directions[parents[:BODY_JOINTS]], (0, 0, 0, 0, 0, len(TIP_OFFSETS))),
        "image_mean": torch.tensor(IMAGENET_MEAN)[:, None, None],
        "image_std": torch.tensor(IMAGENET_STD)[:, None, None],
    }
