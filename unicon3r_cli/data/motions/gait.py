"""Synthesised walking, on the level and on stairs: footholds first, then a body that reaches them."""

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from unicon3r_cli.body.model import Body, Shape
from unicon3r_cli.body.skeleton import JOINT, SIDES
from unicon3r_cli.core.geometry import to_axis_angle, to_matrix, unit
from unicon3r_cli.data.motions.take import Motion, X, Y, Z, turn
from unicon3r_cli.data.shapes import Trajectory

SWING = 0.8
"""How long a foot is in the air, in steps."""
PELVIS_TWIST = 0.07
"""Radians to each side, at each step."""
PELVIS_SWAY = 0.02
"""Metres to each side, at each step."""
LEG_EXTENSION = 0.99
"""The share of its length that a leg reaches at most."""
FOOT_LIFT = 0.06
"""Metres, in the middle of a swing."""
HEEL_LIFT = 0.75
"""Radians that the foot pitches about its ball as it pushes off."""
HALF_STANCE = 0.09
"""Metres from the way's middle line to each foot."""

Rotations = Float[np.ndarray, "frames 3 3"]


def walk(
    body: Body,
    shape: Shape,
    footholds: Float[np.ndarray, "footholds 3"],
    steps: Float[np.ndarray, " frames"],
    rng: np.random.Generator,
    pitches: Float[np.ndarray, " footholds"],
) -> Motion:
    """Tread on points of the way's middle line, left foot first. The ground dips by `pitches` there.

    `steps` is each frame's moment: the foot lands on foothold k at k. It must stay between 1 and
    `len(footholds) - 2`.
    """
    rest = body.rest_joints(shape)
    dense = np.arange(1, len(footholds) - 2, 0.02)
    soles = body.rest_vertices(shape)[:, 1].min()
    ahead = np.gradient(footholds, axis=0)
    yaws = np.unwrap(np.arctan2(ahead[:, 0], ahead[:, 2]))
    middle = CubicSpline(np.arange(len(footholds) - 1) + 1.08, (footholds[1:] + footholds[:-1]) / 2)
    feet = [_Foot(rest - soles * Y, side, footholds, yaws, pitches) for side in range(2)]

    def hips(at: Float[np.ndarray, " frames"]) -> tuple[Trajectory, Rotations]:
        yaw = np.interp(at, np.arange(len(yaws)) + 0.5, yaws)
        R = turn(Y, yaw + PELVIS_TWIST * np.cos(np.pi * at + np.pi))
        return middle(at) + R[:, :, 0] * PELVIS_SWAY * np.sin(np.pi * at)[:, None], R

    # The pelvis rides as high as the legs allow.
    centre, R = hips(dense)
    heights = []
    for foot in feet:
        hip = centre + R @ (foot.hip - rest[0] + soles * Y)
        ankle = foot.at(dense)[0]
        reach = (LEG_EXTENSION * (foot.thigh + foot.shin)) ** 2 - (((hip - ankle) * (X + Z)) ** 2).sum(1)
        heights.append(ankle[:, 1] + np.sqrt(reach.clip(0.2)) - (hip - centre)[:, 1])
    height = gaussian_filter1d(minimum_filter1d(np.min(heights, 0), 15), 5)
    pelvis, R = hips(steps)
    pelvis[:, 1] = np.interp(steps, dense, height)

    pose = np.zeros((len(steps), 55, 3))
    pose[:, 0] = to_axis_angle(R)
    swing = rng.uniform(0.15, 0.45) * np.cos(np.pi * steps)
    pose[:, JOINT["spine1"]] = rng.uniform(0, 0.12) * X + 0.1 * np.cos(np.pi * steps)[:, None] * Y
    for side, sign, foot in zip(SIDES, (1, -1), feet):
        leg = foot.leg(pelvis + R @ (foot.hip - rest[0] + soles * Y), steps)
        for name, R_parent, R_joint in zip(("hip", "knee", "ankle", "foot"), (R, *leg), leg):
            pose[:, JOINT[f"{side}_{name}"]] = to_axis_angle(R_parent.mT @ R_joint)
        pose[:, JOINT[f"{side}_collar"]] = -sign * 0.15 * Z
        pose[:, JOINT[f"{side}_shoulder"]] = to_axis_angle(turn(X, sign * swing) @ to_matrix(-sign * 1.2 * Z))
        pose[:, JOINT[f"{side}_elbow"]] = -sign * (0.45 - 0.5 * sign * swing)[:, None] * Y
    return Motion(pose, pelvis - rest[0], shape)


def _ease(x: Float[np.ndarray, " frames"]) -> Float[np.ndarray, " frames"]:
    return (1 - np.cos(np.pi * x.clip(0, 1))) / 2


class _Foot:
    def __init__(
        self,
        rest: Float[np.ndarray, "joints 3"],
        side: int,
        footholds: Float[np.ndarray, "footholds 3"],
        yaws: Float[np.ndarray, " footholds"],
        pitches: Float[np.ndarray, " footholds"],
    ) -> None:
        names = (f"{SIDES[side]}_{name}" for name in ("hip", "knee", "ankle", "foot"))
        self.hip, self.knee, self.ankle, self.ball = rest[[JOINT[name] for name in names]]
        self.thigh, self.shin = np.linalg.norm([self.knee - self.hip, self.ankle - self.knee], axis=1)
        self.side = side
        self.yaws = yaws
        self.pitches = pitches
        self.balls = footholds + turn(Y, yaws) @ turn(X, pitches) @ [HALF_STANCE * (1 - 2 * side), self.ball[1], 0.06]

    def at(self, steps: Float[np.ndarray, " frames"]) -> tuple[Trajectory, Rotations, Rotations]:
        """The ankle, and the rotations of foot and toes. The heel rises about the ball, which stays put."""
        left = (np.floor((steps - self.side) / 2) * 2 + self.side).astype(int)
        lands = (left + 2).clip(max=len(self.balls) - 1)
        flown = (steps - left - 2 + SWING) / SWING
        start = self.balls[left]
        end = self.balls[lands]
        ball = start + _ease(flown)[:, None] * (end - start)
        # Going up the foot rises early, and going down it sinks late, to clear the edges.
        climb = end[:, 1] - start[:, 1]
        ball[:, 1] = start[:, 1] + climb * _ease(1.6 * flown - 0.6 * (climb < 0))
        ball[:, 1] += FOOT_LIFT * np.sin(np.pi * flown.clip(0, 1))
        yaw, pitch = (x[left] + _ease(flown) * (x[lands] - x[left]) for x in (self.yaws, self.pitches))
        toes = turn(Y, yaw) @ turn(X, pitch)
        foot = toes @ turn(X, HEEL_LIFT * (_ease((flown + 0.6) / 0.8) - _ease((flown - 0.2) / 0.75)))
        return ball + foot @ (self.ankle - self.ball), foot, toes

    def leg(self, hip: Trajectory, steps: Float[np.ndarray, " frames"]) -> tuple[Rotations, ...]:
        """World rotations of thigh, shin, foot and toes."""
        ankle, foot, toes = self.at(steps)
        down = unit(ankle - hip)
        span = np.linalg.norm(ankle - hip, axis=1, keepdims=True)
        hinge = unit(np.cross(toes[:, :, 2], down))
        along = ((self.thigh**2 - self.shin**2 + span**2) / (2 * span)).clip(max=self.thigh)
        knee = hip + along * down + np.sqrt(self.thigh**2 - along**2) * np.cross(down, hinge)
        thigh = _axes(knee - hip, hinge) @ _axes(self.knee - self.hip, X).T
        shin = _axes(ankle - knee, hinge) @ _axes(self.ankle - self.knee, X).T
        return thigh, shin, foot, toes


def _axes(
    bone: Float[np.ndarray, "*batch 3"], hinge: Float[np.ndarray, "*#batch 3"]
) -> Float[np.ndarray, "*batch 3 3"]:
    third = unit(np.cross(hinge, bone))
    return np.stack([unit(bone), third, np.cross(unit(bone), third)], -1)
