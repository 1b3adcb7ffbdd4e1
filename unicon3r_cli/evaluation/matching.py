"""Which of a result's people is which of the true ones, by where they are in the picture."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from unicon3r_cli.geometry import Array, invert, project, transform
from unicon3r_cli.result import Result

FURTHEST = 0.3
"""Over the true person's longer side in the picture."""


def joint_pixels(result: Result, frame: int) -> Array:
    """(people, 55, 2)."""
    joints = result.joints[result.rows_at(frame)]
    return project(result.intrinsics[frame], transform(invert(result.T_world_cam[frame]), joints))


def matches(got: Array, want: Array, sides: Array | None = None) -> dict[int, int]:
    """For (people, points, 2) pixels: which of `got` each of `want` is, if any. Unknown true points are NaN."""
    if not len(got) or not len(want):
        return {}
    sides = (np.nanmax(want, 1) - np.nanmin(want, 1)).max(1) if sides is None else sides
    costs = np.nanmean(np.linalg.norm(want[:, None] - got, axis=-1), -1) / sides[:, None].clip(1)
    pairs = zip(*linear_sum_assignment(costs.clip(max=FURTHEST)))
    return {int(true): int(ours) for true, ours in pairs if costs[true, ours] < FURTHEST}
