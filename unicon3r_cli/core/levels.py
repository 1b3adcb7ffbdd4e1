"""Level floors, as heights along up, and how a body comes down to one."""

import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.shapes import Vector, Vectors

RANGE_SIGMA = 0.05
"""The error of a body's distance along its ray, over that distance."""
HEIGHT_SIGMA = 0.02
"""The error of its height from other causes, in metres of the average body."""


def nearest_level(
    levels: Float[np.ndarray, " levels"], heights: Float[np.ndarray, " *batch"]
) -> Float[np.ndarray, " *batch"]:
    return levels[abs(np.asarray(heights)[..., None] - levels).argmin(-1)]


def drop(
    gap: Float[np.ndarray, " *batch"], to_pivot: Vectors, up: Vector, size: Float[np.ndarray, " *batch"]
) -> Vectors:
    """The shift that lowers a body by `gap`: along the ray to a pivot, unless that ray is nearly level."""
    along = to_pivot @ up
    share = RANGE_SIGMA**2 * along / (RANGE_SIGMA**2 * along**2 + (HEIGHT_SIGMA * size) ** 2)
    return -gap[..., None] * (share[..., None] * to_pivot + (1 - share * along)[..., None] * up)
