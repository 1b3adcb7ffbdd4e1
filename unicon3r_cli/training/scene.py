"""Train the scene head."""

import math
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float, Shaped
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.backends.downloads import DINOV2, fetch
from unicon3r_cli.core.dinov2 import Dinov2
from unicon3r_cli.core.layers import read_tensors
from unicon3r_cli.data.render import FAR
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.scene.head import CELLS, SceneHead
from unicon3r_cli.scene.model import WEIGHTS_NAME
from unicon3r_cli.training.loop import Optimiser, Report, Task, Tensors, open_run
from unicon3r_cli.training.scene_data import ASPECTS, SHARD, write_shard

BATCH = 8
LEARNING_RATE = 1.5e-3
NEAR_METRES = 25
"""Beyond it, a cell's weight in the loss falls with its depth."""
CHANNEL_DROPOUT = 0.15
"""The share of DINOv2's channels that each picture is trained without."""
HELD_OUT = 20
"""One shard in so many is for validation."""
MOST_ERROR = 0.7
"""In the logarithm of depth. Larger errors are clipped before a sigma is learnt from them."""
LEAST_RESIDUAL = 0.005
"""In the logarithm of depth. It keeps the sigma from going to zero."""
WEIGHTS = {
    "depth": 2,
    "scale": 0.5,
    "slopes": 0.5,
    "sigma": 0.05,
    "person_depth": 0.3,
    "normal": 0.5,
    "classes": 1.5,
    "up": 1.5,
    "focal": 0.4,
}

Maps = Float[Tensor, "batch height width"]


@dataclass(frozen=True)
class Recipe:
    images: int
    steps: int
    seed: int
    textures: str | None
    start_from: str | None = None


def _local_mean(maps: Maps) -> Maps:
    return F.avg_pool2d(F.avg_pool2d(maps, (9, 1), 1, (4, 0)), (1, 9), 1, (0, 4))


def _mean(values: Maps, weights: Shaped[Tensor, "batch height width"]) -> Float[Tensor, ""]:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _slope_error(error: Maps, weight: Maps) -> Float[Tensor, ""]:
    """How much the error differs between neighbouring cells, at four scales."""
    slopes = (
        _mean(error[:, ::n, ::n].diff(dim=axis).abs(), weight[:, ::n, ::n].unfold(axis, 2, 1).amin(-1))
        for n in (1, 2, 4, 8)
        for axis in (1, 2)
    )
    return sum(slopes, error.new_zeros(()))


@torch.no_grad()
def _local_residuals(error: Maps, solid: Bool[Tensor, "batch height width"]) -> Maps:
    """How far each cell's error is from those around it, which is what the head's sigma predicts."""
    clipped = error.clamp(-MOST_ERROR, MOST_ERROR) * solid
    return (clipped - _local_mean(clipped) / _local_mean(solid.float()).clamp(min=0.01)).abs() + LEAST_RESIDUAL


def losses(head: SceneHead, batch: Tensors) -> Tensors:
    """The training loss under `loss`, and errors that a person can read."""
    depth = batch["depth"].float()
    person_depth = batch["person_depth"].float()
    features = batch["features"] * batch["step"]
    if head.training:
        # Dropping channels keeps the head from leaning on the few that tell a render from a photograph.
        features *= F.dropout(torch.ones_like(batch["step"]), CHANNEL_DROPOUT)
    maps = head(features, (depth.shape[1] // CELLS, depth.shape[2] // CELLS))
    solid = depth < FAR
    person = person_depth < FAR
    weight = solid * (NEAR_METRES / depth).clamp(max=1)

    error = maps.log_depth - depth.log()
    offset = error.detach().masked_fill(~solid, math.nan).flatten(1).nanmedian(1).values[:, None, None]
    shift = (error * weight).sum((1, 2), keepdim=True) / weight.sum((1, 2), keepdim=True)
    slopes = _slope_error(error, weight)
    residuals = _local_residuals(error - offset, solid)
    classes = torch.stack([~solid, batch["ground"] > 0, person], -1).float()
    up_error = (maps.up - batch["up_cam"]).norm(dim=-1).mean()
    focal_error = (maps.log_focal - batch["focal"].float().log()).abs().mean()
    terms = {
        "depth": _mean((error - shift).abs(), weight),
        "scale": shift.abs().mean(),
        "slopes": slopes,
        "sigma": _mean(residuals / maps.log_sigma.exp() + maps.log_sigma + 3, solid),
        "person_depth": _mean((maps.person_log_depth - person_depth.log() - shift.detach()).abs(), person),
        "normal": _mean((maps.normal - batch["normal_cam"]).abs().sum(-1), weight),
        "classes": F.binary_cross_entropy_with_logits(maps.logits, classes),
        "up": up_error,
        "focal": focal_error,
    }
    loss = sum((factor * terms[name] for name, factor in WEIGHTS.items()), depth.new_zeros(()))
    abs_rel = _mean(((error - offset).exp() - 1).abs(), solid)
    return {"loss": loss, "abs_rel": abs_rel, "up_degrees": up_error.rad2deg(), "focal_error": focal_error}


def train(folder: Path, recipe: Recipe, device: torch.device, report: Report) -> dict[str, float]:
    """Write `folder/scene_head.safetensors`. Returns its errors on rendered scenes that it was not trained on."""

    @cache
    def studio() -> tuple[Textures, Dinov2]:
        return Textures(Path(recipe.textures) if recipe.textures else None), Dinov2.from_hub(fetch(DINOV2), run.device)

    def loss(head: SceneHead, rng: np.random.Generator) -> Float[Tensor, ""]:
        shard = shards[rng.integers(held_out, len(shards))]
        rows = slice(rng.integers(SHARD // BATCH), None, SHARD // BATCH)  # neighbours show the same scene
        return losses(head, {name: tensor[rows].to(run.device) for name, tensor in shard.items()})["loss"]

    def validate(head: SceneHead) -> dict[str, float]:
        scores = [losses(head, {k: v.to(run.device) for k, v in shard.items()}) for shard in shards[:held_out]]
        return {name: float(np.mean([score[name].item() for score in scores])) for name in scores[0]}

    def build(stored: Tensors | None) -> SceneHead:
        return SceneHead() if stored is None else SceneHead.stored(stored)

    with open_run(folder, asdict(recipe), device, report) as run:
        paths = [folder / "shards" / f"{number:05d}.safetensors" for number in range(max(recipe.images // SHARD, 2))]
        run.files("Rendering", paths, lambda path, n: write_shard(path, n, recipe.seed, *studio(), run.device))
        shards = [read_tensors(path, torch.device("cpu")) for path in paths]
        held_out = min(math.ceil(len(paths) / HELD_OUT), len(ASPECTS))
        return run.train(Task(WEIGHTS_NAME, Optimiser(LEARNING_RATE), build, loss, validate), recipe.steps, recipe.seed)
