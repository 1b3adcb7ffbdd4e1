"""The paper's Table 4 for the motion decoder: each variant from scratch, on one run's data and for the same steps.

    python benchmarks/ablation.py RUN STEPS

RUN is the folder of a `unicon3r train motion`. The variants are trained in it, and scored on the synthetic benchmark
with the holding step off. The last two rows are the run's own weights.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch

from unicon3r_cli.core.options import Options
from unicon3r_cli.evaluation import measures, synthetic
from unicon3r_cli.media.frames import Source
from unicon3r_cli.people.motion.hold import Hold
from unicon3r_cli.pipeline import Pipeline
from unicon3r_cli.training import motion

SWITCHES = ("contact", "context", "geometry", "momentum", "refinement")
NAMES = ("No contact", "Parallel readout", "+ context", "+ geometry", "+ momentum", "+ refinement")
COLUMNS = ("wa_mpjpe_mm", "w_mpjpe_mm", "slide_mm", "jitter", "f1")


def unheld(hold, rotations, pelvis, *_):
    hold.vertices = hold.posed(rotations, pelvis)
    return rotations, pelvis, hold.vertices


def trained(run, recipe, steps):
    for number, name in enumerate(NAMES):
        (folder := run / f"ablation-{number}").mkdir(exist_ok=True)
        for data in ("errors", "shards"):
            if not (folder / data).exists():
                (folder / data).symlink_to(run.resolve() / data)
        variant = replace(recipe, steps=steps, start_from=None, without=SWITCHES[number:])
        errors = motion.train(folder, variant, torch.device("cpu"), lambda *_: None)
        yield name, Pipeline(weights_dir=folder), errors
    yield "Whole run", Pipeline(weights_dir=run), {}
    pipeline = Pipeline(weights_dir=run)
    pipeline.motion.decoder.pathway.parts = replace(pipeline.motion.decoder.pathway.parts, refinement=False)
    yield "Whole run, residual zeroed", pipeline, {}


def observed(videos):
    model = Pipeline().model
    return [list(model.observe(Source(synthetic.cached(video)).frames())) for video in videos]


def main(run, steps):
    recipe = motion.Recipe(**json.loads((run / "recipe.json").read_text()))
    videos = [clip() for clip in synthetic.clips(Path(recipe.mocap) if recipe.mocap else None)]
    evidence = observed(videos)
    print("| Variant |", *(f"{measures.MEASURES[name]} |" for name in COLUMNS), "Validation: across, further, mm |")
    for name, pipeline, errors in trained(run, recipe, steps):
        with mock.patch.object(Hold, "__call__", unheld):
            scores = [synthetic.score(pipeline.build(e, Options(), {}), video) for e, video in zip(evidence, videos)]
        validation = ", ".join(f"{1000 * errors[key]:.1f}" for key in ("across", "further") if errors)
        print(f"| {name} |", *(f"{measures.pooled(scores)[key]:.3g} |" for key in COLUMNS), validation, "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
