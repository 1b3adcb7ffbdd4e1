"""Fit a map to values in its cells and to the steps between them, by least squares."""

import numpy as np
from scipy.linalg import solveh_banded

from unicon3r_cli.core.geometry import Array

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
    # Rows get an odd length, so that in reading order a cell's four neighbours all have the other parity.
    stride = width | 1
    diagonal, pull, below, beside = grids = np.zeros((4, height + height % 2, stride))
    diagonal[:] = 1
    diagonal[:height, :width], pull[:height, :width] = holds, holds * values
    below[: height - 1, :width], beside[:height, : width - 1] = down, right
    for weight, near, far in zip(stiffness, *sides(diagonal[:height, :width])):
        near += weight
        far += weight
    for weight, step, near, far in zip(stiffness, steps or (), *sides(pull[:height, :width])):
        near -= weight * step
        far += weight * step
    return _solve(grids.reshape(4, -1), stride).reshape(-1, stride)[:height, :width].astype(np.float32)


def _solve(grids: Array, stride: int) -> Array:
    """The odd cells touch only even ones, so they are eliminated first, which halves the banded system."""
    diagonal, pull, below, beside = grids
    half, count = stride // 2, len(diagonal) // 2
    # For each neighbour of an odd cell: how far on it is among the even cells, and the link to it.
    links = [(-half, np.roll(below, stride)[1::2]), (0, beside[::2]), (1, beside[1::2]), (half + 1, below[1::2])]
    bands, even_pull = np.zeros((count, stride + 1)).T, pull[::2].copy()  # laid out as LAPACK wants them
    bands[0] = diagonal[::2]
    for index, (offset, weight) in enumerate(links):
        share = weight / diagonal[1::2]
        even_pull += np.roll(share * pull[1::2], offset)
        for further, other in links[index:]:
            bands[further - offset] -= np.roll(share * other, offset)
    even = solveh_banded(bands, even_pull, overwrite_ab=True, lower=True, check_finite=False)
    odd = (pull[1::2] + sum(weight * np.roll(even, -offset) for offset, weight in links)) / diagonal[1::2]
    return np.stack([even, odd], 1)
