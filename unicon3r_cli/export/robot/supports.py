"""What bears the robot: a floor, and a level plate under each stance that is above it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import to_matrix
from unicon3r_cli.core.shapes import Points, RotationMatrix, Vector
from unicon3r_cli.export.robot.demonstration import Demonstration, Seen
from unicon3r_cli.export.robot.humanoid import Humanoid, Sole
from unicon3r_cli.export.robot.stances import SEAT_DRIFT, Stance, foot_stances, seat_stances

LAYER = 0.01
"""Metres. Every top in the scene is a whole number of these above the floor."""
SEARCHES = ((0.1, 0.08), (0.5, 0.04))
"""Metres across and up or down in which a stance looks for a surface: under it, or failing that around it."""
SAME_LEVEL = 0.04
"""Metres. A smaller difference in height is taken for an error."""
ONE_SURFACE = np.array([[0.3, SAME_LEVEL], [0.2, 2 * SAME_LEVEL]])
"""Metres across, and up or down. Two stances within either pair of them are on one surface."""
DROP = 0.15
"""Metres under the lowest stance, from which on lower ground is not taken for an error."""
LOW_PERCENTILE = 5
PLATE_THICKNESS = 0.03
SEAT_HALF_SIZE = np.array([0.1, 0.18])
"""Forwards and sideways, in the person's metres."""
SHIN_ROOM = 0.5
"""Metres from a foothold within which a higher tread may be in the leg's way."""
NUDGES = np.array(sorted(((x, y, 0) for x in range(-8, 9) for y in range(-8, 9)), key=lambda xy: math.hypot(*xy))) / 4
"""The moves that a foothold may try, shortest first, in halves of its length."""
LEG_RADIUS = 0.07
"""In the person's metres."""
LEG_SAMPLES = 8
"""Along a shin."""


@dataclass(frozen=True)
class Plate:
    top: Vector
    """The middle of its upper face."""
    heading: float
    half_size: Float[np.ndarray, " 2"]

    def outside(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch"]:
        """How far points are beyond its edge, seen from above."""
        points_plate = (points - self.top) @ yaw(self.heading)
        return (abs(points_plate[..., :2]) - self.half_size).max(-1)


@dataclass(frozen=True)
class Supports:
    floor: float
    feet: list[list[Stance]]
    """Left, then right, each at the height of what it stands on."""
    seats: list[Stance]
    treads: list[Plate]
    seat_plates: list[Plate]
    """One for each of `seats` that is above the floor."""


def find_supports(person: Demonstration, seen: Seen, robot: Humanoid) -> Supports:
    groups = [*foot_stances(person), seat_stances(person)]
    places = np.array([stance.place for group in groups for stance in group]).reshape(-1, 3)
    places[:, 2] = [_surface_height(place, seen) for place in places]
    floor = _floor(places[:, 2], person, seen)
    _level(places, floor)
    levelled = iter(places)
    *feet, seats = ([replace(stance, place=next(levelled)) for stance in group] for group in groups)

    feet = _out_from_under(feet, robot.soles)
    seats = _clear_of_legs(_shared(seats, person), person, floor)

    def plates(stances: Sequence[Stance], half_size: Float[np.ndarray, " 2"]) -> list[Plate]:
        return [Plate(stance.place, stance.heading, half_size) for stance in stances if stance.place[2] > floor]

    treads = [plate for stances, sole in zip(feet, robot.soles) for plate in plates(stances, sole.half_size + LAYER)]
    return Supports(floor, feet, seats, treads, plates(seats, SEAT_HALF_SIZE * person.scale))


def _out_from_under(feet: list[list[Stance]], soles: Sequence[Sole]) -> list[list[Stance]]:
    """With no tread over another foothold. A briefer one above was a pause in a swing. One below is moved aside."""
    sides = [side for side, stances in enumerate(feet) for _ in stances]
    stances = [stance for own in feet for stance in own]
    places = np.array([stance.place for stance in stances]).reshape(-1, 3)
    lengths = np.array([stance.ticks.stop - stance.ticks.start for stance in stances])
    kept = np.ones(len(stances), bool)
    for index in np.argsort(-places[:, 2]):
        offsets = places - places[index]
        above = np.flatnonzero(kept & (offsets[:, 2] > 0) & (np.linalg.norm(offsets, axis=1) < SHIN_ROOM))
        if not len(above):
            continue
        sole = soles[sides[index]]
        tried = places[index] + NUDGES * sole.half_size[0]
        outlines = tried[:, None] + sole.outline @ yaw(stances[index].heading).T
        treads = (Plate(places[other], stances[other].heading, sole.half_size + LAYER) for other in above)
        clear = np.array([tread.outside(outlines).min(1) > LAYER for tread in treads])
        kept[above] = clear[:, 0] | (lengths[above] >= lengths[index])
        places[index] = tried[clear[kept[above]].all(0).argmax()]
    return [
        [replace(stances[index], place=places[index]) for index in np.flatnonzero(kept) if sides[index] == side]
        for side in range(len(feet))
    ]


def yaw(heading: float) -> RotationMatrix:
    return to_matrix(np.array([0, 0, heading]))


def _shared(seats: Sequence[Stance], person: Demonstration) -> list[Stance]:
    """Each is moved to the longest one near it, since they are on the same chair."""
    longest_first = sorted(seats, key=lambda seat: seat.ticks.start - seat.ticks.stop)
    shared: list[Stance] = []
    for seat in longest_first:
        near = (other for other in shared if np.linalg.norm(other.place - seat.place) < SEAT_DRIFT * person.scale)
        shared.append(replace(next(near, seat), ticks=seat.ticks))
    return sorted(shared, key=lambda seat: seat.ticks.start)


def _clear_of_legs(seats: Sequence[Stance], person: Demonstration, floor: float) -> list[Stance]:
    """Each is moved back until the person's legs never pass through it. One that they always would is no seat."""
    parts = []
    for side in SIDES:
        hip, knee, ankle = (person.places[f"{side}_{joint}"] for joint in ("hip", "knee", "ankle"))
        parts += [*np.linspace(ankle, knee, LEG_SAMPLES), *np.linspace(knee, (hip + knee) / 2, LEG_SAMPLES // 2)]
    legs = np.concatenate(parts)
    radius = LEG_RADIUS * person.scale
    kept = []
    for seat in seats:
        at_its_height = legs[abs(legs[:, 2] - seat.place[2]) < radius / 2] if seat.place[2] > floor else legs[:0]
        for back in np.arange(0, SEAT_DRIFT * person.scale, LAYER):
            place = seat.place - back * np.array([np.cos(seat.heading), np.sin(seat.heading), 0])
            if (Plate(place, seat.heading, SEAT_HALF_SIZE * person.scale).outside(at_its_height) > radius).all():
                kept.append(replace(seat, place=place))
                break
    return kept


def _surface_height(place: Vector, seen: Seen) -> float:
    """The height of the surface that was seen there. Without one, the person is the only evidence."""
    for across, upright in SEARCHES:
        if len(points := seen.level_points_near(place, across, upright)):
            return float(np.quantile(points[:, 2], 0.5, method="nearest"))
    return float(place[2])


def _floor(heights: Float[np.ndarray, " stances"], person: Demonstration, seen: Seen) -> float:
    """The lowest level that is stood on, unless the ground or the person goes well below that."""
    others = [min(path[:, 2].min() for path in person.places.values())]
    if seen.level.any():
        others.append(np.percentile(seen.points[seen.level, 2], LOW_PERCENTILE))
    if not len(heights) or min(others) < heights.min() - DROP:
        return float(min(others))
    return float(np.median(heights[heights < heights.min() + SAME_LEVEL]))


def _level(places: Points, floor: float) -> None:
    """Give stances on one surface one height, so that neither's plate is in the other's way."""
    for index, place in enumerate(places):
        offsets = places[:index] - place
        apart = np.c_[np.linalg.norm(offsets[:, :2], axis=1), abs(offsets[:, 2])]
        alike = (apart[:, None] < ONE_SURFACE).all(2).any(1)
        if place[2] < floor + SAME_LEVEL:
            place[2] = floor
        elif alike.any():
            place[2] = places[np.where(alike, apart[:, 0], np.inf).argmin(), 2]
        else:
            place[2] = floor + LAYER * round((place[2] - floor) / LAYER)
