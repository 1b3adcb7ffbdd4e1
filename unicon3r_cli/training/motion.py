"""Train the motion decoder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int
from safetensors.numpy import save_file
from scipy.optimize import minimize
from torch import Tensor

from unicon3r_cli.backends.compact.model import CompactModel
from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.core.layers import read_tensors
from unicon3r_cli.core.metrics import contact_scores
from unicon3r_cli.data.cameras import Shot
from unicon3r_cli.data.motions.clips import find_clips
from unicon3r_cli.data.motions.repertoire import takes
from unicon3r_cli.data.motions.take import Take
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.videos import TRAINING_SEEDS, staged
from unicon3r_cli.people.motion.decoder import MotionDecoder
from unicon3r_cli.people.motion.model import WEIGHTS_NAME
from unicon3r_cli.training import errors
from unicon3r_cli.training.loop import Optimiser, Report, Run, Task, Tensors, open_run
from unicon3r_cli.training.motion_data import Examples, Footage, any_shot, examples
from unicon3r_cli.training.motion_loss import losses

SHARD = 16
"""Takes in a shard, besides its share of the filmed ones."""
SHOTS_A_TAKE = 2
SECONDS = 5.0
"""The length of a take."""
FILMED_SECONDS = 4.0
"""The length of one that is rendered, to measure errors on."""
RUNS = 64
"""In a batch."""
TICKS = 16
"""In each of a batch's runs."""
LEARNING_RATE = 2e-3
CONTACT_WEIGHT = 0.3
"""Of the contact loss, beside that of the joints."""
CAPTURED_SHARE = 0.6
"""Of the takes, if there is motion capture."""
FILMED_CAPTURED_SHARE = 0.35
"""Lower, since the pose prior errs most on the postures that motion capture has least of."""
DEPTH_EVERY = 5
"""The scene head's error is measured on one filmed take in so many."""
HELD_OUT = 20
"""One shard in so many is for validation."""
MOST_HELD_OUT = 4
"""Shards."""
VALIDATION_TICKS = 100
"""In each run that is validated on."""


@dataclass(frozen=True)
class Recipe:
    takes: int
    videos: int
    steps: int
    seed: int
    mocap: str | None
    textures: str | None
    start_from: str | None = None
    without: tuple[str, ...] = ()
    """Of the `Parts`, and `contact` for its loss."""


def _calibration(
    logits: Float[np.ndarray, " samples"], labels: Float[np.ndarray, " samples"]
) -> Float[np.ndarray, "2"]:
    """The gain and offset of a logistic regression."""
    signed = np.c_[logits, np.ones_like(logits)] * np.where(labels, -1.0, 1.0)[:, None]
    return minimize(lambda x: np.logaddexp(0, signed @ x).mean(), [2.0, -1.0]).x


def _shards(run: Run, recipe: Recipe) -> tuple[Examples, Examples]:
    """Those to train on, and those to validate on."""

    def drawn(stage: int, number: int, seconds: float, share: float) -> tuple[Iterator[Take], np.random.Generator]:
        rng = np.random.default_rng([TRAINING_SEEDS + recipe.seed, stage, number])
        split = "val" if number % len(paths) < held_out else "train"
        return takes(find_clips(Path(recipe.mocap), split) if recipe.mocap else [], seconds, rng, share), rng

    @cache
    def studio() -> tuple[CompactModel, Textures]:
        return CompactModel(str(run.device)), Textures(Path(recipe.textures) if recipe.textures else None)

    def filmed(number: int) -> tuple[Take, Shot, np.random.Generator]:
        source, rng = drawn(2, number, FILMED_SECONDS, FILMED_CAPTURED_SHARE)
        take = next(take for take in source if len(take.time) > errors.FRAMES)
        return take, any_shot(take, rng), rng

    def measure(path: Path, number: int) -> None:
        take, shot, rng = filmed(number)
        model, textures = studio()
        video = staged(take, errors.portrait(take, shot), rng.random() < 0.6, textures, rng)
        np.savez(path, allow_pickle=False, **errors.measure(video, model, number % DEPTH_EVERY == 0))

    def write(path: Path, number: int) -> None:
        source, rng = drawn(1, number, SECONDS, CAPTURED_SHARE)
        some = islice(source, min(SHARD, recipe.takes // 2))
        footage = [Footage(take, any_shot(take, rng)) for take in some for _ in range(SHOTS_A_TAKE)]
        for video in range(number, len(videos), len(paths)):
            own = errors.read_measured(videos[video]).get("errors")
            if own is not None and len(own) > errors.FRAMES:
                take, shot, _ = filmed(video)
                real = Footage(take, shot, own)
                footage += [real, real.mirrored()]
        save_file(examples(footage, measured, rng), path)

    videos = [run.folder / "errors" / f"{number:05d}.npz" for number in range(recipe.videos)]
    paths = [run.folder / "shards" / f"{number:05d}.safetensors" for number in range(max(recipe.takes // SHARD, 2))]
    held_out = min(len(paths) // HELD_OUT + 1, MOST_HELD_OUT)
    run.files("Measuring errors", videos, measure)
    measured = errors.Errors(videos)
    run.files("Making takes", paths, write)
    return _joined(paths[held_out:]), _joined(paths[:held_out])


def _joined(paths: list[Path]) -> Examples:
    shards = [read_tensors(path, torch.device("cpu")) for path in paths]
    return {name: np.concatenate([shard.pop(name).numpy() for shard in shards]) for name in list(shards[0])}


def train(folder: Path, recipe: Recipe, device: torch.device, report: Report) -> dict[str, float]:
    """Write `folder/motion_decoder.safetensors`. Returns its errors on takes that it was not trained on."""
    contact_weight = CONTACT_WEIGHT * ("contact" not in recipe.without)

    def build(stored: Tensors | None) -> MotionDecoder:
        decoder = MotionDecoder(Parts.without(recipe.without))
        if stored is not None:
            decoder.load_state_dict(stored | {"parts": decoder.parts})
        return decoder

    def batch(data: Examples, starts: Int[np.ndarray, " runs"], ticks: int) -> Tensors:
        arrays = {name: values[starts + np.arange(ticks)[:, None]] for name, values in data.items()}
        arrays["contact"] = np.unpackbits(arrays["contact"], -1).view(bool)
        return {name: torch.from_numpy(values).to(run.device) for name, values in arrays.items()}

    def loss(decoder: MotionDecoder, rng: np.random.Generator) -> Float[Tensor, ""]:
        starts = rng.integers(len(training["fresh"]) - TICKS, size=RUNS)
        return losses(decoder, batch(training, starts, TICKS), contact_weight)[0]["loss"]

    def validate(decoder: MotionDecoder) -> dict[str, float]:
        starts = np.arange(0, len(held_out["fresh"]) - VALIDATION_TICKS, VALIDATION_TICKS)
        whole = batch(held_out, starts, VALIDATION_TICKS)
        terms, all_logits = losses(decoder, whole, contact_weight)
        logits, labels = (x[::5].flatten(0, 1).float().cpu().numpy() for x in (all_logits, whole["contact"]))
        gain, offset = _calibration(logits.ravel()[::37], labels.ravel()[::37])
        decoder.calibration.copy_(torch.tensor([gain, offset]))
        f1 = contact_scores(gain * logits + offset > 0, labels > 0)["f1"][labels.any(1)].mean()
        return {name: value.item() for name, value in terms.items()} | {"f1": float(f1)}

    with open_run(folder, asdict(recipe), device, report) as run:
        training, held_out = _shards(run, recipe)
        return run.train(Task(WEIGHTS_NAME, Optimiser(LEARNING_RATE), build, loss, validate), recipe.steps, recipe.seed)
