"""The level floors that a keyframe shows, and the storeys that floors from many keyframes belong to."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.evidence import Keyframe
from unicon3r_cli.core.levels import nearest_level
from unicon3r_cli.core.shapes import Map, Mask, Vector

MIN_AREA = 0.03
"""The share of the picture that a floor must cover."""
MEASURED_TOLERANCE = 0.2
"""In log depth, where parallax gives the depth."""
GUESSED_TOLERANCE = 0.5
"""What is added where the scene head alone does."""
GROUND_CHANCE = 0.7
"""Above which a cell may help to find a floor."""
MIN_DROP = 0.06
"""How far below the camera it must be, over its depth."""
MOST_FLOORS = 2
"""In one keyframe."""
OTHER_STOREY = 2
"""Tolerances from one floor beyond which a cell may be on another."""
SLOPE_SHOWN = 0.3
"""The share of its depth from parallax at which a floor's slope is believed."""
MAX_SLOPE = np.radians(9)
ON_FLOOR = 1.5
"""Tolerances from a floor within which a cell is on it."""
UNMEASURED = 0.1
"""With less of its depth from parallax than this, a cell is not ruled off the floor by its height."""
RECENT_FLOORS = 5
"""A storey's latest floors, which give its level."""
JOINT_STEP = 0.015
"""The unexplained step in log depth at which two cells are as likely as not to be on one surface."""
MIN_DESCENT = 0.01
"""For each unit of depth. A ray that falls less never meets a floor."""
UP_TOLERANCE = 0.03
"""Radians by which up may be wrong."""
SHALLOW_DESCENT = 0.04
"""Rays that fall less than this get no more tolerance for that."""
LEAST_WEIGHT = 0.01
"""Of a cell that is as likely ground as not. One that is certain has about one."""
SMOOTHNESS = 2
"""The weight of a disagreement between two cells of one surface."""
MIN_NEAR = 0.1
"""How well, from 0 to 1, a cell's own height must suit the floor, whatever its neighbours say."""


@dataclass(frozen=True)
class Floor:
    camera: Vector
    middle: Vector
    tolerance: float
    """How wrong its height below the camera may be, as a logarithm."""


def height_tolerance(measured: Float[np.ndarray, " *batch"]) -> Float[np.ndarray, " *batch"]:
    """How far from a floor, in log depth, a cell may seem and still be on it."""
    return MEASURED_TOLERANCE + GUESSED_TOLERANCE * (1 - measured) ** 4


def find_floors(keyframe: Keyframe, up: Vector) -> tuple[list[Floor], Map]:
    """The nearest floor and perhaps another storey's, and the chance that each cell is on one of them."""
    view = keyframe.view
    camera = keyframe.T_odom_cam[:3, 3]
    points_odom = keyframe.points(view.depth)
    drops = (camera - points_odom) @ up
    log_drops = np.log(drops.clip(1e-3))
    left = (view.ground > GROUND_CHANCE) & (drops > MIN_DROP * view.depth)
    floors = []
    on_floor = np.zeros(left.shape, bool)
    for _ in range(MOST_FLOORS):
        if left.mean() < MIN_AREA:
            break
        weights = left / view.depth**2
        measured = np.average(keyframe.measured, weights=weights)
        usual = np.quantile(log_drops, 0.5, weights=weights, method="inverted_cdf")
        residuals = abs(log_drops - usual) / height_tolerance(measured)
        weights = weights * (residuals < 1)
        left = left & (residuals > OTHER_STOREY)
        middle = np.tensordot(weights, points_odom, 2) / weights.sum()
        offsets = ((points_odom - middle) * np.sqrt(weights)[..., None]).reshape(-1, 3)
        normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
        # Stairs and hills can look like ground, but parallax shows their slope.
        if measured < SLOPE_SHOWN or abs(normal @ up) > np.cos(MAX_SLOPE):
            floors.append(Floor(camera, middle, float(height_tolerance(measured))))
            on_floor |= residuals < ON_FLOOR
    return floors, view.ground * (on_floor | (keyframe.measured < UNMEASURED))


def storeys(floors: list[Floor], up: Vector) -> list[list[Floor]]:
    """Floors in the order seen, grouped by height. The first group is always kept, and a lone stray is not."""
    groups: list[list[Floor]] = []
    for floor in floors:
        drop = (floor.camera - floor.middle) @ up
        residuals = []
        for group in groups:
            level = np.median([other.middle @ up for other in group[-RECENT_FLOORS:]])
            tolerance = max(floor.tolerance, min(other.tolerance for other in group[-RECENT_FLOORS:]))
            residuals.append(abs(np.log(max(floor.camera @ up - level, 1e-3) / max(drop, 1e-3))) / tolerance)
        if min(residuals, default=1) < 1:
            groups[int(np.argmin(residuals))].append(floor)
        else:
            groups.append([floor])
    return [group for group in groups if len(group) > 1 or group is groups[0] or group[0] is floors[-1]]


def joints(keyframe: Keyframe) -> laplacian.Links:
    """The chance that neighbouring cells are on one surface."""
    down, right = (
        1 / (1 + (np.minimum(*pair) / JOINT_STEP) ** 4) for pair in zip(*laplacian.sides(keyframe.view.edge))
    )
    return down, right


def floor_cells(keyframe: Keyframe, up: Vector, levels: Float[np.ndarray, " storeys"]) -> tuple[Mask, Map]:
    """Which cells are on a storey's floor, and the change in log depth that puts them on its plane."""
    view = keyframe.view
    camera = keyframe.T_odom_cam[:3, 3] @ up
    if not (levels < camera).any():
        return np.zeros(view.depth.shape, bool), np.zeros_like(view.depth)
    descent = -keyframe.directions(view.depth.shape[1], view.depth.shape[0]) @ up
    log_drops = np.log(descent.clip(MIN_DESCENT) * view.depth)
    wanted = nearest_level(np.log(camera - levels[levels < camera]), log_drops) - log_drops
    # Far off, the slightest error in up outweighs that in depth.
    near = np.exp(
        -((wanted / np.maximum(height_tolerance(keyframe.measured), UP_TOLERANCE / descent.clip(SHALLOW_DESCENT))) ** 4)
    )
    # A surface is floor or not as a whole, so uncertain cells follow their neighbours.
    down, right = joints(keyframe)
    confidence = (2 * view.ground - 1) ** 4 + LEAST_WEIGHT
    floor = laplacian.fit(confidence, view.ground * near, (SMOOTHNESS * down, SMOOTHNESS * right)) > 0.5
    return floor & (near > MIN_NEAR) & (descent > MIN_DESCENT) & (view.sky < 0.5), wanted
