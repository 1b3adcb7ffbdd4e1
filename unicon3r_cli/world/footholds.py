"""Bring the fused scene's steps and ledges to the bodies that finally rest on them. Floors do not move."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Points

SPOT = 0.08
"""Metres within which two footholds are the same."""
UNDER = 0.15
"""Metres across within which a patch is under a foothold."""
AROUND = 0.3
"""Metres across that its change reaches."""
FURTHEST = 0.3
"""The most metres that a surface moves."""
LAYER = 0.08
"""Metres of height that count as one surface."""
LEVEL_COSINE = 0.7
"""Of a normal's angle from up. A patch within about 45 degrees can be stood on."""


def conformed(
    points_world: Points,
    axes: Float[np.ndarray, "points 2 3"],
    on_floor: Bool[np.ndarray, " points"],
    soles: Float[np.ndarray, "soles 3"],
) -> Points:
    """The patches' points, in a world with Y up. `soles` are bodies' lowest points while they touch."""
    if not len(soles):
        return points_world
    level = np.flatnonzero((abs(unit(np.cross(axes[:, 0], axes[:, 1]))[:, 1]) > LEVEL_COSINE) & ~on_floor)
    if not len(level):
        return points_world
    spots = np.unique(soles // SPOT, axis=0, return_inverse=True)[1].ravel()
    soles = np.stack([np.bincount(spots, column) for column in soles.T], 1) / np.bincount(spots)[:, None]
    tree = KDTree(points_world[level, ::2])
    changes = np.zeros(len(points_world))
    nearest = np.full(len(points_world), np.inf)
    for sole, near in zip(soles, tree.query_ball_point(soles[:, ::2], AROUND)):
        rows = level[near][abs(points_world[level[near], 1] - sole[1]) < FURTHEST]
        away = np.linalg.norm(points_world[rows, ::2] - sole[::2], axis=1)
        gaps = sole[1] - points_world[rows, 1]
        if (away < UNDER).any():
            same = abs(gaps - np.median(gaps[away < UNDER])) < LAYER
            rows, away, gaps = (x[same & (away < nearest[rows])] for x in (rows, away, gaps))
            changes[rows] = gaps * np.interp(away, [UNDER, AROUND], [1, 0])
            nearest[rows] = away
    return points_world + np.outer(changes, [0, 1, 0])
