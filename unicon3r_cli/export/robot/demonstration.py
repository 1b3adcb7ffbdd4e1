"""What the person did and what was around them, at the robot's size and with Z up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from unicon3r_cli.body.model import forward_kinematics
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, SIDES
from unicon3r_cli.core.geometry import nearest_rotation, to_matrix, unit
from unicon3r_cli.core.shapes import Points
from unicon3r_cli.export.placement import R_ZUP_WORLD
from unicon3r_cli.export.robot.humanoid import Humanoid
from unicon3r_cli.export.robot.sampling import on_triangles
from unicon3r_cli.export.surface import LEVEL_COSINE, scene_surface
from unicon3r_cli.export.tracks import resampled
from unicon3r_cli.result import CONTACT_THRESHOLD, ROW_FIELDS, SCENE_FIELDS, Result

RATE = 50
"""Ticks a second, which is what most walking controllers run at."""
SMOOTHING = 0.03
"""Seconds. It rounds the corners that resampling leaves at the video's frames."""
REACH = 2.0
"""The person's metres around their path within which the scene is kept."""
SAMPLE_SPACING = 0.03
"""The robot's metres between samples of the scene."""
WIDENING = 0.5
"""A robot's legs hang further apart than a person's. Its feet go this share of the difference outwards."""
MOST_TWIST = np.radians(40)
R_TPOSE_ROBOT = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
"""A robot's axes are forwards, left and up."""

Path3 = Float[np.ndarray, "ticks 3"]
Turns = Float[np.ndarray, "ticks 3 3"]
Flags = Bool[np.ndarray, " ticks"]
PerTick = Float[np.ndarray, " ticks"]


@dataclass(frozen=True)
class Demonstration:
    scale: float
    """The robot's metres for one of the person's."""
    time: PerTick
    """From the result's first frame."""
    seen: Flags
    """False where a gap was filled."""
    places: dict[str, Path3]
    """Of the joints, and of `seat` and each side's `heel`, `ball` and `sole`, which are on the skin."""
    turns: dict[str, Turns]
    """Of each joint from standing upright and facing +X."""
    contact: dict[str, PerTick]
    """Each part's probability."""

    def touches(self, part: str) -> Flags:
        return self.contact[part] > CONTACT_THRESHOLD

    def velocity(self, name: str) -> Path3:
        """In the person's metres a second."""
        path = np.pad(self.places[name], [(1, 1), (0, 0)], "reflect", reflect_type="odd")
        return (path[2:] - path[:-2]) * RATE / 2 / self.scale

    @property
    def hips(self) -> Path3:
        return (self.places["left_hip"] + self.places["right_hip"]) / 2


@dataclass(frozen=True)
class Seen:
    """Samples of the scene's surface."""

    points: Points
    colors: Float[np.ndarray, "points 3"]
    level: Bool[np.ndarray, " points"]

    @cached_property
    def _level(self) -> KDTree:
        return KDTree(self.points[self.level])

    def level_points_near(self, place: Float[np.ndarray, " 3"], across: float, upright: float) -> Points:
        points = self._level.data[self._level.query_ball_point(place, np.hypot(across, upright))]
        offsets = points - place
        return points[(np.linalg.norm(offsets[:, :2], axis=1) < across) & (abs(offsets[:, 2]) < upright)]


def smoothed(values: Float[np.ndarray, "ticks ..."], seconds: float) -> Float[np.ndarray, "ticks ..."]:
    return gaussian_filter1d(values, seconds * RATE, axis=0, mode="nearest")


def demonstration(result: Result, robot: Humanoid) -> Demonstration:
    """Of a result with one take, scaled so that the person's hips are as high as the robot's."""
    track = resampled(result, RATE)
    body = result.body
    rest = body.rest_joints(result.shape[0])
    skin = body.rest_vertices(result.shape[0])
    ground = skin[:, 1].min()
    scale = float(robot.hip_height / (rest[JOINT["left_hip"], 1] - ground))
    rotations, joints = forward_kinematics(rest, to_matrix(track.pose[:, :BODY_JOINTS]))
    rotations = nearest_rotation(smoothed(R_ZUP_WORLD @ rotations, SMOOTHING))
    joints = smoothed((joints - joints[:, :1] + track.pelvis[:, None]) @ R_ZUP_WORLD.T, SMOOTHING)
    names = list(JOINT)[:BODY_JOINTS]
    places = {name: joints[:, JOINT[name]] for name in names}
    for side in SIDES:
        ankle = JOINT[f"{side}_ankle"]
        x, _, ball = rest[JOINT[f"{side}_foot"]]
        x += WIDENING * (robot.rest_place(f"{side}_ankle")[1] - robot.rest_place("pelvis")[1]) / scale
        x -= WIDENING * rest[JOINT[f"{side}_hip"], 0]
        along = skin[body.part(f"{side}_foot"), 2]
        for name, z in {"heel": along.min(), "ball": ball, "sole": (along.min() + along.max()) / 2}.items():
            places[f"{side}_{name}"] = joints[:, ankle] + rotations[:, ankle] @ ([x, ground, z] - rest[ankle])
    # Whichever way the pelvis tilts, the flesh under the hips is about as deep as it is behind them at rest.
    flesh = rest[JOINT["left_hip"], 2] - skin[body.part("seat"), 2].min()
    places["seat"] = (places["left_hip"] + places["right_hip"]) / 2 - [0, 0, flesh]
    turns = {name: rotations[:, JOINT[name]] @ R_TPOSE_ROBOT for name in names}
    feet = nearest_rotation(turns["left_ankle"] + turns["right_ankle"])
    turns["pelvis"] = _untwisting(turns["pelvis"], feet) @ turns["pelvis"]
    upper_body = _untwisting(turns["spine3"], turns["pelvis"])
    turns["chest"] = upper_body @ turns["spine3"]
    for arm in (f"{side}_{joint}" for side in SIDES for joint in ("shoulder", "elbow", "wrist")):
        places[arm] = places["spine3"] + np.einsum("tab,tb->ta", upper_body, places[arm] - places["spine3"])
    return Demonstration(
        scale,
        track.time,
        track.seen,
        {name: scale * path for name, path in places.items()},
        turns,
        dict(zip(result.part_names.tolist(), track.part_contact.T)),
    )


def _untwisting(turns: Turns, below: Turns) -> Turns:
    """The turn about the vertical that brings a part within `MOST_TWIST` of the one below it.

    A body that was seen badly may be wrung round, and a robot that followed it would cross its legs.
    """
    left, left_below = (each[:, 0, 1] + 1j * each[:, 1, 1] for each in (turns, below))
    twist = np.angle(left * left_below.conj())
    level = abs(left * left_below)  # somebody on their side has no heading
    return to_matrix(np.outer(smoothed((twist.clip(-MOST_TWIST, MOST_TWIST) - twist) * level, SMOOTHING), [0, 0, 1]))


def seen_around(result: Result, scale: float) -> Seen:
    path = KDTree(result.joints[:, 0])
    near = path.query(result.scene_points, distance_upper_bound=REACH)[0] < np.inf
    near &= result.scene_shot == result.shot[result.frame[0]]
    # Without its people, since the surface would be closed under every foot that is said to touch.
    vertices, faces, colors = scene_surface(result.kept(SCENE_FIELDS, near).kept(ROW_FIELDS, slice(0)))
    corners = (scale * vertices @ R_ZUP_WORLD.T)[faces]
    normals = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    points, face = on_triangles(corners, SAMPLE_SPACING)
    return Seen(points, colors[faces[face, 0]] / 255, normals[face, 2] > LEVEL_COSINE)
