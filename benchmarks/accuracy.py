"""Reconstruct every reference clip with default options and score it: `accuracy.py REFERENCES OUT_FOLDER [KIND...]`.

REFERENCES holds `score.py` and the `data/` described in docs/measurements.md. Neither is part of this repository.
"""

import runpy
import statistics
import sys
from pathlib import Path

import unicon3r_cli


def main(references: Path, out: Path, kinds: list[str]) -> None:
    data, score = references / "data", runpy.run_path(str(references / "score.py"))["score"]
    cases = {
        "depth": [(photo, photo.with_name(f"{photo.stem}_depth.png")) for photo in data.glob("rgbd/*.jpg")],
        "body": [(video, video.with_suffix(".npz")) for video in data.glob("people/pose2sim_balance/*.mp4")],
        "camera": [(video, video.with_name("gt.npz")) for video in data.glob("camera/*/video.mp4")],
        "crowd": [(video, video.with_suffix(".npz")) for video in data.glob("people/pets2009_s2l1/*.mp4")],
    }
    for kind in kinds or cases:
        rows = []
        for source, truth in sorted(cases[kind]):
            path = out / f"{source.parent.name}_{source.stem}.npz"
            unicon3r_cli.save(unicon3r_cli.reconstruct(source), path)
            rows.append(score(kind, path, truth))
            print(kind, path.stem, rows[-1], flush=True)
        print(kind, "mean", {name: round(statistics.mean(row[name] for row in rows), 3) for name in rows[0]})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
