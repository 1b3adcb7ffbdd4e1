"""The sections of gpu.py that train: a few steps of the real loop, on one random batch, which must be learnt."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from gpu import Figure, Settings
from gpu_checks import random_cues
from torch import Tensor, nn

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.core.layers import choose_device
from unicon3r_cli.people.motion.decoder import VERTICES, MotionDecoder
from unicon3r_cli.scene.head import SceneHead, patch_grid
from unicon3r_cli.training.loop import Optimiser, Task, Tensors, open_run
from unicon3r_cli.training.motion_loss import losses

STEPS, BATCH, TICKS = 10, 4, 5
OPTIMISER = Optimiser(1e-3, schedule=lambda step, steps: 1)


def _trained(
    settings: Settings, build: Callable[[], nn.Module], loss: Callable[..., Tensor], batch: Tensors
) -> Iterator[Figure]:
    def final_loss(device: torch.device, steps: int) -> float:
        moved = {name: tensor.to(device) for name, tensor in batch.items()}
        task = Task(
            "weights.safetensors",
            OPTIMISER,
            lambda stored: build(),
            lambda network, rng: loss(network, moved),
            lambda network: {"loss": loss(network, moved).item()},
        )
        folder = Path(tempfile.mkdtemp(dir=settings.scratch))
        with open_run(folder, {"start_from": None}, device, lambda *_: None) as run:
            return run.train(task, steps, seed=0)["loss"]

    device = choose_device(settings.device)
    first = final_loss(torch.device("cpu"), 0)
    yield Figure("first loss against the CPU's, relative", abs(final_loss(device, 0) / first - 1), 0.01)
    last = final_loss(device, STEPS)
    yield Figure(f"loss after {STEPS} steps, over the first", last / first, 0.9)
    # Dropout draws other numbers on each device.
    yield Figure(
        "that against the CPU's, over the first", abs(last - final_loss(torch.device("cpu"), STEPS)) / first, 0.1
    )


def scene(settings: Settings) -> Iterator[Figure]:
    """The head's own loss comes with the renderer, so here every output is only drawn towards zero."""
    rows, columns = grid = patch_grid(16, 9)

    def loss(head: SceneHead, batch: Tensors) -> Tensor:
        return torch.stack([output.abs().mean() for output in head(batch["features"], grid)]).sum()

    torch.manual_seed(0)
    features = torch.randn(BATCH, 1 + rows * columns, SceneHead().embed.in_features)
    return _trained(settings, SceneHead, loss, {"features": features})


def motion(settings: Settings) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    arrays = random_cues(rng, TICKS, BATCH)._asdict() | {
        "joints": np.zeros((TICKS, BATCH, BODY_JOINTS, 3), np.float32),
        "rotations": np.tile(np.eye(3, dtype=np.float32), (TICKS, BATCH, BODY_JOINTS, 1, 1)),
        "contact": rng.random((TICKS, BATCH, VERTICES)) < 0.02,
    }

    def loss(decoder: MotionDecoder, batch: Tensors) -> Tensor:
        return losses(decoder, batch, contact_weight=1)[0]["loss"]

    batch = {name: torch.from_numpy(values) for name, values in arrays.items()}
    return _trained(settings, lambda: MotionDecoder(Parts.without(())), loss, batch)
