"""Run a model over a data set's clips and pool their scores. An interrupted run carries on where it stopped."""

import hashlib
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.evaluation import folder, scoring
from unicon3r_cli.evaluation.datasets import emdb, rich, sloper4d, threedpw
from unicon3r_cli.evaluation.datasets.bodies import Bodies
from unicon3r_cli.evaluation.datasets.recording import Recording
from unicon3r_cli.evaluation.measures import PAPER, Values, pooled
from unicon3r_cli.evaluation.smpl_space import SmplSpace
from unicon3r_cli.files import atomic
from unicon3r_cli.models.downloads import cache_folder
from unicon3r_cli.options import Options
from unicon3r_cli.pipeline import Pipeline
from unicon3r_cli.result import Result

Case = tuple[Path | Recording, Callable[[Result], Values], dict[str, str]]
"""An input, how to score its result, and what to say of it."""


@dataclass(frozen=True)
class Suite:
    protocol: str
    cases: dict[str, Callable[[], Case]]
    groups: dict[str, slice] = field(default_factory=dict)


def _synthetic(root: Path | None) -> Suite:
    from unicon3r_cli.evaluation import synthetic
    from unicon3r_cli.training.motions.clips import find_clips
    from unicon3r_cli.training.sets.textures import Textures

    captured, textures = find_clips(root, "test") if root else [], Textures()
    if root and not captured:
        raise Unicon3rError(f"{root} has no motion in its test split, which is about one clip in ten")

    def case(number: int) -> Case:
        video = synthetic.clip(number, captured, textures)
        about = {"motion": video.take.name, "camera": ("fixed", "moving")[number % 2]}
        return synthetic.cached(video), partial(synthetic.score, video=video), about

    cases = {f"{n:02d}": partial(case, n) for n in range(len(synthetic.KINDS) + synthetic.CAPTURED * bool(captured))}
    protocol = "rendered clips of synthesised motion" + " and captured motion" * bool(captured)
    return Suite(protocol, dict(cases), {"fixed": slice(0, None, 2), "moving": slice(1, None, 2)})


def _labelled(dataset: str, root: Path, bodies: Bodies, protocol: str) -> Suite:
    recordings: list[Recording] = []
    if dataset == "rich":
        splits = ("train", "val", "test") if protocol == "moving-all" else ("test",)
        recordings += (view for split in splits for view in rich.recordings(root, split, bodies, protocol != "static"))
        # As in GVHMR and Human3R, the static protocol leaves out the sequence with two people.
        recordings = [view for view in recordings if protocol != "static" or view.name.split("/")[1].count("_") < 3]
        subset = f"{'static cameras' if protocol == 'static' else 'the moving camera'}, split {' + '.join(splits)}"
    elif dataset == "3dpw":
        recordings, subset = [*threedpw.recordings(root, bodies)], "the test split"
    elif dataset == "sloper4d":
        recordings, subset = [*sloper4d.recordings(root, bodies)], "every sequence present"
    else:
        recordings, subset = [*emdb.recordings(root, bodies, dataset)], f"the sequences marked {dataset}"
    if not recordings:
        raise Unicon3rError(f"{root} has no recording for {dataset} with {subset}")
    for recording in recordings:  # a wrong layout fails now, and not hours into the run
        recording.check()
    space = SmplSpace(bodies, dataset == "3dpw")

    def case(recording: Recording) -> Case:
        in_world = dataset not in ("3dpw", "emdb1")
        return recording, partial(scoring.score, recording=recording, space=space, in_world=in_world), {}

    return Suite(f"{subset}; {space.description}", {r.name: partial(case, r) for r in recordings})


def suite(dataset: str, root: Path | None, bodies: Path | None, protocol: str) -> Suite:
    if dataset == "synthetic" or root is None:
        return _synthetic(root)
    if dataset != "folder":
        return _labelled(dataset, root, Bodies(bodies or root), protocol)

    def case(reference: folder.Reference) -> Case:
        return reference.video, reference.score, {}

    cases = {reference.video.relative_to(root).as_posix(): reference for reference in folder.references(root)}
    return Suite("every video with a reference", {name: partial(case, x) for name, x in cases.items()})


def _progress_folder(settings: dict[str, Any]) -> Path:
    """Named by the settings and by the files among them, so that other weights never resume these scores."""
    paths = [Path(str(settings[name])) for name in ("weights_dir", "checkpoint", "body") if settings.get(name)]
    files = [file for path in paths for file in (path, *path.glob("*")) if file.is_file()]
    files += Path(__file__).parents[1].rglob("*.py")
    stamp = repr((settings, Path.cwd(), sorted((str(file), file.stat().st_mtime_ns) for file in files)))
    return cache_folder() / "bench" / hashlib.sha256(stamp.encode()).hexdigest()[:16]


def run(
    suite: Suite,
    pipeline: Pipeline,
    options: Options,
    settings: dict[str, Any],
    limit: int | None,
    report: Callable[[str, int, int], None],
) -> dict[str, Any]:
    progress, names, scores, clips = _progress_folder(settings), list(suite.cases)[:limit], [], []
    for number, name in enumerate(names):
        report("Clips", number, len(names))
        source, score, about = suite.cases[name]()
        if not (path := progress / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.npz").exists():
            pipeline.load()
            began, result = time.perf_counter(), pipeline.run(source, options)
            speed = {"fps": np.array([[len(result.time), time.perf_counter() - began]])}
            with atomic(path) as scratch:
                np.savez(scratch, allow_pickle=False, **score(result) | speed)
        with np.load(path) as stored:
            scores.append(dict(stored))
        clips.append({"name": name} | about | pooled(scores[-1:]))
    shutil.rmtree(progress)
    protocol = suite.protocol + f"; the first {len(names)} of {len(suite.cases)} clips" * (
        len(names) < len(suite.cases)
    )
    figures = {name: pooled(scores[part]) for name, part in ({"all": slice(None)} | suite.groups).items()}
    about_run = {"dataset": settings["dataset"], "model": pipeline.name, "protocol": protocol}
    return about_run | figures | {"paper": PAPER.get(settings["dataset"], {}), "clips": clips}
