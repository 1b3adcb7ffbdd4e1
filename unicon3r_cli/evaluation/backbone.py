"""What a large backbone would predict for a rendered video: the truth, spoilt in the ways that it errs."""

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
HEIGHT = 256 * SIZE[1] // SIZE[0]
METRES = 0.5
WARP = 0.015
SHAKE = 0.002
"""The bodies' error; the pointmaps', over their depth; and the camera's, in metres and radians."""


def predictions(video: Video, rng: np.random.Generator) -> Iterator[Prediction]:
    def maps(frame: int) -> Maps:
        truth = video.truth(frame, WIDTH, HEIGHT)
        depth = truth.seen_depth
        warp = np.exp(cv2.resize(rng.normal(0, WARP, (4, 5)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
        points = map_rays(video.shot.K, WIDTH, HEIGHT) * (depth.clip(max=80) * warp)[..., None]
        return Maps(points, np.where(depth < 80, 5.0, 1.0), truth.person.astype(float))

    rgb, picture = (np.full((h, w, 3), 128, np.uint8) for w, h in (SIZE, (WIDTH, HEIGHT)))
    for frame, seen in enumerate(estimates(video.take, video.shot, METRES, rng)):
        T_world_cam = video.shot.T_world_cam[frame] @ rigid(to_matrix(rng.normal(0, SHAKE, 3)), rng.normal(0, SHAKE, 3))
        people = np.zeros(1, int), seen.rotations[None], seen.shape[None], seen.head_cam[None], None
        yield Prediction(Frame(video.take.time[frame], rgb), picture, T_world_cam, *people, partial(maps, frame))
