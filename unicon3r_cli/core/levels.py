"""Level floors, as heights along up, and how a body comes down to one."""

import numpy as np

from unicon3r_cli.core.geometry import Array


def nearest_level(levels: Array, heights: Array) -> Array:
    return levels[abs(np.asarray(heights)[..., None] - levels).argmin(-1)]


def drop(gap: Array, to_pivot: Array, up: Array, size: Array) -> Array:
    """The (..., 3) shift that lowers a body by `gap`: along the ray to a pivot, unless that ray is nearly level."""
    along = to_pivot @ up
    share = 0.05**2 * along / (0.05**2 * along**2 + (0.02 * size) ** 2)
    return -gap[..., None] * (share[..., None] * to_pivot + (1 - share * along)[..., None] * up)
