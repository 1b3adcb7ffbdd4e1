"""The scene head: a small network on frozen DINOv2 features. It sees the scene as if the people were not there."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unicon3r_cli.core.dinov2 import PATCH, Dinov2
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.layers import attend, image_tensor, mixed_precision, mlp

TOKENS = 336
LAYERS = (6, 9, 12)
CELLS = 4
"""Output cells along a patch's side."""


class SceneMaps(NamedTuple):
    """Maps are (batch, rows, columns); directions are in the camera's frame."""

    log_depth: Tensor
    log_sigma: Tensor
    """How wrong a cell's log depth is likely to be beside its neighbours', as on a blurred edge."""
    person_log_depth: Tensor
    normal: Tensor
    logits: Tensor
    """(..., 3): sky, ground, person."""
    up: Tensor
    log_focal: Tensor
    """The focal length over the picture's diagonal."""


def patch_grid(width: float, height: float) -> tuple[int, int]:
    """Rows and columns of patches for a picture of this shape."""
    return max(round((TOKENS * height / width) ** 0.5), 4), max(round((TOKENS * width / height) ** 0.5), 4)


def patched(rgb: Array, device: torch.device) -> Tensor:
    """The picture, resized to whole patches."""
    rows, columns = patch_grid(rgb.shape[1], rgb.shape[0])
    return image_tensor(rgb, columns * PATCH, rows * PATCH, device)


def encode(dinov2: Dinov2, image: Tensor) -> Tensor:
    """(1, 1 + patches, features): the head's input, each layer's tokens standardised."""
    with torch.inference_mode(), mixed_precision(image.device):
        layers = list(dinov2.layers(image, max(LAYERS)))
    return torch.cat([F.layer_norm(layers[n - 1], layers[0].shape[-1:]) for n in LAYERS], -1)


class Block(nn.Module):
    """Local mixing, attention and an MLP. The first token is global and has no neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, grid: tuple[int, int]) -> Tensor:
        local = self.local(x[:, 1:].unflatten(1, grid).permute(0, 3, 1, 2))
        x = x + F.pad(local.permute(0, 2, 3, 1).flatten(1, 2), (0, 0, 1, 0))
        q, k, v = self.qkv(x).chunk(3, -1)
        x = x + self.out(attend(q, k, v, 2))
        return x + self.mlp(x)


class SceneHead(nn.Module):
    def __init__(self, width: int = 128, blocks: int = 3) -> None:
        super().__init__()
        self.embed = nn.Linear(384 * len(LAYERS), width)
        self.place = mlp(2, width, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.norm = nn.LayerNorm(width)
        self.cells = nn.Linear(width, 8 * CELLS**2)
        self.patches = nn.Linear(width, 8)
        self.camera = mlp(2 * width, width, 5)
        self.doubt = nn.Linear(width, CELLS**2)
        for layer in (self.cells, self.patches, self.doubt):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    @classmethod
    def stored(cls, tensors: dict[str, Tensor]) -> "SceneHead":
        """One that was stored without its doubt has the same small doubt everywhere."""
        head = cls()
        head.load_state_dict(head.doubt.state_dict(prefix="doubt.") | tensors)
        return head

    def forward(self, features: Tensor, grid: tuple[int, int]) -> SceneMaps:
        axes = [torch.arange(n, device=features.device) - (n - 1) / 2 for n in grid]
        places = torch.cartesian_prod(*axes) * 4 / (grid[0] ** 2 + grid[1] ** 2) ** 0.5
        x = F.pad(self.place(places), (0, 0, 1, 0))
        with mixed_precision(features.device):  # not the read-outs: bfloat16 would put steps in the depth
            x = x + self.embed(features)
            for block in self.blocks:
                x = block(x, grid)
        x = self.norm(x)
        camera = self.camera(torch.cat([x[:, 0], x[:, 1:].mean(1)], -1))
        x = x[:, 1:].unflatten(1, grid)
        # A smooth base with detail on top has no steps at the patches' borders.
        base = F.interpolate(self.patches(x).permute(0, 3, 1, 2), scale_factor=CELLS, mode="bilinear")
        maps = (base + 0.3 * F.pixel_shuffle(self.cells(x).permute(0, 3, 1, 2), CELLS)).permute(0, 2, 3, 1)
        log_depth = maps[..., 0] + camera[:, 4, None, None] + 1.3
        up = F.normalize(torch.stack([camera[:, 0], camera[:, 1] - 2, camera[:, 2] - 0.5], -1), dim=-1)
        log_sigma = F.pixel_shuffle(self.doubt(x).permute(0, 3, 1, 2), CELLS)[:, 0] - 3.5
        person, normal, logits = log_depth + maps[..., 1], maps[..., 2:5], 3 * maps[..., 5:]
        return SceneMaps(log_depth, log_sigma, person, normal, logits, up, camera[:, 3] / 2)
