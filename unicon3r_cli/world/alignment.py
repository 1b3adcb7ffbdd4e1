"""Bring a keyframe's depth to the bodies in it. A body's distance is known far better than a guessed wall's."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.evidence import Keyframe
from unicon3r_cli.core.geometry import Array, unit
from unicon3r_cli.world.floors import joints
from unicon3r_cli.world.ground import Ground

KEPT = 30
GLIMPSE_TRUST = 0.4
"""The share of the head's error on a person that it is taken to make on the things around them."""


def find_footing(
    keyframe: Keyframe, depth: Array, soles: Array, up: Array, size: float
) -> tuple[tuple[Array, Array], Array]:
    """The cell of a depth map that holds each (N, 3) sole up, and its depth over the sole's; NaN out of view."""
    (rows, columns), inside, depths = keyframe.look_up(
        soles - size * np.array([0.02, 0.3])[:, None, None] * up, depth.shape
    )
    under, lower = depth[rows, columns]
    # On top of something tall, the sole is at a blurred edge with the far background, and the thing itself is below.
    pick = (
        ((under > 1.35 * lower) & (keyframe.view.ground[rows[0], columns[0]] < 0.5)).astype(int),
        np.arange(len(soles)),
    )
    cells = rows[pick], columns[pick]
    return cells, np.where(inside[0], depth[cells] / depths[pick].clip(1e-3), np.nan)


def head_excess(keyframe: Keyframe, vertices: Array, size: float) -> float | None:
    """How much further the scene head puts a person than these vertices of theirs are, as a logarithm."""
    cells, inside, depths = keyframe.look_up(vertices[::10], keyframe.view.depth.shape)
    if (shown := inside & (keyframe.view.person[cells] > 0.7)).sum() <= 20:
        return None
    return float(np.median(np.log(keyframe.view.person_depth[cells] / (depths - 0.06 * size).clip(0.1))[shown]))


@dataclass(frozen=True)
class _Spot:
    point: Array
    value: float
    weight: float


class Alignment:
    def __init__(self, ground: Ground) -> None:
        self.ground, self.version = ground, 0
        self.seats: deque[_Spot] = deque(maxlen=KEPT)
        """Where people have sat."""
        self.glimpses: deque[_Spot] = deque(maxlen=KEPT)
        """Bodies' middles and their `head_excess`, in the keyframe numbered `glimpsed_in`."""
        self.glimpsed_in = 0

    def add_seat(self, point: Array) -> None:
        self.version += self._merge(self.seats, _Spot(point, 0, 1))

    def add_glimpse(self, keyframe: Keyframe, vertices: Array, size: float) -> None:
        if keyframe.number != self.glimpsed_in:
            self.glimpses.clear()
            self.glimpsed_in = keyframe.number
        if keyframe.measured.mean() < 0.3 and (excess := head_excess(keyframe, vertices, size)) is not None:
            self._merge(self.glimpses, _Spot(vertices.mean(0), excess, 1))
            self.version += 1

    def _merge(self, spots: deque[_Spot], new: _Spot) -> bool:
        """Average a spot into the one that it is near. Returns whether there was none."""
        reach = 0.5 * math.exp(self.ground.log_typical)
        key = next((key for key, old in enumerate(spots) if np.linalg.norm(old.point - new.point) < reach), None)
        if key is None:
            spots.append(new)
            return True
        old, share = spots[key], new.weight / (new.weight + spots[key].weight)
        point, value = old.point + share * (new.point - old.point), old.value + share * (new.value - old.value)
        spots[key] = _Spot(point, value, old.weight + new.weight)
        return False

    def applied(self, keyframe: Keyframe, floor: Array, to_floor: Array) -> tuple[Array, Array]:
        """The depth with its floor cells changed by `to_floor`, and the (N, 3) raised places that people stood on.

        A surface scaled about the camera stays flat and keeps its slope, so each changes as nearly by one factor as
        it can, and most nearly from bottom to top: a wall follows the floor at its foot.
        """
        view, size = keyframe.view, math.exp(self.ground.log_typical)
        usual = np.median(to_floor[floor]) if floor.any() else 0.0
        free = ~floor * (1 - keyframe.measured) ** 2
        down, right = (joint + 0.003 for joint in joints(keyframe))
        pulls = [
            (np.full(floor.shape, 0.002), usual),
            (floor * 3.0, to_floor),
            (3 * keyframe.measured**2 * ~floor, 0.0),
        ]

        def changed() -> Array:
            holds = np.sum([weights for weights, _ in pulls], 0)
            change = laplacian.fit(holds, sum(weights * x for weights, x in pulls) / holds, (40 * down, 8 * right))
            return view.depth * np.exp(np.where(floor, to_floor, change)).astype(np.float32)

        def pull(places: Array, wanted: Array, weights: Array, metres: float) -> None:
            """Ask for changes, from the depth that the floor alone gives, in what is within some metres of places."""
            reach = metres * size * np.exp(-wanted.clip(-1, 1))
            near = weights * np.exp(-cdist(points.reshape(-1, 3), places, "sqeuclidean") / reach**2)
            mean = (near @ wanted / (near.sum(1) + 1e-9)).reshape(floor.shape)
            pulls.append((near.max(1).reshape(floor.shape) * free, np.log(depth / view.depth) + mean))

        depth, ledges = changed(), np.zeros((0, 3))
        points = keyframe.points(depth)
        if self.glimpses and keyframe.number == self.glimpsed_in:
            middles, excess = (np.array([getattr(s, name) for s in self.glimpses]) for name in ("point", "value"))
            wanted = -(excess + usual)
            pull(middles, GLIMPSE_TRUST * wanted, 0.1 * np.exp(-((wanted / 0.5) ** 4)), 1.0)
        # Steps, roofs and slopes come to the feet on them. On a floor it is the feet that move.
        places = [(key[0], place) for key, place in self.ground.places.items()]
        if raised := [(p, at) for p, at in places if at.on_ground < 0.3 or not self.ground.is_on_ground(p, at)][-KEPT:]:
            soles = np.array([self.ground.sole(*entry) for entry in raised])
            cells, ratios = find_footing(keyframe, depth, soles, self.ground.up, size)
            wanted = -np.log(np.nan_to_num(ratios, nan=100))
            # A moment's rest may be the top of a jump, unless it is most of what has been seen.
            rests = [place.seconds / min(0.3, 0.6 * self.ground.people[p].stood + 0.02) for p, place in raised]
            # What is well in front of a foot hides it, and does not hold it up.
            weights = np.exp(-((wanted / np.where(wanted > 0, 0.25, 0.6)) ** 4)) * np.minimum(rests, 1)
            pull(points[cells], wanted, 3 * weights, 0.7)
            ledges = soles[weights > 0.3]
        return changed() if len(pulls) > 3 else depth, ledges

    def with_seats(self, keyframe: Keyframe, floor: Array, depth: Array) -> Array:
        size, free = math.exp(self.ground.log_typical), ~floor * (1 - keyframe.measured) ** 2
        for seat in self.seats:
            depth = depth * np.exp(free * _to_seat(keyframe, depth, seat.point, self.ground.up, size))
        return depth.astype(np.float32)


def _to_seat(keyframe: Keyframe, depth: Array, seat: Array, up: Array, size: float) -> Array | float:
    """The change in log depth that brings the piece of furniture seen behind a seat to it, as one."""
    cells, inside, depths = keyframe.look_up(seat + size * np.outer([0, 0.8], up), depth.shape)
    there, above = depth[cells]
    wanted = math.log(max(depths[0], 1e-3) / there)
    # Furniture stands out from what is above it, unlike a wall; and what is well in front only hides the seat.
    if not inside[0] or above < 1.06 * there or not -0.5 < wanted < 0.1:
        return 0.0
    offsets = (keyframe.points(depth * math.exp(wanted)) - seat) / size
    heights, sideways = offsets @ up, offsets @ unit(np.cross(up, seat - keyframe.T_odom_cam[:3, 3]))
    return wanted * ((abs(sideways) < 0.33) & (abs(heights) < 0.5) & (abs(np.log(depth / there)) < 0.15))
