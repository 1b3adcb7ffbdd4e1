"""Fit the body to one sighting, by Gauss-Newton. The body is of average stature, so its distance is in proportion."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from unicon3r_cli.body.keypoints import LANDMARK_KEYPOINTS
from unicon3r_cli.body.landmarks import ATTACHED, LANDMARK_NAMES, attachment, both
from unicon3r_cli.body.model import Body, forward_kinematics
from unicon3r_cli.body.postures import Postures
from unicon3r_cli.body.skeleton import BODY_JOINTS, MOVED_BY, PARENTS, SIDES
from unicon3r_cli.core.evidence import Regression, Sighting
from unicon3r_cli.core.geometry import (
    Array,
    nearest_rotation,
    rays,
    rotation_between,
    skew,
    to_axis_angle,
    to_matrix,
    unit,
)

USED = [index for index, name in enumerate(LANDMARK_NAMES) if name.rpartition("_")[2] in ATTACHED]
ROW = {LANDMARK_NAMES[landmark]: row for row, landmark in enumerate(USED)}
LIMBS = (("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "shoulder"), ("hip", "knee"), ("knee", "ankle"))
ENDS = (("wrist", "index"), ("wrist", "pinky"), ("ankle", "toe"), ("heel", "toe"), ("shoulder", "ear"))
BONES = [
    *((f"{side}_{a}", f"{side}_{b}") for a, b in LIMBS + ENDS for side in SIDES),
    *((f"left_{part}", f"right_{part}") for part in ("shoulder", "hip", "ear")),
    *((f"{side}_ear", "nose") for side in SIDES),
]
MASSES = {"ear": 0.08, "shoulder": 0.24, "elbow": 0.06, "wrist": 0.03, "hip": 0.35, "knee": 0.17, "ankle": 0.07}

PIXEL_SIGMA = 0.022
"""Metres at the person's distance."""
BONE_SIGMA = np.array([0.06, 0.06, 0.09])
POSTURE_WEIGHT = 0.5
TURN_RATE = 5.0
"""Radians a second that cost a joint one standard deviation."""
BALANCE_SIGMA = 0.08
LEVEL_SIGMA = 0.03
LEAST_ACROSS_SIGMA = 0.015
"""Metres. The person network's expected errors are those of rendered pictures, and real ones are larger."""
REGRESSED_TURN_SIGMA = 0.06
REGRESSED_ROOT_SIGMA = 0.04
"""Radians by which a joint, and the pelvis, may leave the person network's rotation."""
Term = tuple[Array, Array, Array, float]
"""Residuals, their Jacobian, their weights, and the weighted size beyond which one counts as an outlier."""


@dataclass(frozen=True)
class Fit:
    R_cam_root: Array
    pelvis_cam: Array
    pose: Array
    """(21, 3) joints below the pelvis."""

    @property
    def rotations(self) -> Array:
        return np.concatenate([self.R_cam_root[None], to_matrix(self.pose)])

    def stepped(self, step: Array) -> "Fit":
        """Apply (69): a shift of the pelvis, a turn of it, and a change of pose."""
        turned = to_matrix(step[3:6]) @ self.R_cam_root
        return Fit(turned, self.pelvis_cam + step[:3], self.pose + step[6:].reshape(21, 3))


def _mix(shares: dict[str, float]) -> Array:
    """Weights on the used landmarks, each part's share split between its two sides."""
    return np.array([shares.get(name.partition("_")[2], 0) / 2 for name in ROW])


def _off_ray(x: Array, J: Array, directions: Array) -> tuple[Array, Array]:
    """How far (L, 3) points are from their rays, at depth 1, and its Jacobian."""
    depth = np.maximum(x[:, 2:], 0.1)
    slopes = x[:, :2] / depth
    return slopes - directions[:, :2], (J[:, :2] - slopes[..., None] * J[:, 2:]) / depth[..., None]


def _step(fit: Fit, terms: list[Term], damping: Array, pose_precision: Array, pose_gradient: Array) -> Array:
    """One robust Gauss-Newton step, kept short enough to trust."""
    H = np.diag(damping)
    H[6:, 6:] += pose_precision
    gradient = np.r_[np.zeros(6), pose_gradient]
    for misses, jacobian, weights, limit in terms:
        weights = weights / np.sqrt(1 + ((misses * weights) ** 2).sum(-1, keepdims=True) / limit**2)
        rows = (jacobian * weights[..., None]).reshape(-1, 69)
        H += rows.T @ rows
        gradient += rows.T @ (misses * weights).ravel()
    step = -np.linalg.solve(H, gradient)
    return step * min(1, 0.8 / np.abs(step[3:]).max(), 0.3 * fit.pelvis_cam[2] / np.abs(step[:3]).max())


class Fitter:
    def __init__(self, body: Body, postures: Postures) -> None:
        self.rest = body.joint_template[:BODY_JOINTS].astype(float)
        self.postures = postures
        joints, offsets = zip(*map(attachment, ROW))
        self.joints = np.array(joints)
        self.offsets = np.array(offsets)[..., None]
        self.moved_by = MOVED_BY[self.joints]
        self.by_shift = np.tile(np.eye(3), (1, len(ROW), 1))
        self.bones = np.array([np.eye(len(ROW))[ROW[b]] - np.eye(len(ROW))[ROW[a]] for a, b in BONES])
        self.rest_landmarks = self.rest[self.joints] + self.offsets[..., 0]
        self.limb_length = np.linalg.norm(self.bones[: 2 * len(LIMBS)] @ self.rest_landmarks, axis=1).sum()
        self.hips = _mix({"hip": 1})
        self.feet = _mix({"heel": 0.6, "toe": 0.4})
        self.balance = _mix(MASSES) - self.feet
        self.pixel_sigmas = PIXEL_SIGMA * (1 + 2 * _mix({"hip": 0.7, "heel": 0.3, "toe": 0.3, "pinky": 1, "index": 1}))

    def shaped(self, rest_joints: Array) -> "Fitter":
        """For a body of other proportions."""
        fitter = copy(self)
        fitter.rest = rest_joints[:BODY_JOINTS]
        return fitter

    def __call__(
        self, sighting: Sighting, K: Array, up_cam: Array, previous: Fit | None, elapsed: float
    ) -> tuple[Fit, Array]:
        """The fit, and the (L, 3) steps that would put its landmarks on the rays that they were seen along.

        `previous` is this person's fit `elapsed` seconds ago, in this camera's frame.
        """
        directions = rays(K, sighting.pixels[USED])
        visibility = sighting.visibility[USED]
        if sighting.body is not None:
            fit, x = self._from_regression(sighting.body, directions)
        else:
            fit, x = self._from_landmarks(sighting, K, up_cam, previous, elapsed)
        directions = unit(directions)
        return fit, (directions * (x * directions).sum(1, keepdims=True) - x) * visibility[:, None]

    def _from_regression(self, body: Regression, directions: Array) -> tuple[Fit, Array]:
        """The network's pose, bent to lie on its own keypoints, which are the surer of the two. Also its landmarks."""
        fit = start = Fit(body.rotations[0], body.points_cam[0], to_axis_angle(body.rotations[1:]))
        across_sigmas = np.hypot(body.across_errors[LANDMARK_KEYPOINTS[USED]], LEAST_ACROSS_SIGMA)
        precision = np.eye(63) / REGRESSED_TURN_SIGMA**2
        damping = np.repeat([0.3, REGRESSED_ROOT_SIGMA**-2, 1.0], [3, 3, 63])
        for _ in range(2):
            x, J = self.landmarks(fit)
            terms = [(*_off_ray(x, J, directions), fit.pelvis_cam[2] / across_sigmas[:, None], 2.5)]
            step = _step(fit, terms, damping, precision, precision @ (fit.pose - start.pose).ravel())
            fit = fit.stepped(step)
        return fit, x + J @ step

    def _from_landmarks(
        self, sighting: Sighting, K: Array, up_cam: Array, previous: Fit | None, elapsed: float
    ) -> tuple[Fit, Array]:
        directions = rays(K, sighting.pixels[USED])
        visibility = sighting.visibility[USED]
        facing = rotation_between(np.array([0, 0, 1.0]), rays(K, sighting.pixels[both("hip", "shoulder")].mean(0)))
        points = sighting.points[USED]
        points = points * self.limb_length / np.linalg.norm(self.bones[: 2 * len(LIMBS)] @ points, axis=1).sum()
        bones = self.bones @ points
        bone_visibility = np.where(self.bones != 0, visibility, 1).min(1)
        bone_weights = (0.15 + 0.85 * bone_visibility[:, None]) / (BONE_SIGMA * [1, 1, 2 if sighting.swapped else 1])

        start = self._start(points @ facing.T, directions, visibility)
        # A turn of more than 90 degrees since the last frame means that one of the two was seen back to front.
        if previous is None or elapsed > 0.5 or np.trace(previous.R_cam_root.T @ start.R_cam_root) < 1:
            fit = start
            iterations = 12
            inertia = 0.0
        else:
            fit = Fit(
                previous.R_cam_root, start.pelvis_cam * previous.pelvis_cam[2] / start.pelvis_cam[2], previous.pose
            )
            iterations = 3 if elapsed < 0.06 else 5
            inertia = (0.05 + TURN_RATE * elapsed) ** -2
        first = fit
        damping = np.repeat([0.3, 1.0 + inertia], [3, 66])

        for iteration in range(iterations):
            x, J = self.landmarks(fit)
            # A cold start is far from the answer, where a robust loss would take good landmarks for outliers.
            tolerance = 2.5 if inertia or iteration > 5 else 20.0
            J_bones = facing.T @ (self.bones @ J.reshape(len(x), -1)).reshape(len(bones), 3, -1)
            terms = [
                (
                    *_off_ray(x, J, directions),
                    ((0.02 + 0.98 * visibility) * fit.pelvis_cam[2] / self.pixel_sigmas)[:, None],
                    tolerance,
                ),
                (self.bones @ x @ facing - bones, J_bones, bone_weights, tolerance),
                *self._standing(x, J, up_cam, float(self.feet @ visibility)),
            ]
            pose = fit.pose.ravel()
            pull, precision = (
                self._posture(pose) if inertia or iteration > 2 else (4 * self.postures.mean, 4 * np.eye(63))
            )
            gradient = POSTURE_WEIGHT * (precision @ pose - pull) + inertia * (pose - first.pose.ravel())
            step = _step(fit, terms, damping, POSTURE_WEIGHT * precision, gradient)
            fit = fit.stepped(step)
            if inertia and np.abs(step).max() < 0.03:
                break
        return fit, x + J @ step

    def _posture(self, pose: Array) -> tuple[Array, Array]:
        """The mixture near this pose, as one Gaussian: its precision times its mean, and its precision."""
        likelihoods = self.postures.log_likelihoods(pose[None])[0] / 4  # softened, so that it never jumps
        shares = np.exp(likelihoods - likelihoods.max())
        shares /= shares.sum()
        return shares @ self.postures.pulls, (shares @ self.postures.precisions.reshape(len(shares), -1)).reshape(
            63, 63
        )

    def _start(self, points: Array, directions: Array, visibility: Array) -> Fit:
        """The average posture, with the torso turned and placed like the landmarks."""
        torso = [ROW[f"{side}_{part}"] for side in SIDES for part in ("shoulder", "hip")]
        ours = self.rest_landmarks[torso]
        R = nearest_rotation((points[torso] - points[torso].mean(0)).T @ (ours - ours.mean(0)))
        weights = visibility + 0.05
        spreads = [
            weights @ np.linalg.norm(x - weights @ x / weights.sum(), axis=1) for x in (points[:, :2], directions)
        ]
        pelvis = self.hips @ directions * np.clip(spreads[0] / (spreads[1] + 1e-9), 0.4, 300)
        return Fit(R, pelvis + R @ (self.rest[0] - self.hips @ self.rest_landmarks), self.postures.mean.reshape(21, 3))

    def landmarks(self, fit: Fit) -> tuple[Array, Array]:
        """(L, 3) landmarks, and their (L, 3, 69) derivatives by the pelvis's place, its turn, and the pose."""
        R, joints = forward_kinematics(self.rest, fit.rotations)
        joints += fit.pelvis_cam - self.rest[0]
        x = joints[self.joints] + (R[self.joints] @ self.offsets)[..., 0]
        angle = np.linalg.norm(fit.pose, axis=1)[:, None, None] + 1e-6
        cross = skew(fit.pose) / angle
        turn_by_pose = np.eye(3) + (1 - np.cos(angle)) / angle * cross + (1 - np.sin(angle) / angle) * cross @ cross
        axes = np.concatenate([np.eye(3)[None], R[PARENTS[1:BODY_JOINTS]] @ turn_by_pose])
        levers = skew((joints[:, None] - x) * self.moved_by.T[..., None]).reshape(BODY_JOINTS, -1, 3)
        return x, np.concatenate([self.by_shift, levers @ axes]).swapaxes(0, 1).reshape(len(x), 3, -1)

    def _standing(self, x: Array, J: Array, up: Array, feet_seen: float) -> list[Term]:
        """Somebody upright keeps their weight over their feet, and their soles level. One view cannot show either."""
        lean = self.balance @ x
        # Hidden legs are most likely under the body, wherever the pose prior imagines them.
        upright = max(np.clip((lean @ up - 0.55) / 0.2, 0, 1), 0.5 - feet_seen)
        level = np.eye(3) - np.outer(up, up)
        soles = [ROW[f"{side}_{part}"] for side in SIDES for part in ("heel", "toe")]
        pairs = np.array([[1, -1, 0, 0], [0, 0, 1, -1], [0.5, 0.5, -0.5, -0.5]])
        slopes = pairs @ (x[soles] - self.rest_landmarks[soles, 1:2] * up) @ up
        return [
            (
                (level @ lean)[None],
                (level @ (self.balance @ J.swapaxes(0, 1)))[None],
                np.full((1, 1), upright / BALANCE_SIGMA),
                2,
            ),
            (slopes[:, None], (pairs @ (up @ J[soles]))[:, None], np.full((3, 1), 1 / LEVEL_SIGMA), 2),
        ]
