"""The scene head: a small network on frozen DINOv2 features. It sees the scene as if the people were not there."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from unicon3r_cli.core.dinov2 import PATCH, Dinov2
from unicon3r_cli.core.layers import Tokens, Weights, image_tensor, mixed_precision, mlp
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.core.transformer import encoder_block

TOKENS = 336
"""About how many patches a picture is cut into, whatever its shape."""
LAYERS = (6, 9, 12)
"""Those of DINOv2 that the head reads, counted from one."""
CELLS = 4
"""Output cells along a patch's side."""
HEADS = 2
NORM_EPSILON = 1e-5
"""That of `nn.LayerNorm`."""
DINOV2_WIDTH = 384
DETAIL_GAIN = 0.3
"""Of the cells' detail, against the patches' smooth base."""
LOG_DEPTH_OFFSET = 1.3
"""The log of the metres that an output of zero stands for. Trained weights depend on it, as on every gain and offset
here."""
LOG_SIGMA_OFFSET = 3.5
"""An output of zero stands for a sigma of 3%."""
UP_Y_OFFSET = 2
UP_Z_OFFSET = 0.5
"""Outputs of zero stand for a camera that looks 14 degrees down."""
LOGIT_GAIN = 3
Maps = Float[Tensor, "batch rows columns"]


class SceneMaps(NamedTuple):
    """Directions are in the camera's frame."""

    log_depth: Maps
    log_sigma: Maps
    """How wrong a cell's log depth is likely to be beside its neighbours', as on a blurred edge."""
    person_log_depth: Maps
    normal: Float[Tensor, "batch rows columns 3"]
    logits: Float[Tensor, "batch rows columns 3"]
    """Sky, ground, person."""
    up: Float[Tensor, "batch 3"]
    log_focal: Float[Tensor, " batch"]
    """The focal length over the picture's diagonal."""


def patch_grid(width: float, height: float) -> tuple[int, int]:
    """Rows and columns of patches for a picture of this shape."""
    return max(round((TOKENS * height / width) ** 0.5), 4), max(round((TOKENS * width / height) ** 0.5), 4)


def patched(rgb: Rgb, device: torch.device) -> Float[Tensor, "1 3 height width"]:
    """The picture, resized to whole patches."""
    rows, columns = patch_grid(rgb.shape[1], rgb.shape[0])
    return image_tensor(rgb, columns * PATCH, rows * PATCH, device)


def encode(dinov2: Dinov2, image: Float[Tensor, "1 3 height width"]) -> Float[Tensor, "1 tokens features"]:
    """The head's input, each layer's tokens standardised."""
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

    def forward(self, x: Tokens, grid: tuple[int, int]) -> Tokens:
        local = self.local(x[:, 1:].unflatten(1, grid).permute(0, 3, 1, 2))
        x = x + F.pad(local.permute(0, 2, 3, 1).flatten(1, 2), (0, 0, 1, 0))
        return encoder_block(self._weights(), "block", x, HEADS)

    def _weights(self) -> Weights:
        """The parameters, under the names that `encoder_block` knows. Stored weights have the modules' names."""
        layers = {
            "norm1": self.qkv[0],
            "attn.qkv": self.qkv[1],
            "attn.proj": self.out,
            "norm2": self.mlp[0],
            "mlp.fc1": self.mlp[1],
            "mlp.fc2": self.mlp[3],
        }
        tensors = {
            f"block.{name}.{kind}": getattr(layer, kind)
            for name, layer in layers.items()
            for kind in ("weight", "bias")
        }
        return Weights(tensors, NORM_EPSILON, bfloat16=False)


class SceneHead(nn.Module):
    def __init__(self, width: int = 128, blocks: int = 3) -> None:
        super().__init__()
        self.embed = nn.Linear(DINOV2_WIDTH * len(LAYERS), width)
        self.place = mlp(2, width, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.norm = nn.LayerNorm(width)
        self.cells = nn.Linear(width, 8 * CELLS**2)
        self.patches = nn.Linear(width, 8)
        self.camera = mlp(2 * width, width, 5)
        self.doubt = nn.Linear(width, CELLS**2)  # gives `log_sigma`; stored weights know it by this name
        for layer in (self.cells, self.patches, self.doubt):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    @classmethod
    def stored(cls, tensors: dict[str, Tensor]) -> "SceneHead":
        head = cls()
        head.load_state_dict(tensors)
        return head

    def forward(self, features: Float[Tensor, "batch tokens features"], grid: tuple[int, int]) -> SceneMaps:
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
        maps = (base + DETAIL_GAIN * F.pixel_shuffle(self.cells(x).permute(0, 3, 1, 2), CELLS)).permute(0, 2, 3, 1)
        log_depth = maps[..., 0] + camera[:, 4, None, None] + LOG_DEPTH_OFFSET
        up = F.normalize(
            torch.stack([camera[:, 0], camera[:, 1] - UP_Y_OFFSET, camera[:, 2] - UP_Z_OFFSET], -1), dim=-1
        )
        log_sigma = F.pixel_shuffle(self.doubt(x).permute(0, 3, 1, 2), CELLS)[:, 0] - LOG_SIGMA_OFFSET
        person = log_depth + maps[..., 1]
        normal = maps[..., 2:5]
        logits = LOGIT_GAIN * maps[..., 5:]
        return SceneMaps(log_depth, log_sigma, person, normal, logits, up, camera[:, 3] / 2)
