"""Run odometry on each frame, and the scene head when the view is new or a still view is due another look."""

import math
from dataclasses import replace

import cv2
import numpy as np

from unicon3r_cli.camera.flow import without_shading
from unicon3r_cli.camera.lens import KNOWN_FOCAL_SIGMA, magnified
from unicon3r_cli.camera.nodes import Node
from unicon3r_cli.camera.odometry import Motion, Odometry
from unicon3r_cli.core.evidence import Keyframe, Revision, SceneView
from unicon3r_cli.core.geometry import pinhole
from unicon3r_cli.core.imaging import BLANK_CONTRAST, background, contrast, fit_within, resize_like
from unicon3r_cli.core.shapes import Gray, Intrinsics, Map, Mask, Rgb, Rgba, Vector
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.scene.model import Look, SceneModel
from unicon3r_cli.scene.vanishing import Calibration, refine

PICTURE_SIDE = 512
"""The longer side of a keyframe's picture, which has one scene point a pixel."""
PICTURES = 7
"""The most that a keyframe keeps, to see behind people."""
LINES_EVERY = 3
"""Odometry carries up from one keyframe to the next, so only some need their straight lines found."""
FADED = 0.6
"""The share of the last keyframe's contrast below which a frame is taken for a fade or a flash."""
FADE_SECONDS = 8
"""The time constant with which that contrast is forgotten, so that a duller scene comes to be accepted."""
STILL_INTERVALS = (0.45, 4)
"""The least and the most seconds between the scene head's runs on a still view."""
MOVING_INTERVAL = 2
"""Seconds after which a camera that has moved at all gets a new keyframe."""
PERSON_LOGIT = 0.4
"""The scene head's, above which a cell shows somebody, tracked or not."""
HIDDEN_DISCOUNT = 0.95
"""The share of its weight that a cell loses by being behind a person."""


class Camera:
    def __init__(self, scene: SceneModel, frame: Frame, focal: float | None) -> None:
        """Looks at the first frame while its people are still being found. `update` must be given that frame too."""
        rgb = frame.small
        self.scene = scene
        self.look = scene.both_ways(rgb)
        height, width = frame.rgb.shape[:2]
        self.diagonal = float(np.hypot(width, height))
        self.first = refine(rgb, self.look.calibration(focal and focal / self.diagonal), focal is not None)
        self.K_guess = pinhole(focal or self.first.focal * self.diagonal, width, height)
        self.odometry = Odometry(self.K_guess, KNOWN_FOCAL_SIGMA if focal else self.first.focal_sigma, _gray(rgb))
        self.lost = False
        self.revision: Revision | None = None
        """Of the path, by the latest frame."""

    @property
    def K(self) -> Intrinsics:
        return magnified(self.odometry.lens.zoomed(self.K_guess), self.odometry.log_magnification)

    @property
    def magnification(self) -> float:
        return math.exp(self.odometry.lens.log_magnification + self.odometry.log_magnification)

    @property
    def up_cam(self) -> Vector:
        """In the latest frame."""
        if not self.odometry.window:
            return self.first.up
        up_odom = self.keyframe.T_odom_cam[:3, :3] @ self.keyframe.view.up_cam
        return up_odom @ self.odometry.T_odom_cam[:3, :3]

    def update(self, time: float, rgb: Rgb, people: Mask) -> bool:
        """Follow the camera into a frame. Returns whether that became a keyframe."""
        if not self.odometry.window:
            self.keyframe: Keyframe = self._new_keyframe(0, time, rgb, people, self.look, self.first)
            return True
        held = not self.odometry.has_moved
        usable = self._is_usable(time, rgb)
        motion = self.odometry.track(time, _gray(rgb), people, usable)
        self.lost = self.odometry.tracked_at != time
        self.revision = self.odometry.onset(time) if held and self.odometry.has_moved else None
        # A fixed camera looks again, ever less often, to see what people were hiding.
        due = time - self.looked_at >= np.clip(self.looked_at - self.arrived_at, *STILL_INTERVALS)
        if motion is Motion.NEW_VIEW or (motion is Motion.SOME and usable and time - self.looked_at > MOVING_INTERVAL):
            number = self.keyframe.number + 1
            look = self.scene(rgb)
            guess = look.calibration(self.K[0, 0] / self.diagonal)
            calibration = guess if number % LINES_EVERY else refine(rgb, guess, True)
            self.keyframe = self._new_keyframe(number, time, rgb, people, look, calibration)
        elif motion is Motion.NONE and usable and due:
            self._look_again(time, rgb, people, self.scene(rgb))
        else:
            return False
        return True

    def _is_usable(self, time: float, rgb: Rgb) -> bool:
        """Not blank, and not far fainter than the last keyframe was a moment ago, as in a fade or a flash."""
        faded = FADED * self.contrast * math.exp((self.looked_at - time) / FADE_SECONDS)
        return _contrast(rgb) > max(BLANK_CONTRAST, faded)

    def _new_keyframe(
        self, number: int, time: float, rgb: Rgb, people: Mask, look: Look, calibration: Calibration
    ) -> Keyframe:
        people = _with_untracked(people, look)
        view = look.view(rgb, calibration)
        previous = None
        self.revision = self.odometry.add_keyframe(time, _gray(rgb), people, view)
        *earlier, node = self.odometry.window
        if earlier:
            previous = self._corrected(replace(self.keyframe, previous=None), self.view, earlier[-1])
        self.arrived_at = self.looked_at = time
        self.contrast = _contrast(rgb)
        self.view: SceneView = view
        """Before odometry's correction."""
        self.look = look
        self.weights = _cell_weights(people, look)
        self.looks = 1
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

    def _look_again(self, time: float, rgb: Rgb, people: Mask, look: Look) -> None:
        people = _with_untracked(people, look)
        weights = _cell_weights(people, look)
        self.looked_at = time
        self.looks += 1
        self.weights = self.weights + weights
        self.look = self.look.merged(look, weights / self.weights, 1 / self.looks)
        pictures = [*self.keyframe.pictures, _picture(rgb, people)]
        if len(pictures) > PICTURES:  # drop the one that shows the least which no other shows
            shown = np.array([picture[::4, ::4, 3] > 0 for picture in pictures])
            del pictures[(shown / np.maximum(shown.sum(0), 1) ** 2).sum((1, 2)).argmin()]
        calibration = refine(rgb, self.look.calibration(self.K[0, 0] / self.diagonal), True)
        self.view = self.look.view(background([picture[::2, ::2] for picture in pictures])[..., :3], calibration)
        keyframe = replace(self.keyframe, pictures=tuple(pictures))
        self.keyframe = self._corrected(keyframe, self.view, self.odometry.window[-1])


def _contrast(rgb: Rgb) -> float:
    return contrast(rgb[::8, ::8, 1])


def _gray(rgb: Rgb) -> Gray:
    return without_shading(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def _with_untracked(people: Mask, look: Look) -> Mask:
    return people | (resize_like(cv2.dilate(look.logits[..., 2], np.ones((3, 3))), people) > PERSON_LOGIT)


def _cell_weights(people: Mask, look: Look) -> Map:
    """What lies behind a person is a guess, to be replaced once it has been seen."""
    return 1 - HIDDEN_DISCOUNT * resize_like(people.astype(np.float32), look.log_depth)


def _picture(rgb: Rgb, people: Mask) -> Rgba:
    return fit_within(np.dstack([rgb, np.where(people, 0, 255).astype(np.uint8)]), PICTURE_SIDE)
