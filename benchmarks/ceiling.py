"""The frame rate if the networks took no time, which no GPU can beat with this processor.

    python benchmarks/ceiling.py FIXED FOLDER

Each clip is run twice, and the second time every network's answer is looked up.
"""

import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
from inputs import FPS, Clip
from timing import row, seconds

from unicon3r_cli.core.options import Options
from unicon3r_cli.pipeline import Pipeline


def remembered(network):
    answers = {}

    def ask(data, *others):
        key = zlib.crc32(np.ascontiguousarray(data))
        if key not in answers:
            answers[key] = network(data, *others)
        return answers[key]

    return ask


def main(fixed: Path, folder: Path) -> None:
    pipeline = Pipeline("cpu")
    model, motion = pipeline.model, pipeline.motion
    model.prior.runner, model.detector = remembered(model.prior.runner), remembered(model.detector)
    model.scene.run, motion.tick = remembered(model.scene.run), remembered(motion.tick)
    row("Input", "FPS", "FPS with no networks")
    for clip in (Clip(), Clip(people=5)):
        run = partial(pipeline.run, clip.made(fixed, folder), Options())
        row(clip, *(FPS * clip.seconds / seconds(run) for _ in range(2)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
