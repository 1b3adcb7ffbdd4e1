"""Bring the fused scene's steps and ledges to the bodies that finally rest on them. Floors do not move."""

import numpy as np
from scipy.spatial import KDTree

from unicon3r_cli.core.geometry import Array, unit

SPOT, UNDER, AROUND = 0.08, 0.15, 0.3
"""How near two footholds are the same, how near a patch is under one, and how far its change reaches, across."""
FURTHEST, LAYER = 0.3, 0.08
"""The most that a surface moves, and the heights that count as one surface."""


def conformed(points: Array, axes: Array, on_floor: Array, soles: Array) -> Array:
    """The patches' points, in a world with Y up. `soles` are bodies' lowest points while they touch."""
    if not len(soles):
        return points
    level = np.flatnonzero((abs(unit(np.cross(axes[:, 0], axes[:, 1]))[:, 1]) > 0.7) & ~on_floor)
    if not len(level):
        return points
    spots = np.unique(soles // SPOT, axis=0, return_inverse=True)[1].ravel()
    soles = np.stack([np.bincount(spots, column) for column in soles.T], 1) / np.bincount(spots)[:, None]
    tree, changes, nearest = KDTree(points[level, ::2]), np.zeros(len(points)), np.full(len(points), np.inf)
    for sole, near in zip(soles, tree.query_ball_point(soles[:, ::2], AROUND)):
        rows = level[near][abs(points[level[near], 1] - sole[1]) < FURTHEST]
        away, gaps = np.linalg.norm(points[rows, ::2] - sole[::2], axis=1), sole[1] - points[rows, 1]
        if (away < UNDER).any():
            same = abs(gaps - np.median(gaps[away < UNDER])) < LAYER
            rows, away, gaps = (x[same & (away < nearest[rows])] for x in (rows, away, gaps))
            changes[rows], nearest[rows] = gaps * np.interp(away, [UNDER, AROUND], [1, 0]), away
    return points + np.outer(changes, [0, 1, 0])
