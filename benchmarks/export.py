"""`unicon3r export` of a minute with three people, in each format, against loading the result file.

python benchmarks/export.py RESULT.npz
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import unicon3r_cli
from unicon3r_cli.result import ROW_FIELDS

FRAMES, PEOPLE = 1800, 3
JOBS = ["a.glb", "a.glb --surface", "a.npz", "a.npz --format amass", "a.bvh", "a.trc", "a.obj", "a.tum", "a.csv"]
JOBS += ["colmap --format colmap", "nerf --format nerfstudio"]
# Linux counts a parent's memory in its child's peak, so a small process stands in between.
LAUNCH = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True); "
REPORT = "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1e6)"


def lengthened(result):
    """Its first person, three times over and in a loop."""
    one = result.only(result.people[:1])
    rows, frames = np.arange(FRAMES).repeat(PEOPLE) % len(one.frame), np.arange(FRAMES) % len(one.time)
    fields = {name: getattr(one, name)[rows] for name in ROW_FIELDS[:-1]}
    fields |= {name: getattr(one, name)[frames] for name in ("shot", "intrinsics", "T_world_cam", "camera_lost")}
    fields |= {"frame": np.arange(FRAMES).repeat(PEOPLE), "person": np.tile(np.arange(PEOPLE), FRAMES)}
    return replace(one, time=np.arange(FRAMES) / 30, vertices=None, **fields)


def timed(folder, *arguments):
    began = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", LAUNCH + REPORT, sys.executable, *arguments], cwd=folder)
    return time.perf_counter() - began, float(peak)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        unicon3r_cli.save(lengthened(unicon3r_cli.load(sys.argv[1])), Path(folder) / "long.npz")
        base = timed(folder, "-c", "import unicon3r_cli; unicon3r_cli.load('long.npz')")[0]
        print("| Output | Seconds | Over loading | Peak GB |")
        for job in JOBS:
            seconds, peak = timed(folder, "-m", "unicon3r_cli", "export", "long.npz", "--out", *job.split())
            print(f"| {job} | {seconds:.1f} | {seconds / base:.1f} | {peak:.2f} |", flush=True)
