"""Virtual markers, named and placed as in the Halpe 26 set of Pose2Sim's and Sports2D's OpenSim models."""

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.model import STATURE, Body, Shape
from unicon3r_cli.body.skeleton import JOINT, SIDES
from unicon3r_cli.export.tracks import Resampled
from unicon3r_cli.result import Result, chunks

Markers = Float[np.ndarray, "ticks markers 3"]
AT_JOINT = (0.0, 0.0, 0.0)
_LEFT = {
    # The model's elbow marker is 2.5 cm in front of the joint. Put there, it lets the solver twist a straight arm over.
    **{name: (name.lower(), AT_JOINT) for name in ("Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle")},
    "Heel": ("ankle", (0, -0.045, -0.045)),
    "BigToe": ("foot", (-0.01, -0.016, 0.05)),
    "SmallToe": ("foot", (0.035, -0.016, 0.012)),
}
PLACES = {
    "Hip": ("pelvis", AT_JOINT),
    "Neck": ("neck", AT_JOINT),
    "Nose": ("head", (0, 0.01, 0.115)),
    **{f"L{name}": (f"left_{joint}", (x, y, z)) for name, (joint, (x, y, z)) in _LEFT.items()},
    **{f"R{name}": (f"right_{joint}", (-x, y, z)) for name, (joint, (x, y, z)) in _LEFT.items()},
    "Head": ("head", (0, 0.152, 0.014)),
}
"""The joint that carries each, and its offset from that in the average body's T-pose, in metres."""
MARKER = {name: index for index, name in enumerate(PLACES)}


def pair(name: str) -> list[int]:
    """The left marker of that name, and the right one."""
    return [MARKER[side[0].upper() + name] for side in SIDES]


def marker_paths(take: Result, track: Resampled) -> Markers:
    """In the world, in metres."""
    body = take.body
    shape = take.shape[0]
    joints = [JOINT[joint] for joint, _ in PLACES.values()]
    markers_rest = np.c_[_at_rest(body, shape, joints), np.ones(len(joints))]
    translation = track.pelvis - body.rest_joints(shape)[0]
    markers_world = np.empty((len(track.time), len(joints), 3))
    for some in chunks(len(track.time)):
        T_world_rest = body.bones(track.pose[some], translation[some], shape)[:, :, joints]
        markers_world[some] = np.einsum("tcmk,mk->tmc", T_world_rest, markers_rest)
    return markers_world


def _at_rest(body: Body, shape: Shape, joints: list[int]) -> Float[np.ndarray, "markers 3"]:
    size = body.stature(shape) / STATURE
    markers = body.rest_joints(shape)[joints] + size * np.array([offset for _, offset in PLACES.values()])
    markers[MARKER["Hip"]] = markers[pair("Hip")].mean(0)  # the pelvis joint is 10 cm higher
    return markers
