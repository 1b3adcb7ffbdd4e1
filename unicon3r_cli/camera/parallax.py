"""Carry what parallax says about a keyframe's corners to its whole depth map."""

import numpy as np
from scipy.linalg import inv, solve

from unicon3r_cli.camera.lens import Lens
from unicon3r_cli.camera.nodes import Node
from unicon3r_cli.core.geometry import Array, map_rays, pixel_grid
from unicon3r_cli.core.imaging import resize_like, sample

REACH, DEPTH_REACH = 180.0, 0.3
"""How far the head's errors stay alike: in odometry's pixels, and in its own log depth, so not across edges."""
NOISE = 0.05
"""The variance of a well-measured corner's depth, over that of the head's errors."""


def correct(node: Node, lens: Lens) -> None:
    """Set the node's maps from its bend, and from Gaussian-process regression on what the bend leaves."""
    height, width = node.guess.shape
    node.log_depth = node.guess + map_rays(lens.K_guess, width, height) @ node.bend
    if (known := node.parallax > 0.2).sum() >= 5:
        # The adjustment has already drawn each depth towards its guess.
        share = node.parallax[known]
        misses = (node.log_depths - node.bent(lens))[known] / share
        corners = np.c_[node.corners / REACH, node.guesses / DEPTH_REACH][known]
        alike, noise = _likeness(corners, corners), NOISE + (1 - share) / share
        # Corners on shadows, reflections and outlines disagree with their neighbours.
        noise *= 1 + (noise * (solve(alike + np.diag(noise), misses, assume_a="pos") / 0.15) ** 2) ** 2
        inverse = inv(alike + np.diag(noise)).astype(np.float32)
        pixels = pixel_grid(width, height) * node.gray.shape[::-1] / (width, height)
        cells = np.dstack([pixels / REACH, node.guess / DEPTH_REACH]).reshape(-1, 3)
        near = _likeness(cells, corners).reshape(height, width, -1)
        node.log_depth = node.log_depth + near @ (inverse @ misses).astype(np.float32)
        few = near[1::2, 1::2]
        node.measured = resize_like(
            np.einsum("yxn,yxn->yx", np.tensordot(few, inverse, 1), few).clip(0, 1) ** 2, node.guess
        )
    # Corners that no other node saw follow their neighbours.
    node.log_depths = np.where(known, node.log_depths, sample(resize_like(node.log_depth, node.gray), node.corners))


def _likeness(a: Array, b: Array) -> Array:
    a, b = a.astype(np.float32), b.astype(np.float32)
    squares = a @ (-2 * b.T) + (a * a).sum(1)[:, None] + (b * b).sum(1)
    return np.exp(-np.sqrt(abs(squares)))
