"""RICH (Huang et al., 2022), as its archives unpack or as its toolkit lays it out."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from logging import getLogger
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import cv2
import numpy as np

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import invert, pixel_grid, rays
from unicon3r_cli.core.pickles import read_pickle
from unicon3r_cli.core.shapes import Intrinsics, Map, Mask, Rgb, Transform
from unicon3r_cli.data.datasets.bodies import SMPL_VERTICES, Bodies
from unicon3r_cli.data.datasets.recording import Recording, Truth, entry, needed
from unicon3r_cli.media.photos import image_files, read_image

if TYPE_CHECKING:
    from unicon3r_cli.data.render import Caster

log = getLogger(__name__)
FEMALE = {9, 10, 12, 13, 16, 17, 18, 19, 21}
MOVING_CAMERA = 10
FULL_SIDE = 4112
"""Pixels along the longer side of the pictures that the calibration is for."""
PICTURES = ("{}", "ps/project/multi-ioi/rich_release/{}", "images/{}")
BODIES = ("{}_body", "{}", "bodies/{}")
CONTACTS = ("{}_hsc", "human_scene_contact/{}")
"""Where each may be, given the split. Archives differ, so one download can use several."""
LABEL_FILES = "[0-9]*/[0-9]*.pkl"
CLOTHES_KERNEL = np.ones((7, 7))
"""Pixels this near to a bare body's outline may show clothes, and so have no known depth."""


def _places(root: Path, layouts: tuple[str, ...], split: str) -> list[Path]:
    return [root / layout.format(split) for layout in layouts]


def _either(places: list[Path]) -> str:
    return " or ".join(map(str, places))


def _frame_name(picture: Path) -> str:
    return picture.name[:5]


class Labels:
    """One kind of a sequence's labels, which all of its cameras share."""

    def __init__(self, places: list[Path], sequence: str) -> None:
        self.places = [place / sequence for place in places]
        self.frames: dict[str, dict[int, Path]] = {}
        """By the frame's five digits, and then by subject."""
        for place in reversed(self.places):
            for path in sorted(place.glob(LABEL_FILES)):
                if path.stem.isdecimal():
                    self.frames.setdefault(path.parent.name, {})[int(path.stem)] = path

    def check(self, kind: str) -> None:
        if not self.frames:
            raise Unicon3rError(f"expected {kind} as <frame>/<subject>.pkl in {_either(self.places)}, and found none")


def views(root: Path, split: str, bodies: Bodies, wanted: Callable[[str, int], bool]) -> list["Rich"]:
    """Those that are `wanted`, by sequence and camera."""
    places = _places(root, PICTURES, split)
    sequences: dict[str, dict[int, Path]] = {}
    for place in reversed(places):
        for view in place.glob("*/cam_[0-9][0-9]"):
            sequences.setdefault(view.parent.name, {})[int(view.name[4:])] = view
    if not sequences:
        raise Unicon3rError(f"expected pictures in <sequence>/cam_<CC> under {_either(places)}, and found none")
    found = []
    for sequence, cameras in sorted(sequences.items()):
        if chosen := [view for camera, view in sorted(cameras.items()) if wanted(sequence, camera)]:
            labels = Labels(_places(root, BODIES, split), sequence)
            labels.check("bodies")
            contacts = Labels(_places(root, CONTACTS, split), sequence)
            found += [Rich(root, split, view, bodies, labels, contacts) for view in chosen]
    return found


def recordings(root: Path, split: str, bodies: Bodies) -> list["Rich"]:
    """The calibrated views, for training. A sequence with no contact labels would teach nothing about contact."""
    found = views(root, split, bodies, lambda _, camera: camera != MOVING_CAMERA)
    for view in found:
        view.contacts.check("contact labels")
    note_missing_contact(found)
    return found


def note_missing_contact(found: list["Rich"]) -> str:
    """Warn of bodies that have no contact labels. Returns the same for a report, or nothing if there are none."""
    missing = [view.without_contact for view in found]
    if not any(missing):
        return ""
    words = f"contact leaves out {sum(missing)} of {sum(map(len, found))} frames, which have no contact labels"
    log.warning("RICH: %s. Some were expected in %s", words, _either(found[np.argmax(missing)].contacts.places))
    return words


@lru_cache(8)
def _scan(path: Path) -> "Caster":
    import trimesh

    from unicon3r_cli.data.render import Caster

    return Caster(trimesh.load_mesh(needed(path), process=False).triangles.astype(np.float32))


class Rich(Recording):
    """One view of a sequence, in the frames that have labels. The world is camera 0's frame."""

    def __init__(self, root: Path, split: str, view: Path, bodies: Bodies, labels: Labels, contacts: Labels) -> None:
        self.view = view
        self.bodies = bodies
        self.labels = labels
        self.contacts = contacts
        self.sequence = view.parent.name
        self.name = f"{split}/{self.sequence}/{view.name}"
        self.number = int(view.name[4:])
        self.capture = root / "scan_calibration" / self.sequence.partition("_")[0]
        self.calibration_file = self.capture / "calibration" / f"{self.number:03d}.xml"

    @cached_property
    def paths(self) -> list[Path]:
        return [path for path in image_files(self.view) if _frame_name(path) in self.labels.frames]

    @property
    def without_contact(self) -> int:
        """How many frames have a body with no contact labels."""
        names = map(_frame_name, self.paths)
        return sum(bool(self.labels.frames[name].keys() - self.contacts.frames.get(name, {})) for name in names)

    def __len__(self) -> int:
        return len(self.paths)

    def image(self, frame: int) -> Rgb:
        return read_image(self.paths[frame])

    def people(self, frame: int) -> list[Truth]:
        name = _frame_name(self.paths[frame])
        contacts = self.contacts.frames.get(name, {})
        return [self._truth(subject, path, contacts.get(subject)) for subject, path in self.labels.frames[name].items()]

    def _truth(self, subject: int, path: Path, contact_path: Path | None) -> Truth:
        stored = read_pickle(path)
        gender = "female" if subject in FEMALE else "male"
        root, translation, joints, betas = (
            entry(stored, path, key, *shape)
            for key, shape in {"global_orient": (1, 3), "transl": (3,), "body_pose": (21, 3), "betas": (10,)}.items()
        )
        hands = [
            mean + (entry(stored, path, key, 12) @ components[:12] if key in stored else 0)
            for key, mean, components in zip(("left_hand_pose", "right_hand_pose"), *self.bodies.hands(gender))
        ]
        pose = np.r_[root, joints, np.zeros((3, 3)), np.reshape(hands, (30, 3))]
        contact = None
        if contact_path is not None:
            contact = entry(read_pickle(contact_path), contact_path, "contact", SMPL_VERTICES) > 0
        return Truth(subject, self.bodies.body("smplx", gender), pose, translation, np.r_[betas, 0 * betas], contact)

    @cached_property
    def calibration(self) -> tuple[Intrinsics, Transform]:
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

    def camera(self, frame: int) -> tuple[Intrinsics, Transform] | None:
        return None if self.number == MOVING_CAMERA else self.calibration

    @property
    def scan(self) -> Path:
        capture = self.capture.name
        action = self.sequence.rpartition("_")[2]
        name = "table_" if capture == "Gym" and action.startswith("cooking") else ""
        if capture == "LectureHall":
            name = "chair_scene_" if action.startswith("wiping") else "yoga_scene_"
        return self.capture / f"scan_{name}camcoord.ply"

    def surfaces(self, frame: int, K: Intrinsics, width: int, height: int) -> tuple[Map | None, Mask | None]:
        """The scan, with the labelled bodies in front of it. Their outlines have no clothes, and so give no mask."""
        from unicon3r_cli.data.render import FAR, Caster

        T_world_cam = self.calibration[1]
        people = self.people(frame)
        directions = rays(K, pixel_grid(width, height)).reshape(-1, 3) @ T_world_cam[:3, :3].T
        bodies = np.concatenate([truth.vertices()[truth.body.faces] for truth in people], dtype=np.float32)
        scene, body = (
            cast(T_world_cam[:3, 3], directions)[1].reshape(height, width)
            for cast in (_scan(self.scan), Caster(bodies))
        )
        clothes = (cv2.dilate((body < scene).astype(np.uint8), CLOTHES_KERNEL) > 0) & (body >= scene)
        return np.where(clothes | (np.minimum(scene, body) >= FAR), np.nan, np.minimum(scene, body)), None
