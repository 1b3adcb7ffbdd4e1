"""File to GLB, against a loop that only decodes the clip and runs the pose prior on one thread.

    python benchmarks/speed.py FIXED MOVING FOLDER [LONGEST_SECONDS]

FIXED and MOVING are 16:9 clips of one person, by their camera. Inputs made from them, and results, are kept in FOLDER.
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
from inputs import FPS, Clip
from timing import REPEATS, UNICON3R, medians, process, row, seconds

import unicon3r_cli
from unicon3r_cli.backends.downloads import BLAZEPOSE, fetch
from unicon3r_cli.core.layers import choose_device
from unicon3r_cli.media.frames import Source
from unicon3r_cli.people.tracking.pose_prior import Crop, PosePrior

CLIPS = [Clip(), Clip(moving=True), Clip(240, 1), Clip(240), Clip(1080), Clip(2160), Clip(people=3), Clip(people=10)]
CLIPS += [Clip(seconds=60), Clip(seconds=600), Clip(seconds=60, moving=True), Clip(seconds=600, moving=True)]
SHORT = 10
"""Seconds. A longer clip is run once, by the command alone, and its loop is timed on this much before and after."""


def measure(clip: Clip, path: Path, prior: PosePrior) -> None:
    glb, npz, frames = path.with_suffix(".glb"), path.with_suffix(".npz"), FPS * clip.seconds

    def loop() -> None:
        for frame in islice(Source(path).frames(), FPS * SHORT):
            prior(frame.rgb, Crop.around(np.array([0, 0, *frame.rgb.shape[1::-1]]) * [1, 1, 0.5, 0.5]))

    def trial() -> tuple[float, ...]:
        before, (command, peak) = seconds(loop), process(*UNICON3R, "reconstruct", path, "--out", glb, "--out", npz)
        base = (before + seconds(loop)) / 2 * max(clip.seconds / SHORT, 1)
        call = seconds(lambda: unicon3r_cli.save(unicon3r_cli.reconstruct(path), glb)) if clip.seconds <= SHORT else 0
        return frames / base, call / base, call and frames / call, command / base, frames / command, peak

    row(clip, *(x or "" for x in medians(trial, REPEATS if clip.seconds <= SHORT else 1)))


def main(fixed: Path, moving: Path, folder: Path, longest: float) -> None:
    prior = PosePrior(fetch(BLAZEPOSE), choose_device("cpu"))
    folder.mkdir(exist_ok=True)
    unicon3r_cli.reconstruct(fixed, end=0.1)  # loads the models
    row("Input", "Loop, FPS", "API / loop", "API, FPS", "Command / loop", "Command, FPS", "Peak GB")
    for clip in CLIPS:
        if clip.seconds <= longest:
            measure(clip, clip.made(moving if clip.moving else fixed, folder), prior)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), float(sys.argv[4]) if len(sys.argv) > 4 else 600)
