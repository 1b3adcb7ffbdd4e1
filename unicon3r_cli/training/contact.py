"""Train the contact pathway inside a frozen Human3R, by the recipe of the paper's Appendix B."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.body.licensed import nearest_vertices
from unicon3r_cli.body.model import Body, default_body
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.evaluation.datasets import bedlam, rich
from unicon3r_cli.evaluation.datasets.bodies import Bodies
from unicon3r_cli.evaluation.datasets.recording import Recording
from unicon3r_cli.evaluation.metrics import contact_scores
from unicon3r_cli.geometry import Array
from unicon3r_cli.models.contact.pathway import Parts
from unicon3r_cli.models.downloads import CHECKPOINT_NAME, fetch_human3r
from unicon3r_cli.models.human3r.adapter import Adapter
from unicon3r_cli.models.human3r.network import Network
from unicon3r_cli.models.human3r.recurrence import Recurrence, Step
from unicon3r_cli.models.layers import gains_from_bfloat16
from unicon3r_cli.training.contact_data import EVERY, Rendered, View, clip
from unicon3r_cli.training.contact_loss import focal_loss, part_loss
from unicon3r_cli.training.loop import Optimiser, Report, Run, Task, Tensors, open_run
from unicon3r_cli.training.sets.textures import Textures
from unicon3r_cli.training.skinning import Skinning
from unicon3r_cli.training.videos import TRAINING_SEEDS

CONFIDENCE_WEIGHT, WARM_UP, HELD_OUT = 0.2, 0.05, 20
"""The last is one recording in how many, of a set with no validation split."""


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


class Objective:
    def __init__(self, network: Network, body: Body, contact_body: Body) -> None:
        self.network, self.body, self.skinning = network, body, Skinning(body, EVERY, network.device)
        self.vertex_part = torch.from_numpy(np.unique(contact_body.vertex_part, return_inverse=True)[1]).to(
            network.device
        )

    def tensor(self, values: Array | Sequence[Array]) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self.network.device)

    def __call__(self, adapter: Adapter, views: list[View]) -> Tensors:
        """The mean of each loss over a clip, and their sum under `loss`. People are prompted at their true heads."""
        network, terms, recurrence = self.network, defaultdict(list), Recurrence(self.network, adapter, False)
        with network.precision():
            encodings = network.encode(torch.from_numpy(np.stack([view.picture for view in views])))
        for view, encoded in zip(views, encodings):
            with network.precision():
                people = network.prompts(encoded, network.cells(encoded, self.tensor([p.pixel for p in view.people])))
            step = recurrence(encoded, people)
            for name, value in (self._scene(step, view) | (self._people(step, view) if view.people else {})).items():
                terms[name].append(value)
        means = {name: torch.stack(values).mean() for name, values in terms.items()}
        return {"loss": torch.stack([value for name, value in means.items() if name != "f1"]).sum()} | means

    def _scene(self, step: Step, view: View) -> Tensors:
        T, true_T = step.T_state_cam, self.tensor(view.T_first_cam)
        terms = {"camera": (T - true_T)[:3].norm(dim=0).mean()}
        if view.points_cam is not None and (known := self.tensor(view.points_cam[..., 2]).isfinite()).any():
            (points, confidence), true = (x[known] for x in step.pointmap), self.tensor(view.points_cam)[known]
            moved, true_moved = (x @ pose[:3, :3].T + pose[:3, 3] for x, pose in ((points, T), (true, true_T)))
            misses = torch.stack([points - true, moved - true_moved]).norm(dim=-1) / true.norm(dim=-1).mean()
            terms["points"] = (confidence * misses - CONFIDENCE_WEIGHT * confidence.log()).mean()
        if view.mask is not None and self.network.config.msk_head:
            terms["mask"] = F.binary_cross_entropy_with_logits(step.mask_logits, self.tensor(view.mask))
        return terms

    def _people(self, step: Step, view: View) -> Tensors:
        (rotations, shape, head), truths = step.bodies, [person.truth for person in view.people]
        true, true_shape = self.tensor([p.points for p in view.people]), self.tensor([truth.shape for truth in truths])
        # Betas mean nothing to the default body, and a gendered body's are not the neutral one's.
        points = self.skinning(rotations, true_shape if self.body is default_body() else shape)
        points = points - points[:, JOINT["head"], None] + head[:, None]
        relative = ((points - points[:, :1]) - (true - true[:, :1])).abs().sum(-1)
        got, wanted = (x[:, :55, :2] / x[:, :55, 2:].clamp(min=0.3) for x in (points, true))
        terms = {
            "rotation": (rotations - self.tensor([p.rotations for p in view.people])).abs().sum((2, 3)).mean(),
            "place": (head - true[:, JOINT["head"]]).abs().sum(-1).mean(),
            "joints": relative[:, :55].mean(),
            "mesh": relative[:, 55:].mean(),
            "reprojection": (got - wanted).abs().sum(-1).mean() * view.K[0, 0] / max(view.picture.shape),
        }
        if self.body is not default_body() and truths[0].body.sha256 == self.body.sha256:
            terms["shape"] = (shape[:, :10] - true_shape[:, :10]).abs().mean()
        labelled = {row: truth.contact for row, truth in enumerate(truths) if truth.contact is not None}
        if labelled and step.contact_logits is not None:
            logits, labels = step.contact_logits[list(labelled)], self.tensor(list(labelled.values())) > 0
            if logits.shape != labels.shape:
                raise Unicon3rError(
                    f"contact is labelled on {labels.shape[1]} vertices, but SMPL has {logits.shape[1]}"
                )
            terms["contact"] = focal_loss(logits, labels) + part_loss(logits, labels, self.vertex_part)
            terms["f1"] = self.tensor(contact_scores((logits > 0).cpu().numpy(), labels.cpu().numpy())["f1"]).mean()
        return terms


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

    bodies, root = Bodies(Path(recipe.bodies)), Path(recipe.rich)
    sets: list[Sequence[Recording]] = [rich.recordings(root, "train", bodies)]
    if not sets[0]:
        raise Unicon3rError(f"expected {root}/images/train/<sequence>/cam_00, and there is none")
    sets += [bedlam.recordings(Path(recipe.bedlam), bodies)] if recipe.bedlam else []
    held_out: list[Recording] = [*rich.recordings(root, "val", bodies)]
    return sets, held_out[:: len(held_out) // 32 + 1], bodies.body("smplx", "neutral"), bodies.body("smpl", "neutral")


def train(folder: Path, recipe: Recipe, device: torch.device, report: Report) -> dict[str, float]:
    """Write `folder/contact_pathway.safetensors`. Returns its errors on recordings that it was not trained on."""

    def build(stored: Tensors | None) -> Adapter:
        nearest = torch.from_numpy(nearest_vertices(contact_body, default_body()))
        adapter = Adapter(network, len(contact_body.template), nearest, Parts.without(recipe.without))
        if stored is not None:  # the buffers describe this run, whatever the weights were first trained in
            adapter.load_state_dict(stored | dict(adapter.named_buffers()))
        return adapter

    def drawn(recordings: Sequence[Recording], rng: np.random.Generator) -> list[View]:
        for index in rng.integers(len(recordings), size=50):
            if views := clip(recordings[index], recipe.frames, recipe.side, rng):
                return views
        raise Unicon3rError(f"no labelled head is in the pictures of {recordings[0].name} or of those beside it")

    def loss(adapter: Adapter, rng: np.random.Generator) -> Tensor:
        turns = [sets[turn % len(sets)] for turn in rng.integers(len(sets)) + np.arange(recipe.batch)]
        clips = threads.map(drawn, turns, rng.spawn(recipe.batch))
        return torch.stack([objective(adapter, views)["loss"] for views in clips]).mean()

    def validate(adapter: Adapter) -> dict[str, float]:
        clips = (clip(recording, recipe.frames, recipe.side, np.random.default_rng(0)) for recording in held_out)
        terms = [objective(adapter, views) for views in clips if views]
        names = dict.fromkeys(name for some in terms for name in some)
        return {"loss": math.inf} | {
            name: float(np.mean([t[name].item() for t in terms if name in t])) for name in names
        }

    with open_run(folder, asdict(recipe), device, report) as run, ThreadPoolExecutor(recipe.batch) as threads:
        sets, held_out, body, contact_body = _data(run, recipe)
        path = fetch_human3r(recipe.model, Path(recipe.weights_dir) if recipe.weights_dir else None)
        network = Network.stored(path, str(run.device), gains_from_bfloat16(run.device))
        objective = Objective(network, body, contact_body)
        # An epoch is a clip for each recording of the largest set, and as many of each other set.
        clips = recipe.epochs * len(sets) * max(map(len, sets))
        steps = math.ceil(clips / (recipe.batch * recipe.accumulation * run.processes))
        optimiser = Optimiser(recipe.learning_rate, (0.9, 0.95), 0.05, schedule, recipe.accumulation)
        task = Task(CHECKPOINT_NAME, optimiser, build, loss, validate, torch.float32)
        return run.train(task, steps, recipe.seed)
