"""When each person is missing, and the likely reason, judged from where they were last seen."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT
from unicon3r_cli.core.geometry import invert, project, transform, unit
from unicon3r_cli.core.shapes import Points
from unicon3r_cli.result import Result

LAST_SECONDS = 0.5
FORESIGHT = 0.5
"""A person's movement in those seconds is carried on by this share."""
CHEST = JOINT["spine3"]
EDGES = ("on the left", "at the top", "on the right", "at the bottom")
LAST_TO_LEAVE = [CHEST, CHEST, CHEST, JOINT["head"]]
"""By each edge. In a close-up the chest is at the bottom all along."""
EDGE_METRES = 0.3
"""With that joint this near the edge, too little of a body is left to follow."""
SMALLEST_PIXELS_PER_METRE = 25
NEIGHBOUR_METRES = 0.35
SURFACE_METRES = 0.08
"""How near the line of sight another's joint, or a point of the scene, must be to block it."""
CLEARANCE_METRES = 0.4
"""How far in front of a joint the scene must be to hide it, since what a person touches is nearer than that."""
HIDDEN_SHARE = 0.5
"""Of the joints."""
SCENE_POINTS = 100_000
"""At most this many are tested."""


@dataclass(frozen=True)
class Absence:
    """Within one shot. Nobody outlasts a cut."""

    person: int
    row: int
    """Their last before it."""
    frames: range
    returns: bool


def absences(result: Result) -> list[Absence]:
    """In the order in which they begin."""
    rows = np.argsort(result.person, kind="stable")
    people = result.person[rows]
    begins = result.frame[rows] + 1
    returns = np.r_[people[1:] == people[:-1], False][: len(rows)]
    shot_ends = np.searchsorted(result.shot, result.shot[begins - 1], "right")
    ends = np.where(returns, np.roll(begins, -1) - 1, shot_ends)
    found = [
        Absence(int(people[at]), int(rows[at]), range(begins[at], ends[at]), bool(returns[at]))
        for at in np.flatnonzero(begins < ends)
    ]
    return sorted(found, key=lambda absence: absence.row)


def reason(result: Result, absence: Absence) -> str:
    """It completes "Person 1 ..."."""
    frame = absence.frames[0]
    T_cam_world = invert(result.T_world_cam[frame])
    joints_cam = transform(T_cam_world, result.joints[absence.row, :BODY_JOINTS])
    if edge := _edge_reached(result, absence):
        return f"left the picture {edge}"
    if result.camera_lost[frame]:
        return "was lost with the camera, in a blank or blurred picture"
    for row in result.rows_at(frame):
        other_cam = transform(T_cam_world, result.joints[row, :BODY_JOINTS])
        if _hidden_share(joints_cam, other_cam, NEIGHBOUR_METRES, 0) > HIDDEN_SHARE:
            return f"went behind person {result.person[row]}"
    if result.intrinsics[frame, 1, 1] < SMALLEST_PIXELS_PER_METRE * joints_cam[CHEST, 2]:
        return "was too small to follow"
    points = result.scene_points[result.scene_shot == result.shot[frame]]
    points_cam = transform(T_cam_world, points[:: len(points) // SCENE_POINTS + 1])
    if _hidden_share(joints_cam, points_cam, SURFACE_METRES, CLEARANCE_METRES) > HIDDEN_SHARE:
        return "went behind something in the scene"
    return "was lost by the tracker inside the picture"


def _edge_reached(result: Result, absence: Absence) -> str | None:
    """In any of their last frames, since the very last fit only the limb that is left, or at their pace just after."""
    rows = np.flatnonzero(result.person[: absence.row + 1] == absence.person)
    times = result.time[result.frame[rows]]
    rows = rows[times >= times[-1] - LAST_SECONDS]
    seen_cam = [transform(invert(result.T_world_cam[result.frame[row]]), result.joints[row]) for row in rows]
    joints_cam = np.array([*seen_cam, seen_cam[-1] + FORESIGHT * (seen_cam[-1] - seen_cam[0])])[:, LAST_TO_LEAVE]
    if joints_cam[..., 2].min() < EDGE_METRES:
        return "past the camera"
    K = result.intrinsics[absence.frames[0]]
    pixels = project(K, joints_cam)
    to_each_edge = np.concatenate([pixels, result.image_size - pixels], -1)
    margins = (np.diagonal(to_each_edge, axis1=1, axis2=2) * joints_cam[..., 2] / K[0, 0]).min(0)
    return EDGES[margins.argmin()] if margins.min() < EDGE_METRES else None


def _hidden_share(
    joints_cam: Float[np.ndarray, "joints 3"], blockers_cam: Points, radius: float, clearance: float
) -> float:
    along = blockers_cam @ unit(joints_cam).T
    off_squared = (blockers_cam**2).sum(1, keepdims=True) - along**2
    in_front = (along > 0) & (along < np.linalg.norm(joints_cam, axis=1) - clearance)
    return float((in_front & (off_squared < radius**2)).any(0).mean())
