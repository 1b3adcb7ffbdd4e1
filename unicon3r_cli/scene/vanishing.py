"""Refine up and the focal length with a picture's straight lines, most of which are upright or square to each other."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import minimize

from unicon3r_cli.core.geometry import Array, unit

UP_SIGMA, FOCAL_SIGMA = np.radians(3.5), 0.15
LINES, MIN_LENGTH = 250, 0.025
"""How many of the longest are used, and their least length over the diagonal."""
TRUST = 0.12
"""What a line counts for. Their errors are far from independent, and a place is never quite square."""
NUDGES = np.array([0.2, 0.2, 0.2, 0.01])
LEAST_UP_SIGMA, LEAST_FOCAL_SIGMA = np.radians(0.7), 0.04


@dataclass(frozen=True)
class Calibration:
    up: Array
    focal: float
    """Over the picture's diagonal."""
    up_sigma: float = UP_SIGMA
    focal_sigma: float = FOCAL_SIGMA


def refine(rgb: Array, guess: Calibration, focal_known: bool) -> Calibration:
    """The likeliest camera, with the guess as a prior. A picture with no such lines leaves it much as it was."""
    up, focal, size = guess.up, guess.focal, np.array(rgb.shape[1::-1])
    found = cv2.createLineSegmentDetector().detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))[0]
    ends = (np.reshape([] if found is None else found, (-1, 2, 2)) + 0.5 - size / 2) / np.hypot(*size)
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    # Lines along the picture's border are letterboxing.
    usable = (lengths > MIN_LENGTH) & (abs(ends).min(1) < 0.49 * size / np.hypot(*size)).all(1)
    best = np.flatnonzero(usable)[np.argsort(-lengths[usable])[:LINES]]
    middles, along, lengths = ends[best].mean(1), unit(ends[best, 1] - ends[best, 0]), lengths[best]
    tangents = np.linalg.svd(up[None])[2][1:]

    def camera(x: Array) -> tuple[Array, Array]:
        """Up and the focal length for (..., 4) tilts, zooms and headings, in standard deviations and radians."""
        return unit(up + UP_SIGMA * x[..., :2] @ tangents), focal * np.exp(FOCAL_SIGMA * x[..., 2] * (not focal_known))

    def cost(x: Array, slack: float) -> Array:
        (vertical, f), heading = camera(x), np.stack([np.cos(x[:, 3]), np.sin(x[:, 3])], 1) @ tangents
        first = unit(np.cross(vertical, heading))
        axes = np.stack([vertical, first, np.cross(vertical, first)], 1)[:, :, None]
        u, v = (f[:, None, None] * axes[..., k] - middles[:, k] * axes[..., 2] for k in (0, 1))
        sigmas = np.hypot(slack, 0.0005 / lengths)
        squares = (u * along[:, 1] - v * along[:, 0]) ** 2 / (u * u + v * v + 1e-12) / sigmas**2
        odds = (0.3 / sigmas / (1 + squares / 3) ** 2).sum(1)
        return (x[:, :3] ** 2).sum(1) / 2 - TRUST * np.log1p(odds).sum(1)

    def cost_and_slope(x: Array, slack: float) -> tuple[float, Array]:
        costs = cost(x + 1e-5 * np.eye(5, 4, -1), slack)
        return costs[0], (costs[1:] - costs[0]) / 1e-5

    starts = np.outer(np.linspace(0, np.pi / 2, 24, endpoint=False), [0, 0, 0, 1])
    x = starts[cost(starts, 0.05).argmin()]
    for slack in (0.04, 0.015, 0.008):
        x = minimize(cost_and_slope, x, (slack,), "BFGS", jac=True, options={"gtol": 0.05, "maxiter": 15}).x
    curvature = np.array([cost_and_slope(x + d, 0.008)[1] - cost_and_slope(x - d, 0.008)[1] for d in np.diag(NUDGES)])
    curvature /= 2 * NUDGES[:, None]
    strengths, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    sigmas = np.sqrt(axes**2 @ (1 / strengths.clip(1)))
    vertical, f = camera(x)
    up_sigma = max(UP_SIGMA * sigmas[:2].max(), LEAST_UP_SIGMA)
    return Calibration(vertical, float(f), up_sigma, max(FOCAL_SIGMA * sigmas[2], LEAST_FOCAL_SIGMA))
