"""One person's recent fits, each with how surely it rests on something."""

import math
from dataclasses import dataclass, replace

import numpy as np

from unicon3r_cli.body.landmarks import joint_confidence
from unicon3r_cli.body.model import Body, forward_kinematics, skin
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT
from unicon3r_cli.core.evidence import Estimate, Sighting
from unicon3r_cli.core.geometry import Array, pixel_index, project, skew, unit
from unicon3r_cli.people.motion.fit import USED, Fit, Fitter
from unicon3r_cli.people.motion.shapes import Shape

MAX_GAP_SECONDS = 0.45
RESTING_SPEED = 0.35
RESTING_SECONDS = 0.15
MEMORY_SECONDS = 1.1


@dataclass(frozen=True)
class Sample:
    """One fit. Vectors are in the axes of `odom` and in the average body's metres."""

    time: float
    seconds: float
    """The time that it stands for."""
    camera: Array
    first_focal: float
    rotations: Array
    """(22, 3, 3): the pelvis in `odom`, then each joint in its parent."""
    misses: Array
    """From the fit's landmarks to where they were seen."""
    to_joints: Array
    to_vertices: Array
    lowest: int
    confidence: Array
    resting: float
    """How surely the lowest vertex is seen to rest on something."""

    @property
    def to_sole(self) -> Array:
        return self.to_vertices[self.lowest]

    def shifted(self, shift: Array) -> "Sample":
        return replace(self, to_joints=self.to_joints + shift, to_vertices=self.to_vertices + shift)

    def moved(self, before: Array, after: Array) -> "Sample":
        """As it would be had `T_odom_cam` been `after`."""
        R = after[:3, :3] @ before[:3, :3].T
        return replace(
            self,
            camera=after[:3, 3],
            rotations=np.r_[R @ self.rotations[:1], self.rotations[1:]],
            misses=self.misses @ R.T,
            to_joints=self.to_joints @ R.T,
            to_vertices=self.to_vertices @ R.T,
        )


def joints_of(seen: Estimate, body: Body, K: Array) -> tuple[Array, Array]:
    """In the camera's frame and the average body's metres; and a one for each that is in the picture."""
    joints = forward_kinematics(body.joint_template, seen.rotations)[1]
    joints += seen.head_cam / seen.size - joints[JOINT["head"]]
    return joints, 1.0 * pixel_index(project(K, joints), tuple(2 * K[1::-1, 2]))[1]


class Sampler:
    def __init__(self, body: Body, fitter: Fitter, shape: Shape | None = None) -> None:
        self.body = body
        self.fitter = fitter
        self.shape = shape or Shape(body)
        self.samples: list[Sample] = []
        self.fit: Fit | None = None
        self.estimate: Estimate | None = None
        self._reshape()

    def _reshape(self) -> None:
        self.rest_vertices = self.body.rest_vertices(self.shape.coefficients)
        self.rest_joints = self.body.rest_joints(self.shape.coefficients)
        self.fitter = self.fitter.shaped(self.rest_joints)

    def add(
        self,
        seen: Sighting | Estimate,
        time: float,
        K: Array,
        T_odom_cam: Array,
        up: Array,
        size: float,
        magnification: float = 1.0,
    ) -> Sample:
        R_odom_cam = T_odom_cam[:3, :3]
        camera = T_odom_cam[:3, 3]
        elapsed = time - self.samples[-1].time if self.samples else math.inf
        if isinstance(seen, Sighting) and seen.body and self.shape.add(seen.body, min(elapsed, 0.1)):
            self._reshape()
        rest = self.rest_joints
        if isinstance(seen, Sighting):
            previous = self.fit and replace(self.fit, R_cam_root=R_odom_cam.T @ self.samples[-1].rotations[0])
            self.fit, misses = self.fitter(seen, K, up @ R_odom_cam, previous, elapsed)
            rotations = self.fit.rotations
            pelvis_cam = self.fit.pelvis_cam
            confidence = joint_confidence(seen.visibility)
        else:
            rotations = seen.rotations[:BODY_JOINTS].copy()
            misses = np.zeros((len(USED), 3))
            (pelvis_cam, *_), confidence = joints_of(seen, self.body, K)
            if self.estimate is not None and (growth := seen.size / self.estimate.size) != 1:
                self.samples = [s.shifted(s.to_joints[JOINT["head"]] * (1 / growth - 1)) for s in self.samples]
            self.estimate = seen
        rotations[0] = R_odom_cam @ rotations[0]
        translation = R_odom_cam @ pelvis_cam - rest[0]
        to_vertices = skin(self.rest_vertices, rest, self.body.weights, rotations) + translation
        lowest = int((to_vertices @ up).argmin())
        joint = self.body.vertex_joint[lowest]

        seconds = 0.1
        stillness = 0.5
        if elapsed < MAX_GAP_SECONDS:
            # Only movement across the picture counts: along the ray, the fit's noise is larger than a step.
            span = max(elapsed, RESTING_SECONDS)
            before = [(s.camera - camera) / size + s.to_vertices[lowest] for s in self.samples if time - s.time <= span]
            speed = np.linalg.norm(before @ skew(unit(to_vertices[lowest])), axis=1).max() / span
            seconds = elapsed
            stillness = 0.03 + math.exp(-((speed / RESTING_SPEED) ** 2))
        sample = Sample(
            time=time,
            seconds=seconds,
            camera=camera,
            first_focal=K[0, 0] / magnification,
            rotations=rotations,
            misses=misses @ R_odom_cam.T,
            to_joints=forward_kinematics(rest, rotations)[1] + translation,
            to_vertices=to_vertices,
            lowest=lowest,
            confidence=confidence,
            resting=stillness * confidence[joint] ** 2,
        )
        self.samples = [*(s for s in self.samples if time - s.time < MEMORY_SECONDS), sample]
        return sample
