"""File to GLB, against a loop that only decodes the clip and runs the pose prior on one thread.

    python benchmarks/speed.py CLIP...

The command is timed as a whole process, start-up included. The API call and the loop are timed after their imports.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import unicon3r_cli
from unicon3r_cli.media.frames import Source
from unicon3r_cli.models.compact.model import CompactModel
from unicon3r_cli.models.compact.pose_prior import Crop, PosePrior

REPEATS = int(os.environ.get("REPEATS", 3))


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(clip: Path, prior: PosePrior, glb: Path) -> str:
    peaks = []

    def loop() -> None:
        for frame in Source(clip).frames():
            prior(frame.rgb, Crop.around(np.array([0, 0, *frame.rgb.shape[1::-1]]) * [1, 1, 0.5, 0.5]))

    def command() -> None:
        # Linux counts a parent's memory in its child's peak, so a small process stands in between.
        arguments = [sys.executable, "-m", "unicon3r_cli", "reconstruct", str(clip), "--out", str(glb)]
        launch = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True); "
        report = "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        peak = int(subprocess.check_output([sys.executable, "-c", launch + report, *arguments]))
        peaks.append(peak * (1 if sys.platform == "darwin" else 1024))

    def api() -> None:
        unicon3r_cli.save(unicon3r_cli.reconstruct(clip), glb)

    runs = [[seconds(work) for work in (loop, command, api)] for _ in range(REPEATS)]
    base, whole, call = (statistics.median(column) for column in zip(*runs))
    frames = Source(clip).check() or 1
    return (
        f"| {clip.stem} | {frames} | {base:.2f} | {whole:.1f} | {whole / base:.1f} | {call / base:.1f} "
        f"| {frames / whole:.1f} | {max(peaks) / 1e9:.2f} |"
    )


def main(clips: list[Path]) -> None:
    prior = CompactModel().prior
    print("| Clip | Frames | Loop, s | Command, s | Command / loop | API / loop | FPS | Peak GB |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for clip in clips:
            print(measure(clip, prior, Path(folder) / "out.glb"), flush=True)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
