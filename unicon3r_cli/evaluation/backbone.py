"""What a large backbone would predict for a rendered video: the truth, perturbed in the ways that it errs."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from unicon3r_cli.backends.human3r.observer import Maps, Prediction
from unicon3r_cli.core.geometry import map_rays, rigid, to_matrix
from unicon3r_cli.data.perturbed import estimates
from unicon3r_cli.data.videos import Video
from unicon3r_cli.evaluation.synthetic import SIZE
from unicon3r_cli.media.frames import Frame

WIDTH = 256
HEIGHT = WIDTH * SIZE[1] // SIZE[0]
BODY_ERROR = 0.5
"""Metres."""
DEPTH_SIGMA = 0.015
"""Of the pointmaps, over their depth."""
CAMERA_SIGMA = 0.002
"""Metres and radians."""
MAX_DEPTH = 80
"""Metres. Anything further is put here, with the lowest confidence."""


def predictions(video: Video, rng: np.random.Generator) -> Iterator[Prediction]:
    def maps(frame: int) -> Maps:
        truth = video.truth(frame, WIDTH, HEIGHT)
        depth = truth.seen_depth
        warp = np.exp(cv2.resize(rng.normal(0, DEPTH_SIGMA, (4, 5)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
        points = map_rays(video.shot.K, WIDTH, HEIGHT) * (depth.clip(max=MAX_DEPTH) * warp)[..., None]
        return Maps(points, np.where(depth < MAX_DEPTH, 5.0, 1.0), truth.person.astype(float))

    rgb, picture = (np.full((h, w, 3), 128, np.uint8) for w, h in (SIZE, (WIDTH, HEIGHT)))
    for frame, estimate in enumerate(estimates(video.take, video.shot, BODY_ERROR, rng)):
        shake = rigid(to_matrix(rng.normal(0, CAMERA_SIGMA, 3)), rng.normal(0, CAMERA_SIGMA, 3))
        T_world_cam = video.shot.T_world_cam[frame] @ shake
        people = np.zeros(1, int), estimate.rotations[None], estimate.shape[None], estimate.head_cam[None], None
        yield Prediction(Frame(video.take.time[frame], rgb), picture, T_world_cam, *people, partial(maps, frame))
