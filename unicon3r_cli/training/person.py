"""Train the person network, on crops that the other cores render meanwhile."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from unicon3r_cli.backends.downloads import BLAZEPOSE, DINOV2, fetch
from unicon3r_cli.body.licensed import read_arrays
from unicon3r_cli.core.dinov2 import Dinov2
from unicon3r_cli.core.layers import mixed_precision
from unicon3r_cli.core.trained import quantised
from unicon3r_cli.data.crops.poses import pose_bank
from unicon3r_cli.data.crops.studio import Example, Studio
from unicon3r_cli.data.crops.wardrobe import Wardrobe
from unicon3r_cli.data.motions.clips import find_clips
from unicon3r_cli.people.regression.network import WEIGHTS_NAME, PersonNetwork
from unicon3r_cli.training.loop import Optimiser, Report, Run, Task, Tensors, open_run
from unicon3r_cli.training.person_batches import Augmenter, Crops, Landmarker, Pool
from unicon3r_cli.training.person_loss import losses

POSES = 60_000
ACTS = 300
TRAINING, VALIDATION = range(2)
"""Streams of seeds."""
HELD_OUT_LOTS = 16
"""A lot is the new crops of one step."""
OPENING_STEPS = 30
"""The first steps each take a whole batch of new crops, so that the pool is never so small as to be learnt by heart."""


@dataclass(frozen=True)
class Recipe:
    wardrobe: str
    mocap: str | None
    textures: str | None
    panoramas: str | None
    weights_dir: str | None
    steps: int
    batch: int
    fresh: int
    """Crops that are rendered for each step."""
    pool: int
    learning_rate: float
    seed: int
    start_from: str | None = None


class _Lots(Dataset[Example[np.ndarray]]):
    def __init__(self, studio: Studio, size: int, *seed: int) -> None:
        self.studio = studio
        self.size = size
        self.seed = seed

    def __getitem__(self, number: int) -> Example[np.ndarray]:
        return self.studio.examples(self.size, *self.seed, number)


def _one_thread(_worker: int = 0) -> None:
    cv2.setNumThreads(0)
    threadpool_limits(1, "blas")


def _path(name: str | None) -> Path | None:
    return Path(name) if name else None


def _studio(run: Run, recipe: Recipe) -> Studio:
    def write_poses(path: Path, _number: int) -> None:
        clips = find_clips(Path(recipe.mocap), "train") if recipe.mocap else []
        acts = min(ACTS, recipe.steps * recipe.fresh)
        np.savez_compressed(path, poses=pose_bank(clips, acts, POSES, recipe.seed))

    wardrobe = Wardrobe(Path(recipe.wardrobe))
    path = run.folder / "poses.npz"
    run.files("Gathering poses", [path], write_poses)
    poses = read_arrays(path, ("poses",))["poses"]
    studio = Studio(wardrobe, poses, _path(recipe.textures), _path(recipe.panoramas))
    studio.examples(1, recipe.seed)  # compiles the renderer once, for all the workers
    return studio


def train(folder: Path, recipe: Recipe, device: torch.device, report: Report) -> dict[str, float]:
    """Write `folder/person_network.safetensors`. Returns its errors on crops that it was not trained on."""

    def rendered(stream: int, numbers: range) -> Iterator[Crops]:
        workers = max((os.cpu_count() or 1) // run.processes - 1, 1)
        loader = DataLoader(
            _Lots(studio, recipe.fresh, recipe.seed, stream, run.rank),
            batch_size=None,
            sampler=numbers,
            num_workers=workers,
            prefetch_factor=OPENING_STEPS * lots_a_batch // workers + 2,
            worker_init_fn=_one_thread,
            pin_memory=run.device.type == "cuda",
        )
        lots = iter(loader)  # the workers start now
        return (landmarker(Example(*(x.to(run.device, non_blocking=True) for x in lot))) for lot in lots)

    def build(stored: Tensors | None) -> PersonNetwork:
        network = PersonNetwork(Dinov2.from_hub(fetch(DINOV2, _path(recipe.weights_dir)), run.device, bfloat16=False))
        if stored is not None:
            network.load_state_dict(stored)
        if run.device.type == "cuda":
            network.backbone.compile_blocks()
        return network

    def terms(network: PersonNetwork, crops: Crops, strength: float) -> dict[str, Tensor]:
        view, labels = augmenter(crops, strength)
        with mixed_precision(run.device):
            predicted = network(view)
        return losses(network, predicted, labels)

    def loss(network: PersonNetwork, _rng: np.random.Generator) -> Tensor:
        for _ in range(lots_a_batch if pool.added < OPENING_STEPS * recipe.batch else 1):
            pool.add(next(fresh))
        return terms(network, pool.draw(recipe.batch), 1.0)["loss"]

    def validate(network: PersonNetwork) -> dict[str, float]:
        with torch.compiler.set_stance("force_eager"):
            scores = [terms(network, crops, 0.0) for crops in held_out]
        return {name: float(np.mean([score[name].item() for score in scores])) for name in scores[0]}

    _one_thread()
    lots_a_batch = max(recipe.batch // recipe.fresh, 1)
    with open_run(folder, asdict(recipe), device, report) as run:
        studio = _studio(run, recipe)
        landmarker = Landmarker(fetch(BLAZEPOSE, _path(recipe.weights_dir)), run.device)
        augmenter = Augmenter(run.device)
        held_out = list(rendered(VALIDATION, range(min(HELD_OUT_LOTS, recipe.steps))))
        # A resumed run fills a new pool, from seeds that it has not used.
        first = run.state.done * (lots_a_batch + 1)
        fresh = rendered(TRAINING, range(first, first + recipe.steps + (OPENING_STEPS + 1) * (lots_a_batch + 1) * 2))
        pool = Pool(min(recipe.pool, recipe.steps * recipe.batch))
        task = Task(WEIGHTS_NAME, Optimiser(recipe.learning_rate), build, loss, validate, quantised)
        return run.train(task, recipe.steps, recipe.seed)
