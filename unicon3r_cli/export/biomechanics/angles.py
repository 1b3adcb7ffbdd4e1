"""Joint angles in the ISB's joint coordinate systems (Wu et al. 2002 and 2005; Grood and Suntay 1983).

A segment's X points forward, its Y up along it, and its Z to the right. The left side is mirrored, so that a sign means
the same on both sides. An angle that OpenSim's Rajagopal model has takes that model's name and sign.
"""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.model import RestJoints, forward_kinematics
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, SIDES
from unicon3r_cli.core.geometry import rotation_between, to_matrix
from unicon3r_cli.core.shapes import RotationMatrix
from unicon3r_cli.export.tracks import Resampled
from unicon3r_cli.result import Result, chunks

Curve = Float[np.ndarray, " ticks"]
Angles = dict[str, Curve]
Rotations = Float[np.ndarray, "ticks 3 3"]

UP = np.array([0.0, 1, 0])
R_REST_UPRIGHT = np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]])
"""The axes of a segment that stands upright in the T-pose, which faces +Z."""
MIRRORED = np.outer([1, 1, -1], [1, 1, -1])
"""Multiplies a rotation's entries to reflect it in the sagittal plane."""
TRUNK = {"pelvis": "pelvis", "thorax": "spine3", "head": "head"}
"""Each segment's joint."""
LIMB = {
    "thigh": ("hip", "knee"),
    "shank": ("knee", "ankle"),
    "foot": ("ankle", None),
    "arm": ("shoulder", "elbow"),
    "forearm": ("elbow", "wrist"),
    "hand": ("wrist", "middle1"),
}
"""Each segment's joint, and the one at the far end of its long axis."""
TRUNK_ANGLES = (
    ("ground", "pelvis", "ZXY", "pelvis_tilt pelvis_list pelvis_rotation"),
    # The sequence above mixes tilt with list unless the person faces +X. Baker's (2001) suits any heading.
    ("ground", "pelvis", "YXZ", "pelvis_heading pelvis_obliquity -pelvis_anterior_tilt"),
    ("pelvis", "thorax", "ZXY", "lumbar_extension lumbar_bending lumbar_rotation"),
    ("thorax", "head", "ZXY", "neck_extension neck_bending neck_rotation"),
)
LIMB_ANGLES = (
    ("pelvis", "thigh", "ZXY", "hip_flexion hip_adduction hip_rotation"),
    ("thigh", "shank", "ZXY", "-knee_angle knee_adduction knee_rotation"),
    ("shank", "foot", "ZXY", "ankle_angle ankle_inversion ankle_rotation"),
    ("thorax", "arm", "YXY", "shoulder_plane shoulder_elevation shoulder_rotation"),
    ("thorax", "arm", "ZXY", "arm_flex arm_add arm_rot"),
    ("arm", "forearm", "ZXY", "elbow_flex elbow_adduction pro_sup"),
    ("forearm", "hand", "YZX", "wrist_twist wrist_flex wrist_dev"),
)
"""The near segment, the far one, the order of moving axes, and each turn's name, after a minus if it is reversed."""
PALM_INWARD = np.pi / 2
"""The pronation of the T-pose, whose palms face the thighs once the arms are lowered."""


def joint_angles(take: Result, track: Resampled) -> Angles:
    """In degrees, and continuous, so that somebody who turns round twice reaches 720."""
    rest = take.body.rest_joints(take.shape[0])
    pieces = [_radians(rest, track.pose[some]) for some in chunks(len(track.time))]
    angles = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    # A hanging arm has no plane of elevation, so the shoulder's angles would gather whole turns at every swing.
    return {name: np.degrees(x if name.startswith("shoulder") else np.unwrap(x)) for name, x in angles.items()}


def _radians(rest: RestJoints, pose: Float[np.ndarray, "ticks 55 3"]) -> Angles:
    R_world_rest, _ = forward_kinematics(rest, to_matrix(pose[:, :BODY_JOINTS]))
    trunk = {name: R_world_rest[:, JOINT[joint]] @ R_REST_UPRIGHT for name, joint in TRUNK.items()}
    angles = _decomposed(trunk | {"ground": np.eye(3)[None]}, TRUNK_ANGLES)
    for side in reversed(SIDES):  # OpenSim lists the right first
        segments = trunk | {
            name: R_world_rest[:, JOINT[f"{side}_{near}"]] @ _rest_axes(rest, side, near, far)
            for name, (near, far) in LIMB.items()
        }
        if side == "left":
            segments = {name: MIRRORED * R_world_segment for name, R_world_segment in segments.items()}
        angles |= {f"{name}_{side[0]}": x for name, x in _limb_angles(segments).items()}
    return angles


def _rest_axes(rest: RestJoints, side: str, near: str, far: str | None) -> RotationMatrix:
    """`R_rest_segment`. The T-pose's knees are a little bent, so it is not the pose in which all angles are zero."""
    if far is None:
        return R_REST_UPRIGHT
    long_axis = rest[JOINT[f"{side}_{near}"]] - rest[JOINT[f"{side}_{far}"]]
    return rotation_between(UP, long_axis) @ R_REST_UPRIGHT


def _limb_angles(segments: dict[str, Rotations]) -> Angles:
    """Of a right side."""
    # The wrist's zero is the anatomical position, with the palm forward. Its flexion is then about Z.
    R_inward_forward = to_matrix(PALM_INWARD * UP)
    segments = segments | {name: segments[name] @ R_inward_forward for name in ("forearm", "hand")}
    angles = _decomposed(segments, LIMB_ANGLES)
    angles["pro_sup"] += angles.pop("wrist_twist")  # only the forearm can twist, whichever joint the body does it at
    # SciPy keeps the middle angle positive, and the ISB keeps it negative. Half turns on both sides change its sign.
    angles["shoulder_elevation"] *= -1
    for name in ("shoulder_plane", "shoulder_rotation"):
        angles[name] = angles[name] % (2 * np.pi) - np.pi
    return angles


def _decomposed(segments: dict[str, Rotations], joints: tuple[tuple[str, str, str, str], ...]) -> Angles:
    """`segments` holds each one's `R_world_segment`."""
    angles = {}
    for near, far, order, names in joints:
        R_near_far = Rotation.from_matrix(segments[near].mT @ segments[far], assume_valid=True)
        turns = R_near_far.as_euler(order, suppress_warnings=True)  # in gimbal lock the first turn takes it all
        for name, turn in zip(names.split(), turns.T):
            angles[name.lstrip("-")] = -turn if name.startswith("-") else turn
    return angles
