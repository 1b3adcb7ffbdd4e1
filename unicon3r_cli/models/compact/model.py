"""The compact model: frames in, evidence out."""

import os
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from unicon3r_cli.evidence import Evidence
from unicon3r_cli.imaging import fit_within
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.models.compact import odometry
from unicon3r_cli.models.compact.camera import Camera
from unicon3r_cli.models.compact.detector import Detector
from unicon3r_cli.models.compact.pose_prior import PosePrior
from unicon3r_cli.models.compact.scene import SceneModel
from unicon3r_cli.models.compact.tracker import Tracker, people_mask
from unicon3r_cli.models.downloads import BLAZEPOSE, DETR, DINOV2, fetch
from unicon3r_cli.models.layers import choose_device


class CompactModel:
    def __init__(self, device: str = "auto", weights_dir: Path | None = None) -> None:
        on = choose_device(device)
        self.prior = PosePrior(fetch(BLAZEPOSE, weights_dir), on)
        self.scene = SceneModel(fetch(DINOV2, weights_dir), on, weights_dir)
        self.detector = Detector(fetch(DETR, weights_dir), on)

    def observe(self, frames: Iterable[Frame], focal: float | None = None) -> Generator[Evidence, None, None]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
            tracker, camera = Tracker(self.detector, self.prior, threads), None
            for frame in frames:
                sightings, poses = tracker(frame)
                rgb = fit_within(frame.rgb, odometry.SIDE)
                people = people_mask(poses, len(rgb) / len(frame.rgb), rgb.shape)
                if camera is None:
                    camera, is_keyframe = Camera(self.scene, frame, rgb, people, focal), True
                else:
                    is_keyframe = camera.update(frame.time, rgb, people)
                T_odom_cam = camera.odometry.T_odom_cam
                yield Evidence(
                    frame.time,
                    camera.K,
                    T_odom_cam,
                    sightings,
                    camera.keyframe,
                    is_keyframe,
                    camera.revision,
                    camera.lost,
                )
