"""DINOv2, as published."""

from collections.abc import Iterator
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.core.layers import Tokens, Weights, read_tensors
from unicon3r_cli.core.transformer import encoder_block

PATCH = 14
"""Pixels along a patch's side."""
TRAINED_GRID = 37
"""Patches along each side of the stored position embeddings."""
HEAD_WIDTH = 64
_HUB_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention.query": "attn.qkv",
    "layer_scale": "ls",
    "lambda1": "gamma",
}
NORM_EPSILON = 1e-6


class Dinov2:
    def __init__(self, weights: Weights, prefix: str = "", grid_offset: float = 0.0) -> None:
        """The original resizes the positions to a grid that is larger by `grid_offset`; the Hub's port does not."""
        self.weights = weights
        self.prefix = prefix
        self.grid_offset = grid_offset
        self._positions: dict[tuple[int, ...], Tensor] = {}

    @classmethod
    def from_hub(cls, path: Path, device: torch.device, bfloat16: bool | None = None) -> "Dinov2":
        stored = read_tensors(path, device)
        tensors = {}
        for name in [name for name in stored if ".query." in name]:
            stored[name] = torch.cat([stored.pop(name.replace("query", part)) for part in ("query", "key", "value")])
        for name, tensor in stored.items():
            for theirs, ours in _HUB_NAMES.items():
                name = name.replace(theirs, ours)
            tensors[name] = tensor
        return cls(Weights(tensors, NORM_EPSILON, bfloat16))

    def positions(self, grid: tuple[int, ...]) -> Float[Tensor, "1 tokens width"]:
        if grid not in self._positions:
            table = self.weights[f"{self.prefix}pos_embed"]
            zoom = [(side + self.grid_offset + 1e-9) / TRAINED_GRID for side in grid]
            patches = F.interpolate(table[:, 1:].mT.unflatten(2, (TRAINED_GRID, -1)), scale_factor=zoom, mode="bicubic")
            self._positions[grid] = torch.cat([table[:, :1], patches.flatten(2).mT], 1)
        return self._positions[grid]

    def embedded(self, images: Float[Tensor, "batch 3 rows columns"]) -> Tokens:
        """The first layer's input: the class token, then one for each patch."""
        w = self.weights
        at = self.prefix
        patches = w.conv(f"{at}patch_embed.proj", images, PATCH)
        x = torch.cat([w[f"{at}cls_token"].expand(len(images), -1, -1), patches.flatten(2).mT], 1)
        return x + self.positions(tuple(patches.shape[2:]))

    def layers(self, images: Float[Tensor, "batch 3 rows columns"], depth: int) -> Iterator[Tokens]:
        """The tokens after each layer, without the last norm."""
        x = self.embedded(images)
        for index in range(depth):
            yield (x := encoder_block(self.weights, f"{self.prefix}blocks.{index}", x, x.shape[-1] // HEAD_WIDTH))
