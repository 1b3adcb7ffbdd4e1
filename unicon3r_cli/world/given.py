"""For models that give whole bodies in metres: a world that keeps their scale, and people left as they came."""

import math

import numpy as np

from unicon3r_cli.body.model import STATURE, Body
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.evidence import BODY_RANGE_SIGMA, Estimate, Evidence
from unicon3r_cli.core.geometry import to_axis_angle, transform
from unicon3r_cli.core.shapes import Vector
from unicon3r_cli.people.motion.samples import joints_of
from unicon3r_cli.people.motion.state import PersonState
from unicon3r_cli.world.ground import Ground


class MetricGround(Ground):
    """The scene alone gives up and the floor, since these bodies float and sink. Only a known height rescales it."""

    def __init__(self, heights: dict[int | None, float]) -> None:
        super().__init__(heights)
        self.sizes: dict[int, float] = {}

    def size(self, person: int) -> float:
        return self.sizes[person]

    def size_sigma(self, person: int) -> float:
        return BODY_RANGE_SIGMA

    def solve(self) -> None:
        super().solve()
        known = [self.sizes[p] * STATURE / height for p, height in self._known_heights().items() if p in self.sizes]
        self.log_typical = math.log(np.mean(known or 1))


def as_given(seen: Estimate, evidence: Evidence, body: Body, up: Vector) -> PersonState:
    T_odom_cam = evidence.T_odom_cam
    joints_cam, confidence = joints_of(seen, body, evidence.K)
    pose = to_axis_angle(np.r_[T_odom_cam[None, :3, :3] @ seen.rotations[0], seen.rotations[1:]])
    joints = seen.size * joints_cam
    pelvis, head = transform(T_odom_cam, joints[[0, JOINT["head"]]])
    vertices = pelvis + seen.size * body.vertices(pose, -body.joint_template[0], np.zeros(10))
    sole = vertices[(vertices @ up).argmin()]
    return PersonState(
        person=seen.person,
        pose=pose.astype(np.float32),
        shape=seen.shape,
        pelvis=pelvis,
        size=seen.size,
        pivot=head,
        confidence=confidence,
        contact=np.rint(255 * (np.zeros(len(vertices)) if seen.contact is None else seen.contact)).astype(np.uint8),
        sole=sole,
        base=sole,
        rests=False,
        clearance=0.0,
        on_ground=0.0,
    )
