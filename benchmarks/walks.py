"""Render handheld 10 m walks, reconstruct them with default options, and score them: `walks.py FOLDER [TEXTURES]`.

The videos are kept in FOLDER, since rendering takes longer than reconstructing.
"""

import sys
from pathlib import Path

import numpy as np

import unicon3r_cli
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.videos import Walk
from unicon3r_cli.evaluation.walks import camera_errors, scene_errors

WALKS = {
    "Outdoors": Walk(0),
    "Indoors": Walk(1, indoors=True),
    "Outdoors, up stairs": Walk(2, stairs=1),
    "Indoors, up stairs": Walk(3, indoors=True, stairs=1),
    "Outdoors, down stairs": Walk(4, stairs=-1),
    "Indoors, down stairs": Walk(5, indoors=True, stairs=-1),
    "Indoors, from in front": Walk(6, indoors=True, distance=-3),
    "Outdoors, at 5 FPS": Walk(7, fps=5),
    "Indoors, from 1.2 m": Walk(8, indoors=True, distance=1.2),
}


def main(folder: Path, textures: Textures) -> None:
    rows = []
    for name, walk in WALKS.items():
        video, path = walk.video(textures), folder / f"walk{walk.seed}.mp4"
        if not path.exists():
            video.write(path)
        result = unicon3r_cli.reconstruct(path)
        rows.append(camera_errors(result, video) | scene_errors(result, video))
        print(name, {key: round(float(value), 3) for key, value in rows[-1].items()}, flush=True)
    print("Mean", {key: round(float(np.mean([row[key] for row in rows])), 3) for key in rows[0]})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Textures(Path(sys.argv[2]) if len(sys.argv) > 2 else None))
