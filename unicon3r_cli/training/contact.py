"""Train the contact pathway inside a frozen Human3R, by the recipe of the paper's Appendix B."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from unicon3r_cli.backends.downloads import CHECKPOINT_NAME, fetch_human3r
from unicon3r_cli.backends.human3r.adapter import Adapter
from unicon3r_cli.backends.human3r.network import Network
from unicon3r_cli.body.licensed import nearest_vertices
from unicon3r_cli.body.model import Body, default_body
from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.layers import gains_from_bfloat16
from unicon3r_cli.data.datasets import bedlam, rich
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.data.datasets.recording import Recording
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.videos import TRAINING_SEEDS
from unicon3r_cli.training.contact_data import Rendered, View, clip
from unicon3r_cli.training.contact_objective import Objective
from unicon3r_cli.training.loop import Optimiser, Report, Run, Task, Tensors, open_run

WARM_UP = 0.05
"""A share of the steps."""
HELD_OUT = 20
"""One rendered clip in so many is for validation."""
MOST_HELD_OUT = 32
"""How many of RICH's recordings are for validation, at most."""
MOST_TRIES = 50
"""Recordings drawn for one clip, before the set is taken to show nobody."""


@dataclass(frozen=True)
class Recipe:
    model: str
    weights_dir: str | None
    rich: str | None
    bedlam: str | None
    bodies: str | None
    rendered: int
    """How many clips to render, if there is no data set."""
    epochs: int = 100
    batch: int = 4
    accumulation: int = 2
    frames: int = 4
    side: int = 512
    learning_rate: float = 1e-5
    seed: int = 0
    start_from: str | None = None
    without: tuple[str, ...] = ()


def schedule(step: int, steps: int) -> float:
    """From a tenth of the learning rate up to it, and back along a cosine."""
    done = step / steps
    return 0.1 + 0.9 * min(done / WARM_UP, 1) * math.cos(max(done - WARM_UP, 0) / (1 - WARM_UP) * math.pi / 2) ** 2


def _data(run: Run, recipe: Recipe) -> tuple[list[Sequence[Recording]], list[Recording], Body, Body]:
    """The sets to train on, the recordings to validate on, the body of the mesh loss, and that of contact."""
    if recipe.rich is None or recipe.bodies is None:
        textures = cache(Textures)

        def write(path: Path, number: int) -> None:
            rng = np.random.default_rng([TRAINING_SEEDS + recipe.seed, 3, number])
            Rendered.write(path, recipe.frames, recipe.side, textures(), rng)

        paths = [run.folder / "clips" / f"{number:05d}.npz" for number in range(recipe.rendered)]
        run.files("Rendering", paths, write)
        clips: list[Recording] = [Rendered(path) for path in paths]
        return [[c for n, c in enumerate(clips) if n % HELD_OUT]], clips[::HELD_OUT], default_body(), default_body()

    bodies = Bodies(Path(recipe.bodies))
    root = Path(recipe.rich)
    sets: list[Sequence[Recording]] = [rich.recordings(root, "train", bodies)]
    if not sets[0]:
        raise Unicon3rError(f"expected {root}/images/train/<sequence>/cam_00, and there is none")
    if recipe.bedlam:
        sets.append(bedlam.recordings(Path(recipe.bedlam), bodies))
    held_out: list[Recording] = [*rich.recordings(root, "val", bodies)]
    held_out = held_out[:: len(held_out) // MOST_HELD_OUT + 1]
    return sets, held_out, bodies.body("smplx", "neutral"), bodies.body("smpl", "neutral")


def train(folder: Path, recipe: Recipe, device: torch.device, report: Report) -> dict[str, float]:
    """Write `folder/contact_pathway.safetensors`. Returns its errors on recordings that it was not trained on."""

    def build(stored: Tensors | None) -> Adapter:
        nearest = torch.from_numpy(nearest_vertices(contact_body, default_body()))
        adapter = Adapter(network, len(contact_body.template), nearest, Parts.without(recipe.without))
        if stored is not None:  # the buffers describe this run, whatever the weights were first trained in
            adapter.load_state_dict(stored | dict(adapter.named_buffers()))
        return adapter

    def drawn(recordings: Sequence[Recording], rng: np.random.Generator) -> list[View]:
        for index in rng.integers(len(recordings), size=MOST_TRIES):
            if views := clip(recordings[index], recipe.frames, recipe.side, rng):
                return views
        raise Unicon3rError(f"no labelled head is in the pictures of {recordings[0].name} or of those beside it")

    def loss(adapter: Adapter, rng: np.random.Generator) -> Float[Tensor, ""]:
        turns = [sets[turn % len(sets)] for turn in rng.integers(len(sets)) + np.arange(recipe.batch)]
        clips = threads.map(drawn, turns, rng.spawn(recipe.batch))
        return torch.stack([objective(adapter, views)["loss"] for views in clips]).mean()

    def validate(adapter: Adapter) -> dict[str, float]:
        clips = (clip(recording, recipe.frames, recipe.side, np.random.default_rng(0)) for recording in held_out)
        terms = [objective(adapter, views) for views in clips if views]
        names = dict.fromkeys(name for some in terms for name in some)
        means = {name: float(np.mean([some[name].item() for some in terms if name in some])) for name in names}
        return {"loss": math.inf} | means

    with open_run(folder, asdict(recipe), device, report) as run, ThreadPoolExecutor(recipe.batch) as threads:
        sets, held_out, body, contact_body = _data(run, recipe)
        path = fetch_human3r(recipe.model, Path(recipe.weights_dir) if recipe.weights_dir else None)
        network = Network.stored(path, str(run.device), gains_from_bfloat16(run.device))
        objective = Objective(network, body, contact_body)
        # An epoch is a clip for each recording of the largest set, and as many of each other set.
        clips = recipe.epochs * len(sets) * max(map(len, sets))
        steps = math.ceil(clips / (recipe.batch * recipe.accumulation * run.processes))
        optimiser = Optimiser(recipe.learning_rate, (0.9, 0.95), 0.05, schedule, recipe.accumulation)
        task = Task(CHECKPOINT_NAME, optimiser, build, loss, validate, stored=dict)
        return run.train(task, steps, recipe.seed)
