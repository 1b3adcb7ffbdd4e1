"""The paths that the robot's soles and hips are to follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import maximum_filter1d

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import invert, rigid, to_axis_angle, to_matrix
from unicon3r_cli.export.robot.demonstration import RATE, Demonstration, Flags, Path3, PerTick, smoothed
from unicon3r_cli.export.robot.humanoid import Humanoid, Sole
from unicon3r_cli.export.robot.stances import Stance, pitches, runs
from unicon3r_cli.export.robot.supports import Supports

FLAT_PITCH = np.radians(12)
"""A standing foot that is pitched less lies flat. One that is pitched more rolls on its heel or toes by the rest."""
EASE = 0.1
"""Seconds over which a foot gathers speed after a stance, and loses it before the next."""
CLEARANCE = 0.02
"""Metres by which a swinging foot passes over what is under it."""
HIGHEST_STEP = 0.3
"""Metres above a swinging foot, up to which a tread is to be stepped over and not under."""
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
    hips: Path3
    """The point between them."""
    sitting: PerTick
    """1 while seated, falling to 0 on either side."""


def make_plan(person: Demonstration, supports: Supports, robot: Humanoid) -> Plan:
    count = len(person.time)
    planted = np.array([_during(stances, count) for stances in supports.feet])
    soles = []
    for side, sole, stances, flags in zip(SIDES, robot.soles, supports.feet, planted):
        followed = rigid(person.turns[f"{side}_ankle"], person.places[f"{side}_sole"])
        soles.append(_lifted(_stepping(followed, stances, flags, sole), flags, sole, supports))
    sitting = _nearness(_during(supports.seats, count), SITTING_DOWN)
    hips = person.hips
    if supports.seats:
        shifts = np.zeros((count, 3))
        for stance in supports.seats:
            shifts[stance.ticks, :2] = stance.place[:2] - hips[stance.ticks, :2]
        hips = hips + sitting[:, None] * _bridged(shifts, sitting == 1)
    return Plan(np.array(soles), planted, _within_reach(hips, soles, person, robot), sitting)


def _during(stances: Sequence[Stance], count: int) -> Flags:
    flags = np.zeros(count, bool)
    for stance in stances:
        flags[stance.ticks] = True
    return flags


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


def _standing(stance: Stance, pitch: PerTick, sole: Sole) -> Poses:
    """The sole on its place, rolling about the edge that touches."""
    pitch = pitch - pitch.clip(-FLAT_PITCH, FLAT_PITCH)
    pitch[1:][pitch[1:] * pitch[:-1] < 0] = 0  # flat between heel and toes, so that some edge is always still
    edge = np.outer(np.sign(pitch), [sole.half_size[0], 0, 0])
    R_flat_sole = to_matrix(np.outer(pitch, [0, 1, 0]))
    T_flat_sole = rigid(R_flat_sole, edge - np.einsum("tab,tb->ta", R_flat_sole, edge))
    return rigid(to_matrix(np.array([0, 0, stance.heading])), stance.place) @ T_flat_sole


def _stepping(followed: Poses, stances: Sequence[Stance], planted: Flags, sole: Sole) -> Poses:
    """The person's foot, bent to pass through the stances."""
    if not stances:
        return followed
    poses = followed.copy()
    for stance in stances:
        poses[stance.ticks] = _standing(stance, pitches(followed[stance.ticks, :3, :3]), sole)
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
    outline = np.r_[sole.corners, sole.corners * [0, 1, 1], sole.corners * [0.5, 1, 1]]
    points = outline @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]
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


def _within_reach(hips: Path3, soles: Sequence[Poses], person: Demonstration, robot: Humanoid) -> Path3:
    """Lowered wherever a leg would be too short."""
    needed = np.zeros(len(hips))
    middle = (robot.rest_place("left_hip") + robot.rest_place("right_hip")) / 2
    for side, sole, T_world_sole in zip(SIDES, robot.soles, soles):
        hip, knee, ankle = (robot.rest_place(f"{side}_{joint}") for joint in ("hip", "knee", "ankle"))
        length = LONGEST_LEG * np.linalg.norm(np.diff([hip, knee, ankle], axis=0)[:, ::2], axis=1).sum()
        # Legs hang from beside the hip joints in some robots, so the leg's top is taken to be above the ankle.
        top = hips + person.turns["pelvis"] @ (np.array([hip[0], ankle[1], hip[2]]) - middle)
        leg = top - (T_world_sole @ invert(sole.T_link_sole))[:, :3, 3]
        highest = np.sqrt((length**2 - np.square(leg[:, :2]).sum(1)).clip(0))
        needed = np.maximum(needed, (leg[:, 2] - highest).clip(0, DEEPEST_CROUCH * length))
    return hips - np.outer(_spread(needed, CROUCH_SMOOTHING), [0, 0, 1])
