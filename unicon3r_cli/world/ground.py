"""Up, each storey's level and people's sizes, estimated together. They give the similarity from `odom` to the world.

A size is how many odometry units a person has for each metre of the average body. Where somebody stands ties
their size to the ground, and where they walk tilts the ground, so neither can be found alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float
from scipy.optimize import least_squares

from unicon3r_cli.body.model import STATURE
from unicon3r_cli.core.evidence import Keyframe
from unicon3r_cli.core.geometry import Similarity, unit
from unicon3r_cli.core.levels import nearest_level
from unicon3r_cli.core.shapes import Points, Vector, Vectors
from unicon3r_cli.world.floors import Floor, find_floors, storeys

LEAN_SIGMA = math.radians(6)
"""How far sideways a resting person leans."""
LOG_DEPTH_SIGMA = 0.12
"""The error of the scene head's depth under a foot."""
LOG_STATURE_SIGMA = 0.05
"""How much adults differ."""
SETTLING_SECONDS = 3.0
"""A size is final beside the others' once the person has stood in view for this long."""
MAX_PLACES = 200
"""Footprints that are kept."""
MAX_PEOPLE = 40
"""The latest people who are solved for, beside those of known height."""
MAX_VIEWS = 100
"""Keyframes that are kept."""
Levels = Float[np.ndarray, " storeys"]
Sizes = Float[np.ndarray, " people"]
Residuals = Float[np.ndarray, " residuals"]
"""In standard deviations."""
SETTLED_SIZE_SIGMA = 0.025
"""The error of the log size of somebody who has stood for long."""
UNSETTLED_SIZE_SIGMA = 0.06
"""What is added for somebody who has not stood at all."""
SIZE_SECONDS = 0.3
"""The time constant with which that fades as they stand."""
LOWEST_ONE_IN = 50
"""The bottom of a scene has one in this many of its points below it."""
UP_ROUNDS = 3
EARLIER_HEAD_SIZES = 14
"""How many are kept beside the latest."""
LIKELY_ON_GROUND = 0.5
MAX_SIZE_CONFLICT = 0.6
"""Between the log sizes that a person's feet and the scene head's depth of them give."""
SPOT_METRES = 0.6
"""The side of the cubes within which one person's footprints are merged."""
CLEARLY_ON_GROUND = 0.9
FIRST_PLACE_SECONDS = 0.3
"""Of rest, which are averaged into the place that sets the world's floor."""
OFF_GROUND_TOLERANCE = 0.025
"""How far from a level a sole is still on it, over the person's size plus the camera's height."""
ON_GROUND_TOLERANCE = 0.055
"""What is added where the scene head sees ground under the sole."""
HEAD_SCALE_SIGMA = 0.3
"""The error of the scene head's log scale, in one view."""
LEAST_HEAD_SCALE_SIGMA = 0.08
"""However many views there are."""
OVERRULED_SIGMA = 1.5
"""What is added once people have stood on the ground, and so give the scale."""
OVERRULING_SECONDS = 0.04
"""Of standing for each view, which that takes."""
KNOWN_STATURE_SIGMA = 0.001
"""Of the logarithm of a height that the user gave."""
LOOSE_SIGMA = 10
"""Of the levels and the settled people's growth: only enough to keep the problem well posed."""
ROBUST_SCALE = 2
"""Standard deviations: the scale of Cauchy's loss."""
SIGMAS_PER_TOLERANCE = 9
"""Of a floor's height."""
INDEPENDENT_FLOORS = 4
"""Floors share their errors, so any number count for no more than this many."""
LEAST_CAMERA_HEIGHT = 0.1
"""Above a floor, in odometry's units."""
HALF_WEIGHT_SECONDS = 0.5
"""The rest that gives a footprint half its weight."""
LEAST_WEIGHT = 0.2
"""Bounds the two weights by which a person's short rests are scaled."""
SOLE_SIGMA = 0.02
"""The error of a sole's height, in metres of the average body."""
SOLE_SIGMA_PER_METRE = 0.03
"""What is added for each metre that it is below the camera."""
UPRIGHT_COSINE = 0.75
"""Of a body's lean. One that leans by more than about 41 degrees says nothing of up."""
VERTICAL_COSINE = 0.95
"""A camera within about 18 degrees of straight down or up has no heading of its own."""


@dataclass(frozen=True)
class Footprint:
    """Somebody's lowest point while it rests. The vectors are of the average body, in the axes of `odom`."""

    camera: Vector
    to_sole: Vector
    lean: Vector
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
    up: Vector
    up_sigma: float
    floors: list[Floor]
    lowest: Vector
    metres_per_unit: float


@dataclass
class _Person:
    log_size: float
    head_log_sizes: list[float] = field(default_factory=list)
    """Log sizes from the scene head's depth of the person, which needs no feet."""
    stood: float = 0.0
    prominence: float = 0.0


class Ground:
    def __init__(self, heights: dict[int | None, float]) -> None:
        """`heights` are known statures by person, or under None for the most prominent person."""
        self.heights = heights
        self.up = np.array([0, -1.0, 0])
        self.log_typical = 0.0
        self.levels = np.zeros(1)
        """The height of each storey, in the order seen."""
        self.found = False
        """Whether any ground has been seen. Until then the one level is just the bottom of the scene."""
        self.version = 0
        self.keyframe: Keyframe | None = None
        self.on_floor = np.zeros(0)
        """The chance that each of the keyframe's cells is on a storey's floor."""
        self.views: list[_View] = []
        self.people: dict[int, _Person] = {}
        self.places: dict[tuple[int, ...], Footprint] = {}
        """Keyed by person and spot, so that standing long in one spot counts once."""
        self.first_place: tuple[int, Footprint] | None = None

    def size(self, person: int) -> float:
        return math.exp(self.people[person].log_size if person in self.people else self.log_typical)

    def size_sigma(self, person: int) -> float:
        """The likely error of a size, as a logarithm."""
        return SETTLED_SIZE_SIGMA + UNSETTLED_SIZE_SIGMA * math.exp(-self.people[person].stood / SIZE_SECONDS)

    @property
    def settling(self) -> bool:
        return any(self.people[key[0]].stood < SETTLING_SECONDS for key in list(self.places)[-1:])

    def add_keyframe(self, keyframe: Keyframe) -> None:
        view = keyframe.view
        points = keyframe.points(view.depth).reshape(-1, 3)
        up = keyframe.T_odom_cam[:3, :3] @ view.up_cam
        if self.keyframe is not None and not self.keyframe.same_lens(keyframe):
            self.views.clear()
            self.places = {}
            self.first_place = None
            self.people = {p: _Person(known.log_size) for p, known in self.people.items()}
        elif self.keyframe is not None and self.keyframe.number == keyframe.number:
            self.views.pop()
        self.keyframe = keyframe
        lowest = points[np.argsort(points @ up)[len(points) // LOWEST_ONE_IN]]
        self.views.append(_View(up, view.up_sigma, [], lowest, keyframe.metres_per_unit))
        floors, self.on_floor = find_floors(keyframe, self._seen_up()[0])
        self.views[-1].floors.extend(floors)
        if len(self.views) > MAX_VIEWS:  # the first views stay, to hold the ground at the first floor
            del self.views[MAX_VIEWS // 2]

    def _seen_up(self) -> tuple[Vector, float]:
        """Up by the keyframes alone, and its error. Their errors are alike, except that a close-up may be far off."""
        ups = np.array([view.up for view in self.views])
        sigmas = np.array([view.up_sigma for view in self.views])
        up = unit(np.median(ups, 0))
        for _ in range(UP_ROUNDS):
            variances = sigmas**2 + ((ups - up) ** 2).sum(1) / 2
            up = unit(variances**-2 @ ups)
        return up, float(variances.min() ** 0.5)

    def add_sighting(self, person: int, prominence: float, log_size: float | None) -> None:
        """`log_size` is the one that the scene head's depth of the person gives."""
        known = self.people.setdefault(person, _Person(self.log_typical))
        known.prominence += prominence
        if log_size is not None:
            known.head_log_sizes = [*known.head_log_sizes[-EARLIER_HEAD_SIZES:], log_size]

    def add_footprint(self, person: int, footprint: Footprint) -> None:
        # In a close-up, the pose prior may squeeze a whole body into a torso. Its feet are then not on the floor.
        if footprint.on_ground > LIKELY_ON_GROUND and any(
            abs(footprint.log_size - x) > MAX_SIZE_CONFLICT for x in self.people[person].head_log_sizes[-1:]
        ):
            return
        # Spots differ by direction, hardly by distance: a body's noise lies along its ray, and would tilt the ground.
        distance = 2 ** np.ceil(np.log2(np.linalg.norm(footprint.to_sole)))
        spot = footprint.camera / self.size(person) + distance * unit(footprint.to_sole)
        key = (person, *np.floor(spot / SPOT_METRES).astype(int).tolist())
        self.places[key] = self.places.pop(key).merged(footprint) if key in self.places else footprint
        if len(self.places) > MAX_PLACES:
            del self.places[next(iter(self.places))]
        if not self.people[person].stood and footprint.on_ground > CLEARLY_ON_GROUND:
            self.people[person].log_size = footprint.log_size  # a start from which a child is found at once
        self.people[person].stood += footprint.seconds
        if self.first_place is None:
            self.first_place = (person, footprint)
        elif self.first_place[0] == person and self.first_place[1].seconds < FIRST_PLACE_SECONDS:
            self.first_place = person, self.first_place[1].merged(footprint)

    def sole(self, person: int, footprint: Footprint) -> Vector:
        return footprint.camera + self.size(person) * footprint.to_sole

    def is_on_ground(self, person: int, footprint: Footprint) -> bool:
        level = self.level_near(sole := self.sole(person, footprint))
        reach = self.size(person) + abs(footprint.camera @ self.up - level)
        return self.found and bool(
            abs(sole @ self.up - level) < (OFF_GROUND_TOLERANCE + ON_GROUND_TOLERANCE * footprint.on_ground) * reach
        )

    def level_near(self, points: Vectors) -> Float[np.ndarray, " *batch"]:
        """The height of the storey nearest to each point."""
        return nearest_level(self.levels, points @ self.up)

    def solve(self) -> None:
        """Robust least squares over the tilt, the levels, the typical size and each size that has not settled.

        The last unknown grows the settled people together, since the scale goes on improving.
        """
        prior_up, up_sigma = self._seen_up()
        tangents = np.linalg.svd(prior_up[None])[2][1:]
        prior_levels, floor_errors = self._floor_terms(prior_up)
        sizes_from = 3 + len(prior_levels)
        heights = self._known_heights()
        recent = set(list(self.people)[-MAX_PEOPLE:])
        ids = [p for p in self.people if p in heights or p in recent]
        grounded_seconds, footprint_errors = self._footprint_terms(ids, prior_up)

        people = [self.people[p] for p in ids]
        log_sizes = np.array([person.log_size for person in people])
        free = np.array([person.stood < SETTLING_SECONDS for person in people], bool)
        height_known = np.array([p in heights for p in ids], bool)
        log_statures = np.log([heights.get(p, STATURE) / STATURE for p in ids])
        head_log_sizes = np.array([np.median(person.head_log_sizes or [np.nan]) for person in people])
        scene_log_size, scene_sigma = self._scene_scale(grounded_seconds)

        def residuals(x: Float[np.ndarray, " unknowns"]) -> Residuals:
            up = unit(prior_up + x[:2] @ tangents)
            log_typical = x[2]
            levels = x[3:sizes_from]
            logs = log_sizes + x[-1]
            logs[free] = x[sizes_from:-1]
            stature = logs - log_typical - log_statures
            # There are children but no giants, so only shortness may be an outlier.
            robust = (
                floor_errors(up, levels),
                *footprint_errors(up, levels, logs),
                np.nan_to_num(logs - head_log_sizes) / (2 * LOG_DEPTH_SIGMA),
                stature[~height_known].clip(max=0) / LOG_STATURE_SIGMA,
            )
            gaussian = (
                x[:2] / up_sigma,
                np.where(height_known, stature / KNOWN_STATURE_SIGMA, stature.clip(0) / LOG_STATURE_SIGMA),
                (levels - prior_levels) / LOOSE_SIGMA,
                x[-1:] / LOOSE_SIGMA,
                [(log_typical - scene_log_size) / scene_sigma],
            )
            errors = np.concatenate(robust)
            return np.concatenate(
                [ROBUST_SCALE * np.sign(errors) * np.sqrt(np.log1p(errors**2 / ROBUST_SCALE**2)), *gaussian]
            )

        start = np.r_[np.zeros(2), self.log_typical, prior_levels, log_sizes[free], 0]
        if self.version and self.found and len(self.levels) == len(prior_levels):
            start[:2] = tangents @ self.up
            start[3:sizes_from] = self.levels
        x = least_squares(residuals, start, method="lm", xtol=1e-4, ftol=1e-5).x
        self.up = unit(prior_up + x[:2] @ tangents)
        self.log_typical = float(x[2])
        self.levels = x[3:sizes_from]
        for person in self.people.values():
            person.log_size += x[-1]
        for index, log_size in zip(np.flatnonzero(free), x[sizes_from:-1]):
            people[index].log_size = float(log_size)
        self.version += 1

    def _scene_scale(self, grounded_seconds: float) -> tuple[float, float]:
        """The typical log size by the scene head alone, and its sigma."""
        log_size = -float(np.mean(np.log([view.metres_per_unit for view in self.views])))
        sigma = max(HEAD_SCALE_SIGMA / len(self.views) ** 0.5, LEAST_HEAD_SCALE_SIGMA)
        # Somebody hardly seen to stand might be a poster, so then the scene head has its say, the more for each view.
        overruled = min(grounded_seconds / (OVERRULING_SECONDS * len(self.views)), 1)
        return log_size, sigma + OVERRULED_SIGMA * overruled

    def _known_heights(self) -> dict[int, float]:
        by_id = {person: height for person, height in self.heights.items() if person is not None}
        if None in self.heights and self.people:
            by_id.setdefault(max(self.people, key=lambda p: self.people[p].prominence), self.heights[None])
        return by_id

    def _floor_terms(self, prior_up: Vector) -> tuple[Levels, Callable[[Vector, Levels], Residuals]]:
        """The levels by the keyframes alone, and how far their floors are from level planes, in standard deviations."""
        groups = storeys([floor for view in self.views for floor in view.floors], prior_up)
        self.found = bool(groups)
        floors = [floor for group in groups for floor in group]
        middles, cameras = np.reshape([(floor.middle, floor.camera) for floor in floors], (-1, 2, 3)).swapaxes(0, 1)
        storey = np.repeat(np.arange(len(groups)), [len(group) for group in groups] or 0)
        shares = (
            np.array([floor.tolerance for floor in floors])
            / SIGMAS_PER_TOLERANCE
            * max(len(floors) / INDEPENDENT_FLOORS, 1) ** 0.5
        )
        sigmas = shares * ((cameras - middles) @ prior_up).clip(LEAST_CAMERA_HEIGHT)
        levels = [np.median(middles[storey == index] @ prior_up) for index in range(len(groups))]
        lowest = min(view.lowest @ prior_up for view in self.views)
        return np.array(levels or [lowest]), lambda up, levels: (middles @ up - levels[storey]) / sigmas

    def _footprint_terms(
        self, ids: list[int], prior_up: Vector
    ) -> tuple[float, Callable[[Vector, Levels, Sizes], tuple[Residuals, ...]]]:
        """Seconds stood on the ground, and the footprints' errors for an up, levels and log sizes."""
        places = {key: place for key, place in self.places.items() if key[0] in ids}
        owner = np.array([ids.index(key[0]) for key in places], int)

        def column(name: str, *shape: int) -> Float[np.ndarray, "places ..."]:
            return np.array([getattr(place, name) for place in places.values()]).reshape(-1, *shape)

        cameras = column("camera", 3)
        to_soles = column("to_sole", 3)
        leans = column("lean", 3)
        scene_log_sizes = column("log_size")
        on_ground = column("on_ground")
        seconds = column("seconds")
        weights = seconds / (seconds + HALF_WEIGHT_SECONDS)
        # One person's errors repeat from place to place, so together they count for little more than one.
        shares = np.sqrt(weights / np.bincount(owner, weights)[owner].clip(LEAST_WEIGHT))
        height_sigmas = SOLE_SIGMA + SOLE_SIGMA_PER_METRE * abs(to_soles @ prior_up)
        height_weights = self.found * np.sqrt(shares * (2 * weights).clip(LEAST_WEIGHT) * on_ground) / height_sigmas
        size_weights = shares / (LOG_DEPTH_SIGMA * (3 - 2 * on_ground))
        # One view shows only whether somebody leans sideways.
        sideways = (
            unit(np.cross(to_soles, leans)) * (shares * (leans @ prior_up > UPRIGHT_COSINE) / LEAN_SIGMA)[:, None]
        )

        def errors(up: Vector, levels: Levels, log_sizes: Sizes) -> tuple[Residuals, ...]:
            soles = cameras @ up + np.exp(log_sizes[owner]) * (to_soles @ up)
            heights = (soles - nearest_level(levels, soles)) / np.exp(log_sizes[owner])
            return heights * height_weights, sideways @ up, (log_sizes[owner] - scene_log_sizes) * size_weights

        return float(seconds @ on_ground), errors

    def correctable(self, heights: Float[np.ndarray, " *batch"]) -> Float[np.ndarray, " *batch"]:
        """One where a height above the ground could be an earlier estimate's error; zero on another storey."""
        return np.exp(-((heights / math.exp(self.log_typical)) ** 6))

    def similarity(self, soles: Points) -> Similarity:
        """`odom` to world: the first camera is above the origin and looks towards -Z.

        `soles` are the lowest points of people, seen or not, which are the floor if nothing better is known.
        """
        floor = self.levels[0] if self.found or not len(soles) else np.median(soles @ self.up)
        if self.first_place is not None:
            sole = self.sole(*self.first_place)
            floor = self.level_near(sole) if self.is_on_ground(*self.first_place) else sole @ self.up
            floor = max(floor, self.levels.min()) if self.found else floor
        # A camera that points straight down or up has no heading but that of its picture's top.
        forward = np.array([0, 0, 1.0]) if abs(self.up[2]) < VERTICAL_COSINE else np.array([0, np.sign(self.up[2]), 0])
        right = unit(np.cross(forward, self.up))
        scale = math.exp(-self.log_typical)
        return Similarity(scale, np.array([right, self.up, np.cross(right, self.up)]), np.array([0, -scale * floor, 0]))
