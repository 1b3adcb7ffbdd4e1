"""When a foot or the seat is at rest, and where.

A result's contact runs on into the swing, and its feet may creep. A robot's must either stand still or step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import minimum_filter1d

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.runs import runs
from unicon3r_cli.core.shapes import Vector
from unicon3r_cli.export.robot.demonstration import RATE, Demonstration, Flags, Path3, PerTick, Turns

STILL_SPEED = 0.6
"""The person's metres a second, under which a touching foot stands."""
BEARING_SPEED = 1.5
"""The same for the slower foot when neither is that still, since one of them bears the weight."""
SEATED_SPEED = 0.15
"""The same for the seat, up or down."""
FOOT_DRIFT = 0.12
SEAT_DRIFT = 0.35
"""The person's metres from a stance's middle, beyond which it is two stances."""
TWIST = np.radians(30)
"""The same for its heading."""
HOP_DRIFT = 2
"""How many times as far a foot may stray while it bears the body alone."""
SHORTEST_STANCE = round(0.08 * RATE)
SHORTEST_STEP = round(0.16 * RATE)
LONGEST_HOP = round(0.3 * RATE)
"""In ticks."""
PITCHES = np.radians([-35, 70])
"""From toes up to toes down. Beyond them, or past `MOST_ROLL`, it is not the sole that touches."""
MOST_ROLL = np.radians(45)
KNEELING_PITCH = np.radians(30)
"""Beyond it, a foot whose shin touches is left free, so that the knee can find the floor."""
SEATED_TILT = np.radians(60)
"""Of the pelvis from upright. Beyond it, the person is lying."""


@dataclass(frozen=True)
class Stance:
    ticks: slice
    place: Vector
    heading: float


def headings(turns: Turns) -> PerTick:
    """From the axis that points left, which stays level however far a foot pitches."""
    return np.unwrap(np.arctan2(-turns[:, 0, 1], turns[:, 1, 1]))


def pitches(turns: Turns) -> PerTick:
    """Positive with the toes down."""
    return np.arctan2(-turns[:, 2, 0], turns[:, 2, 2])


def foot_stances(person: Demonstration) -> list[list[Stance]]:
    """Left, then right. A stance's place is the middle of the sole, were it flat."""
    speeds = np.array([_touching_speed(person, side) for side in SIDES])
    still = (speeds < STILL_SPEED) | ((speeds == speeds.min(0)) & (speeds < BEARING_SPEED))
    feet = []
    for side, own, other in zip(SIDES, still, still[::-1]):
        heading = headings(person.turns[f"{side}_ankle"])
        feet.append(_stances(own, _flat_places(person, side), heading, FOOT_DRIFT * person.scale, other))
    return _without_hops(feet, np.isfinite(speeds).any(0))


def during(stances: Sequence[Stance], count: int) -> Flags:
    flags = np.zeros(count, bool)
    for stance in stances:
        flags[stance.ticks] = True
    return flags


def _without_hops(feet: list[list[Stance]], touching: Flags) -> list[list[Stance]]:
    """Where the person stays on the ground, one foot waits for the other to land."""
    planted = np.array([during(stances, len(touching)) for stances in feet])
    for hop in runs(~planted.any(0)):
        if hop.start == 0 or hop.stop == len(touching) or hop.stop - hop.start > LONGEST_HOP or not touching[hop].all():
            continue
        middle = (hop.start + hop.stop) // 2
        for leaving, landing in (planted, planted[::-1]):
            has_time = not leaving[hop.start : middle + SHORTEST_STEP].any()
            has_time &= not landing[max(middle - SHORTEST_STEP, 0) : hop.stop].any()
            if leaving[hop.start - 1] and landing[hop.stop] and has_time:
                leaving[hop.start : middle] = True
                landing[middle : hop.stop] = True
    return [
        [replace(stance, ticks=ticks) for stance, ticks in zip(stances, runs(flags), strict=True)]
        for stances, flags in zip(feet, planted)
    ]


def seat_stances(person: Demonstration) -> list[Stance]:
    turns = person.turns["pelvis"]
    still = person.touches("seat") & (abs(person.velocity("seat")[:, 2]) < SEATED_SPEED)
    still &= turns[:, 2, 2] > np.cos(SEATED_TILT)
    return _stances(still, person.places["seat"], headings(turns), SEAT_DRIFT * person.scale, still)


def _touching_speed(person: Demonstration, side: str) -> PerTick:
    """Of the slower end of the sole, and infinite while that does not touch."""
    turns = person.turns[f"{side}_ankle"]
    pitch = pitches(turns)
    on_sole = (pitch > PITCHES[0]) & (pitch < PITCHES[1]) & (abs(turns[:, 2, 1]) < np.sin(MOST_ROLL))
    kneeling = person.touches(f"{side}_shin") & (pitch > KNEELING_PITCH)
    speed = np.linalg.norm([person.velocity(f"{side}_{end}") for end in ("heel", "ball")], axis=2).min(0)
    return np.where(on_sole & person.touches(f"{side}_foot") & ~kneeling, speed, np.inf)


def _flat_places(person: Demonstration, side: str) -> Path3:
    """Where the sole's middle would be if the foot were lowered about its lower end."""
    heel, ball, middle = (person.places[f"{side}_{name}"] for name in ("heel", "ball", "sole"))
    turns = person.turns[f"{side}_ankle"]
    pivot = np.where(heel[:, 2:] < ball[:, 2:], heel, ball)
    ahead = np.einsum("tc,tc->t", middle - pivot, turns[:, :, 0])
    heading = headings(turns)
    return pivot + ahead[:, None] * np.c_[np.cos(heading), np.sin(heading), np.zeros(len(heading))]


def _stances(still: Flags, places: Path3, heading: PerTick, drift: float, borne: Flags) -> list[Stance]:
    """`borne` says when something else bears the weight, so that a step can be taken."""
    may_step = minimum_filter1d(borne, SHORTEST_STEP + 1)
    still = still.copy()
    for gap in runs(~still):  # too brief to be a step
        if gap.start > 0 and gap.stop < len(still) and gap.stop - gap.start < SHORTEST_STEP:
            still[gap] = True
    stances = []
    pending = runs(still)
    while pending:
        ticks = pending.pop()
        if ticks.stop - ticks.start < min(SHORTEST_STANCE, len(still)):
            continue
        course = np.c_[places[ticks] / drift, heading[ticks] / TWIST]
        offsets = course - np.median(course, 0)
        strayed = max(np.linalg.norm(offsets[:, :3], axis=1).max(), abs(offsets[:, 3]).max())
        chances = may_step[ticks][1:] | (strayed > HOP_DRIFT)
        if strayed <= 1 or not chances.any():
            stances.append(Stance(ticks, np.median(places[ticks], 0), float(np.median(heading[ticks]))))
            continue
        # A step goes where it parts the course into the two stillest halves.
        before = np.arange(1, len(course))
        between = np.square((course - course.mean(0)).cumsum(0)[:-1]).sum(1) / (before * before[::-1])
        step = ticks.start + int(before[np.where(chances, between, -1).argmax()]) - SHORTEST_STEP // 2
        pending += [slice(ticks.start, step), slice(step + SHORTEST_STEP, ticks.stop)]
    return sorted(stances, key=lambda stance: stance.ticks.start)
