"""Put the ankles where they should be, by bending the knees and swinging the thighs."""

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.model import forward_kinematics
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, SIDES
from unicon3r_cli.core.geometry import to_axis_angle, to_matrix, unit
from unicon3r_cli.core.shapes import Vectors

HIPS, KNEES, ANKLES, BALLS = ([JOINT[f"{side}_{name}"] for side in SIDES] for name in ("hip", "knee", "ankle", "foot"))
LEG_JOINTS = max(BALLS) + 1
"""The joints up to the last of the legs'."""

Rest = Float[np.ndarray, "55 3"]
"""A skeleton's joints in the T-pose."""
Poses = Float[np.ndarray, "frames 55 3"]
Path3d = Float[np.ndarray, "frames 3"]
PerFoot = Float[np.ndarray, "frames 2 3"]
FootRotations = Float[np.ndarray, "frames 2 3 3"]


def posed(
    rest: Rest, pose: Poses, pelvis: Path3d, count: int = BODY_JOINTS
) -> tuple[Float[np.ndarray, "frames joints 3 3"], Float[np.ndarray, "frames joints 3"]]:
    """The first joints' rotations and positions in the world."""
    R_world_joint, joints = forward_kinematics(rest, to_matrix(pose[:, :count]))
    return R_world_joint, joints + (pelvis - rest[0])[:, None]


def leg_lengths(rest: Rest) -> Float[np.ndarray, "2"]:
    return np.linalg.norm(rest[KNEES] - rest[HIPS], axis=1) + np.linalg.norm(rest[ANKLES] - rest[KNEES], axis=1)


def reaching(rest: Rest, pose: Poses, pelvis: Path3d, ankles_world: PerFoot, R_world_foot: FootRotations) -> Poses:
    """A leg that is too short is stretched towards its goal."""
    R_world_joint, joints = posed(rest, pose, pelvis, LEG_JOINTS)
    R_world_thigh = R_world_joint[:, HIPS]
    hinges = R_world_thigh[..., 0]
    thighs = joints[:, KNEES] - joints[:, HIPS]
    shins = joints[:, ANKLES] - joints[:, KNEES]
    wanted = ankles_world - joints[:, HIPS]

    bend = to_matrix(hinges * _knee_turn(thighs, shins, hinges, _dot(wanted, wanted))[..., None])
    swing = _turn_between(thighs + (bend @ shins[..., None])[..., 0], wanted)
    R_world_thigh = swing @ R_world_thigh
    R_world_shin = swing @ bend @ R_world_joint[:, KNEES]

    pose = pose.copy()
    pose[:, HIPS] = to_axis_angle(R_world_joint[:, :1].mT @ R_world_thigh)
    pose[:, KNEES] = to_axis_angle(R_world_thigh.mT @ R_world_shin)
    pose[:, ANKLES] = to_axis_angle(R_world_shin.mT @ R_world_foot)
    return pose


def _knee_turn(
    thighs: PerFoot, shins: PerFoot, hinges: PerFoot, squared_reach: Float[np.ndarray, "frames 2"]
) -> Float[np.ndarray, "frames 2"]:
    """The law of cosines, in the plane that is square to the hinge. Of its two answers, this bends the knee forward."""
    along_hinge = _dot(thighs, hinges) * _dot(shins, hinges)
    cosine_part = _dot(thighs, shins) - along_hinge
    sine_part = _dot(thighs, np.cross(hinges, shins))
    wanted = (squared_reach - _dot(thighs, thighs) - _dot(shins, shins)) / 2 - along_hinge
    straightening = np.arctan2(sine_part, cosine_part)
    return straightening + np.arccos(np.clip(wanted / np.hypot(sine_part, cosine_part), -1, 1))


def _turn_between(source: PerFoot, target: PerFoot) -> FootRotations:
    normals = np.cross(source, target)
    angles = np.arctan2(np.linalg.norm(normals, axis=-1), _dot(source, target))
    return to_matrix(unit(normals) * angles[..., None])


def _dot(a: Vectors, b: Vectors) -> Float[np.ndarray, "*batch"]:
    return np.einsum("...c,...c->...", a, b)
