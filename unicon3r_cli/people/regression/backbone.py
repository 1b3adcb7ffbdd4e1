"""DINOv2 small with trained changes to its blocks. Only the changes are parameters, so only they are stored."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from unicon3r_cli.core.dinov2 import HEAD_WIDTH, Dinov2
from unicon3r_cli.core.layers import Weights
from unicon3r_cli.core.transformer import encoder_block

WIDTH = 384
DEPTH = 12
TAPPED = (7, 11)
"""The blocks whose tokens are given out."""
FROZEN = 2
"""The first blocks keep what they know of photographs."""
LAST_GAIN = 0.25
"""What a change counts for in the last block. It scales that block's learning rate."""
GAIN_DECAY = 0.82
"""From each block to the one before it."""
Tensors = dict[str, Tensor]


def _block(x: Tensor, original: Tensors, changes: Tensors, gain: Tensor) -> Tensor:
    tensors = original | {name: original[name] + gain * change for name, change in changes.items()}
    return encoder_block(Weights(tensors, 1e-6, bfloat16=False), "block", x, WIDTH // HEAD_WIDTH)


class Backbone(nn.Module):
    gains: Tensor

    def __init__(self, dinov2: Dinov2) -> None:
        """It stays on `dinov2`'s device."""
        super().__init__()
        self.dinov2 = dinov2
        self.originals = [_tensors_of_block(dinov2.weights.tensors, index) for index in range(DEPTH)]
        self.changes = nn.ModuleList(
            nn.ParameterDict({name.replace(".", "_"): torch.zeros_like(x, dtype=torch.float32) for name, x in named})
            for named in map(dict.items, self.originals[FROZEN:])
        )
        self.register_buffer("gains", LAST_GAIN * GAIN_DECAY ** torch.arange(DEPTH).flip(0), persistent=False)
        self.block = _block

    def compile_blocks(self) -> None:
        """All blocks share one compiled function, which takes seconds where the whole would take minutes."""
        self.block = torch.compile(_block, dynamic=False)

    @torch.no_grad()
    def merge(self, dtype: torch.dtype) -> None:
        """Add the changes once, with the matrices as `dtype`. It can no longer be trained."""
        for index, original in enumerate(self.originals):
            for name, change in self._changes(index).items():
                original[name] = original[name] + self.gains[index] * change
            original |= {name: x.to(dtype) for name, x in original.items() if x.ndim > 1}
        self.changes = nn.ModuleList()

    def forward(self, images: Float[Tensor, "batch 3 side side"]) -> Float[Tensor, "batch patches 768"]:
        x = self.dinov2.embedded(images)
        tapped = []
        for index, original in enumerate(self.originals):
            x = self.block(x, original, self._changes(index), self.gains[index])
            if index in TAPPED:
                tapped.append(F.layer_norm(x[:, 1:], (WIDTH,)))
        return torch.cat(tapped, -1)

    def _changes(self, index: int) -> Tensors:
        if index < FROZEN or not self.changes:
            return {}
        changes = dict(self.changes[index - FROZEN].named_parameters())
        return {name: changes[name.replace(".", "_")] for name in self.originals[index]}


def _tensors_of_block(tensors: Tensors, index: int) -> Tensors:
    prefix = f"blocks.{index}."
    return {f"block.{name.removeprefix(prefix)}": tensors[name] for name in sorted(tensors) if name.startswith(prefix)}
