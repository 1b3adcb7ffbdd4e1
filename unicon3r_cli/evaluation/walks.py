"""Score the camera and the scene of a result against the rendered video that it was made from."""

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.geometry import invert, map_rays, pixel_index, project, transform
from unicon3r_cli.data.videos import Video
from unicon3r_cli.evaluation.measures import camera_figures
from unicon3r_cli.result import Result

NEAR = 6.0
"""Metres from the camera's path within which the scene is scored."""
CELL = 4
"""Pixels along the side of a cell."""
VIEWS = 10
"""Cameras that the scene is looked at from."""
HIDDEN_RATIO = 1.25
"""Points this many times as far as a cell's nearest belong to whatever the floor hides."""
LEVEL_STEP = 0.05
"""Metres. True heights are binned by it, to tell floors apart."""
FEWEST_FLOOR_POINTS = 200
"""A floor with no more is not scored."""


def camera_errors(result: Result, video: Video) -> dict[str, float]:
    got = result.T_world_cam
    want = video.shot.T_world_cam
    errors = camera_figures(result, want)
    return {
        "ate_percent": errors.pop("ate_cm") / np.linalg.norm(np.diff(want[:, :3, 3], axis=0), axis=1).sum(),
        **errors,
        "up_degrees": np.degrees(np.median(np.arccos((got[:, 1, :3] * want[:, 1, :3]).sum(1).clip(-1, 1)))),
        "focal_error": abs(result.intrinsics[0, 0, 0] / video.shot.K[0, 0] - 1),
    }


def scene_errors(result: Result, video: Video) -> dict[str, float]:
    """Look at the scene's points from some of the result's cameras, and at the true scene from the true ones.

    `floor_cm` is how far from their median height nine in ten of the points on a floor are, for the worst floor.
    `abs_rel` is the median-scaled depth error of the nearest point in each cell of pixels, and `coverage` the share of
    those cells that have one.
    """
    width, height = (side // CELL for side in video.shot.size)
    floors: dict[tuple[int, float], list[Float[np.ndarray, " points"]]] = {}
    ratios = []
    shown = 0
    for frame in np.linspace(0, len(video.take.time) - 1, VIEWS).astype(int):
        T_world_cam = video.shot.T_world_cam[frame]
        truth = video.scene.truth(video.shot.K, T_world_cam, width, height)
        shot = int(result.shot[frame])
        scene = result.scene_points[result.scene_shot == shot]
        points_cam = transform(invert(result.T_world_cam[frame]), scene)
        (rows, columns), inside = pixel_index(project(result.intrinsics[frame], points_cam) / CELL, truth.depth.shape)
        seen = np.flatnonzero(inside & (points_cam[:, 2] > 0) & (truth.depth[rows, columns] < NEAR))
        cells = (rows[seen], columns[seen])
        nearest = np.full(truth.depth.shape, np.inf)
        np.minimum.at(nearest, cells, points_cam[seen, 2])
        ratios.append((nearest / truth.depth)[nearest < np.inf])
        shown += int((truth.depth < NEAR).sum())
        on_floor = cv2.erode(truth.ground.astype(np.uint8), np.ones((7, 7)))[cells] > 0
        on_floor &= points_cam[seen, 2] < HIDDEN_RATIO * nearest[cells]
        true_points = transform(T_world_cam, map_rays(video.shot.K, width, height) * truth.depth[..., None])
        levels = (true_points[cells][:, 1] + 0.02) // LEVEL_STEP
        for level in np.unique(levels[on_floor]):
            floors.setdefault((shot, level), []).append(scene[seen[on_floor & (levels == level)], 1])
    heights = [np.concatenate(parts) for parts in floors.values()]
    heights = [y for y in heights if len(y) > FEWEST_FLOOR_POINTS]
    ratio = np.concatenate(ratios)
    return {
        "floor_cm": max(100 * np.percentile(abs(y - np.median(y)), 90) for y in heights),
        "abs_rel": np.mean(abs(ratio / np.median(ratio) - 1)),
        "coverage": len(ratio) / shown,
    }
