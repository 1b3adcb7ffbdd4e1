"""Ease the pelvis through its pops: steps of one frame that the frames around them do not lead up to.

A pop's distance is spread over its neighbours and not dropped, so the person still ends up where they were seen.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import to_matrix, unit
from unicon3r_cli.export.animation.legs import ANKLES, LEG_JOINTS, Path3d, PerFoot, posed, reaching
from unicon3r_cli.result import Result, chunks


class Limit(NamedTuple):
    """How far a step may be from those around it."""

    noise: float
    acceleration: float

    def at(self, seconds: Float[np.ndarray, " steps"]) -> Float[np.ndarray, " steps"]:
        return self.noise + self.acceleration * seconds**2


SHIFT_LIMIT = Limit(0.01, 10)
"""In metres and seconds. Gravity alone puts each step of a jump that far from the next."""
TURN_LIMIT = Limit(np.radians(3), 60)
"""In radians and seconds."""
WINDOW = 5
"""Steps. Its median passes over both steps of a pop that comes straight back."""
SPREAD_SECONDS = 0.07
LEAST_SPREAD = 1.5
"""Steps. Both are a Gaussian's standard deviation."""
MOST_PASSES = 8
"""Taking one pop away can show up a smaller one beside it."""
PLANTED = (0.3, 0.7)
"""The probabilities of contact between which a foot goes from following the pelvis to staying where it is."""

Times = Float[np.ndarray, " frames"]
Steps = Float[np.ndarray, "steps 3"]


def shifts(pelvis: Path3d) -> Steps:
    return np.diff(pelvis, axis=0)


def turns(orientations: Rotation) -> Steps:
    return (orientations[1:] * orientations[:-1].inv()).as_rotvec()


def _surprises(steps: Steps, times: Times) -> Steps:
    seconds = np.diff(times)[:, None]
    return steps - seconds * median_filter(steps / seconds, WINDOW, mode="reflect", axes=0)


def pops(steps: Steps, times: Times, limit: Limit) -> Steps:
    """What each step has too much of, which is zero unless it is a pop."""
    surprises = _surprises(steps, times)
    seconds = np.diff(times)
    changes = np.pad(np.linalg.norm(np.diff(steps / seconds[:, None], axis=0), axis=1), 1, "edge")
    # The last step before a landing is far from the median too, but near the one before it.
    from_neighbours = seconds * np.minimum(changes[1:], changes[:-1])
    return surprises * (np.minimum(np.linalg.norm(surprises, axis=1), from_neighbours) > limit.at(seconds))[:, None]


def _easing(jumps: Steps, times: Times) -> Path3d:
    """What to add to a path, to make these jumps in it gradual."""
    stairs = np.r_[np.zeros((1, 3)), np.cumsum(jumps, 0)]
    spread = max(SPREAD_SECONDS / np.median(np.diff(times)), LEAST_SPREAD)
    return (gaussian_filter1d(stairs, spread, axis=0, mode="nearest") - stairs).round(9)


def _eased_paths(pelvis: Path3d, ankles: PerFoot, times: Times) -> tuple[Path3d, PerFoot]:
    """An ankle is eased by as much of each pop as it shared. Holding one that popped too would snap the knee."""
    ankles = ankles.copy()
    for _ in range(MOST_PASSES):
        if not (jumps := pops(shifts(pelvis), times, SHIFT_LIMIT)).any():
            break
        pelvis = pelvis + _easing(jumps, times)
        directions = unit(jumps)
        for ankle in ankles.swapaxes(0, 1):
            shared = np.vecdot(_surprises(shifts(ankle), times), directions).clip(0, np.linalg.norm(jumps, axis=1))
            ankle += _easing(shared[:, None] * directions, times)
    return pelvis, ankles


def _eased_orientations(orientations: Rotation, times: Times) -> Rotation:
    for _ in range(MOST_PASSES):
        if not (jumps := pops(turns(orientations), times, TURN_LIMIT)).any():
            break
        orientations = Rotation.from_rotvec(_easing(jumps, times)) * orientations
    return orientations


def without_pops(take: Result) -> Result:
    """Frames that are not near a pop keep their values, and planted feet stay where they were as far as legs reach."""
    if len(take.frame) < WINDOW:
        return take
    times = take.time[take.frame]
    rest = take.body.rest_joints(take.shape[0])
    pelvis = take.translation + rest[0].astype(float)
    orientations = Rotation.from_rotvec(take.pose[:, 0].astype(float))
    new_pelvis, held = _eased_paths(pelvis, take.joints[:, ANKLES].astype(float), times)
    new_orientations = _eased_orientations(orientations, times)
    is_changed = (new_pelvis != pelvis).any(1) | ~new_orientations.approx_equal(orientations)
    if not is_changed.any():
        return take

    feet = [take.part_names.tolist().index(f"{side}_foot") for side in SIDES]
    planted = np.interp(take.part_contact[:, feet], PLANTED, (0, 1))[..., None]
    pose = take.pose.copy()
    joints = take.joints.copy()
    translation = (new_pelvis - rest[0]).astype(take.translation.dtype)
    changed = np.flatnonzero(is_changed)
    for rows in (changed[some] for some in chunks(len(changed))):
        pose[rows, 0] = new_orientations[rows].as_rotvec()
        R_seen, _ = posed(rest, take.pose[rows], pelvis[rows], LEG_JOINTS)
        R_carried, carried = posed(rest, pose[rows], new_pelvis[rows], LEG_JOINTS)
        ankles = carried[:, ANKLES] + planted[rows] * (held[rows] - carried[:, ANKLES])
        back = Rotation.from_matrix((R_seen @ R_carried.mT)[:, ANKLES].reshape(-1, 3, 3)).as_rotvec().reshape(-1, 2, 3)
        R_world_foot = to_matrix(planted[rows] * back) @ R_carried[:, ANKLES]
        pose[rows] = reaching(rest, pose[rows], new_pelvis[rows], ankles, R_world_foot)
        joints[rows] = take.body.joints(pose[rows], translation[rows], take.shape[0])
    return replace(take, pose=pose, translation=translation, joints=joints, vertices=None)
