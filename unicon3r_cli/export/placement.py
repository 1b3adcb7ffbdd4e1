"""The frame that files are written in: which axis is up, and where the origin is."""

from dataclasses import replace

import numpy as np

from unicon3r_cli.core.geometry import rigid, to_axis_angle, to_matrix, transform
from unicon3r_cli.core.options import Up
from unicon3r_cli.core.shapes import RotationMatrix, Transform
from unicon3r_cli.result import Result

R_ZUP_WORLD = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""It leaves X alone, so somebody who faces +X does so under either axis."""


def turn_for(up: Up | None) -> RotationMatrix:
    """`R_file_world`, for a file that has this axis up."""
    return R_ZUP_WORLD if up == "z" else np.eye(3)


def turned(result: Result, up: Up | None) -> Result:
    """The last step before writing: code that looks for floors or heights needs Y up."""
    return moved(result, rigid(R_ZUP_WORLD, np.zeros(3))) if up == "z" else result


def at_origin(result: Result) -> Result:
    """In each shot, whoever is seen longest starts over the origin and faces +X. Heights stay as they are."""
    row_shots = result.shot[result.frame]
    for shot in np.unique(row_shots):
        _, first_rows, counts = np.unique(result.person[row_shots == shot], return_index=True, return_counts=True)
        row = np.flatnonzero(row_shots == shot)[first_rows[counts.argmax()]]
        result = moved(result, _start_from_world(result, row), shot)
    return result


def _start_from_world(result: Result, row: int) -> Transform:
    # The line of the hips stays level when somebody bends or lies on their back, as the way they look does not.
    left_x, _, left_z = to_matrix(result.pose[row, 0])[:, 0]
    R_start_world = to_matrix(np.array([0, np.arctan2(left_x, -left_z), 0]))
    return rigid(R_start_world, -R_start_world @ (result.joints[row, 0] * [1, 0, 1]))


def moved(result: Result, T_new_world: Transform, shot: int | None = None) -> Result:
    """With its people, camera and scene moved as one: all of them, or those of one shot."""
    frames, points = (np.full(len(x), True) if shot is None else x == shot for x in (result.shot, result.scene_shot))
    rows = frames[result.frame]
    R_new_world = T_new_world[:3, :3]
    names = "pose", "translation", "joints", "T_world_cam", "scene_points", "scene_axes"
    new = replace(result, **{name: getattr(result, name).copy() for name in names})
    new.pose[rows, 0] = to_axis_angle(R_new_world @ to_matrix(result.pose[rows, 0]))
    new.joints[rows] = transform(T_new_world, result.joints[rows])
    new.translation[rows] += new.joints[rows, 0] - result.joints[rows, 0]  # the body turns about its pelvis
    new.T_world_cam[frames] = T_new_world @ result.T_world_cam[frames]
    new.scene_points[points] = transform(T_new_world, result.scene_points[points])
    new.scene_axes[points] = result.scene_axes[points] @ R_new_world.T
    return replace(new, vertices=None)
