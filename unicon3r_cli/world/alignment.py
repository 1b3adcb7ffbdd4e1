"""Bring a keyframe's depth to the bodies in it. A body's distance is known far better than a guessed wall's."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.evidence import Keyframe
from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Cells, Map, Mask, PerPoint, Points, Vector
from unicon3r_cli.world.floors import joints
from unicon3r_cli.world.ground import Ground

KEPT = 30
"""Of seats, of bodies' depth errors and of raised places: the latest ones."""
SHARED_ERROR = 0.4
"""The share of the head's error on a person that it is taken to make on the things around them."""
PROBE_DEPTHS = [0.02, 0.3]
"""Metres below a sole at which the depth map is read. Here, metres are those of the average body."""
BACKGROUND_RATIO = 1.35
"""If the first of those is this many times as far as the second, it shows the background."""
GROUND_CHANCE = 0.5
"""Unless it is at least this likely to be ground."""
VERTEX_STRIDE = 10
PERSON_CHANCE = 0.7
"""Above which the scene head's depth of a person is used."""
TOO_FEW_VERTICES = 20
TO_FRONT = 0.06
"""Metres from a body's typical vertex to its visible front."""
NEAREST = 0.1
"""The least depth of a vertex, in odometry's units."""
WELL_MEASURED = 0.3
"""A keyframe with this share of its depth from parallax takes no correction from the head's error on bodies."""
SAME_SPOT = 0.5
"""Metres within which two seats, or two bodies' middles, are averaged."""
JOINT_FLOOR = 0.003
"""Added to each joint between cells, so that no surface is quite cut off."""
DOWN_STIFFNESS = 40
"""The weight of a step in the change of log depth between two cells of one surface, one above the other."""
ACROSS_STIFFNESS = 8
"""The same for two side by side."""
USUAL_WEIGHT = 0.002
"""With which every cell is drawn to the floor's median change."""
FIRM_WEIGHT = 3
"""With which a cell is held by the floor, by parallax or by a foot."""
BODY_WEIGHT = 0.1
"""With which a cell is held by the head's error on a body nearby."""
BODY_REACH = 1.0
"""Metres over which that fades."""
BODY_TOLERANCE = 0.5
"""The change in log depth beyond which it is not believed."""
FOOT_REACH = 0.7
"""Metres over which a foot's hold fades."""
PUSH_TOLERANCE = 0.25
"""The change in log depth beyond which a foot does not push a surface away: it is hidden by it."""
PULL_TOLERANCE = 0.6
"""The same for bringing a surface nearer."""
RAISED_CHANCE = 0.3
"""A footprint that is less likely than this to be on the ground is on something raised."""
FULL_REST = 0.3
"""Seconds of rest that count fully. A moment's rest may be the top of a jump."""
MOST_OF_REST = 0.6
"""A shorter rest counts fully too, if it is this share of all that the person has stood, plus `LEAST_REST`."""
LEAST_REST = 0.02
"""Seconds."""
LEDGE_WEIGHT = 0.3
"""The weight above which a raised footprint marks a ledge."""
ABOVE_SEAT = 0.8
"""Metres above a seat at which the background is read."""
STANDS_OUT = 1.06
"""How many times as far as a piece of furniture that background must be."""
MAX_SEAT_PULL = 0.5
"""In log depth: the most that furniture is brought nearer."""
MAX_SEAT_PUSH = 0.1
"""And the most that it is pushed away."""
SEAT_HALF_WIDTH = 0.33
"""Metres to either side of a seat that move with it."""
SEAT_HALF_HEIGHT = 0.5
"""Metres above and below it that do."""
SEAT_HALF_DEPTH = 0.15
"""And the same in log depth."""


def find_footing(keyframe: Keyframe, depth: Map, soles: Points, up: Vector, size: float) -> tuple[Cells, PerPoint]:
    """The cell of a depth map that holds each sole up, and its depth over the sole's; NaN out of view."""
    (rows, columns), inside, depths = keyframe.look_up(
        soles - size * np.array(PROBE_DEPTHS)[:, None, None] * up, depth.shape
    )
    under, lower = depth[rows, columns]
    # On top of something tall, the sole is at a blurred edge with the far background, and the thing itself is below.
    pick = (
        ((under > BACKGROUND_RATIO * lower) & (keyframe.view.ground[rows[0], columns[0]] < GROUND_CHANCE)).astype(int),
        np.arange(len(soles)),
    )
    cells = rows[pick], columns[pick]
    return cells, np.where(inside[0], depth[cells] / depths[pick].clip(1e-3), np.nan)


def head_excess(keyframe: Keyframe, vertices: Points, size: float) -> float | None:
    """How much further the scene head puts a person than these vertices of theirs are, as a logarithm."""
    cells, inside, depths = keyframe.look_up(vertices[::VERTEX_STRIDE], keyframe.view.depth.shape)
    if (shown := inside & (keyframe.view.person[cells] > PERSON_CHANCE)).sum() <= TOO_FEW_VERTICES:
        return None
    return float(np.median(np.log(keyframe.view.person_depth[cells] / (depths - TO_FRONT * size).clip(NEAREST))[shown]))


@dataclass(frozen=True)
class _Spot:
    point: Vector
    value: float
    weight: float


class Alignment:
    def __init__(self, ground: Ground) -> None:
        self.ground = ground
        self.version = 0
        self.seats: deque[_Spot] = deque(maxlen=KEPT)
        """Where people have sat."""
        self.head_errors: deque[_Spot] = deque(maxlen=KEPT)
        """Bodies' middles and their `head_excess`, in the keyframe numbered `errors_in`."""
        self.errors_in = 0

    def add_seat(self, point: Vector) -> None:
        self.version += self._merge(self.seats, _Spot(point, 0, 1))

    def add_glimpse(self, keyframe: Keyframe, vertices: Points, size: float) -> None:
        if keyframe.number != self.errors_in:
            self.head_errors.clear()
            self.errors_in = keyframe.number
        if keyframe.measured.mean() < WELL_MEASURED and (excess := head_excess(keyframe, vertices, size)) is not None:
            self._merge(self.head_errors, _Spot(vertices.mean(0), excess, 1))
            self.version += 1

    def _merge(self, spots: deque[_Spot], new: _Spot) -> bool:
        """Average a spot into the one that it is near. Returns whether there was none."""
        reach = SAME_SPOT * math.exp(self.ground.log_typical)
        key = next((key for key, old in enumerate(spots) if np.linalg.norm(old.point - new.point) < reach), None)
        if key is None:
            spots.append(new)
            return True
        old = spots[key]
        share = new.weight / (new.weight + spots[key].weight)
        point = old.point + share * (new.point - old.point)
        value = old.value + share * (new.value - old.value)
        spots[key] = _Spot(point, value, old.weight + new.weight)
        return False

    def applied(self, keyframe: Keyframe, floor: Mask, to_floor: Map) -> tuple[Map, Points]:
        """The depth with its floor cells changed by `to_floor`, and the raised places that people stood on.

        A surface scaled about the camera stays flat and keeps its slope, so each changes as nearly by one factor as
        it can, and most nearly from bottom to top: a wall follows the floor at its foot.
        """
        view = keyframe.view
        size = math.exp(self.ground.log_typical)
        usual = np.median(to_floor[floor]) if floor.any() else 0.0
        free = ~floor * (1 - keyframe.measured) ** 2
        down, right = (joint + JOINT_FLOOR for joint in joints(keyframe))
        stiffness = DOWN_STIFFNESS * down, ACROSS_STIFFNESS * right
        targets = [
            (np.full(floor.shape, USUAL_WEIGHT), usual),
            (floor * float(FIRM_WEIGHT), to_floor),
            (FIRM_WEIGHT * keyframe.measured**2 * ~floor, 0.0),
        ]
        from_people = []

        def fitted(terms: list[tuple[Map, Any]]) -> Map:
            """The depth that best meets these weights and changes in log depth."""
            total = np.sum([weights for weights, _ in terms], 0)
            change = laplacian.fit(total, sum(weights * x for weights, x in terms) / total, stiffness)
            return view.depth * np.exp(np.where(floor, to_floor, change)).astype(np.float32)

        def around(places_odom: Points, wanted: PerPoint, weights: PerPoint, metres: float) -> tuple[Map, Map]:
            """Ask for changes, from the depth that the floor alone gives, in what is within some metres of places."""
            reach = metres * size * np.exp(-wanted.clip(-1, 1))
            near = weights * np.exp(-cdist(points_odom.reshape(-1, 3), places_odom, "sqeuclidean") / reach**2)
            mean = (near @ wanted / (near.sum(1) + 1e-9)).reshape(floor.shape)
            return near.max(1).reshape(floor.shape) * free, np.log(depth / view.depth) + mean

        depth = fitted(targets)
        points_odom = keyframe.points(depth)
        if self.head_errors and keyframe.number == self.errors_in:
            middles = np.array([spot.point for spot in self.head_errors])
            wanted = -(np.array([spot.value for spot in self.head_errors]) + usual)
            weights = BODY_WEIGHT * np.exp(-((wanted / BODY_TOLERANCE) ** 4))
            from_people.append(around(middles, SHARED_ERROR * wanted, weights, BODY_REACH))
        # Steps, roofs and slopes come to the feet on them. On a floor it is the feet that move.
        soles, rests = self._raised_soles()
        if len(soles):
            cells, ratios = find_footing(keyframe, depth, soles, self.ground.up, size)
            wanted = -np.log(np.nan_to_num(ratios, nan=100))  # out of view: so far off as to have no weight
            weights = np.exp(-((wanted / np.where(wanted > 0, PUSH_TOLERANCE, PULL_TOLERANCE)) ** 4)) * rests
            from_people.append(around(points_odom[cells], wanted, FIRM_WEIGHT * weights, FOOT_REACH))
            soles = soles[weights > LEDGE_WEIGHT]
        return fitted([*targets, *from_people]) if from_people else depth, soles

    def _raised_soles(self) -> tuple[Points, PerPoint]:
        """Where people have rested off the ground, and how much each rest counts, from 0 to 1."""
        ground = self.ground
        raised = [
            (key[0], place)
            for key, place in ground.places.items()
            if place.on_ground < RAISED_CHANCE or not ground.is_on_ground(key[0], place)
        ][-KEPT:]
        soles = np.array([ground.sole(person, place) for person, place in raised]).reshape(-1, 3)
        rests = [
            place.seconds / min(FULL_REST, MOST_OF_REST * ground.people[person].stood + LEAST_REST)
            for person, place in raised
        ]
        return soles, np.minimum(rests, 1)

    def with_seats(self, keyframe: Keyframe, floor: Mask, depth: Map) -> Map:
        size = math.exp(self.ground.log_typical)
        free = ~floor * (1 - keyframe.measured) ** 2
        for seat in self.seats:
            depth = depth * np.exp(free * _to_seat(keyframe, depth, seat.point, self.ground.up, size))
        return depth.astype(np.float32)


def _to_seat(keyframe: Keyframe, depth: Map, seat: Vector, up: Vector, size: float) -> Map | float:
    """The change in log depth that brings the piece of furniture seen behind a seat to it, as one."""
    cells, inside, depths = keyframe.look_up(seat + size * np.outer([0, ABOVE_SEAT], up), depth.shape)
    there, above = depth[cells]
    wanted = math.log(max(depths[0], 1e-3) / there)
    # Furniture stands out from what is above it, unlike a wall; and what is well in front only hides the seat.
    if not inside[0] or above < STANDS_OUT * there or not -MAX_SEAT_PULL < wanted < MAX_SEAT_PUSH:
        return 0.0
    offsets = (keyframe.points(depth * math.exp(wanted)) - seat) / size
    heights = offsets @ up
    sideways = offsets @ unit(np.cross(up, seat - keyframe.T_odom_cam[:3, 3]))
    return wanted * (
        (abs(sideways) < SEAT_HALF_WIDTH)
        & (abs(heights) < SEAT_HALF_HEIGHT)
        & (abs(np.log(depth / there)) < SEAT_HALF_DEPTH)
    )
