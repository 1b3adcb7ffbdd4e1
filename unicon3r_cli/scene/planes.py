"""Straighten a depth map with its normals, which the scene head knows better from one cell to the next."""

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.geometry import map_rays, pinhole, unit
from unicon3r_cli.core.least_squares import Terms, reweighted
from unicon3r_cli.core.shapes import Map, Rgb, Vector, Vectors

STIFFNESS = 600.0
"""How much a slope counts against a depth. Normals then decide shapes up to about its root, in cells."""
DISAGREEMENT = 0.006
"""A step in log depth this far from the one that the normals give is an edge, which normals cannot see."""
SQUARE = 0.25
"""Radians from upright or level within which a surface is taken to be so."""
ROUNDS = 2
MIN_FACING = 0.05
"""The least that a ray is taken to point into a surface. One seen edge-on would give an endless step."""
BASE_CONTRAST = 15
"""Grey levels added to each change of colour, so that an edge in depth counts even without one."""


def straighten(
    log_depth: Map, normals: Float[np.ndarray, "rows columns 3"], up: Vector, rgb: Rgb, focal: float
) -> tuple[Map, Map]:
    """The new log depth, and each cell's largest step in it that the normals do not explain.

    `rgb` is the picture at the map's size, and `focal` is over its diagonal.
    """
    height, width = log_depth.shape
    directions = map_rays(pinhole(focal * np.hypot(width, height), width, height), width, height)
    confidence = np.linalg.norm(normals, axis=-1).clip(0, 1)  # an uncertain normal comes out short
    near_confidence, far_confidence = laplacian.sides(confidence)
    steps = []
    unexplained = []
    weights = []
    for axis, (normal_a, normal_b, ray_a, ray_b) in enumerate(
        zip(*laplacian.sides(_squared_up(unit(normals), up)), *laplacian.sides(directions))
    ):
        facing_a, facing_b = ((-(unit(normal_a + normal_b) * ray).sum(-1)).clip(MIN_FACING) for ray in (ray_a, ray_b))
        steps.append(np.log(facing_a / facing_b))
        unexplained.append(_gathered(steps[-1] - np.diff(log_depth, axis=axis), rgb, axis))
        weights.append(STIFFNESS * ((near_confidence[axis] + far_confidence[axis]) / 2) ** 4)

    def solve(stiffness: Terms) -> Map:
        return laplacian.fit(np.ones_like(log_depth), log_depth, (stiffness[0], stiffness[1]), (steps[0], steps[1]))

    def residuals_of(fitted: Map) -> Terms:
        return [abs(np.diff(fitted, axis=axis) - step) for axis, step in enumerate(steps)]

    result, residuals = reweighted(solve, residuals_of, weights, unexplained, DISAGREEMENT, ROUNDS)
    edge = np.zeros_like(result)
    for side in laplacian.sides(edge):
        for cells, residual in zip(side, residuals):
            np.maximum(cells, residual, out=cells, casting="same_kind")
    return result, edge


def _gathered(steps: Map, rgb: Rgb, axis: int) -> Map:
    """The head blurs an edge over several cells. Gather its steps where depth and colour change most."""
    line = np.ones((5, 1) if axis == 0 else (1, 5))
    contrast = BASE_CONTRAST + abs(np.diff(rgb.astype(float), axis=axis)).mean(-1)
    strength = cv2.blur(abs(steps) * contrast, (3, 1) if axis == 0 else (1, 3)) ** 4
    return cv2.filter2D(steps, -1, line) * strength / (cv2.filter2D(strength, -1, line) + 1e-20)


def _squared_up(normals: Vectors, up: Vector) -> Vectors:
    rise = (normals @ up)[..., None]
    tilted, sloping = (1 - np.exp(-((square / SQUARE**2) ** 2)) for square in (rise**2, 1 - rise**2))
    return unit(rise * up * tilted + (normals - rise * up) * sloping)
