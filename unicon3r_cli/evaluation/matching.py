"""Which of a result's people is which of the true ones, by where they are in the picture."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from unicon3r_cli.core.geometry import invert, project, transform
from unicon3r_cli.people.tracking.detector import box_overlaps
from unicon3r_cli.result import Result

FURTHEST = 0.3
"""Over the true person's longer side in the picture."""
MIN_OVERLAP = 0.05
"""Intersection over union, of the boxes around two people's joints."""


def joint_pixels(result: Result, frame: int) -> Float[np.ndarray, "people 55 2"]:
    joints = result.joints[result.rows_at(frame)]
    return project(result.intrinsics[frame], transform(invert(result.T_world_cam[frame]), joints))


def matches(
    got: Float[np.ndarray, "found points 2"],
    want: Float[np.ndarray, "true points 2"],
    sides: Float[np.ndarray, " true"] | None = None,
) -> dict[int, int]:
    """By their pixels: which of `got` each of `want` is, if any. Unknown true points are NaN."""
    if not len(got) or not len(want):
        return {}
    sides = (np.nanmax(want, 1) - np.nanmin(want, 1)).max(1) if sides is None else sides
    costs = np.nanmean(np.linalg.norm(want[:, None] - got, axis=-1), -1) / sides[:, None].clip(1)
    pairs = zip(*linear_sum_assignment(costs.clip(max=FURTHEST)))
    return {int(true): int(ours) for true, ours in pairs if costs[true, ours] < FURTHEST}


def greedy_matches(
    got: Float[np.ndarray, "found points 2"], want: Float[np.ndarray, "true points 2"]
) -> dict[int, int]:
    """The same by Human3R's rule, which published figures follow: the nearest pairs first, if their boxes overlap."""
    if not len(got) or not len(want):
        return {}
    distances = np.linalg.norm(want[:, None] - got, axis=-1).mean(-1)
    overlaps = box_overlaps(*(np.c_[pixels.min(1), pixels.max(1)] for pixels in (want, got)))
    pairs: dict[int, int] = {}
    for true, ours in sorted(np.argwhere(overlaps >= MIN_OVERLAP).tolist(), key=lambda pair: distances[*pair]):
        if true not in pairs and ours not in pairs.values():
            pairs[true] = ours
    return pairs
