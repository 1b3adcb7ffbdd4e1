"""The paths that the robot's soles and hips are to follow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter1d
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import invert, rigid, to_axis_angle, to_matrix, transform
from unicon3r_cli.core.runs import runs
from unicon3r_cli.export.robot.demonstration import RATE, Demonstration, Flags, Path3, PerTick, smoothed
from unicon3r_cli.export.robot.humanoid import Humanoid, Sole
from unicon3r_cli.export.robot.stances import PITCHES, Stance, during, pitches
from unicon3r_cli.export.robot.supports import Supports, yaw

FLAT_PITCH = np.radians(12)
"""A standing foot that is pitched less lies flat. One that is pitched more rolls on its heel or toes by the rest."""
ANKLE_SHARE = 0.8
"""Of the ankle's range. The rest is left for the inverse kinematics."""
TRAILING = np.radians([8, 18])
"""From the vertical. Between these, a leg comes to count as behind the body."""
MOST_PUSH_OFF = np.radians(30)
EASE = 0.1
"""Seconds over which a foot gathers speed after a stance, and loses it before the next."""
MOST_HELD = 0.45
"""How firmly a foot is held just beside a stance. It must give way to one that is planted."""
CLEARANCE = 0.02
"""Metres by which a swinging foot passes over what is under it."""
HIGHEST_STEP = 0.3
"""Metres above a swinging foot, up to which a tread is to be stepped over and not under."""
TIP_SMOOTHING = 0.02
LIFT_SMOOTHING = 0.03
CROUCH_SMOOTHING = 0.08
SITTING_DOWN = 0.3
"""In seconds."""
LONGEST_LEG = 0.99
"""The share of its length that a leg stretches to. A straight knee would snap."""
DEEPEST_CROUCH = 0.2
"""The share of a leg's length by which the hips may sink so that the feet reach."""

Poses = Float[np.ndarray, "ticks 4 4"]


@dataclass(frozen=True)
class Plan:
    Ts_world_sole: Float[np.ndarray, "2 ticks 4 4"]
    planted: Bool[np.ndarray, "2 ticks"]
    held: Float[np.ndarray, "2 ticks"]
    """1 while planted, falling to 0 on either side."""
    hips: Path3
    """The point between them."""
    sitting: PerTick
    """1 while seated, falling to 0 on either side."""


class _Leg(NamedTuple):
    """As the person moves it."""

    top: Path3
    shin: Path3
    """From the ankle to the knee."""
    T_world_sole: Poses


def make_plan(person: Demonstration, supports: Supports, robot: Humanoid) -> Plan:
    count = len(person.time)
    sitting = _nearness(during(supports.seats, count), SITTING_DOWN)
    hips = person.hips
    if supports.seats:
        shifts = np.zeros((count, 3))
        for stance in supports.seats:
            shifts[stance.ticks, :2] = stance.place[:2] - hips[stance.ticks, :2]
        hips = hips + sitting[:, None] * _bridged(shifts, sitting == 1)
    planted = np.array([during(stances, count) for stances in supports.feet])
    soles = []
    crouches = []
    for side, sole, stances, flags in zip(SIDES, robot.soles, supports.feet, planted):
        leg = _Leg(
            hips + person.turns["pelvis"] @ robot.leg_top(side),
            person.places[f"{side}_knee"] - person.places[f"{side}_ankle"],
            rigid(person.turns[f"{side}_ankle"], person.places[f"{side}_sole"]),
        )
        stood = leg.T_world_sole.copy()
        for stance in stances:
            stood[stance.ticks] = _standing(stance, leg, sole, robot.leg_length)
        poses = _lifted(_stepping(leg.T_world_sole, stood, flags), flags, sole, supports)
        soles.append(poses)
        crouches.append(_crouch(leg.top - (poses @ invert(sole.T_link_sole))[:, :3, 3], robot.leg_length))
    hips = hips - np.outer(_spread(np.max(crouches, 0), CROUCH_SMOOTHING), [0, 0, 1])
    held = np.where(planted, 1, [MOST_HELD * _nearness(flags, EASE) for flags in planted])
    return Plan(np.array(soles), planted, held, hips, sitting)


def _nearness(flags: Flags, seconds: float) -> PerTick:
    """1 at the flags, easing to 0 at that time from them."""
    flagged = np.r_[-np.inf, np.flatnonzero(flags), np.inf]
    ticks = np.arange(len(flags))
    after = np.searchsorted(flagged, ticks)
    distance = np.minimum(flagged[after] - ticks, ticks - flagged[after - 1])
    return (1 + np.cos(np.pi * np.minimum(distance / RATE / seconds, 1))) / 2


def _bridged(values: Path3, known: Flags) -> Path3:
    ticks = np.arange(len(known))
    return np.stack([np.interp(ticks, ticks[known], column[known]) for column in values.T], 1)


def _spread(needed: PerTick, seconds: float) -> PerTick:
    """A smooth curve that is nowhere under what is needed."""
    return np.maximum(needed, smoothed(maximum_filter1d(needed, 2 * round(2 * seconds * RATE) + 1), seconds))


def _standing(stance: Stance, leg: _Leg, sole: Sole, length: float) -> Poses:
    """The sole on its place. It tips as the person's does, and further where the ankle or the leg would not allow."""
    T_world_flat = rigid(yaw(stance.heading), stance.place)
    ankle = invert(sole.T_link_sole)[:3, 3]
    line = transform(invert(T_world_flat), leg.top[stance.ticks]) - ankle
    shin = leg.shin[stance.ticks] @ T_world_flat[:3, :3]
    roll = _smooth_tip(_beyond(np.arctan2(-line[:, 1], abs(line[:, 2])), ANKLE_SHARE * sole.most_roll))
    # Behind the body, a rising heel lengthens the leg, by about the lever from the toes for each radian.
    wanting = np.linalg.norm(line, axis=1) - LONGEST_LEG * length
    trailing = np.interp(np.arctan2(line[:, 0], line[:, 2]), TRAILING, [0, 1])
    push_off = trailing * (wanting / (sole.half_size[0] - ankle[0])).clip(0, MOST_PUSH_OFF)
    heel_lift = np.maximum(push_off, np.arctan2(shin[:, 0], shin[:, 2]) - ANKLE_SHARE * sole.most_lean)
    pitch = _beyond(pitches(leg.T_world_sole[stance.ticks, :3, :3]).clip(*PITCHES), FLAT_PITCH)
    pitch = _smooth_tip(np.where(heel_lift > 0, np.maximum(pitch, heel_lift), pitch))
    pivot = np.c_[np.sign(pitch), -np.sign(roll), np.zeros(len(roll))] * [*sole.half_size, 0]
    R_flat_sole = Rotation.from_euler("XY", np.c_[roll, pitch]).as_matrix()
    return T_world_flat @ rigid(R_flat_sole, pivot - np.einsum("tab,tb->ta", R_flat_sole, pivot))


def _beyond(angles: PerTick, free: float) -> PerTick:
    return angles - angles.clip(-free, free)


def _smooth_tip(angles: PerTick) -> PerTick:
    """It is zero for a tick as it changes sign, so that some edge of the sole is always still."""
    angles = smoothed(angles, TIP_SMOOTHING)
    angles[1:][angles[1:] * angles[:-1] < 0] = 0
    return angles


def _stepping(followed: Poses, poses: Poses, planted: Flags) -> Poses:
    """The person's foot, bent to pass through the planted ones of `poses`."""
    if not planted.any():
        return followed
    turns = to_axis_angle(poses[:, :3, :3] @ followed[:, :3, :3].swapaxes(1, 2))
    places = followed[:, :3, 3] + _bridged(poses[:, :3, 3] - followed[:, :3, 3], planted)
    # The foot leaves and arrives at rest: near a stance, its path is drawn towards where it stands.
    held = _nearness(planted, EASE)[:, None]
    ticks = np.arange(len(planted))
    eased = ticks.astype(float)
    for swing in runs(~planted):
        share = (ticks[swing] - swing.start + 1) / (swing.stop - swing.start + 1)
        eased[swing] = swing.start - 1 + (swing.stop - swing.start + 1) * (1 - np.cos(np.pi * share)) / 2
    stood = np.stack([np.interp(eased, ticks[planted], column[planted]) for column in places.T], 1)
    return rigid(to_matrix(_bridged(turns, planted)) @ followed[:, :3, :3], places + held * (stood - places))


def _lifted(poses: Poses, planted: Flags, sole: Sole, supports: Supports) -> Poses:
    """With the swings raised over the floor and the treads."""
    points = sole.outline @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]
    under = np.full(points.shape[:2], supports.floor)
    for tread in supports.treads:
        near = np.flatnonzero(abs(poses[:, :3, 3] - tread.top).max(1) < HIGHEST_STEP)
        over = tread.outside(points[near]) < CLEARANCE
        under[near] = np.where(over, np.maximum(under[near], tread.top[2]), under[near])
    free = 1 - _nearness(planted, EASE)
    needed = ((under - points[..., 2]).max(1) + CLEARANCE * free).clip(0) * ~planted
    lifted = poses.copy()
    lifted[:, 2, 3] += _spread(needed, LIFT_SMOOTHING) * np.sqrt(free)
    return lifted


def _crouch(leg: Path3, length: float) -> PerTick:
    """How far the top of a leg must sink for it to reach the ankle."""
    highest = np.sqrt(((LONGEST_LEG * length) ** 2 - np.square(leg[:, :2]).sum(1)).clip(0))
    return (leg[:, 2] - highest).clip(0, DEEPEST_CROUCH * length)
