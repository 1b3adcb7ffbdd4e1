"""Straighten a depth map with its normals, which the scene head knows better from one cell to the next."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from unicon3r_cli.geometry import Array, map_rays, pinhole, unit

STIFFNESS = 40.0
"""How much a slope counts against a depth. Normals then decide shapes up to about its root, in cells."""
DISAGREEMENT = 0.012
"""A step in log depth this far from the one that the normals give is an edge, which normals cannot see."""


def straighten(log_depth: Array, normals: Array, relative_focal: float) -> tuple[Array, Array]:
    """The new log depth, and each cell's largest step in it that the normals do not explain."""
    height, width = log_depth.shape
    directions = map_rays(pinhole(relative_focal * np.hypot(width, height), width, height), width, height)
    cells = np.arange(log_depth.size).reshape(log_depth.shape)
    a, b = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()], np.r_[cells[:, 1:].ravel(), cells[1:].ravel()]
    directions, normals, depths = directions.reshape(-1, 3), normals.reshape(-1, 3), log_depth.ravel()

    shared = normals[a] + normals[b]
    facing_a, facing_b = ((-(unit(shared) * directions[cell]).sum(1)).clip(0.05) for cell in (a, b))
    wanted = np.log(facing_a / facing_b) - (depths[b] - depths[a])
    # An unsure normal comes out short.
    sure = (np.linalg.norm(shared, axis=1) / 2).clip(0, 1) ** 4
    weights = STIFFNESS * sure / (1 + (wanted / DISAGREEMENT) ** 2) ** 2
    pairs = np.arange(len(a))
    steps = sparse.csr_array((np.repeat([-1.0, 1.0], len(a)), (np.r_[pairs, pairs], np.r_[a, b])))
    system = sparse.eye_array(len(depths)) + steps.T @ sparse.diags_array(weights) @ steps
    change = cg(system, steps.T @ (weights * wanted), rtol=1e-3)[0]
    edge = np.zeros(len(depths), np.float32)
    np.maximum.at(edge, np.r_[a, b], np.tile(abs(steps @ change - wanted), 2).astype(np.float32))
    return (depths + change).reshape(height, width).astype(np.float32), edge.reshape(height, width)
