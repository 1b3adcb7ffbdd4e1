"""What a model tells the rest of the pipeline about each frame.

Positions are in the odometry frame, `odom`: the first camera's axes, in a unit that is only roughly a metre.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, UInt8

from unicon3r_cli.core.geometry import (
    look_up,
    map_rays,
    resize_intrinsics,
    rigid,
    to_axis_angle,
    to_matrix,
)
from unicon3r_cli.core.shapes import Cells, Map

BODY_RANGE_SIGMA = 0.2
"""The likely error of an `Estimate`'s distance from the camera, over that distance."""
UNKNOWN_UP = 1.0
"""The `up_sigma` of a view that shows nothing."""


@dataclass(frozen=True)
class Regression:
    """The person network's body for one person in one frame, at the keypoints of `body.keypoints`."""

    rotations: Float[np.ndarray, "22 3 3"]
    """The pelvis in the camera's frame, then each joint in its parent."""
    shape: Float[np.ndarray, " 9"]
    points_cam: Float[np.ndarray, "keypoints 3"]
    """Metres from the camera, at average stature."""
    pixels: Float[np.ndarray, "keypoints 2"]
    across_errors: Float[np.ndarray, " keypoints"]
    """The expected error of each of `pixels`, in metres at the person's distance."""
    bone_errors: Float[np.ndarray, " keypoints"]
    """The expected error of the bone that ends at each keypoint, in metres."""
    part_contact: Float[np.ndarray, " parts"]
    presence: float
    """The chance that this is a person."""


@dataclass(frozen=True)
class Sighting:
    """One person in one frame, as the landmarks of `body.landmarks`."""

    person: int
    pixels: Float[np.ndarray, "33 2"]
    points: Float[np.ndarray, "33 3"]
    """Metres from the hips, as a camera turned to face the person would see them."""
    visibility: Float[np.ndarray, " 33"]
    """In [0, 1]."""
    swapped: bool = False
    """Left and right were put back, so the depths in `points` are less sure."""
    body: Regression | None = None
    """If the person network looked, and so gave the landmarks."""


@dataclass(frozen=True)
class Estimate:
    """One person in one frame, from a model that gives whole bodies."""

    person: int
    rotations: Float[np.ndarray, "55 3 3"]
    """The pelvis in the camera's frame, then each joint in its parent."""
    head_cam: Float[np.ndarray, " 3"]
    size: float
    """Odometry units for each metre of the average body."""
    shape: Float[np.ndarray, " 20"]
    """SMPL-X's ten betas and ten expression coefficients."""
    contact: Float[np.ndarray, " vertices"] | None = None
    """Chances, if the model predicts them."""


@dataclass(frozen=True)
class SceneView:
    """Coarse maps of one picture. All but the person maps describe the scene as if the people were not there."""

    depth: Map
    edge: Map
    """The step in log depth to a neighbouring cell that the slope of the surface does not explain."""
    log_depth_sigma: Map
    """How wrong a cell's log depth is likely to be beside its neighbours'."""
    sky: Map
    ground: Map
    """The chance that a cell shows the level ground or floor."""
    person: Map
    person_depth: Map
    up_cam: Float[np.ndarray, " 3"]
    up_sigma: float
    """Its likely error, in radians."""


@dataclass(frozen=True)
class Keyframe:
    """The scene from one place. While the camera stays there, later keyframes refine it under the same number."""

    number: int
    K: Float[np.ndarray, "3 3"]
    T_odom_cam: Float[np.ndarray, "4 4"]
    view: SceneView
    metres_per_unit: float
    """The model's own guess at the scale."""
    pictures: tuple[UInt8[np.ndarray, "height width 4"], ...]
    """RGBA pictures taken from here, transparent on people."""
    measured: Map
    """How much of each cell's depth comes from parallax and is no guess, from 0 to 1."""
    previous: "Keyframe | None" = None
    """The keyframe before, corrected by what this one shows."""
    magnification: float = 1.0

    def same_lens(self, other: "Keyframe") -> bool:
        """Whether the two estimates of the lens are close enough for the two keyframes' geometry to be mixed."""
        return bool(0.85 < (self.K[0, 0] / self.magnification) / (other.K[0, 0] / other.magnification) < 1 / 0.85)

    def directions(self, width: int, height: int) -> Float[np.ndarray, "height width 3"]:
        """Steps in `odom` for one unit of depth."""
        return map_rays(self.K, width, height) @ self.T_odom_cam[:3, :3].T

    def points(self, depth: Map) -> Float[np.ndarray, "rows columns 3"]:
        """A depth map of any size, as points in `odom`."""
        return self.T_odom_cam[:3, 3] + self.directions(depth.shape[1], depth.shape[0]) * depth[..., None]

    def pixel_size(self, depths: Float[np.ndarray, "*points"], shape: tuple[int, ...]) -> Float[np.ndarray, "*points"]:
        """The width, at these depths, of a cell in a map of this shape."""
        return depths / resize_intrinsics(self.K, shape[1], shape[0])[0, 0]

    def look_up(
        self, points_odom: Float[np.ndarray, "*points 3"], shape: tuple[int, ...]
    ) -> tuple[Cells, Bool[np.ndarray, "*points"], Float[np.ndarray, "*points"]]:
        """`geometry.look_up` in a map of any shape."""
        return look_up(resize_intrinsics(self.K, shape[1], shape[0]), self.T_odom_cam, points_odom, shape)


@dataclass(frozen=True)
class Revision:
    """Second thoughts about the recent path: cameras at some times, before and after."""

    times: Float[np.ndarray, " times"]
    before: Float[np.ndarray, "times 4 4"]
    after: Float[np.ndarray, "times 4 4"]

    def applied(self, time: float, T_odom_cam: Float[np.ndarray, "4 4"], share: float) -> Float[np.ndarray, "4 4"]:
        """A camera from between those times, moved by a share of what its neighbours were."""
        turns = to_axis_angle(self.after[:, :3, :3] @ self.before[:, :3, :3].mT)
        changes = np.c_[turns, (self.after - self.before)[:, :3, 3]]
        change = share * np.array([np.interp(time, self.times, column) for column in changes.T])
        return rigid(to_matrix(change[:3]) @ T_odom_cam[:3, :3], T_odom_cam[:3, 3] + change[3:])


@dataclass(frozen=True)
class Evidence:
    time: float
    K: Float[np.ndarray, "3 3"]
    T_odom_cam: Float[np.ndarray, "4 4"]
    people: Sequence[Sighting | Estimate]
    keyframe: Keyframe
    """The latest one."""
    is_keyframe: bool
    revision: Revision | None = None
    lost: bool = False
    """The camera could not be followed into this frame, and is where it last was."""
    shot: int = 0
    bars: tuple[int, int] = (0, 0)
    """Pixels that were cut from each side of the input, across and down, before the model saw it."""
    magnification: float = 1.0
    """How far the lens has zoomed since the shot began. Any other change in `K` is a better estimate of it."""
    left_out: int = 0
    """People in view who are not followed, because there are too many."""

    @property
    def first_focal(self) -> float:
        """That of the shot's first frame, as now estimated."""
        return self.K[0, 0] / self.magnification
