"""BEDLAM (Black et al., 2023), for training."""

import csv
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.licensed import read_arrays
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Array, rigid
from unicon3r_cli.core.imaging import seen_through
from unicon3r_cli.core.shapes import Intrinsics, Map, Mask, Rgb, Transform
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.data.datasets.recording import Recording, Truth, entry, needed
from unicon3r_cli.media.photos import read_image

PANORAMAS = (
    *("20221010_3_1000_batch01hand", "20221017_3_1000_batch01hand"),
    *("20221018_3-8_250_batch01hand", "20221019_3_250_highbmihand"),
)
"""Their background is a picture, with no depth. They are left out, as are the close-ups, which lie on their sides."""
KEYS = ("imgname", "pose_cam", "shape", "trans_cam", "cam_int", "cam_ext")
MAX_DEPTH = 200.0
"""Metres. Anything further counts as unknown."""


def recordings(root: Path, bodies: Bodies) -> list["Bedlam"]:
    """Of the scenes whose pictures have been downloaded."""
    found = []
    for path in sorted(needed(root / "all_npz_12_training").glob("*fps.npz")):
        scene = path.stem.rpartition("_")[0]
        images = next((root / name / "png" for name in (path.stem, scene) if (root / name / "png").is_dir()), None)
        if images and scene not in PANORAMAS and "closeup" not in scene:
            labels = read_arrays(path, KEYS)
            sequences = dict[str, dict[str, list[int]]]()
            for row, name in enumerate(labels["imgname"].tolist()):
                sequences.setdefault(Path(name).parent.name, {}).setdefault(Path(name).stem, []).append(row)
            found += [Bedlam(root / scene, images / name, labels, rows, bodies) for name, rows in sequences.items()]
    if not found:
        raise Unicon3rError(f"expected {root}/<scene>/png for a label file in all_npz_12_training, and there is none")
    return found


class Bedlam(Recording):
    def __init__(
        self, scene: Path, images: Path, labels: dict[str, Array], rows: dict[str, list[int]], bodies: Bodies
    ) -> None:
        self.scene = scene
        self.images = images
        self.labels = labels
        self.bodies = bodies
        self.name = f"{scene.name}/{images.name}"
        self.stems = sorted(rows)
        self.rows = rows
        self.fps = 30 / np.diff([int(stem[-4:]) for stem in self.stems]).min(initial=5)

    def __len__(self) -> int:
        return len(self.stems)

    def image(self, frame: int) -> Rgb:
        return read_image(self.images / f"{self.stems[frame]}.png")

    @cached_property
    def poses(self) -> dict[str, Transform]:
        """The labels' own cameras are relative to each person, so the path comes from Unreal's log."""
        path = needed(self.scene / "ground_truth" / "camera" / f"{self.images.name}_camera.csv")
        poses = {}
        for row in csv.DictReader(path.read_text().splitlines()):
            forward, right, up, *angles = (float(entry(row, path, k)) for k in ("x", "y", "z", "yaw", "pitch", "roll"))
            R = Rotation.from_euler("YXZ", angles, degrees=True).as_matrix()
            poses[Path(entry(row, path, "name")).stem] = rigid(R, np.array([right, -up, forward]) / 100)
        return poses

    def camera(self, frame: int) -> tuple[Intrinsics, Transform]:
        stem = self.stems[frame]
        return self.labels["cam_int"][self.rows[stem][0]], entry(self.poses, self.scene / "ground_truth", stem)

    def people(self, frame: int) -> list[Truth]:
        people = []
        labels = self.labels
        T_world_cam = self.camera(frame)[1]
        for person, row in enumerate(self.rows[self.stems[frame]]):
            body = self.bodies.body("smplx", "neutral", len(labels["shape"][row]))
            shape = labels["shape"][row]
            pose = labels["pose_cam"][row]
            translation = labels["trans_cam"][row] + labels["cam_ext"][row, :3, 3]
            people.append(
                Truth(person, body, pose.reshape(55, 3), translation, np.r_[shape, np.zeros(10)], None, T_world_cam)
            )
        return people

    def surfaces(self, frame: int, K: Intrinsics, width: int, height: int) -> tuple[Map | None, Mask | None]:
        import OpenEXR

        stem = self.stems[frame]
        K_own = self.camera(frame)[0]
        mask = None
        path = needed(self.scene / "depth" / self.images.name / f"{stem}_depth.exr")
        depth = seen_through(
            entry(OpenEXR.File(str(path)).channels(), path, "Depth").pixels / 100, K_own, K, width, height
        )
        if (path := self.scene / "masks" / self.images.name / f"{stem}_env.png").is_file():
            mask = seen_through(read_image(path)[..., 0], K_own, K, width, height) < 128
        return np.where(depth < MAX_DEPTH, depth, np.nan), mask
