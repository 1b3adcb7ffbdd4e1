"""Human3R's frozen network, stage by stage. What passes from frame to frame is kept by `recurrence`."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Integer, UInt8
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from unicon3r_cli.backends.human3r import heads, memory
from unicon3r_cli.backends.human3r.checkpoint import read_checkpoint
from unicon3r_cli.backends.human3r.config import BACKBONES, HUMAN, SCENE_PATCH, Config
from unicon3r_cli.backends.human3r.heads import TokenMap
from unicon3r_cli.backends.human3r.images import human_input, scene_input
from unicon3r_cli.backends.human3r.memory import Memory
from unicon3r_cli.core.dinov2 import PATCH, Dinov2
from unicon3r_cli.core.graphs import captured
from unicon3r_cli.core.layers import Weights, choose_device
from unicon3r_cli.core.transformer import decoder_block, encoder_block, rotary_table

MIN_SCORE = 0.3
"""The least probability of a detected head."""
NORM_EPSILON = 1e-6

State = Float[Tensor, "1 state_tokens channels"]
Pictures = UInt8[Tensor, "batch height width 3"]
Cells = Integer[Tensor, "people 2"]
"""Rows and columns."""


class Encoded(NamedTuple):
    """One picture."""

    scene: TokenMap
    human: Float[Tensor, "cells cells prior_channels"]
    found: Bool[Tensor, "cells cells"]
    """The cells of `human` that hold somebody's head."""

    @property
    def size(self) -> tuple[int, int]:
        """The scene picture's width and height."""
        return self.scene.shape[1] * SCENE_PATCH, self.scene.shape[0] * SCENE_PATCH


class Prompts(NamedTuple):
    prior: Float[Tensor, "people prior_channels"]
    tokens: Float[Tensor, "people channels"]
    pixels: Float[Tensor, "people 2"]
    """The head's, in the scene picture."""
    patches: Cells


def _grid(rows: int, columns: int, device: torch.device) -> Integer[Tensor, "cells 2"]:
    return torch.cartesian_prod(torch.arange(rows, device=device), torch.arange(columns, device=device))


def _recomputed(function: Callable[..., Any], *arguments: Any) -> Any:
    """In training, activations are worked out again on the way back instead of being kept."""
    return checkpoint(function, *arguments, use_reentrant=False) if torch.is_grad_enabled() else function(*arguments)


class Network:
    def __init__(self, config: Config, tensors: dict[str, Tensor], device: torch.device, bfloat16: bool) -> None:
        self.config = config
        self.device = device
        self.bfloat16 = bfloat16
        self.w = Weights({name: tensor.to(device) for name, tensor in tensors.items()}, NORM_EPSILON, bfloat16)
        self.dinov2 = Dinov2(self.w, HUMAN, grid_offset=0.1)
        self._encode = captured(self._encoders)
        self.decode = captured(self._decoders)
        self.points = captured(self._points)

    @classmethod
    def stored(cls, path: Path, device: str, bfloat16: bool) -> "Network":
        return cls(*read_checkpoint(path, bfloat16), choose_device(device), bfloat16)

    def precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def encode(self, pictures: Pictures) -> list[Encoded]:
        """For a batch of scene pictures. Neither encoder knows of the state."""
        return [Encoded(*maps) for maps in zip(*self._encode(pictures.to(self.device)))]

    @torch.no_grad()
    def _encoders(self, pictures: Pictures) -> tuple[Tensor, ...]:
        """The fields of `Encoded`, each for the batch."""
        w = self.w
        config = self.config
        scene = scene_input(pictures)
        x = w.conv("patch_embed.proj", scene, SCENE_PATCH).float()
        rows, columns = x.shape[2:]
        x = x.flatten(2).mT
        table = rotary_table(_grid(rows, columns, x.device), x.shape[-1] // config.enc_num_heads, config.rope_base)
        for index in range(config.enc_depth):
            x = encoder_block(w, f"enc_blocks.{index}", x, config.enc_num_heads, table)

        layers = self.dinov2.layers(human_input(scene, config.mhmr_img_res), BACKBONES[config.backbone][1])
        (human,) = deque(layers, maxlen=1)  # only the last is kept in memory
        human = w.norm(f"{HUMAN}norm", human[:, 1:]).unflatten(1, (config.mhmr_img_res // PATCH, -1))
        scores = heads.chance(heads.two_layers(w, "mlp_classif", human, F.relu)[..., 0])
        found = (scores >= MIN_SCORE) & (scores == F.max_pool2d(scores, 3, 1, 1))
        return w.norm("enc_norm", x).unflatten(1, (rows, columns)), human, found

    def prompts(self, encoded: Encoded, cells: Cells) -> Prompts:
        """For heads in these cells."""
        prior = encoded.human[cells.unbind(1)]
        size = cells.new_tensor(encoded.size)
        pixels_human = PATCH * (cells.flip(1) + 0.5 + heads.two_layers(self.w, "mlp_offset", prior, F.relu))
        pixels = pixels_human * max(encoded.size) / self.config.mhmr_img_res - (max(encoded.size) - size) // 2
        pixels = pixels.clamp(0 * size, size - 1)
        patches = (pixels // SCENE_PATCH).long().flip(1)
        tokens = heads.two_layers(
            self.w, "mlp_fuse.mlp.layers", torch.cat([prior, encoded.scene[patches.unbind(1)]], 1)
        )
        return Prompts(prior, tokens, pixels, patches)

    def cells(self, encoded: Encoded, pixels: Float[Tensor, "people 2"]) -> Cells:
        """The cells that hold pixels of the scene picture."""
        padding = (max(encoded.size) - pixels.new_tensor(encoded.size)) // 2
        return ((pixels.view(-1, 2) + padding) / max(encoded.size) * len(encoded.human)).long().flip(1)

    def initial(self) -> tuple[State, Memory]:
        """The state and the pose memory."""
        state = self.w.linear("decoder_embed_state", self.w["register_tokens.weight"][None])
        return state.float(), self.w["pose_retriever.mem"]

    def embedded(self, scene: TokenMap) -> Float[Tensor, "1 patches channels"]:
        return self.w.linear("decoder_embed", scene.flatten(0, 1)[None]).float()

    def _decoders(
        self,
        scene: TokenMap,
        prompts: Float[Tensor, "prompts channels"],
        patches: Integer[Tensor, "prompts 2"],
        state: State,
        pose_memory: Memory,
        fresh: bool,
        gated: bool,
    ) -> tuple[Tensor, ...]:
        """The next state and pose memory, the camera, the decoded prompts, and three maps for `points`."""
        w = self.w
        config = self.config
        rows, columns = scene.shape[:2]
        key = w.linear("pose_retriever.proj_q", scene.mean((0, 1))[None, None]).float()
        query = w["pose_token"] if fresh else memory.read(w, pose_memory, key, config.dec_num_heads)
        x = torch.cat([query, self.embedded(scene), prompts[None]], 1)

        across = 2 * math.ceil(math.isqrt(config.state_size) / 2)
        positions = torch.cat([patches.new_full((1, 2), -1), _grid(rows, columns, x.device), patches])
        state_positions = _grid(across + 2, across, x.device)[: config.state_size]

        def attention(
            count: int, ours: Integer[Tensor, "queries 2"], theirs: Integer[Tensor, "keys 2"]
        ) -> tuple[Any, ...]:
            """The number of heads, and the rotary tables of a decoder's own tokens and of those that it reads."""
            return count, *(rotary_table(p, config.dec_embed_dim // count, config.rope_base) for p in (ours, theirs))

        of_frame = attention(config.dec_num_heads, positions, state_positions)
        of_state = attention(config.state_dec_num_heads, state_positions, positions)
        new = state
        logits = []
        maps = []
        for index in range(config.dec_depth):
            # Each decoder reads the other's tokens from before this layer.
            previous = new
            new, logit = _recomputed(decoder_block, w, f"dec_blocks_state.{index}", previous, x, *of_state)
            x, _ = _recomputed(decoder_block, w, f"dec_blocks.{index}", x, previous, *of_frame)
            logits.append(logit)
            maps += [x] * [config.dec_depth // 2, 3 * config.dec_depth // 4].count(index + 1)
        new = w.norm("dec_norm_state", new)
        x = w.norm("dec_norm", x)
        if gated and not fresh:
            new = state.lerp(new, torch.stack(logits).mean(0).sigmoid())
        pose_memory = memory.write(w, pose_memory, key, x[:, :1], config.dec_num_heads)
        end = 1 + rows * columns
        maps = [tokens[0, 1:end].unflatten(0, (rows, columns)) for tokens in (*maps, x)]
        return new, pose_memory, heads.camera(w, x[:, :1]), x[0, end:], *maps

    def _points(self, *maps: TokenMap) -> tuple[Tensor, ...]:
        return _recomputed(heads.points, self.w, maps)
