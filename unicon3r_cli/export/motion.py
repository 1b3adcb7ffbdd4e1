"""One person's motion as an AMASS-style NPZ."""

from logging import getLogger
from pathlib import Path

import numpy as np

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import to_axis_angle, to_matrix
from unicon3r_cli.core.options import Export
from unicon3r_cli.export.animation.retarget import retargeted, standing
from unicon3r_cli.export.placement import turn_for
from unicon3r_cli.export.tracks import frame_rate, resampled
from unicon3r_cli.result import Result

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


def write_amass(result: Result, path: Path, how: Export) -> None:
    source_rate = frame_rate(result)
    rate = min(AMASS_RATES, key=lambda rate: abs(rate - source_rate))
    track = resampled(result, rate)
    shape = result.shape[0]
    betas = np.zeros(AMASS_BETAS)
    rest = result.body.rest_joints(shape)[0]
    fitted = result.body.name == "smplx"
    if fitted:
        betas[:10] = shape[:10]
    else:
        log.info("Person %d gets SMPL-X's mean shape; give --body to fit the betas", result.person[0])
        # SMPL-X's own joints are licensed, so the same skeleton at its size stands in for them.
        own = standing(result.body, shape)
        track = retargeted(track, own, own * MEAN_PELVIS_HEIGHT / own[0, 1])
        rest = MEAN_PELVIS
    R_file_world = turn_for(how.up)
    poses = track.pose.reshape(len(track.time), -1).astype(np.float32)
    poses[:, :3] = to_axis_angle(R_file_world @ to_matrix(track.pose[:, 0]))
    feet = [result.part_names.tolist().index(f"{side}_foot") for side in SIDES]
    arrays = {name: poses[:, span] for name, span in AMASS_POSE_PARTS.items()} | {
        "poses": poses,
        "trans": (track.pelvis @ R_file_world.T - rest).astype(np.float32),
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
