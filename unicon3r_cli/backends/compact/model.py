"""The compact model: frames in, evidence out."""

import os
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from unicon3r_cli.backends.compact.keyframes import Camera
from unicon3r_cli.backends.downloads import BLAZEPOSE, DETR, DINOV2, fetch
from unicon3r_cli.core.evidence import Evidence, Sighting
from unicon3r_cli.core.layers import choose_device
from unicon3r_cli.core.prefetch import prefetch
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.tracking.detector import Detector
from unicon3r_cli.people.tracking.pose_prior import Pose, PosePrior
from unicon3r_cli.people.tracking.tracker import Tracker, people_mask
from unicon3r_cli.scene.model import SceneModel

TRACKED_AHEAD = 24
"""Frames: enough for the people to be followed all through a keyframe's work."""


class Tracked(NamedTuple):
    time: float
    sightings: list[Sighting]
    poses: list[Pose]
    small: Rgb
    height: int
    """Of the whole frame, which the poses are in."""
    left_out: int

    @classmethod
    def of(cls, frame: Frame, tracker: Tracker) -> "Tracked":
        sightings, poses = tracker(frame)
        return cls(frame.time, sightings, poses, frame.small, len(frame.rgb), tracker.left_out)

    def evidence(self, camera: Camera) -> Evidence:
        """Follow the camera into this frame too."""
        people = people_mask(self.poses, len(self.small) / self.height, self.small.shape)
        is_keyframe = camera.update(self.time, self.small, people)
        return Evidence(
            self.time,
            camera.K,
            camera.odometry.T_odom_cam,
            self.sightings,
            camera.keyframe,
            is_keyframe,
            camera.revision,
            camera.lost,
            magnification=camera.magnification,
            left_out=self.left_out,
        )


def people_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8))


class CompactModel:
    def __init__(self, device: str = "auto", weights_dir: Path | None = None) -> None:
        on = choose_device(device)
        self.prior = PosePrior(fetch(BLAZEPOSE, weights_dir), on)
        self.scene = SceneModel(fetch(DINOV2, weights_dir), on, weights_dir)
        self.detector = Detector(fetch(DETR, weights_dir), on)

    def observe(self, frames: Iterable[Frame], focal: float | None = None) -> Generator[Evidence, None, None]:
        """Of one shot. The people are followed on another thread, ahead of the camera."""
        first = next(frames := iter(frames))
        with prefetch(self._tracked(chain([first], frames)), TRACKED_AHEAD) as stream:
            camera = Camera(self.scene, first, focal)
            for tracked in stream:
                yield tracked.evidence(camera)

    def _tracked(self, frames: Iterable[Frame]) -> Generator[Tracked, None, None]:
        with people_threads() as threads:
            tracker = Tracker(self.detector, self.prior, threads)
            for frame in frames:
                yield Tracked.of(frame, tracker)
