"""Every other command and API call, on the inputs and results that `speed.py` left.

python benchmarks/commands.py FIXED MOVING FOLDER
"""

import sys
from functools import partial
from pathlib import Path

from inputs import Clip
from PIL import Image
from timing import UNICON3R, first_line, medians, process, row, seconds

import unicon3r_cli
from unicon3r_cli.media.frames import Source

EXPORTS = ["a.glb", "a.glb --surface", "a.npz", "a.npz --format amass", "a.bvh", "a.trc", "a.obj", "a.tum", "a.csv"]
EXPORTS += ["colmap --format colmap", "nerf --format nerfstudio", "a.ply", "a.png", "a.mp4"]
BY_THE_FRAME = ("a.ply", "a.mp4")
"""These write a mesh or a picture for each frame, so the long result is not tried."""


def whole(*arguments: object) -> float:
    return process(*UNICON3R, *arguments)[0]


def starts(clip: Path, results: list[Path], photos: list[Path], out: Path) -> None:
    jobs = {"--help": partial(whole, "--help"), "models list": partial(whole, "models", "list")}
    jobs["First frame"] = partial(first_line, *UNICON3R, "reconstruct", clip, "--json", "--out", out / "a.glb")
    jobs["demo"] = partial(whole, "demo", *(f"--out={out}/demo.{suffix}" for suffix in ("glb", "npz", "mp4")))
    for photo in photos:
        jobs[f"contact {photo.name}"] = partial(whole, "contact", photo)
        jobs[f"contact({photo.name})"] = partial(seconds, partial(unicon3r_cli.contact, photo))
    for result in results:
        jobs[f"view {result.name}"] = partial(first_line, *UNICON3R, "view", result)
        jobs[f"load({result.name})"] = partial(seconds, partial(unicon3r_cli.load, result))
    row("What", "Seconds", "Over `import torch`")
    for name, job in jobs.items():
        row(name, *medians(lambda job=job: (taken := job(), taken / process(sys.executable, "-c", "import torch")[0])))


def variants(clip: Path) -> None:
    plain = partial(unicon3r_cli.reconstruct, clip)
    jobs = {"stream": lambda: list(unicon3r_cli.stream(clip))}
    jobs |= {name: partial(plain, **{name: True}) for name in ("vertices", "refine")}
    row("Call", "Over `reconstruct`")
    for name, job in jobs.items():
        row(name, seconds(job) / seconds(plain))


def exports(results: list[Path], out: Path) -> None:
    row("Output", *(f"{result.stem}: export s, save s, peak GB" for result in results))
    for job in EXPORTS:
        name, *options = job.split()
        how = {"format": options[1]} if "--format" in options else {"surface": bool(options)}
        cells = []
        for stored in results[: -1 if name in BY_THE_FRAME else None]:
            source = {"source": stored.with_suffix(".mp4")} if name in ("a.png", "a.mp4") else {}
            arguments = [*options, *(f"--source={path}" for path in source.values())]
            taken, peak = process(*UNICON3R, "export", stored, "--out", out / name, *arguments)
            saved = seconds(partial(unicon3r_cli.save, unicon3r_cli.load(stored), out / name, **how, **source))
            cells.append(f"{taken:.1f}, {saved:.2f}, {peak:.2f}")
        row(job, *cells)


def main(fixed: Path, moving: Path, folder: Path) -> None:
    clips = [clip.made(fixed, folder) for clip in (Clip(240, 1), Clip(people=10), Clip(seconds=600))]
    results, picture = [clip.with_suffix(".npz") for clip in clips], Image.fromarray(next(Source(fixed).frames()).rgb)
    photos = {folder / "small.jpg": (426, 240), folder / "large.jpg": (4608, 2592)}
    for path, size in photos.items():
        picture.resize(size).save(path)
    starts(fixed, results[::2], list(photos), folder / "out")
    variants(Clip(moving=True).made(moving, folder))
    exports(results, folder / "out")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
