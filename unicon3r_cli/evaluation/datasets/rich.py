"""RICH (Huang et al., 2022), laid out as its toolkit asks."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import cv2
import numpy as np

from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.evaluation.datasets.bodies import Bodies
from unicon3r_cli.evaluation.datasets.recording import Recording, Truth, entry, needed
from unicon3r_cli.geometry import Array, invert, pixel_grid, rays
from unicon3r_cli.media.photos import image_files, read_image
from unicon3r_cli.pickles import read_pickle

if TYPE_CHECKING:
    from unicon3r_cli.training.render import Caster

FEMALE = {9, 10, 12, 13, 16, 17, 18, 19, 21}
MOVING_CAMERA, FULL_SIDE = 10, 4112


def _folder(root: Path, kind: str, short: str, split: str) -> Path:
    """The toolkit's folder, or the one that the archive unpacks to."""
    unpacked = root / f"{split}_{short}"
    return unpacked if unpacked.is_dir() else root / kind / split


def recordings(root: Path, split: str, bodies: Bodies, moving: bool = False) -> list["Rich"]:
    return [
        Rich(root, split, view, bodies)
        for sequence in sorted(path for path in needed(root / "images" / split).iterdir() if path.is_dir())
        for view in sorted(sequence.glob("cam_[0-9][0-9]"))
        if (int(view.name[4:]) == MOVING_CAMERA) == moving
    ]


@lru_cache(8)
def _scan(path: Path) -> "Caster":
    import trimesh

    from unicon3r_cli.training.render import Caster

    return Caster(trimesh.load_mesh(needed(path), process=False).triangles.astype(np.float32))


class Rich(Recording):
    """One view of a sequence, in the frames that have labels. The world is camera 0's frame."""

    def __init__(self, root: Path, split: str, view: Path, bodies: Bodies) -> None:
        self.view, self.bodies, self.sequence = view, bodies, view.parent.name
        self.name, self.number = f"{split}/{self.sequence}/{view.name}", int(view.name[4:])
        self.labels = needed(_folder(root, "bodies", "body", split) / self.sequence)
        self.contacts = _folder(root, "human_scene_contact", "hsc", split) / self.sequence
        self.capture = root / "scan_calibration" / self.sequence.partition("_")[0]
        self.calibration_file = self.capture / "calibration" / f"{self.number:03d}.xml"

    @cached_property
    def paths(self) -> list[Path]:
        labelled = {folder.name for folder in self.labels.iterdir()}
        return [path for path in image_files(self.view) if path.name[:5] in labelled]

    def __len__(self) -> int:
        return len(self.paths)

    def image(self, frame: int) -> Array:
        return read_image(self.paths[frame])

    def people(self, frame: int) -> list[Truth]:
        return [self._truth(path) for path in sorted((self.labels / self.paths[frame].name[:5]).glob("[0-9]*.pkl"))]

    def _truth(self, path: Path) -> Truth:
        stored, gender = read_pickle(path), "female" if int(path.stem) in FEMALE else "male"
        root, translation, joints, betas = (
            entry(stored, path, key, *shape)
            for key, shape in {"global_orient": (1, 3), "transl": (3,), "body_pose": (21, 3), "betas": (10,)}.items()
        )
        hands = [
            mean + (entry(stored, path, key, 12) @ components[:12] if key in stored else 0)
            for key, mean, components in zip(("left_hand_pose", "right_hand_pose"), *self.bodies.hands(gender))
        ]
        pose, contact = np.r_[root, joints, np.zeros((3, 3)), np.reshape(hands, (30, 3))], None
        if (labels := self.contacts / path.parent.name / path.name).is_file():
            contact = entry(read_pickle(labels), labels, "contact", -1) > 0
        return Truth(
            int(path.stem), self.bodies.body("smplx", gender), pose, translation, np.r_[betas, 0 * betas], contact
        )

    @cached_property
    def calibration(self) -> tuple[Array, Array]:
        path = needed(self.calibration_file)
        try:
            stored = {node.tag: node.findtext("data", "").split() for node in ElementTree.parse(path).getroot()}
        except ElementTree.ParseError as error:
            raise Unicon3rError(f"cannot read {path}: {error}") from error
        zoom = max(self.image(0).shape) / FULL_SIDE
        T_cam_world = np.r_[entry(stored, path, "CameraMatrix", 3, 4), [[0, 0, 0, 1]]]
        return np.diag([zoom, zoom, 1]) @ entry(stored, path, "Intrinsics", 3, 3), invert(T_cam_world)

    def check(self) -> int:
        if self.number != MOVING_CAMERA:
            needed(self.calibration_file)
        return super().check()

    def camera(self, frame: int) -> tuple[Array, Array] | None:
        return None if self.number == MOVING_CAMERA else self.calibration

    @property
    def scan(self) -> Path:
        capture, action = self.capture.name, self.sequence.rpartition("_")[2]
        name = "table_" if capture == "Gym" and action.startswith("cooking") else ""
        if capture == "LectureHall":
            name = "yoga_scene_" if action.startswith(("yoga", "sidebalancerun")) else "chair_scene_"
        return self.capture / f"scan_{name}camcoord.ply"

    def surfaces(self, frame: int, K: Array, width: int, height: int) -> tuple[Array | None, Array | None]:
        """The scan, with the labelled bodies in front of it. Their outlines have no clothes, and so give no mask."""
        from unicon3r_cli.training.render import FAR, Caster

        T, people = self.calibration[1], self.people(frame)
        directions = rays(K, pixel_grid(width, height)).reshape(-1, 3) @ T[:3, :3].T
        bodies = np.concatenate([truth.vertices()[truth.body.faces] for truth in people], dtype=np.float32)
        scene, body = (
            cast(T[:3, 3], directions)[1].reshape(height, width) for cast in (_scan(self.scan), Caster(bodies))
        )
        clothes = (cv2.dilate((body < scene).astype(np.uint8), np.ones((7, 7))) > 0) & (body >= scene)
        return np.where(clothes | (np.minimum(scene, body) >= FAR), np.nan, np.minimum(scene, body)), None
