"""Where the 3D view starts from."""

import numpy as np

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import invert, transform
from unicon3r_cli.core.shapes import Points, Vector
from unicon3r_cli.export.draw import FRAMED_PERCENTILES, SCENE_STRIDE, side_pose
from unicon3r_cli.result import Result

FIELD_OF_VIEW = np.radians(45)
"""From top to bottom."""
FRAMED_SECONDS = 8.0
"""The view takes in where people go for this long."""
FOLLOWED_SECONDS = 0.5
"""The same when it follows somebody."""
NEAR_PERCENTILE = 20
BACKGROUND_RATIO = 3
"""Whoever is this many times as far from the camera as the near people is left out."""
MARGIN_METRES = 0.4
"""Around the joints."""
TURN_DEGREES = 25
"""Little enough for the view to be compared with the footage, and to stay inside a room."""
PITCH_DEGREES = 15


def framing(result: Result, frame: int, followed: int | None, aspect: float) -> tuple[Vector, Vector]:
    """The eye and what it looks at, for the people from this frame on, or else the scene."""
    points = _subject(result, frame, followed)
    centre = (points.min(0) + points.max(0)) / 2
    T_world_view = side_pose(centre, result.T_world_cam[frame, :3, 3], 1, TURN_DEGREES, PITCH_DEGREES)
    points_view = transform(invert(T_world_view), points)
    slopes = np.tan(FIELD_OF_VIEW / 2) * np.array([aspect, 1])
    retreat = ((abs(points_view[:, :2]) + MARGIN_METRES) / slopes - points_view[:, 2:]).max()
    return T_world_view[:3, 3] - retreat * T_world_view[:3, 2], centre


def _subject(result: Result, frame: int, followed: int | None) -> Points:
    in_shot = result.shot[result.frame] == result.shot[frame]
    own = in_shot & (result.person == followed)
    rows = np.flatnonzero(own if own.any() else in_shot)
    if len(rows):
        times = result.time[result.frame[rows]]
        begin = times[min(np.searchsorted(times, result.time[frame]), len(times) - 1)]
        end = begin + (FOLLOWED_SECONDS if own.any() else FRAMED_SECONDS)
        rows = rows[(begin <= times) & (times <= end)]
        ranges = np.linalg.norm(result.joints[rows, 0] - result.T_world_cam[result.frame[rows], :3, 3], axis=1)
        near = ranges <= BACKGROUND_RATIO * np.percentile(ranges, NEAR_PERCENTILE)
        return result.joints[rows[near], :BODY_JOINTS].reshape(-1, 3).astype(float)
    scene = result.scene_points[result.scene_shot == result.shot[frame]][::SCENE_STRIDE]
    return np.percentile(np.r_[scene, result.T_world_cam[frame, None, :3, 3]], FRAMED_PERCENTILES, axis=0)
