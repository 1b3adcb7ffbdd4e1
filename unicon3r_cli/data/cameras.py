"""How people film a take: from a tripod, or carrying the camera."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import look_at, pinhole, rigid, to_matrix
from unicon3r_cli.core.shapes import Intrinsics, Transforms
from unicon3r_cli.data.motions.take import Take, Y
from unicon3r_cli.data.shapes import Trajectory

VISIBLE_JOINTS = [JOINT[name] for name in ("pelvis", "head", "left_ankle")]
PERSON_HEIGHT = 1.8
"""Metres, for framing."""
MOST_TRIES = 12
"""Camera positions drawn. If the body is hidden from all of them, the best is taken."""
CLEARANCE = 0.02
"""Metres. A sight line that passes nearer to a block or the floor is blocked."""
MOST_BLOCKED = 0.15
"""The share of the sight lines that may be blocked."""


@dataclass(frozen=True)
class Shot:
    K: Intrinsics
    T_world_cam: Transforms

    @property
    def size(self) -> tuple[int, int]:
        return round(2 * self.K[0, 2]), round(2 * self.K[1, 2])


def handheld(eyes: Trajectory, subject: Trajectory, fps: float, rng: np.random.Generator) -> Transforms:
    """Cameras carried by somebody who walks too, and keeps the subject roughly in the middle."""

    def wander(seconds: float) -> Trajectory:
        noise = gaussian_filter1d(rng.normal(size=eyes.shape), seconds * fps, axis=0)
        return noise / noise.std()

    phase = np.arange(len(eyes)) / fps * rng.uniform(1.6, 2) * np.pi
    bob = np.stack([0.02 * np.sin(phase), 0.018 * np.sin(2 * phase), 0 * phase], 1)
    eyes, subject = (gaussian_filter1d(x, 0.15 * fps, axis=0, mode="nearest") for x in (eyes, subject))
    aimed = np.array([look_at(*pair) for pair in zip(eyes + bob + 0.04 * wander(1), subject)])
    return aimed @ rigid(to_matrix(wander(0.7) * [0.025, 0.09, 0.025] + 0.005 * wander(0.06)), np.zeros(3))


def shoot(take: Take, size: tuple[int, int], moving: bool, fill: float, rng: np.random.Generator) -> Shot:
    """From a side where no block hides the body. A person's height is `fill` of the picture's shorter side."""
    focal = rng.uniform(0.55, 1.0) * np.hypot(*size)
    joints = take.motion.joints
    middles = gaussian_filter1d((joints.min(1) + joints.max(1)) / 2, 0.5 * take.fps, axis=0, mode="nearest")
    subject = middles if moving else np.tile(middles.mean(0), (len(middles), 1))
    distance = focal * PERSON_HEIGHT / (fill * min(size)) + 0.7 * np.linalg.norm(middles - subject, axis=1).max()
    tries: list[tuple[float, int, Trajectory]] = []
    for _ in range(MOST_TRIES):
        bearings = rng.uniform(0, 2 * np.pi) + moving * rng.uniform(-0.5, 0.5) / distance * take.time
        eyes = subject + distance * np.stack([np.sin(bearings), 0 * bearings, np.cos(bearings)], 1)
        low = rng.uniform(1.1, 1.7) if moving or rng.random() < 0.6 else rng.uniform(0.4, 1.2 + distance / 2.5)
        # A carried camera climbs with the subject, and any camera may be up where a raised subject is.
        lowest = subject[:, 1].min()
        eyes[:, 1] = low + (subject[:, 1] - lowest) * moving + max(lowest - 1, 0) * rng.integers(2)
        sight_lines = np.linspace(eyes[::8, None], joints[::8, VISIBLE_JOINTS], 40)[:-2]
        tries.append(((take.distance(sight_lines) < CLEARANCE).any(0).mean(), len(tries), eyes))
        if tries[-1][0] < MOST_BLOCKED:
            break
    eyes = min(tries)[2]
    if moving:
        return Shot(pinhole(focal, *size), handheld(eyes, subject, take.fps, rng))
    # Somebody too near to fit is framed by the head.
    aim = look_at(eyes[0], subject[0] + Y * max(0.9 - 0.9 / fill, 0))
    tilt = rigid(to_matrix(rng.normal(0, [0.03, 0.06, 0.02])), np.zeros(3))
    return Shot(pinhole(focal, *size), np.tile(aim @ tilt, (len(eyes), 1, 1)))
