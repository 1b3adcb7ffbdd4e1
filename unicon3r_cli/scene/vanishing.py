"""Refine up and the focal length with a picture's straight lines, most of which are upright or square to each other."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Rgb, Vector, Vectors

UP_SIGMA = np.radians(3.5)
"""The error of the scene head's up, in radians."""
FOCAL_SIGMA = 0.15
"""The error of its log focal length."""
LINES = 250
"""How many of the longest are used."""
MIN_LENGTH = 0.025
"""Over the diagonal."""
LINE_WEIGHT = 0.12
"""What a line counts for. Their errors are far from independent, and a place is never quite square."""
NUDGES = np.array([0.2, 0.2, 0.2, 0.01])
"""The steps in each of the `Unknowns` over which the cost's curvature is taken."""
LEAST_UP_SIGMA = np.radians(0.7)
LEAST_FOCAL_SIGMA = 0.04
"""However well the lines agree, up and the log focal length are not believed to be better than these two."""
Unknowns = Float[np.ndarray, "*batch 4"]
"""Two tilts and a zoom, in standard deviations from the guess, and the heading of the walls, in radians."""
BORDER = 0.49
"""Lines that stay further than this share of a side from the centre are letterboxing."""
END_SIGMA = 0.0005
"""The error of a line's end, over the diagonal."""
INLIER_ODDS = 0.3
"""Over a line's sigma in radians: the odds that one which points right at a vanishing point belongs to it."""
HEADINGS = 24
"""How many are tried over a quarter turn, for a start."""
START_SLACK = 0.05
"""Radians added to each line's sigma while the start is chosen."""
SLACKS = (0.04, 0.015, 0.008)
"""The same in each round. It shrinks so that the first rounds pass over local minima."""
STOP_AT = {"gtol": 0.05, "maxiter": 15}


@dataclass(frozen=True)
class Calibration:
    up: Vector
    focal: float
    """Over the picture's diagonal."""
    up_sigma: float = UP_SIGMA
    focal_sigma: float = FOCAL_SIGMA


def _segments(
    rgb: Rgb,
) -> tuple[Float[np.ndarray, "lines 2"], Float[np.ndarray, "lines 2"], Float[np.ndarray, " lines"]]:
    """The longest lines' middles, directions and lengths, from the picture's centre and over its diagonal."""
    size = np.array(rgb.shape[1::-1])
    found = cv2.createLineSegmentDetector().detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))[0]
    ends = (np.reshape([] if found is None else found, (-1, 2, 2)) + 0.5 - size / 2) / np.hypot(*size)
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    usable = (lengths > MIN_LENGTH) & (abs(ends).min(1) < BORDER * size / np.hypot(*size)).all(1)
    best = np.flatnonzero(usable)[np.argsort(-lengths[usable])[:LINES]]
    return ends[best].mean(1), unit(ends[best, 1] - ends[best, 0]), lengths[best]


def refine(rgb: Rgb, guess: Calibration, focal_known: bool) -> Calibration:
    """The likeliest camera, with the guess as a prior. A picture with no such lines leaves it much as it was."""
    up = guess.up
    focal = guess.focal
    middles, along, lengths = _segments(rgb)
    tangents = np.linalg.svd(up[None])[2][1:]

    def camera(x: Unknowns) -> tuple[Vectors, Float[np.ndarray, " *batch"]]:
        """Up and the focal length."""
        return unit(up + UP_SIGMA * x[..., :2] @ tangents), focal * np.exp(FOCAL_SIGMA * x[..., 2] * (not focal_known))

    def cost(x: Float[np.ndarray, "tries 4"], slack: float) -> Float[np.ndarray, " tries"]:
        vertical, f = camera(x)
        heading = np.stack([np.cos(x[:, 3]), np.sin(x[:, 3])], 1) @ tangents
        first = unit(np.cross(vertical, heading))
        axes = np.stack([vertical, first, np.cross(vertical, first)], 1)[:, :, None]
        u, v = (f[:, None, None] * axes[..., k] - middles[:, k] * axes[..., 2] for k in (0, 1))
        sigmas = np.hypot(slack, END_SIGMA / lengths)
        squares = (u * along[:, 1] - v * along[:, 0]) ** 2 / (u * u + v * v + 1e-12) / sigmas**2
        odds = (INLIER_ODDS / sigmas / (1 + squares / 3) ** 2).sum(1)
        return (x[:, :3] ** 2).sum(1) / 2 - LINE_WEIGHT * np.log1p(odds).sum(1)

    def cost_and_slope(x: Unknowns, slack: float) -> tuple[float, Float[np.ndarray, " 4"]]:
        costs = cost(x + 1e-5 * np.eye(5, 4, -1), slack)
        return costs[0], (costs[1:] - costs[0]) / 1e-5

    starts = np.outer(np.linspace(0, np.pi / 2, HEADINGS, endpoint=False), [0, 0, 0, 1])
    x = starts[cost(starts, START_SLACK).argmin()]
    for slack in SLACKS:
        x = minimize(cost_and_slope, x, (slack,), "BFGS", jac=True, options=STOP_AT).x
    curvature = np.array(
        [cost_and_slope(x + d, SLACKS[-1])[1] - cost_and_slope(x - d, SLACKS[-1])[1] for d in np.diag(NUDGES)]
    )
    curvature /= 2 * NUDGES[:, None]
    strengths, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    sigmas = np.sqrt(axes**2 @ (1 / strengths.clip(1)))
    vertical, f = camera(x)
    up_sigma = max(UP_SIGMA * sigmas[:2].max(), LEAST_UP_SIGMA)
    return Calibration(vertical, float(f), up_sigma, max(FOCAL_SIGMA * sigmas[2], LEAST_FOCAL_SIGMA))
