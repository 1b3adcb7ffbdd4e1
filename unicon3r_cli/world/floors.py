"""The level floors that a keyframe shows, and the storeys that floors from many keyframes belong to."""

from dataclasses import dataclass

import numpy as np

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.evidence import Keyframe
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.levels import nearest_level

MIN_AREA = 0.03


@dataclass(frozen=True)
class Floor:
    camera: Array
    middle: Array
    tolerance: float
    """How wrong its height below the camera may be, as a logarithm."""


def height_tolerance(measured: Array) -> Array:
    """How far from a floor, in log depth, a cell may seem and still be on it."""
    return 0.2 + 0.5 * (1 - measured) ** 4


def find_floors(keyframe: Keyframe, up: Array) -> tuple[list[Floor], Array]:
    """The nearest floor and perhaps another storey's, and the chance that each cell is on one of them."""
    view, camera = keyframe.view, keyframe.T_odom_cam[:3, 3]
    points = keyframe.points(view.depth)
    drops = (camera - points) @ up
    log_drops, left = np.log(drops.clip(1e-3)), (view.ground > 0.7) & (drops > 0.06 * view.depth)
    floors, on_floor = [], np.zeros(left.shape, bool)
    for _ in range(2):
        if left.mean() < MIN_AREA:
            break
        weights = left / view.depth**2
        measured = np.average(keyframe.measured, weights=weights)
        usual = np.quantile(log_drops, 0.5, weights=weights, method="inverted_cdf")
        misses = abs(log_drops - usual) / height_tolerance(measured)
        weights, left = weights * (misses < 1), left & (misses > 2)
        middle = np.tensordot(weights, points, 2) / weights.sum()
        offsets = ((points - middle) * np.sqrt(weights)[..., None]).reshape(-1, 3)
        normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
        # Stairs and hills can look like ground, but parallax shows their slope.
        if measured < 0.3 or abs(normal @ up) > np.cos(np.radians(9)):
            floors.append(Floor(camera, middle, float(height_tolerance(measured))))
            on_floor |= misses < 1.5
    return floors, view.ground * (on_floor | (keyframe.measured < 0.1))


def storeys(floors: list[Floor], up: Array) -> list[list[Floor]]:
    """Floors in the order seen, grouped by height. The first group is always kept, and a lone stray is not."""
    groups: list[list[Floor]] = []
    for floor in floors:
        drop, misses = (floor.camera - floor.middle) @ up, []
        for group in groups:
            level = np.median([other.middle @ up for other in group[-5:]])
            tolerance = max(floor.tolerance, min(other.tolerance for other in group[-5:]))
            misses.append(abs(np.log(max(floor.camera @ up - level, 1e-3) / max(drop, 1e-3))) / tolerance)
        if min(misses, default=1) < 1:
            groups[int(np.argmin(misses))].append(floor)
        else:
            groups.append([floor])
    return [group for group in groups if len(group) > 1 or group is groups[0] or group[0] is floors[-1]]


def joints(keyframe: Keyframe) -> laplacian.Links:
    """How surely neighbouring cells are on one surface."""
    down, right = (1 / (1 + (np.minimum(*pair) / 0.015) ** 4) for pair in zip(*laplacian.sides(keyframe.view.edge)))
    return down, right


def floor_cells(keyframe: Keyframe, up: Array, levels: Array) -> tuple[Array, Array]:
    """Which cells are on a storey's floor, and the change in log depth that puts them on its plane."""
    view, camera = keyframe.view, keyframe.T_odom_cam[:3, 3] @ up
    if not (levels < camera).any():
        return np.zeros(view.depth.shape, bool), np.zeros_like(view.depth)
    descent = -keyframe.directions(view.depth.shape[1], view.depth.shape[0]) @ up
    log_drops = np.log(descent.clip(0.01) * view.depth)
    wanted = nearest_level(np.log(camera - levels[levels < camera]), log_drops) - log_drops
    # Far off, the slightest error in up outweighs that in depth.
    near = np.exp(-((wanted / np.maximum(height_tolerance(keyframe.measured), 0.03 / descent.clip(0.04))) ** 4))
    # A surface is floor or not as a whole, so doubtful cells follow their neighbours.
    (down, right), sure = joints(keyframe), (2 * view.ground - 1) ** 4 + 0.01
    floor = laplacian.fit(sure, view.ground * near, (2 * down, 2 * right)) > 0.5
    return floor & (near > 0.1) & (descent > 0.01) & (view.sky < 0.5), wanted
