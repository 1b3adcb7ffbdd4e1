"""Carry what parallax says about a keyframe's corners to its whole depth map."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import inv, solve

from unicon3r_cli.camera.lens import Lens
from unicon3r_cli.camera.nodes import Node
from unicon3r_cli.core.geometry import map_rays, pixel_grid
from unicon3r_cli.core.imaging import resize_like, sample

REACH = 180.0
"""How far the head's errors stay alike, in odometry's pixels."""
DEPTH_REACH = 0.3
"""The same in the head's own log depth, so that corrections stop at edges."""
NOISE = 0.05
"""The variance of a well-measured corner's depth, over that of the head's errors."""
MIN_PARALLAX = 0.2
"""The share of a corner's depth that must come from parallax for it to count as measured."""
MIN_CORNERS = 5
OUTLIER_SCALE = 0.15
"""The disagreement with its neighbours, in log depth, from which a corner counts for less."""


def correct(node: Node, lens: Lens) -> None:
    """Set the node's maps from its bend, and from Gaussian-process regression on what the bend leaves."""
    height, width = node.guess.shape
    node.log_depth = node.guess + map_rays(lens.K_guess, width, height) @ node.bend
    if (known := node.parallax > MIN_PARALLAX).sum() >= MIN_CORNERS:
        # The adjustment has already drawn each depth towards its guess.
        share = node.parallax[known]
        residuals = (node.log_depths - node.bent(lens))[known] / share
        corners = np.c_[node.corners / REACH, node.guesses / DEPTH_REACH][known]
        covariance = _kernel(corners, corners)
        noise = NOISE + (1 - share) / share
        # Corners on shadows, reflections and outlines disagree with their neighbours.
        noise *= 1 + (noise * (solve(covariance + np.diag(noise), residuals, assume_a="pos") / OUTLIER_SCALE) ** 2) ** 2
        inverse = inv(covariance + np.diag(noise)).astype(np.float32)
        pixels = pixel_grid(width, height) * node.gray.shape[::-1] / (width, height)
        cells = np.dstack([pixels / REACH, node.guess / DEPTH_REACH]).reshape(-1, 3)
        cross_covariance = _kernel(cells, corners).reshape(height, width, -1)
        node.log_depth = node.log_depth + cross_covariance @ (inverse @ residuals).astype(np.float32)
        few = cross_covariance[1::2, 1::2]
        node.measured = resize_like(
            np.einsum("yxn,yxn->yx", np.tensordot(few, inverse, 1), few).clip(0, 1) ** 2, node.guess
        )
    # Corners that no other node saw follow their neighbours.
    node.log_depths = np.where(known, node.log_depths, sample(resize_like(node.log_depth, node.gray), node.corners))


def _kernel(a: Float[np.ndarray, "first 3"], b: Float[np.ndarray, "second 3"]) -> Float[np.ndarray, "first second"]:
    a = a.astype(np.float32)
    b = b.astype(np.float32)
    squares = a @ (-2 * b.T) + (a * a).sum(1)[:, None] + (b * b).sum(1)
    return np.exp(-np.sqrt(abs(squares)))
