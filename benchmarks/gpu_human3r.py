"""The sections of gpu.py for Human3R, on seeded weights."""

import gc
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from gpu import Figure, Settings
from scipy.special import logit
from torch.nn import functional as F

from unicon3r_cli.backends.human3r import heads
from unicon3r_cli.backends.human3r.config import HEAD, Config, needed_shapes
from unicon3r_cli.backends.human3r.images import scene_picture
from unicon3r_cli.backends.human3r.model import CUDA_BATCH, Human3r
from unicon3r_cli.backends.human3r.network import MIN_SCORE, Network
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.core.layers import choose_device
from unicon3r_cli.media.frames import Frame, Source

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from golden import BFLOAT16_TOLERANCE, Golden, released, seeded, write_noise_body

SIZE = 1280, 720
FRAMES = {"bf16": 12 * CUDA_BATCH, "fp32": 3 * CUDA_BATCH}
"""Whole batches, so that no graph is captured while the clock runs."""


def _against(golden: Golden, settings: Settings) -> Iterator[Figure]:
    # By default cuDNN rounds float32 to ten bits, which is outside the reference's tolerances.
    torch.backends.cudnn.allow_tf32 = False
    body = write_noise_body(settings.scratch / "body.npz")
    model = golden.model(choose_device(settings.device))
    for run in golden.meta["runs"]:
        errors = golden.errors(run, body, model)
        worst = list(errors)[np.argmax(list(errors.values()))]  # which, unlike `max`, finds a NaN
        yield Figure(f"{run}: {worst}, over its tolerance", errors[worst], 1)


def golden_tiny(settings: Settings) -> Iterator[Figure]:
    golden = Golden()
    yield from _against(golden, settings)
    gc.collect()  # a graph must not be freed while another is being captured
    yield Figure("bf16: heads' places, relative", golden.bfloat16_error(settings.device), BFLOAT16_TOLERANCE)


def golden_672s(settings: Settings) -> Iterator[Figure]:
    return _against(Golden(settings.golden_672s), settings)


@torch.inference_mode()
def _find_one_person(network: Network, frame: Frame) -> None:
    """A seeded detector would find hundreds, so its bias is moved until only the highest peak passes."""
    with network.precision():
        human = network.encode(torch.from_numpy(np.stack([scene_picture(frame.rgb)])))[0].human
        logits = heads.two_layers(network.w, "mlp_classif", human, F.relu).permute(2, 0, 1)
    peaks = logits[logits == F.max_pool2d(logits, 3, 1, 1)]
    network.w[f"{HEAD}mlp_classif.2.bias"].add_(float(logit(MIN_SCORE)) - peaks.topk(2).values.mean())


def _speed(variant: str, settings: Settings) -> Iterator[Figure]:
    """From decoded frames to predictions on the host, with the pointmap and the mask in every frame."""
    device = choose_device(settings.device)
    config = Golden().config if settings.small else Config.parse(released(variant))
    frame = Frame(0, resize(next(Source(settings.clip).frames()).rgb, *SIZE))

    def draw(key: str, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.rand(shape, device=device) - 0.5

    def run(model: Human3r, count: int) -> float:
        """Returns the mean number of people."""
        people = []
        for prediction in model.predictions([frame] * count):
            prediction.get_maps()
            people.append(len(prediction.ids))
        return float(np.mean(people))

    torch.manual_seed(0)
    counts = dict.fromkeys(FRAMES, 1) if settings.small else FRAMES
    models = {}
    for precision, count in counts.items():
        tensors = {key: seeded(key, shape, draw) for key, shape in needed_shapes(config).items()}
        models[precision] = model = Human3r(Network(config, tensors, device, precision == "bf16"))
        _find_one_person(model.network, frame)
        run(model, min(count, CUDA_BATCH))
    settings.wait_for_turn()
    for precision, count in counts.items():
        began = time.perf_counter()
        people = run(models[precision], count)
        yield Figure(f"FPS: {precision}; {people:.1f} found", count / (time.perf_counter() - began))


speed_672s = partial(_speed, "672S")
speed_896l = partial(_speed, "896L")
