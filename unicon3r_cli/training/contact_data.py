"""Short clips with their targets, for training the pathway inside Human3R."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from unicon3r_cli.backends.human3r.images import scene_intrinsics, scene_picture
from unicon3r_cli.body.licensed import read_arrays
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Array, invert, pixel_grid, pixel_index, project, rays, transform
from unicon3r_cli.core.imaging import seen_through
from unicon3r_cli.core.shapes import Intrinsics, Map, Mask, Points, Rgb, Transform
from unicon3r_cli.data.cameras import shoot
from unicon3r_cli.data.datasets.recording import Recording, Truth
from unicon3r_cli.data.motions.repertoire import takes
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.videos import staged

EVERY = 20
"""The mesh loss takes one vertex in this many."""
LONGEST_STEP = 0.2
"""Seconds between a clip's frames."""
MOST_TRIES = 20
"""Clips drawn from a recording in search of a head."""
MAX_DEPTH = 200
"""Metres. Anything further, such as the sky, counts as unknown."""


class Person(NamedTuple):
    """In the camera's frame."""

    truth: Truth
    pixel: Float[np.ndarray, "2"]
    rotations: Float[np.ndarray, "55 3 3"]
    points_cam: Points
    """Joints, then vertices."""


class View(NamedTuple):
    picture: Rgb
    K: Intrinsics
    T_first_cam: Transform
    points_cam: Float[np.ndarray, "height width 3"] | None
    mask: Mask | None
    people: list[Person]


def clip(recording: Recording, length: int, side: int, rng: np.random.Generator) -> list[View]:
    """Frames in order, some with a head in the picture; or none, if no try finds a head."""
    longest = max(min(int(LONGEST_STEP * recording.fps), len(recording) // length), 1)
    for _ in range(MOST_TRIES):
        step = int(rng.integers(1, longest + 1))
        first = rng.integers(max(len(recording) - step * (length - 1), 1))
        views = [_view(recording, frame, side) for frame in range(first, len(recording), step)[:length]]
        if any(view.people for view in views):
            return [view._replace(T_first_cam=invert(views[0].T_first_cam) @ view.T_first_cam) for view in views]
    return []


def _view(recording: Recording, frame: int, side: int) -> View:
    """Its camera is still in the recording's world."""
    if (camera := recording.camera(frame)) is None:
        raise Unicon3rError(f"{recording.name} has no calibration to train with")
    K_recording, T_world_cam = camera
    rgb = recording.image(frame)
    picture = scene_picture(rgb, side)
    K = scene_intrinsics(K_recording, rgb.shape[1], rgb.shape[0], side)
    T_cam_world = invert(T_world_cam)
    people = []
    for truth in recording.people(frame):
        body_cam = transform(T_cam_world, np.r_[truth.joints(), truth.vertices()[::EVERY]])
        rotations = truth.rotations()
        rotations[0] = T_cam_world[:3, :3] @ rotations[0]
        pixel = project(K, body_cam[JOINT["head"]])
        if pixel_index(pixel, picture.shape)[1]:
            people.append(Person(truth, pixel, rotations, body_cam))
    size = picture.shape[1], picture.shape[0]
    depth, mask = recording.surfaces(frame, K, *size)
    points_cam = None if depth is None else rays(K, pixel_grid(*size)) * depth[..., None]
    return View(picture, K, T_world_cam, points_cam, mask, people)


class Rendered(Recording):
    """One of our own videos, on the default body."""

    fps = 5.0

    def __init__(self, path: Path) -> None:
        self.name = path.stem
        self.path = path

    @staticmethod
    def write(path: Path, frames: int, side: int, textures: Textures, rng: np.random.Generator) -> None:
        take = next(takes([], 2.0 + frames / 5, rng, 0))
        size = (side, 3 * side // 4)
        shot = shoot(take, size, rng.random() < 0.5, rng.uniform(0.4, 0.8), rng)
        video = staged(take, shot, rng.random() < 0.6, textures, rng)
        kept = range(0, 3 * frames, 3)
        truths = [video.truth(frame, *size) for frame in kept]
        motion = take.motion
        np.savez_compressed(
            path,
            rgb=[video.picture(frame, rng) for frame in kept],
            depth=np.array([truth.seen_depth for truth in truths], np.float16),
            mask=[truth.person for truth in truths],
            K=[shot.K] * frames,
            T_world_cam=shot.T_world_cam[kept],
            pose=motion.pose[kept],
            translation=motion.translation[kept],
            shape=[motion.shape] * frames,
            contact=take.contact[kept],
        )

    def _read(self, frame: int | slice, *names: str) -> list[Array]:
        return [values[frame] for values in read_arrays(self.path, names).values()]

    def __len__(self) -> int:
        return len(self._read(slice(None), "K")[0])

    def image(self, frame: int) -> Rgb:
        return self._read(frame, "rgb")[0]

    def camera(self, frame: int) -> tuple[Intrinsics, Transform]:
        K, T_world_cam = self._read(frame, "K", "T_world_cam")
        return K, T_world_cam

    def people(self, frame: int) -> list[Truth]:
        return [Truth(0, default_body(), *self._read(frame, "pose", "translation", "shape", "contact"))]

    def surfaces(self, frame: int, K: Intrinsics, width: int, height: int) -> tuple[Map, Mask]:
        K_own, *maps = self._read(frame, "K", "depth", "mask")
        depth, mask = (seen_through(x, K_own, K, width, height) for x in maps)
        return np.where(depth < MAX_DEPTH, depth.astype(np.float32), np.nan), mask
