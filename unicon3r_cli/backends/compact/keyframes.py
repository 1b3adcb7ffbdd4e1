"""Run odometry on each frame, and the scene head when the view is new or a still view is due another look."""

import math
from dataclasses import replace

import cv2
import numpy as np

from unicon3r_cli.camera.flow import without_shading
from unicon3r_cli.camera.lens import magnified
from unicon3r_cli.camera.nodes import Node
from unicon3r_cli.camera.odometry import Motion, Odometry
from unicon3r_cli.core.evidence import Keyframe, Revision, SceneView
from unicon3r_cli.core.geometry import Array, pinhole
from unicon3r_cli.core.imaging import background, fit_within, resize_like
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.scene.model import Look, SceneModel
from unicon3r_cli.scene.vanishing import Calibration, refine

PICTURE_SIDE = 512
"""The longer side of a keyframe's picture, which has one scene point a pixel."""
PICTURES = 7
BLANK = 3.0
LINES_EVERY = 3
"""Odometry carries up from one keyframe to the next, so only some need their straight lines found."""


class Camera:
    def __init__(self, scene: SceneModel, frame: Frame, focal: float | None) -> None:
        """Looks at the first frame while its people are still being found. `update` must be given that frame too."""
        self.scene, self.look = scene, scene.both_ways(rgb := frame.small)
        height, width = frame.rgb.shape[:2]
        self.diagonal = float(np.hypot(width, height))
        self.first = refine(rgb, self.look.calibration(focal and focal / self.diagonal), focal is not None)
        self.K_guess = pinhole(focal or self.first.focal * self.diagonal, width, height)
        self.odometry = Odometry(self.K_guess, 1e-6 if focal else self.first.focal_sigma, _gray(rgb))
        self.lost = False
        self.revision: Revision | None = None
        """Of the path, by the latest frame."""

    @property
    def K(self) -> Array:
        return magnified(self.odometry.lens.zoomed(self.K_guess), self.odometry.log_magnification)

    @property
    def magnification(self) -> float:
        return math.exp(self.odometry.lens.log_magnification + self.odometry.log_magnification)

    @property
    def up_cam(self) -> Array:
        """In the latest frame."""
        if not self.odometry.window:
            return self.first.up
        up_odom = self.keyframe.T_odom_cam[:3, :3] @ self.keyframe.view.up_cam
        return up_odom @ self.odometry.T_odom_cam[:3, :3]

    def update(self, time: float, rgb: Array, people: Array) -> bool:
        """Follow the camera into a frame. Returns whether that became a keyframe."""
        if not self.odometry.window:
            self.keyframe: Keyframe = self._new_keyframe(0, time, rgb, people, self.look, self.first)
            return True
        held, usable = not self.odometry.has_moved, self._is_usable(time, rgb)
        motion = self.odometry.track(time, _gray(rgb), people, usable)
        self.lost = self.odometry.tracked_at != time
        self.revision = self.odometry.onset(time) if held and self.odometry.has_moved else None
        # A fixed camera looks again, ever less often, to see what people were hiding.
        due = time - self.looked_at >= np.clip(self.looked_at - self.arrived_at, 0.45, 4)
        if motion is Motion.NEW_VIEW or (motion is Motion.SOME and usable and time - self.looked_at > 2):
            number, look = self.keyframe.number + 1, self.scene(rgb)
            guess = look.calibration(self.K[0, 0] / self.diagonal)
            calibration = guess if number % LINES_EVERY else refine(rgb, guess, True)
            self.keyframe = self._new_keyframe(number, time, rgb, people, look, calibration)
        elif motion is Motion.NONE and usable and due:
            self._look_again(time, rgb, people, self.scene(rgb))
        else:
            return False
        return True

    def _is_usable(self, time: float, rgb: Array) -> bool:
        """Not blank, and not far fainter than the last keyframe was a moment ago, as in a fade or a flash."""
        return _contrast(rgb) > max(BLANK, 0.6 * self.contrast * math.exp((self.looked_at - time) / 8))

    def _new_keyframe(
        self, number: int, time: float, rgb: Array, people: Array, look: Look, calibration: Calibration
    ) -> Keyframe:
        people, view, previous = _with_untracked(people, look), look.view(rgb, calibration), None
        self.revision = self.odometry.add_keyframe(time, _gray(rgb), people, view)
        *earlier, node = self.odometry.window
        if earlier:
            previous = self._corrected(replace(self.keyframe, previous=None), self.view, earlier[-1])
        self.arrived_at = self.looked_at = time
        self.contrast = _contrast(rgb)
        self.view: SceneView = view
        """Before odometry's correction."""
        self.look, self.weights, self.looks = look, _trust(people, look), 1
        scale = float(np.exp(np.median(node.guess - node.log_depth)))
        pictures = (_picture(rgb, people),)
        return self._corrected(
            Keyframe(
                number, self.K, node.T_odom_cam, view, scale, pictures, node.measured, previous, self.magnification
            ),
            view,
            node,
        )

    def _corrected(self, keyframe: Keyframe, view: SceneView, node: Node) -> Keyframe:
        gain = node.correction(self.odometry.lens)
        view = replace(view, depth=view.depth * gain, person_depth=view.person_depth * gain)
        return replace(keyframe, K=self.K, T_odom_cam=node.T_odom_cam, view=view, measured=node.measured)

    def _look_again(self, time: float, rgb: Array, people: Array, look: Look) -> None:
        people = _with_untracked(people, look)
        trust = _trust(people, look)
        self.looked_at, self.looks, self.weights = time, self.looks + 1, self.weights + trust
        self.look = self.look.merged(look, trust / self.weights, 1 / self.looks)
        pictures = [*self.keyframe.pictures, _picture(rgb, people)]
        if len(pictures) > PICTURES:  # drop the one that shows the least which no other shows
            shown = np.array([picture[::4, ::4, 3] > 0 for picture in pictures])
            del pictures[(shown / np.maximum(shown.sum(0), 1) ** 2).sum((1, 2)).argmin()]
        calibration = refine(rgb, self.look.calibration(self.K[0, 0] / self.diagonal), True)
        self.view = self.look.view(background([picture[::2, ::2] for picture in pictures])[..., :3], calibration)
        keyframe = replace(self.keyframe, pictures=tuple(pictures))
        self.keyframe = self._corrected(keyframe, self.view, self.odometry.window[-1])


def _contrast(rgb: Array) -> float:
    return float(rgb[::8, ::8, 1].std())


def _gray(rgb: Array) -> Array:
    return without_shading(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def _with_untracked(people: Array, look: Look) -> Array:
    return people | (resize_like(cv2.dilate(look.logits[..., 2], np.ones((3, 3))), people) > 0.4)


def _trust(people: Array, look: Look) -> Array:
    """What lies behind a person is a guess, to be replaced once it has been seen."""
    return 1 - 0.95 * resize_like(people.astype(np.float32), look.log_depth)


def _picture(rgb: Array, people: Array) -> Array:
    return fit_within(np.dstack([rgb, np.where(people, 0, 255).astype(np.uint8)]), PICTURE_SIDE)
