"""The sections of gpu.py for the default model.

A network is given several inputs, and the first again last: a graph must give the right answer on new data, and after
a graph of another shape has used its memory. The limits are at least three times what half precision changes on a CPU.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import torch
from gpu import Figure, Settings
from inputs import Clip

from unicon3r_cli.backends.downloads import BLAZEPOSE, DETR, DINOV2, MODEL_FILES
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.layers import choose_device
from unicon3r_cli.core.options import ModelName, Options
from unicon3r_cli.media.frames import Source
from unicon3r_cli.people.motion.inputs import ANCHORS, PATCH, PATCHES, PERSON, Cues
from unicon3r_cli.people.motion.model import MotionModel
from unicon3r_cli.people.tracking.detector import Detector, box_overlaps
from unicon3r_cli.people.tracking.pose_prior import Crop, Pose, PosePrior
from unicon3r_cli.pipeline import Pipeline
from unicon3r_cli.result import Result
from unicon3r_cli.scene.model import SceneModel

CUE_SHAPES = Cues((PERSON,), (ANCHORS,), (PATCHES, PATCH), (2, 3), ())
CUE_SPREAD = 0.3
CROWD = 5


def _devices(settings: Settings) -> list[torch.device]:
    """The one to check, and the CPU."""
    return [choose_device(settings.device), torch.device("cpu")]


def _pipeline(settings: Settings, device: torch.device, model: ModelName) -> Pipeline:
    for file in MODEL_FILES[model]:
        if not (settings.weights_dir / file.name).is_file():  # it would be downloaded
            raise Unicon3rError(f"{settings.weights_dir} has no {file.name}: see `unicon3r models download --help`")
    return Pipeline(str(device), settings.weights_dir, model)


def _pictures(settings: Settings) -> list[Array]:
    first, later = (frame.rgb for frame in islice(Source(settings.clip, fps=2).frames(), 2))
    margin = first.shape[1] // 4
    moved = np.roll(later, margin // 2, axis=1)  # so that the answer for the first would be far out
    return [first, moved, np.ascontiguousarray(later[:, margin:-margin]), first]


def _largest(measure: Callable[[Any, Any], Any], got: Sequence[Any], want: Sequence[Any]) -> float:
    """Over pairs of answers. NaN, if any is."""
    return float(np.max([np.max(measure(ours, theirs)) for ours, theirs in zip(got, want, strict=True)]))


def _mean_miss(name: str) -> Callable[[Any, Any], float]:
    return lambda ours, theirs: np.mean(abs(getattr(ours, name) - getattr(theirs, name)))


def pose(settings: Settings) -> Iterator[Figure]:
    device, cpu = _devices(settings)
    ours, theirs = (PosePrior(settings.weights_dir / BLAZEPOSE.name, on) for on in (device, cpu))
    pictures = 2 * _pictures(settings)
    crops = [theirs(rgb, Crop.around(np.array([0, 0, *rgb.shape[1::-1]]) * 1.0)).next_crop for rgb in pictures]
    want = 2 * list(map(theirs, pictures, crops))
    with ThreadPoolExecutor(len(pictures)) as threads:  # calls that overlap are batched
        got = [*threads.map(ours, pictures, crops), *map(ours, pictures, crops)]

    def mask_miss(a: Pose, b: Pose) -> float:
        return np.mean(a.mask != b.mask)

    yield Figure("chance that the clip shows nobody", 1 - min(seen.score for seen in want), 0.5)
    yield Figure("landmarks, over the crop's radius", _largest(_mean_miss("pixels"), got, want) / crops[0].radius, 0.01)
    yield Figure("landmarks, m", _largest(_mean_miss("points"), got, want), 0.015)
    yield Figure("share of the mask that differs", _largest(mask_miss, got, want), 0.01)


def detector(settings: Settings) -> Iterator[Figure]:
    pictures = _pictures(settings)
    got, want = (list(map(Detector(settings.weights_dir / DETR.name, on), pictures)) for on in _devices(settings))

    def box_miss(ours: Array, theirs: Array) -> float:
        return 1 - box_overlaps(ours, theirs[:1]).max(initial=0)

    yield Figure("1 - IoU of the surest box", _largest(box_miss, got, want), 0.1)
    yield Figure("difference in the number of boxes", _largest(lambda a, b: abs(len(a) - len(b)), got, want), 1)


def scene(settings: Settings) -> Iterator[Figure]:
    pictures = _pictures(settings)
    models = (SceneModel(settings.weights_dir / DINOV2.name, on, settings.weights_dir) for on in _devices(settings))
    got, want = (list(map(model, pictures)) for model in models)
    for name, most in {"log_depth": 0.04, "logits": 0.2, "up": 0.01, "log_focal": 0.03}.items():
        yield Figure(name, _largest(_mean_miss(name), got, want), most)


def random_cues(rng: np.random.Generator, *axes: int) -> Cues[Array]:
    """Of tracks that are under way."""
    cues = Cues(*(rng.normal(0, CUE_SPREAD, (*axes, *shape)).astype(np.float32) for shape in CUE_SHAPES))
    return cues._replace(fresh=np.zeros(axes, np.float32))


def motion(settings: Settings) -> Iterator[Figure]:
    def answers(device: torch.device) -> Iterator[Any]:
        model = MotionModel(settings.weights_dir, str(device))
        rng = np.random.default_rng(0)
        carried = None
        for people in (1, 1, CROWD, CROWD, 1):
            tick = model([(random_cues(rng), carried) for _ in range(people)])
            carried = tick[0].carried
            yield from tick

    got, want = (list(answers(device)) for device in _devices(settings))
    for name in ("turns", "shift", "logits"):
        yield Figure(name, _largest(_mean_miss(name), got, want), 1e-3)


def _nearest_rows(got: Result, want: Result) -> Array:
    """(pairs, 2): our nearest row for each of theirs, since ids go by the detector's scores, which may nearly tie."""
    pairs = []
    for row, frame in enumerate(want.frame):
        if rows := got.rows_at(frame):
            pairs.append((rows[np.linalg.norm(got.joints[rows, 0] - want.joints[row, 0], axis=1).argmin()], row))
    return np.array(pairs, int).reshape(-1, 2)


def pipeline(settings: Settings, model: ModelName = "compact") -> Iterator[Figure]:
    """With several people, so that threads capture and replay graphs at the same time."""
    clip = (Clip(360, 1, 3) if settings.small or model == "regression" else Clip(720, 2, 3)).made(
        settings.clip, settings.scratch
    )
    got, want = (_pipeline(settings, on, model).run(clip, Options()) for on in _devices(settings))
    yield Figure("share by which the people found differ", abs(len(got.frame) / len(want.frame) - 1), 0.1)
    ours, theirs = _nearest_rows(got, want).T
    misses = got.joints[ours].astype(float) - want.joints[theirs]
    yield Figure("median pelvis, m", np.median(np.linalg.norm(misses[:, 0], axis=-1)), 0.1)
    yield Figure("median joint from the pelvis, m", np.median(np.linalg.norm(misses - misses[:, :1], axis=-1)), 0.03)
    yield Figure(
        "mean chance of a part's contact", np.mean(abs(got.part_contact[ours] - want.part_contact[theirs])), 0.02
    )
    yield Figure("focal length, relative", abs(got.intrinsics[0, 0, 0] / want.intrinsics[0, 0, 0] - 1), 0.05)


def regression_pipeline(settings: Settings) -> Iterator[Figure]:
    return pipeline(settings, "regression")


def speed(settings: Settings, name: ModelName = "compact") -> Iterator[Figure]:
    """From a file to a result in memory, once the models are loaded and their graphs captured."""
    device = _devices(settings)[0]
    model = _pipeline(settings, device, name)
    clips = [Clip(360, 1, people) if settings.small else Clip(720, 10, people) for people in (1, CROWD)]
    paths = [clip.made(settings.clip, settings.scratch) for clip in clips]

    for path in paths:
        model.run(path, Options(end=1))
    settings.wait_for_turn()
    if device.type == "cuda":
        print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}")
    for clip, path in zip(clips, paths):
        began = time.perf_counter()
        result = model.run(path, Options())
        rate = len(result.time) / (time.perf_counter() - began)
        yield Figure(f"FPS: {clip}; {len(result.frame) / len(result.time):.1f} found", rate)


def regression_speed(settings: Settings) -> Iterator[Figure]:
    return speed(settings, "regression")
