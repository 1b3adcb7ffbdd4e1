"""The compact model: frames in, evidence out."""

import os
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from unicon3r_cli.evidence import Evidence, Keyframe, SceneView
from unicon3r_cli.geometry import Array, pinhole, unit
from unicon3r_cli.imaging import fit_within, resize_like
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.models.compact import odometry
from unicon3r_cli.models.compact.detector import Detector
from unicon3r_cli.models.compact.odometry import Motion, Odometry
from unicon3r_cli.models.compact.pose_prior import PosePrior
from unicon3r_cli.models.compact.scene import SceneModel
from unicon3r_cli.models.compact.tracker import Tracker, people_mask
from unicon3r_cli.models.downloads import BLAZEPOSE, DETR, DINOV2, fetch
from unicon3r_cli.models.layers import choose_device

PICTURE_SIDE = 512
"""The longer side of a keyframe's picture, which has one scene point a pixel."""
PICTURES = 7


class CompactModel:
    name = "compact"

    def __init__(self, device: str = "auto", weights_dir: Path | None = None) -> None:
        on = choose_device(device)
        self.prior = PosePrior(fetch(BLAZEPOSE, weights_dir))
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
                    camera, is_keyframe = _Camera(self.scene, frame, rgb, people, focal), True
                else:
                    is_keyframe = camera.update(frame.time, rgb, people)
                yield Evidence(
                    frame.time, camera.K, camera.odometry.T_odom_cam, sightings, camera.keyframe, is_keyframe
                )


class _Camera:
    """Runs odometry, and the scene head when the view is new or a still view is due another look."""

    def __init__(self, scene: SceneModel, frame: Frame, rgb: Array, people: Array, focal: float | None) -> None:
        self.scene = scene
        view, relative_focal = scene(rgb, both_ways=True)
        height, width = frame.rgb.shape[:2]
        self.K_guess = pinhole(focal or relative_focal * np.hypot(width, height), width, height)
        self.odometry = Odometry(self.K_guess, focal is not None, _gray(rgb))
        self.keyframe = self._new_keyframe(0, frame.time, rgb, people, view)

    @property
    def K(self) -> Array:
        return self.odometry.lens.zoomed(self.K_guess)

    def update(self, time: float, rgb: Array, people: Array) -> bool:
        """Follow the camera into a frame. Returns whether that became a keyframe."""
        motion = self.odometry.track(time, _gray(rgb), people)
        # A fixed camera looks again, ever less often, to see what people were hiding.
        due = time - self.looked_at >= np.clip(self.looked_at - self.arrived_at, 0.45, 4)
        if motion is Motion.NEW_VIEW or (motion is Motion.SOME and time - self.looked_at > 2):
            self.keyframe = self._new_keyframe(self.keyframe.number + 1, time, rgb, people, self.scene(rgb)[0])
        elif motion is Motion.NONE and due:
            self._look_again(time, rgb, people, self.scene(rgb)[0])
        else:
            return False
        return True

    def _new_keyframe(self, number: int, time: float, rgb: Array, people: Array, view: SceneView) -> Keyframe:
        people = _with_untracked(people, view)
        self.correction = self.odometry.add_keyframe(time, _gray(rgb), people, view)
        self.arrived_at = self.looked_at = time
        self.weights, self.looks = _trust(people, view), 1
        view = replace(view, depth=view.depth * self.correction, person_depth=view.person_depth * self.correction)
        scale = float(np.exp(self.odometry.lens.log_zoom) / np.median(self.correction))
        return Keyframe(number, self.K, self.odometry.T_odom_cam, view, scale, (_picture(rgb, people),))

    def _look_again(self, time: float, rgb: Array, people: Array, view: SceneView) -> None:
        people, old = _with_untracked(people, view), self.keyframe.view
        trust = _trust(people, view)
        self.looked_at, self.looks, self.weights = time, self.looks + 1, self.weights + trust
        share = trust / self.weights
        gain = self.correction * np.median(
            (old.depth / (view.depth * self.correction))[old.sky <= max(0.5, old.sky.min())]
        )
        merged = SceneView(
            old.depth * (view.depth * gain / old.depth) ** share,
            old.edge + share * (view.edge - old.edge),
            old.sky + share * (view.sky - old.sky),
            old.ground + share * (view.ground - old.ground),
            view.person,
            view.person_depth * gain,
            unit(old.up_cam + (view.up_cam - old.up_cam) / self.looks),
        )
        pictures = [*self.keyframe.pictures, _picture(rgb, people)]
        if len(pictures) > PICTURES:  # drop the one that shows the least which no other shows
            shown = np.array([picture[::4, ::4, 3] > 0 for picture in pictures])
            del pictures[(shown / np.maximum(shown.sum(0), 1) ** 2).sum((1, 2)).argmin()]
        self.keyframe = replace(self.keyframe, view=merged, pictures=tuple(pictures))


def _gray(rgb: Array) -> Array:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _with_untracked(people: Array, view: SceneView) -> Array:
    return people | (resize_like(cv2.dilate(view.person, np.ones((3, 3))), people) > 0.6)


def _trust(people: Array, view: SceneView) -> Array:
    """What lies behind a person is a guess, to be replaced once it has been seen."""
    return 1 - 0.95 * resize_like(people.astype(np.float32), view.depth)


def _picture(rgb: Array, people: Array) -> Array:
    return fit_within(np.dstack([rgb, np.where(people, 0, 255).astype(np.uint8)]), PICTURE_SIDE)
