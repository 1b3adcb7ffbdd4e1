"""Up, the ground's level and people's sizes, estimated together. They give the similarity from `odom` to the world.

A size is how many odometry units a person has for each metre of the average body. Where somebody stands ties
their size to the ground, and where they walk tilts the ground, so neither can be found alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import least_squares

from unicon3r_cli.body.model import STATURE
from unicon3r_cli.evidence import Keyframe
from unicon3r_cli.geometry import Array, Similarity, unit

UP_SIGMA, LEAN_SIGMA = math.radians(3), math.radians(6)
LOG_DEPTH_SIGMA, LOG_STATURE_SIGMA = 0.12, 0.05
SETTLING_SECONDS = 3.0
"""A size is final once the person has stood in view for this long."""
MAX_PLACES, MAX_PEOPLE, MAX_VIEWS = 200, 40, 100


@dataclass(frozen=True)
class Footprint:
    """Somebody's lowest point while it rests. The vectors are of the average body, in the axes of `odom`."""

    camera: Array
    to_sole: Array
    lean: Array
    """From the feet to the centre of mass."""
    log_size: float
    """The size that would put the sole on the scene head's surface."""
    on_ground: float
    seconds: float

    def merged(self, other: "Footprint") -> "Footprint":
        share = other.seconds / (self.seconds + other.seconds)
        mean = {name: value + share * (getattr(other, name) - value) for name, value in vars(self).items()}
        return replace(Footprint(**mean), seconds=self.seconds + other.seconds)


@dataclass(frozen=True)
class _View:
    up: Array
    camera: Array
    floor: Array | None
    """A point in the middle of the ground that it shows."""
    lowest: Array
    metres_per_unit: float


@dataclass
class _Person:
    log_size: float
    glimpses: list[float] = field(default_factory=list)
    """Log sizes from the scene head's depth of the person, which needs no feet."""
    stood: float = 0.0
    prominence: float = 0.0


class Ground:
    def __init__(self, heights: dict[int | None, float]) -> None:
        """`heights` are known statures by person, or under None for the most prominent person."""
        self.heights = heights
        self.up, self.level, self.log_typical = np.array([0, -1.0, 0]), 0.0, 0.0
        self.found = False
        """Whether any ground has been seen. Until then `level` is just the bottom of the scene."""
        self.version = 0
        self.keyframe: Keyframe | None = None
        self.views: list[_View] = []
        self.people: dict[int, _Person] = {}
        self.places: dict[tuple[int, ...], Footprint] = {}
        """Keyed by person and spot, so that standing long in one spot counts once."""
        self.first_place: tuple[int, Footprint] | None = None

    def size(self, person: int) -> float:
        return math.exp(self.people[person].log_size if person in self.people else self.log_typical)

    @property
    def settling(self) -> bool:
        return any(self.people[key[0]].stood < SETTLING_SECONDS for key in list(self.places)[-1:])

    def add_keyframe(self, keyframe: Keyframe) -> None:
        view, camera = keyframe.view, keyframe.T_odom_cam[:3, 3]
        points, up = keyframe.points(view.depth).reshape(-1, 3), keyframe.T_odom_cam[:3, :3] @ view.up_cam
        weights = (view.ground > 0.7).ravel() / view.depth.ravel() ** 2
        floor = weights @ points / weights.sum() if np.mean(weights > 0) > 0.03 else None
        if floor is not None and (camera - floor) @ up <= 0:
            floor = None
        if self.keyframe is not None and not self.keyframe.same_lens(keyframe):
            self.views.clear()
            self.places, self.first_place = {}, None
            self.people = {p: _Person(known.log_size) for p, known in self.people.items()}
        elif self.keyframe is not None and self.keyframe.number == keyframe.number:
            self.views.pop()
        self.keyframe = keyframe
        lowest = points[np.argsort(points @ up)[len(points) // 50]]
        self.views.append(_View(up, camera, floor, lowest, keyframe.metres_per_unit))
        if len(self.views) > MAX_VIEWS:  # the first views stay, to hold the ground at the first floor
            del self.views[MAX_VIEWS // 2]

    def add_sighting(self, person: int, prominence: float, log_size: float | None) -> None:
        known = self.people.setdefault(person, _Person(self.log_typical))
        known.prominence += prominence
        if log_size is not None and len(known.glimpses) < 5:
            known.glimpses.append(log_size)

    def add_footprint(self, person: int, footprint: Footprint) -> None:
        # Spots differ by direction, hardly by distance: a body's noise lies along its ray, and would tilt the ground.
        distance = 2 ** np.ceil(np.log2(np.linalg.norm(footprint.to_sole)))
        spot = footprint.camera / self.size(person) + distance * unit(footprint.to_sole)
        key = (person, *np.floor(spot / 0.6).astype(int).tolist())
        self.places[key] = self.places.pop(key).merged(footprint) if key in self.places else footprint
        if len(self.places) > MAX_PLACES:
            del self.places[next(iter(self.places))]
        self.people[person].stood += footprint.seconds
        if self.first_place is None:
            self.first_place = person, footprint
        elif self.first_place[0] == person and self.first_place[1].seconds < 0.3:
            self.first_place = person, self.first_place[1].merged(footprint)

    def sole(self, person: int, footprint: Footprint) -> Array:
        return footprint.camera + self.size(person) * footprint.to_sole

    def is_on_ground(self, person: int, footprint: Footprint) -> bool:
        tolerance = (0.025 + 0.055 * footprint.on_ground) * (
            self.size(person) + abs(footprint.camera @ self.up - self.level)
        )
        return self.found and abs(self.sole(person, footprint) @ self.up - self.level) < tolerance

    def solve(self) -> None:
        """Robust least squares over the tilt, the level, the typical size and each size that has not settled."""
        prior_up = unit(np.sum([view.up for view in self.views], 0))
        tangents = np.linalg.svd(prior_up[None])[2][1:]
        prior_level, floor_errors = self._floor_terms(prior_up)
        heights = self._known_heights()
        recent = set(list(self.people)[-MAX_PEOPLE:])
        ids = [p for p in self.people if p in heights or p in recent]
        grounded, footprint_errors = self._footprint_terms(ids, prior_up)

        people = [self.people[p] for p in ids]
        log_sizes = np.array([person.log_size for person in people])
        free = np.array([person.stood < SETTLING_SECONDS for person in people], bool)
        told = np.array([p in heights for p in ids], bool)
        log_statures = np.log([heights.get(p, STATURE) / STATURE for p in ids])
        glimpses = np.array([np.median(person.glimpses or [np.nan]) for person in people])
        head_log_size = -float(np.mean(np.log([view.metres_per_unit for view in self.views])))
        # Somebody never seen to stand might be a poster, so then the scene head has its say on the scale.
        head_sigma = 1.5 if grounded else 0.3

        def residuals(x: Array) -> Array:
            up, level, log_typical, logs = unit(prior_up + x[:2] @ tangents), x[2], x[3], log_sizes.copy()
            logs[free] = x[4:]
            stature = logs - log_typical - log_statures
            # There are children but no giants, so only shortness may be an outlier.
            doubtful = (
                floor_errors(up, level),
                *footprint_errors(up, level, logs),
                np.nan_to_num(logs - glimpses) / (2 * LOG_DEPTH_SIGMA),
                stature[~told].clip(max=0) / LOG_STATURE_SIGMA,
            )
            firm = (
                x[:2] / UP_SIGMA,
                np.where(told, stature / 0.001, stature.clip(0) / LOG_STATURE_SIGMA),
                [(level - prior_level) / 10, (log_typical - head_log_size) / head_sigma],
            )
            errors = np.concatenate(doubtful)
            return np.concatenate([2 * np.sign(errors) * np.sqrt(np.log1p(errors**2 / 4)), *firm])

        start = np.r_[np.zeros(2), prior_level, self.log_typical, log_sizes[free]]
        if self.version and self.found:
            start[:3] = *(tangents @ self.up), self.level
        x = least_squares(residuals, start, method="lm", xtol=1e-4, ftol=1e-5).x
        self.up, self.level, self.log_typical = unit(prior_up + x[:2] @ tangents), float(x[2]), float(x[3])
        for index, log_size in zip(np.flatnonzero(free), x[4:]):
            people[index].log_size = float(log_size)
        self.version += 1

    def _known_heights(self) -> dict[int, float]:
        by_id = {person: height for person, height in self.heights.items() if person is not None}
        if None in self.heights and self.people:
            by_id.setdefault(max(self.people, key=lambda p: self.people[p].prominence), self.heights[None])
        return by_id

    def _floor_terms(self, prior_up: Array) -> tuple[float, Callable[[Array, float], Array]]:
        """The level by the scene head alone, and how far its floors are from a plane, in standard deviations."""
        pairs = np.array([(v.floor, v.camera) for v in self.views if v.floor is not None]).reshape(-1, 2, 3)
        floors, self.found = pairs[:, 0], len(pairs) > 0
        sigmas = 0.08 * ((pairs[:, 1] - floors) @ prior_up).clip(0.1) * max(len(floors) / 4, 1) ** 0.5
        level = np.median(floors @ prior_up) if self.found else min(view.lowest @ prior_up for view in self.views)
        return float(level), lambda up, level: (floors @ up - level) / sigmas

    def _footprint_terms(
        self, ids: list[int], prior_up: Array
    ) -> tuple[bool, Callable[[Array, float, Array], tuple[Array, ...]]]:
        """Whether anybody stood on the ground, and the footprints' errors for an up, a level and log sizes."""
        places = {key: place for key, place in self.places.items() if key[0] in ids}
        owner = np.array([ids.index(key[0]) for key in places], int)

        def column(name: str, *shape: int) -> Array:
            return np.array([getattr(place, name) for place in places.values()]).reshape(-1, *shape)

        cameras, to_soles, leans = column("camera", 3), column("to_sole", 3), column("lean", 3)
        scene_log_sizes, on_ground, seconds = column("log_size"), column("on_ground"), column("seconds")
        weights = seconds / (seconds + 0.5)
        # One person's errors repeat from place to place, so together they count for little more than one.
        shares = np.sqrt(weights / np.bincount(owner, weights)[owner].clip(0.2))
        height_sigmas = 0.02 + 0.03 * abs(to_soles @ prior_up)
        height_weights = self.found * np.sqrt(shares * (2 * weights).clip(0.2) * on_ground) / height_sigmas
        size_weights = shares / (LOG_DEPTH_SIGMA * (3 - 2 * on_ground))
        # One view shows only whether somebody leans sideways.
        sideways = unit(np.cross(to_soles, leans)) * (shares * (leans @ prior_up > 0.75) / LEAN_SIGMA)[:, None]

        def errors(up: Array, level: float, log_sizes: Array) -> tuple[Array, ...]:
            heights = (cameras @ up - level) / np.exp(log_sizes[owner]) + to_soles @ up
            return heights * height_weights, sideways @ up, (log_sizes[owner] - scene_log_sizes) * size_weights

        return bool(weights @ on_ground > 0.02), errors

    def correctable(self, heights: Array) -> Array:
        """One where a height above the ground could be an earlier estimate's error; zero on another storey."""
        return np.exp(-((heights / math.exp(self.log_typical)) ** 6))

    def similarity(self, soles: Array) -> Similarity:
        """`odom` to world: the first camera is above the origin and looks towards -Z.

        `soles` are (N, 3) lowest points of people, seen or not, which are the floor if nothing better is known.
        """
        floor = self.level if self.found or not len(soles) else float(np.median(soles @ self.up))
        if self.first_place is not None and not self.is_on_ground(*self.first_place):
            floor = float(self.sole(*self.first_place) @ self.up)
        # A camera that points straight down or up has no heading but that of its picture's top.
        forward = np.array([0, 0, 1.0]) if abs(self.up[2]) < 0.95 else np.array([0, np.sign(self.up[2]), 0])
        right = unit(np.cross(forward, self.up))
        scale = math.exp(-self.log_typical)
        return Similarity(scale, np.array([right, self.up, np.cross(right, self.up)]), np.array([0, -scale * floor, 0]))
