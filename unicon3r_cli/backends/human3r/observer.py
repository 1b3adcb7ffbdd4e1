"""Turn what Human3R predicts into evidence: a focal length, keyframes, and people of a known size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Integer

from unicon3r_cli.backends.human3r.config import BETAS
from unicon3r_cli.backends.human3r.images import scene_intrinsics
from unicon3r_cli.backends.human3r.masked import fit_masked
from unicon3r_cli.backends.human3r.pointmap import fit_focal, scene_view
from unicon3r_cli.body.model import STATURE, Body
from unicon3r_cli.core.evidence import Estimate, Evidence, Keyframe
from unicon3r_cli.core.geometry import invert, pinhole, to_axis_angle, unit
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Frame

FIT_PROBABILITY = 0.5
"""A body is fitted to the points whose mask is above this."""
CUT_OUT_PROBABILITY = 0.1
"""Points whose mask is above this are left out of the scene."""
MARGIN = 0.02
"""The share of the picture's longer side that those are widened by."""
MEASURE_EVERY = 0.15
"""Seconds between fits of the bodies to their masked points."""
SHIFT_SECONDS = 0.3
"""How long a body's shift towards its points is averaged over."""
MEASURES = 9
"""A person's size is the median of this many first fits."""
SHAPE_FRAMES = 60
"""Their betas are the mean over this many first frames."""
FORGET_SECONDS = 60.0
FOCAL_LIMITS = np.array([0.2, 8])
"""In diagonals of the picture."""

MIN_KEYFRAME_SECONDS = 0.3
MAX_KEYFRAME_SECONDS = 2
KEYFRAME_SECONDS_STEP = 0.5
"""A still camera waits this much longer for each keyframe than for the last, up to that."""
KEYFRAME_CHANGE = 0.15
"""The rotation in radians, plus the translation over the median depth, that makes a view new."""
BODY_UP_WEIGHT = 0.5
"""What the first person's up counts for beside the camera's, in the first guess at up."""
POINTMAP_WEIGHT = 0.8
"""The share of a pointmap's depth that counts as measured."""


class Maps(NamedTuple):
    """Over the scene picture."""

    points_cam: Float[np.ndarray, "height width 3"]
    confidence: Float[np.ndarray, "height width"]
    person: Float[np.ndarray, "height width"]


@dataclass(frozen=True)
class Prediction:
    """One frame, with a row for each person, as in `Estimate`."""

    frame: Frame
    picture: Rgb
    T_world_cam: Float[np.ndarray, "4 4"]
    ids: Integer[np.ndarray, " people"]
    rotations: Float[np.ndarray, "people 55 3 3"]
    shape: Float[np.ndarray, "people 20"]
    head_cam: Float[np.ndarray, "people 3"]
    contact: Float[np.ndarray, "people vertices"] | None
    get_maps: Callable[[], Maps]
    """Most frames need none, and they are an eighth of the network's work."""

    @cached_property
    def maps(self) -> Maps:
        return self.get_maps()


@dataclass
class _Person:
    seen_at: float = 0.0
    measured_at: float = -math.inf
    sizes: list[float] = field(default_factory=list)
    betas: list[Float[np.ndarray, "10"]] = field(default_factory=list)
    shift_odom: Float[np.ndarray, "3"] = field(default_factory=lambda: np.zeros(3))


class Observer:
    def __init__(self, focal: float | None, body: Body | None, align: bool) -> None:
        """Sizes come from the betas if `body` is SMPL-X, and otherwise from the pointmap.

        With `align`, bodies are brought to their own points, which agree with the scene better than they do.
        """
        self.focal = focal
        self.body = body
        self.align = align
        self.people: dict[int, _Person] = {}
        self.keyframe: Keyframe | None = None

    def __call__(self, prediction: Prediction) -> Evidence:
        time = prediction.frame.time
        last = self.keyframe
        if last is None:
            self._calibrate(prediction)
        T_odom_cam = self.T_odom_world @ prediction.T_world_cam if last else np.eye(4)
        head_cam = prediction.head_cam * [self.widen, self.widen, 1]
        self._measure(prediction, head_cam, T_odom_cam[:3, :3])
        people = []
        for row, known in enumerate(self.people[person] for person in prediction.ids):
            size = float(np.median(known.sizes or 1))
            shape = np.r_[np.mean(known.betas, 0), prediction.shape[row, BETAS:]]
            size = size if self.body is None else self.body.stature(shape) / STATURE
            contact = None if prediction.contact is None else prediction.contact[row]
            head = head_cam[row] + known.shift_odom @ T_odom_cam[:3, :3]
            people.append(Estimate(int(prediction.ids[row]), prediction.rotations[row], head, size, shape, contact))
        if last is None or self._view_is_new(last, time, T_odom_cam):
            last = self._keyframe(prediction, T_odom_cam)
        is_keyframe = last is not self.keyframe
        self.keyframe = last
        return Evidence(time, self.K, T_odom_cam, people, last, is_keyframe)

    def _calibrate(self, prediction: Prediction) -> None:
        height, width = prediction.frame.rgb.shape[:2]
        zoom = scene_intrinsics(np.eye(3), width, height, max(prediction.picture.shape))[0, 0]
        own = np.clip(fit_focal(prediction.maps.points_cam) / zoom, *np.hypot(width, height) * FOCAL_LIMITS)
        self.K = pinhole(self.focal or own, width, height)
        self.T_odom_world = invert(prediction.T_world_cam)
        self.K_scene = pinhole(zoom * self.K[0, 0], *prediction.picture.shape[1::-1])
        self.widen = own / self.K[0, 0]
        """Keeps people where they are in the picture, under a focal length that is not the model's."""

    def _measure(
        self, prediction: Prediction, head_cam: Float[np.ndarray, "people 3"], R_odom_cam: Float[np.ndarray, "3 3"]
    ) -> None:
        time = prediction.frame.time
        self.people = {person: known for person, known in self.people.items() if time - known.seen_at < FORGET_SECONDS}
        present = [self.people.setdefault(person, _Person()) for person in prediction.ids]
        for known, shape in zip(present, prediction.shape):
            known.seen_at = time
            if len(known.betas) < SHAPE_FRAMES:
                known.betas.append(shape[:BETAS])
        wanted = self.align or (self.body is None and any(len(known.sizes) < MEASURES for known in present))
        if not wanted or all(time - known.measured_at < MEASURE_EVERY for known in present):
            return
        maps = prediction.maps
        fits = fit_masked(
            prediction.rotations, head_cam, self.K_scene, maps.points_cam[..., 2], maps.person > FIT_PROBABILITY
        )
        for known, head, (size, fitted_head) in zip(present, head_cam, fits):
            if math.isfinite(size) and len(known.sizes) < MEASURES:
                known.sizes.append(size)
            if self.align and np.isfinite(fitted_head).all():
                share = 1 - math.exp((known.measured_at - time) / SHIFT_SECONDS)
                known.shift_odom = known.shift_odom + share * (R_odom_cam @ (fitted_head - head) - known.shift_odom)
            known.measured_at = time

    def _view_is_new(self, last: Keyframe, time: float, T_odom_cam: Float[np.ndarray, "4 4"]) -> bool:
        T_last_cam = invert(last.T_odom_cam) @ T_odom_cam
        age = time - self.looked_at
        change = np.linalg.norm(to_axis_angle(T_last_cam[:3, :3])) + np.linalg.norm(T_last_cam[:3, 3]) / self.distance
        longest_wait = min(KEYFRAME_SECONDS_STEP * (last.number + 1), MAX_KEYFRAME_SECONDS)
        return age >= MIN_KEYFRAME_SECONDS and (change > KEYFRAME_CHANGE or age >= longest_wait)

    def _keyframe(self, prediction: Prediction, T_odom_cam: Float[np.ndarray, "4 4"]) -> Keyframe:
        points_cam, confidence, person = prediction.maps
        last = self.keyframe
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(MARGIN * max(person.shape)) + 1,) * 2)
        people = cv2.dilate((person > CUT_OUT_PROBABILITY).astype(np.uint8), disc) > 0
        # Cameras are mostly held upright, and people mostly stand.
        up_cam = unit(np.array([0, -1.0, 0]) + BODY_UP_WEIGHT * prediction.rotations[:1, 0, :, 1].sum(0))
        if last is not None:
            up_cam = T_odom_cam[:3, :3].T @ last.T_odom_cam[:3, :3] @ last.view.up_cam
        view = scene_view(points_cam[..., 2], confidence, people, self.K_scene, up_cam)
        self.looked_at = prediction.frame.time
        self.distance = float(np.median(view.depth))
        picture = np.dstack([prediction.picture, np.where(people, 0, 255).astype(np.uint8)])
        measured = POINTMAP_WEIGHT * (1 - view.sky) * (1 - view.person)
        return Keyframe(last.number + 1 if last else 0, self.K_scene, T_odom_cam, view, 1.0, (picture,), measured)
