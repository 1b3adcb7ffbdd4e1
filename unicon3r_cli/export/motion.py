"""One person's motion: AMASS-style NPZ, BVH and TRC."""

import io
from itertools import product
from logging import getLogger
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.model import STATURE, Body, Shape
from unicon3r_cli.body.skeleton import JOINT_NAMES, PARENTS, SIDES
from unicon3r_cli.core.geometry import to_axis_angle, to_matrix, unit
from unicon3r_cli.core.options import Export
from unicon3r_cli.export.placement import turn_for
from unicon3r_cli.export.tracks import frame_rate, resampled
from unicon3r_cli.result import Result, chunks

log = getLogger(__name__)
MEAN_PELVIS = np.array([0.003, -0.351, 0.012])
"""Where the pelvis of the neutral SMPL-X rests at zero betas, in metres."""
MEAN_PELVIS_HEIGHT = 0.95
"""How far that is above its soles."""
AMASS_RATES = (30, 60)
"""Blender's add-on plays only these at their true speed."""
AMASS_BETAS = 16
AMASS_POSE_PARTS = {
    "root_orient": slice(0, 3),
    "pose_body": slice(3, 66),
    "pose_jaw": slice(66, 69),
    "pose_eye": slice(69, 75),
    "pose_hand": slice(75, 165),
}
CENTIMETRES = 100
"""In a metre."""
END_SITE_LENGTH = 2
"""Centimetres that a BVH chain runs on past its last joint."""
MIDDLE_MARKERS = {"Hip": ("pelvis", (0, 0, 0)), "Neck": ("neck", (0, 0, 0)), "Nose": ("head", (0, 0.01, 0.115))}
SIDE_MARKERS = {
    **{name: (name.lower(), (0, 0, 0)) for name in ("Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle")},
    "Heel": ("ankle", (0, -0.055, -0.06)),
    "BigToe": ("foot", (-0.02, 0, 0.06)),
    "SmallToe": ("foot", (0.04, 0, 0.03)),
}
"""A joint, and an offset from it on the left of the average body's T-pose."""


def write_amass(result: Result, path: Path, how: Export) -> None:
    source_rate = frame_rate(result)
    rate = min(AMASS_RATES, key=lambda rate: abs(rate - source_rate))
    track = resampled(result, rate)
    shape = result.shape[0]
    betas = np.zeros(AMASS_BETAS)
    pelvis = track.pelvis
    rest = result.body.rest_joints(shape)[0]
    fitted = result.body.name == "smplx"
    if fitted:
        betas[:10] = shape[:10]
    else:
        log.info("Person %d gets SMPL-X's mean shape; give --body to fit the betas", result.person[0])
        # Longer legs hold the pelvis higher above the feet. Its path stays in the scene's scale.
        soles = result.body.lowest(track.pose, pelvis - rest, shape)
        size = MEAN_PELVIS_HEIGHT / (rest[1] - result.body.rest_vertices(shape)[:, 1].min())
        pelvis[:, 1] = soles + size * (pelvis[:, 1] - soles)
        rest = MEAN_PELVIS
    R_file_world = turn_for(how.up)
    poses = track.pose.reshape(len(pelvis), -1).astype(np.float32)
    poses[:, :3] = to_axis_angle(R_file_world @ to_matrix(track.pose[:, 0]))
    feet = [result.part_names.tolist().index(f"{side}_foot") for side in SIDES]
    arrays = {name: poses[:, span] for name, span in AMASS_POSE_PARTS.items()} | {
        "poses": poses,
        "trans": (pelvis @ R_file_world.T - rest).astype(np.float32),
        "betas": betas,
        "foot_contact": track.part_contact[:, feet].astype(np.float32),
        "present": track.seen,
        "start_time": track.time[0],
    }
    words = {"gender": "neutral", "surface_model_type": "smplx", "shape_source": "fitted" if fitted else "mean"}
    with path.open("wb") as file:
        np.savez_compressed(
            file,
            allow_pickle=False,
            mocap_frame_rate=float(rate),
            **arrays | {k: np.array(v) for k, v in words.items()},
        )


def _bvh_hierarchy(rest: Float[np.ndarray, "55 3"]) -> tuple[list[str], list[int]]:
    """Its lines, and the order that it lists the joints in."""
    lines = ["HIERARCHY"]
    order = []

    def describe(joint: int, indent: str) -> None:
        offset = (rest[joint] - rest[PARENTS[joint]]) * (joint > 0)
        children = np.flatnonzero(joint == PARENTS)
        channels = "3" if joint else "6 Xposition Yposition Zposition"
        lines.extend(indent + line for line in (f"{'JOINT' if joint else 'ROOT'} {JOINT_NAMES[joint]}", "{"))
        lines.append(f"{indent}\tOFFSET {_table(offset[None], ' ').strip()}")
        lines.append(f"{indent}\tCHANNELS {channels} Zrotation Xrotation Yrotation")
        order.append(joint)
        for child in children:
            describe(int(child), indent + "\t")
        if not len(children):
            tip = _table(END_SITE_LENGTH * unit(offset)[None], " ").strip()
            lines.extend(f"{indent}\t{line}" for line in ("End Site", "{", f"\tOFFSET {tip}", "}"))
        lines.append(indent + "}")

    describe(0, "")
    return lines, order


def write_bvh(result: Result, path: Path, how: Export) -> None:
    """In centimetres. The rest pose stands upright under either axis."""
    R_file_world = turn_for(how.up)
    lines, order = _bvh_hierarchy(CENTIMETRES * result.body.rest_joints(result.shape[0]) @ R_file_world.T)
    rate = frame_rate(result)
    track = resampled(result, rate)
    pelvis = CENTIMETRES * track.pelvis @ R_file_world.T
    angles = track.pose @ R_file_world.T
    for joint in order:  # one at a time and in place, to spare memory
        angles[:, joint] = np.degrees(_continuous(Rotation.from_rotvec(angles[:, joint]).as_euler("ZXY")))

    def rows(some: slice) -> str:
        return _table(np.c_[pelvis[some], angles[some, order].reshape(-1, 3 * len(order))], " ")

    lines += ["MOTION", f"Frames: {len(angles)}", f"Frame Time: {1 / rate:.8f}", ""]
    with path.open("w", newline="\n") as file:
        file.write("\n".join(lines))
        file.writelines(map(rows, chunks(len(angles))))


def _continuous(angles: Float[np.ndarray, "frames 3"]) -> Float[np.ndarray, "frames 3"]:
    """Of the two sets of Euler angles for each rotation, the one nearer the last frame's, since readers interpolate."""
    twins = angles * [1, -1, 1] + np.pi
    kept, changed = (np.cos(x[1:] - angles[:-1]).sum(-1, keepdims=True) for x in (angles, twins))
    return np.unwrap(np.r_[angles[:1], np.where(np.cumsum(changed > kept, 0) % 2, twins[1:], angles[1:])], axis=0)


def _markers(body: Body, shape: Shape) -> tuple[list[str], list[int], Float[np.ndarray, "markers 4"]]:
    """Each one's name, its joint, and its homogeneous position in the rest pose."""
    size = body.stature(shape) / STATURE
    markers = {name: (joint, size * np.array(offset)) for name, (joint, offset) in MIDDLE_MARKERS.items()}
    for (side, sign), (name, (joint, offset)) in product(zip(SIDES, (1, -1)), SIDE_MARKERS.items()):
        markers[side[0].upper() + name] = f"{side}_{joint}", size * np.multiply(offset, [sign, 1, 1])
    joints = [JOINT_NAMES.index(joint) for joint, _ in markers.values()]
    positions = body.rest_joints(shape)[joints] + [offset for _, offset in markers.values()]
    return list(markers), joints, np.c_[positions, np.ones(len(joints))]


def write_trc(result: Result, path: Path) -> None:
    """In metres."""
    rate = frame_rate(result)
    track = resampled(result, rate)
    body = result.body
    shape = result.shape[0]
    rest_pelvis = body.rest_joints(shape)[0]
    names, joints, markers = _markers(body, shape)
    frames = np.arange(len(track.time))
    skipped = round(track.time[0] * rate)
    counts = f"{rate:g}", f"{rate:g}", len(frames), len(joints), "m", f"{rate:g}", skipped + frames[0] + 1, len(frames)
    header = [
        "PathFileType\t4\t(X/Y/Z)\tmarkers.trc",
        "DataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\tOrigDataRate\tOrigDataStartFrame\tOrigNumFrames",
        "\t".join(map(str, counts)),
        "Frame#\tTime\t" + "".join(f"{name}\t\t\t" for name in names),
        "\t\t" + "".join(f"X{n}\tY{n}\tZ{n}\t" for n in range(1, len(joints) + 1)),
    ]
    with path.open("w", newline="\n") as file:
        file.write("\n".join([*header, ""]))
        for some in (frames[some] for some in chunks(len(frames))):
            bones = body.bones(track.pose[some], track.pelvis[some] - rest_pelvis, shape)[:, :, joints]
            points = np.einsum("tcmk,mk->tmc", bones, markers)
            ticks = skipped + some
            rows = _table(np.c_[ticks / rate, points.reshape(len(some), -1)], "\t").splitlines()
            file.writelines(f"{n + 1}\t{row}\n" for n, row in zip(ticks, rows))


def _table(values: Float[np.ndarray, "rows columns"], separator: str) -> str:
    text = io.StringIO()
    np.savetxt(text, values, "%.5f", separator)
    return text.getvalue()
