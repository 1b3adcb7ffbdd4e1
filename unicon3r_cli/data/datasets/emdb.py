"""EMDB (Kaufmann et al., 2023)."""

from pathlib import Path

import numpy as np

from unicon3r_cli.core.geometry import invert
from unicon3r_cli.core.pickles import read_pickle
from unicon3r_cli.core.shapes import Intrinsics, Rgb, Transform
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.data.datasets.recording import Recording, Truth, entry, listed, needed, smpl_pose
from unicon3r_cli.media.photos import read_image


def recordings(root: Path, bodies: Bodies, split: str) -> list["Emdb"]:
    return [
        Emdb(path, bodies) for path in listed(root, "P[0-9]/*/P*_data.pkl") if entry(read_pickle(path), path, split)
    ]


class Emdb(Recording):
    def __init__(self, path: Path, bodies: Bodies) -> None:
        stored = read_pickle(path)
        self.name = path.stem.removesuffix("_data")
        self.images = needed(path.parent / "images")
        self.good = entry(stored, path, "good_frames_mask", -1) > 0
        self.body = bodies.body("smpl", entry(stored, path, "gender"))
        count = len(self.good)
        self.K = entry(stored, path, "camera/intrinsics", 3, 3)
        self.T_world_cam = invert(entry(stored, path, "camera/extrinsics", count, 4, 4))
        root, joints, self.translation = (
            entry(stored, path, f"smpl/{key}", count, width)
            for key, width in {"poses_root": 3, "poses_body": 69, "trans": 3}.items()
        )
        self.pose = np.c_[root, joints]
        self.betas = entry(stored, path, "smpl/betas", 10)

    def __len__(self) -> int:
        return len(self.good)

    def image(self, frame: int) -> Rgb:
        return read_image(self.images / f"{frame:05d}.jpg")

    def camera(self, frame: int) -> tuple[Intrinsics, Transform]:
        return self.K, self.T_world_cam[frame]

    def people(self, frame: int) -> list[Truth]:
        truth = Truth(0, self.body, smpl_pose(self.pose[frame]), self.translation[frame], self.betas)
        return [truth] if self.good[frame] else []
