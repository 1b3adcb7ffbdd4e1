"""BVH: one take, on our own skeleton or on LAFAN1's."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT_NAMES, PARENTS
from unicon3r_cli.core.geometry import to_matrix, unit
from unicon3r_cli.core.options import Export
from unicon3r_cli.core.shapes import Vector
from unicon3r_cli.export.animation.bone_names import LAFAN1, TRUNK_JOINTS, mixamo_name
from unicon3r_cli.export.animation.legs import BALLS, HIPS, Rest
from unicon3r_cli.export.placement import turn_for
from unicon3r_cli.export.tracks import frame_rate, resampled
from unicon3r_cli.result import Result, chunks

CENTIMETRES = 100
"""In a metre."""
END_SITE_LENGTH = 2
"""Centimetres that a chain runs on past its last joint."""
LAFAN1_RATE = 30
"""GMR takes this for granted."""
LAFAN1_Y_AXES = {"ankle": (0, 1, 0), "foot": (0, 1, 0)} | dict.fromkeys(
    ("collar", "shoulder", "elbow", "wrist"), (0, 0, -1)
)
"""Where a bone's Y axis points in the T-pose, if not forward."""


class Skeleton(NamedTuple):
    names: list[str]
    rest: Float[np.ndarray, "joints 3"]
    R_joint_bone: Float[np.ndarray, "joints 3 3"]
    """Each bone's own axes, in the T-pose."""
    euler_order: str


def write_bvh(take: Result, path: Path, how: Export) -> None:
    """In centimetres."""
    R_file_world = turn_for(how.up)
    rest = take.body.rest_joints(take.shape[0]).astype(float)
    if how.names == "lafan1":
        skeleton = _lafan1(rest)
    else:  # the rest pose stands upright under either axis
        names = list(map(mixamo_name, JOINT_NAMES) if how.names == "mixamo" else JOINT_NAMES)
        skeleton = Skeleton(names, rest, np.tile(R_file_world.T, (len(names), 1, 1)), "ZXY")
    lines, order = _hierarchy(skeleton)
    rate = LAFAN1_RATE if how.names == "lafan1" else frame_rate(take)
    track = resampled(take, rate)
    root = CENTIMETRES * (track.pelvis + to_matrix(track.pose[:, 0]) @ (skeleton.rest[0] - rest[0])) @ R_file_world.T
    angles = track.pose
    for joint in order:  # one at a time and in place, to spare memory
        R_above_parent = skeleton.R_joint_bone[PARENTS[joint]].T if joint else R_file_world
        above, own = Rotation.from_matrix([R_above_parent, skeleton.R_joint_bone[joint]])
        rotations = above * Rotation.from_rotvec(angles[:, joint]) * own
        angles[:, joint] = np.degrees(_continuous(rotations.as_euler(skeleton.euler_order, suppress_warnings=True)))

    lines += ["MOTION", f"Frames: {len(angles)}", f"Frame Time: {1 / rate:.8f}", ""]
    with path.open("w", newline="\n") as file:
        file.write("\n".join(lines))
        for some in chunks(len(angles)):
            np.savetxt(file, np.c_[root[some], angles[some, order].reshape(-1, 3 * len(order))], "%.5f")


def _lafan1(rest: Rest) -> Skeleton:
    """GMR reads the bones' rotations as well as their places, so they need LAFAN1's axes: X runs along each one."""
    rest = rest[:BODY_JOINTS].copy()
    rest[0] = rest[HIPS].mean(0)
    R_joint_bone = []
    for joint, name in enumerate(JOINT_NAMES[:BODY_JOINTS]):
        children = np.flatnonzero(PARENTS[:BODY_JOINTS] == joint)
        if name in TRUNK_JOINTS:
            x = np.array([0.0, 1, 0])
        elif joint in BALLS:
            x = np.array([0.0, 0, 1])
        else:
            x = unit(rest[children[0]] - rest[joint] if len(children) else rest[joint] - rest[PARENTS[joint]])
        z = unit(np.cross(x, LAFAN1_Y_AXES.get(name.rpartition("_")[2], (0, 0, 1))))
        R_joint_bone.append(np.stack([x, np.cross(z, x), z], 1))
    return Skeleton([LAFAN1[name] for name in JOINT_NAMES[:BODY_JOINTS]], rest, np.array(R_joint_bone), "ZYX")


def _hierarchy(skeleton: Skeleton) -> tuple[list[str], list[int]]:
    """Its lines, and the order that it lists the joints in."""
    lines = ["HIERARCHY"]
    order = []
    rotations = " ".join(f"{axis}rotation" for axis in skeleton.euler_order)

    def offset_line(offset: Vector, bone: int) -> str:
        return "OFFSET " + " ".join(f"{x:.5f}" for x in offset @ skeleton.R_joint_bone[bone])

    def describe(joint: int, indent: str) -> None:
        parent = max(PARENTS[joint], 0)
        offset = CENTIMETRES * (skeleton.rest[joint] - skeleton.rest[parent])
        children = np.flatnonzero(PARENTS[: len(skeleton.names)] == joint)
        channels = "3" if joint else "6 Xposition Yposition Zposition"
        lines.extend(indent + line for line in (f"{'JOINT' if joint else 'ROOT'} {skeleton.names[joint]}", "{"))
        lines.append(f"{indent}\t{offset_line(offset, parent)}")
        lines.append(f"{indent}\tCHANNELS {channels} {rotations}")
        order.append(joint)
        for child in children:
            describe(int(child), indent + "\t")
        if not len(children):
            tip = offset_line(END_SITE_LENGTH * unit(offset), joint)
            lines.extend(f"{indent}\t{line}" for line in ("End Site", "{", f"\t{tip}", "}"))
        lines.append(indent + "}")

    describe(0, "")
    return lines, order


def _continuous(angles: Float[np.ndarray, "frames 3"]) -> Float[np.ndarray, "frames 3"]:
    """Of the two sets of Euler angles for each rotation, the one nearer the last frame's, since readers interpolate."""
    twins = angles * [1, -1, 1] + np.pi
    kept, changed = (np.cos(x[1:] - angles[:-1]).sum(-1, keepdims=True) for x in (angles, twins))
    return np.unwrap(np.r_[angles[:1], np.where(np.cumsum(changed > kept, 0) % 2, twins[1:], angles[1:])], axis=0)
