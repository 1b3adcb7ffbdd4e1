"""What the world gives for each frame."""

from dataclasses import dataclass, replace

import numpy as np

from unicon3r_cli.geometry import Array, invert, to_axis_angle, to_matrix, transform


@dataclass(frozen=True)
class PersonState:
    """One person in one frame, in `odom`."""

    person: int
    pose: Array
    shape: Array
    """As in `Estimate`, and zero from other evidence."""
    pelvis: Array
    size: float
    pivot: Array
    """What stays in place if the size proves wrong."""
    confidence: Array
    contact: Array
    """(V) probabilities x 255."""
    sole: Array
    """The lowest vertex."""
    rests: bool
    """Whether it is seen, and touches."""
    clearance: float
    """The sole's height above the nearest storey, over `size`."""
    on_ground: float

    def moved(self, T: Array) -> "PersonState":
        pose = np.r_[to_axis_angle(T[None, :3, :3] @ to_matrix(self.pose[0])), self.pose[1:]]
        pelvis, pivot, sole = transform(T, np.array([self.pelvis, self.pivot, self.sole]))
        return replace(self, pose=pose, pelvis=pelvis, pivot=pivot, sole=sole)


@dataclass(frozen=True)
class FrameState:
    time: float
    K: Array
    T_odom_cam: Array
    people: list[PersonState]
    lost: bool

    def moved(self, T_odom_cam: Array) -> "FrameState":
        """With the camera elsewhere, and the people as it saw them."""
        T = T_odom_cam @ invert(self.T_odom_cam)
        return replace(self, T_odom_cam=T_odom_cam, people=[state.moved(T) for state in self.people])
