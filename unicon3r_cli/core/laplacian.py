"""Fit a map to values in its cells and to the steps between them, by least squares."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import solveh_banded

from unicon3r_cli.core.shapes import Map

Links = tuple[Float[np.ndarray, "rows-1 columns *channels"], Float[np.ndarray, "rows columns-1 *channels"]]
"""A value between each cell and the one below it, and between each cell and the one to its right."""


def sides(image: Float[np.ndarray, "rows columns *channels"]) -> tuple[Links, Links]:
    """The cells at the near ends of all links, and those at their far ends."""
    return (image[:-1], image[:, :-1]), (image[1:], image[:, 1:])


def fit(weights: Map, values: Map | float, stiffness: Links, steps: Links | None = None) -> Map:
    """The map x that minimises sum(weights * (x - values)^2) + sum(stiffness * (x's steps - steps)^2)."""
    down, right = stiffness
    height, width = weights.shape
    if width > height:  # the work goes with the square of the width
        return fit(weights.T, np.transpose(values), (right.T, down.T), steps and (steps[1].T, steps[0].T)).T
    # Rows get an odd length, so that in reading order a cell's four neighbours all have the other parity.
    stride = width | 1
    diagonal, right_side, below, beside = grids = np.zeros((4, height + height % 2, stride))
    diagonal[:] = 1
    diagonal[:height, :width] = weights
    right_side[:height, :width] = weights * values
    below[: height - 1, :width] = down
    beside[:height, : width - 1] = right
    for weight, near, far in zip(stiffness, *sides(diagonal[:height, :width])):
        near += weight
        far += weight
    for weight, step, near, far in zip(stiffness, steps or (), *sides(right_side[:height, :width])):
        near -= weight * step
        far += weight * step
    return _solve(grids.reshape(4, -1), stride).reshape(-1, stride)[:height, :width].astype(np.float32)


def _solve(grids: Float[np.ndarray, "4 cells"], stride: int) -> Float[np.ndarray, "pairs 2"]:
    """The odd cells touch only even ones, so they are eliminated first, which halves the banded system."""
    diagonal, right_side, below, beside = grids
    half = stride // 2
    count = len(diagonal) // 2
    # For each neighbour of an odd cell: how far on it is among the even cells, and the link to it.
    links = [(-half, np.roll(below, stride)[1::2]), (0, beside[::2]), (1, beside[1::2]), (half + 1, below[1::2])]
    bands = np.zeros((count, stride + 1)).T  # laid out as LAPACK wants them
    even_right_side = right_side[::2].copy()
    bands[0] = diagonal[::2]
    for index, (offset, weight) in enumerate(links):
        share = weight / diagonal[1::2]
        even_right_side += np.roll(share * right_side[1::2], offset)
        for further, other in links[index:]:
            bands[further - offset] -= np.roll(share * other, offset)
    even = solveh_banded(bands, even_right_side, overwrite_ab=True, lower=True, check_finite=False)
    odd = (right_side[1::2] + sum(weight * np.roll(even, -offset) for offset, weight in links)) / diagonal[1::2]
    return np.stack([even, odd], 1)
