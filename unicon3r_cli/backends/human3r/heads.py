"""From tokens to the camera, the points, the mask and the bodies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.backends.human3r.config import HEAD, JOINTS
from unicon3r_cli.core.dinov2 import PATCH
from unicon3r_cli.core.layers import Weights
from unicon3r_cli.core.transformer import feed_forward

TokenMap = Float[Tensor, "rows columns channels"]
Pointmap = tuple[Float[Tensor, "height width 3"], Float[Tensor, "height width"]]
"""Points in the camera's frame, and their confidence."""


class Bodies(NamedTuple):
    rotations: Float[Tensor, "people 55 3 3"]
    """The pelvis in the camera's frame, then each joint in its parent."""
    shape: Float[Tensor, "people 20"]
    """Betas, then expression."""
    head_cam: Float[Tensor, "people 3"]


def two_layers(
    w: Weights, name: str, x: Float[Tensor, "*batch inputs"], activation: Callable[[Tensor], Tensor] = F.gelu
) -> Float[Tensor, "*batch outputs"]:
    return w.linear(f"{HEAD}{name}.2", activation(w.linear(f"{HEAD}{name}.0", x))).float()


def chance(logits: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    return 1e-6 + (1 - 2e-6) * logits.sigmoid()


def _stretched(vectors: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    """The heads give a vector's length as log(1 + length)."""
    lengths = vectors.norm(dim=-1, keepdim=True)
    return vectors * lengths.expm1() / lengths.clamp(min=1e-8)


def camera(w: Weights, token: Float[Tensor, "1 1 channels"]) -> Float[Tensor, "4 4"]:
    """`T_state_cam`."""
    translation, wxyz = feed_forward(w, f"{HEAD}pose_head.mlp", token).float().flatten().split([3, 4])
    real, axis = F.normalize(wxyz, dim=0).split([1, 3])
    eye = torch.eye(4, device=wxyz.device)
    cross = torch.linalg.cross(eye[:3, :3], axis[None])
    R = (real**2 - axis.square().sum()) * eye[:3, :3] + 2 * (axis[:, None] * axis + real * cross)
    return torch.cat([torch.cat([R, _stretched(translation)[:, None]], 1), eye[3:]])


def bodies(w: Weights, latent: Float[Tensor, "people channels"]) -> Bodies:
    """From each person's decoded token beside their prior features. The head's place reads the token alone."""
    pose, *shape = (
        two_layers(w, f"dec{name}.mlp.layers", latent) + w[f"{HEAD}init_{mean}"]
        for name, mean in (("pose", "body_pose"), ("shape", "betas"), ("expression", "expression"))
    )
    a, b = pose.unflatten(1, (JOINTS, 3, 2)).unbind(-1)
    x = F.normalize(a, dim=-1, eps=1e-6)
    y = F.normalize(b - (x * b).sum(-1, keepdim=True) * x, dim=-1, eps=1e-6)
    body, hands, jaw = torch.stack([x, y, torch.linalg.cross(x, y)], -1).split([22, 30, 1], 1)
    eyes = torch.eye(3, device=x.device).expand(len(x), 2, 3, 3)
    head_cam = _stretched(two_layers(w, "deccam.mlp.layers", latent[:, : w["pose_token"].shape[-1]]))
    return Bodies(torch.cat([body, jaw, eyes, hands], 1), torch.cat(shape, 1), head_cam)


def mask_logits(w: Weights, tokens: TokenMap, height: int, width: int) -> Float[Tensor, "height width"]:
    """Whether each pixel of the scene picture shows somebody, from the human encoder's map."""
    side = len(tokens) * PATCH
    longer = max(height, width)
    y, x = ((torch.arange(n, device=tokens.device) + (longer - n) // 2) * side // longer for n in (height, width))
    cells = two_layers(w, "mlp_msk.mlp.layers", tokens)
    return cells[y[:, None] // PATCH, x // PATCH, y[:, None] % PATCH * PATCH + x % PATCH]


def points(w: Weights, maps: Sequence[TokenMap]) -> Pointmap:
    """The dense prediction transformer, over the encoder's map and three of the decoder's."""
    at = f"{HEAD}dpt_self"
    levels = []

    def residual_unit(
        name: str, x: Float[Tensor, "1 channels rows columns"]
    ) -> Float[Tensor, "1 channels rows columns"]:
        return x + w.conv(f"{name}.conv2", w.conv(f"{name}.conv1", x.relu(), 1, 1).relu_(), 1, 1)

    def up(x: Float[Tensor, "1 channels rows columns"]) -> Float[Tensor, "1 channels 2*rows 2*columns"]:
        return F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)

    for index, tokens in enumerate(maps):
        name = f"{at}.act_postprocess.{index}"
        x = w.conv(f"{name}.0", tokens[None].permute(0, 3, 1, 2))
        if index < 2:
            x = F.conv_transpose2d(x, w[f"{name}.1.weight"], w[f"{name}.1.bias"], 4 >> index)
        elif index == 3:
            x = w.conv(f"{name}.1", x, 2, 1)
        levels.append(w.conv(f"{at}.scratch.layer{index + 1}_rn", x, 1, 1))
    y = levels[3]
    for level in (4, 3, 2, 1):
        name = f"{at}.scratch.refinenet{level}"
        x = levels[level - 1]
        if level < 4:
            y = y[..., : x.shape[2], : x.shape[3]] + residual_unit(f"{name}.resConfUnit1", x)
        y = up(w.conv(f"{name}.out_conv", residual_unit(f"{name}.resConfUnit2", y)))
    y = w.conv(f"{at}.head.2", up(w.conv(f"{at}.head.0", y, 1, 1)), 1, 1).relu_()
    raw = w.conv(f"{at}.head.4", y)[0].permute(1, 2, 0).float()
    return _stretched(raw[..., :3]), 1 + raw[..., 3].exp()
