"""Straighten a depth map with its normals, which the scene head knows better from one cell to the next."""

import cv2
import numpy as np

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.geometry import Array, map_rays, pinhole, unit

STIFFNESS = 600.0
"""How much a slope counts against a depth. Normals then decide shapes up to about its root, in cells."""
DISAGREEMENT = 0.006
"""A step in log depth this far from the one that the normals give is an edge, which normals cannot see."""
SQUARE = 0.25
"""Radians from upright or level within which a surface is taken to be so."""


def straighten(log_depth: Array, normals: Array, up: Array, rgb: Array, focal: float) -> tuple[Array, Array]:
    """The new log depth, and each cell's largest step in it that the normals do not explain.

    `rgb` is the picture at the map's size, and `focal` is over its diagonal.
    """
    height, width = log_depth.shape
    directions = map_rays(pinhole(focal * np.hypot(width, height), width, height), width, height)
    sure = np.linalg.norm(normals, axis=-1).clip(0, 1)  # an unsure normal comes out short
    steps, misses, trust = [], [], []
    for axis, (normal_a, normal_b, ray_a, ray_b) in enumerate(
        zip(*laplacian.sides(_squared_up(unit(normals), up)), *laplacian.sides(directions))
    ):
        facing_a, facing_b = ((-(unit(normal_a + normal_b) * ray).sum(-1)).clip(0.05) for ray in (ray_a, ray_b))
        steps.append(np.log(facing_a / facing_b))
        misses.append(_gathered(steps[-1] - np.diff(log_depth, axis=axis), rgb, axis))
        trust.append(STIFFNESS * (sum(side[axis] for side in laplacian.sides(sure)) / 2) ** 4)
    for _ in range(2):
        down, right = (weight / (1 + (miss / DISAGREEMENT) ** 2) ** 2 for weight, miss in zip(trust, misses))
        result = laplacian.fit(np.ones_like(log_depth), log_depth, (down, right), (steps[0], steps[1]))
        misses = [abs(np.diff(result, axis=axis) - step) for axis, step in enumerate(steps)]
    edge = np.zeros_like(result)
    for side in laplacian.sides(edge):
        for cells, miss in zip(side, misses):
            np.maximum(cells, miss, out=cells, casting="same_kind")
    return result, edge


def _gathered(steps: Array, rgb: Array, axis: int) -> Array:
    """The head blurs an edge over several cells. Gather its steps where depth and colour change most."""
    line = np.ones((5, 1) if axis == 0 else (1, 5))
    contrast = 15 + abs(np.diff(rgb.astype(float), axis=axis)).mean(-1)
    strength = cv2.blur(abs(steps) * contrast, (3, 1) if axis == 0 else (1, 3)) ** 4
    return cv2.filter2D(steps, -1, line) * strength / (cv2.filter2D(strength, -1, line) + 1e-20)


def _squared_up(normals: Array, up: Array) -> Array:
    rise = (normals @ up)[..., None]
    tilted, sloping = (1 - np.exp(-((square / SQUARE**2) ** 2)) for square in (rise**2, 1 - rise**2))
    return unit(rise * up * tilted + (normals - rise * up) * sloping)
