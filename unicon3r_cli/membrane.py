"""Fit a map to values in its cells and to the steps between them, by least squares."""

import numpy as np
from scipy.linalg import solveh_banded

from unicon3r_cli.geometry import Array

Links = tuple[Array, Array]
"""A value between each cell and the one below it, and between each cell and the one to its right."""


def sides(image: Array) -> tuple[Links, Links]:
    """The cells at the near ends of all links, and those at their far ends."""
    return (image[:-1], image[:, :-1]), (image[1:], image[:, 1:])


def fit(holds: Array, values: Array | float, stiffness: Links, steps: Links | None = None) -> Array:
    """The map x that minimises sum(holds * (x - values)^2) + sum(stiffness * (x's steps - steps)^2)."""
    (down, right), (height, width) = stiffness, holds.shape
    if width > height:  # the work goes with the square of the width
        return fit(holds.T, np.transpose(values), (right.T, down.T), steps and (steps[1].T, steps[0].T)).T
    # The bands are laid out as LAPACK wants them, or it would make a copy.
    bands, pull = np.zeros((height, width, width + 1)).transpose(2, 0, 1), np.array(holds * values, float)
    bands[0], bands[1, :, :-1], bands[width, :-1] = holds, -right, -down
    for weight, near, far in zip(stiffness, *sides(bands[0])):
        near += weight
        far += weight
    for weight, step, near, far in zip(stiffness, steps or (), *sides(pull)):
        near -= weight * step
        far += weight * step
    solution = solveh_banded(bands.reshape(width + 1, -1), pull.ravel(), True, True, True, False)
    return solution.reshape(height, width).astype(np.float32)
