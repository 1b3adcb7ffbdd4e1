"""Turn what Human3R predicts into evidence: a focal length, keyframes, and people of a known size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from unicon3r_cli.backends.human3r.images import scene_intrinsics
from unicon3r_cli.backends.human3r.masked import fit_masked
from unicon3r_cli.backends.human3r.pointmap import fit_focal, scene_view
from unicon3r_cli.body.model import STATURE, Body
from unicon3r_cli.core.evidence import Estimate, Evidence, Keyframe
from unicon3r_cli.core.geometry import Array, invert, pinhole, to_axis_angle, unit
from unicon3r_cli.media.frames import Frame

PERSON_CHANCE, MARGIN = 0.1, 0.02
"""Where the mask is taken to show somebody, and the share of the picture's longer side that it is widened by."""
MEASURE_EVERY, SHIFT_SECONDS = 0.15, 0.3
"""How often bodies are fitted to their masked points, and how long their shift towards them is averaged over."""
MEASURES, SHAPE_FRAMES = 9, 60
"""A person's size is the median of their first fits, and their betas are the mean over their first frames."""
FORGET_SECONDS = 60.0


class Maps(NamedTuple):
    """Over the scene picture."""

    points_cam: Array
    confidence: Array
    person: Array


@dataclass(frozen=True)
class Prediction:
    """One frame, with a row for each person, as in `Estimate`."""

    frame: Frame
    picture: Array
    T_world_cam: Array
    ids: Array
    rotations: Array
    shape: Array
    head_cam: Array
    contact: Array | None
    get_maps: Callable[[], Maps]
    """Most frames need none, and they are an eighth of the network's work."""

    @cached_property
    def maps(self) -> Maps:
        return self.get_maps()


@dataclass
class _Person:
    seen: float = 0.0
    measured: float = -math.inf
    sizes: list[float] = field(default_factory=list)
    betas: list[Array] = field(default_factory=list)
    shift: Array = field(default_factory=lambda: np.zeros(3))


class Observer:
    def __init__(self, focal: float | None, body: Body | None, align: bool) -> None:
        """Sizes come from the betas if `body` is SMPL-X, and otherwise from the pointmap.

        With `align`, bodies are brought to their own points, which agree with the scene better than they do.
        """
        self.focal, self.body, self.align = focal, body, align
        self.people: dict[int, _Person] = {}
        self.keyframe: Keyframe | None = None

    def __call__(self, seen: Prediction) -> Evidence:
        time, last = seen.frame.time, self.keyframe
        if last is None:
            self._calibrate(seen)
        T_odom_cam = self.T_odom_world @ seen.T_world_cam if last else np.eye(4)
        head_cam = seen.head_cam * [self.widen, self.widen, 1]
        self._measure(seen, head_cam, T_odom_cam[:3, :3])
        people = []
        for row, known in enumerate(self.people[person] for person in seen.ids):
            size, shape = float(np.median(known.sizes or 1)), np.r_[np.mean(known.betas, 0), seen.shape[row, 10:]]
            size = size if self.body is None else self.body.stature(shape) / STATURE
            contact = None if seen.contact is None else seen.contact[row]
            head = head_cam[row] + known.shift @ T_odom_cam[:3, :3]
            people.append(Estimate(int(seen.ids[row]), seen.rotations[row], head, size, shape, contact))
        if last is None or self._view_is_new(last, time, T_odom_cam):
            last = self._keyframe(seen, T_odom_cam)
        is_keyframe, self.keyframe = last is not self.keyframe, last
        return Evidence(time, self.K, T_odom_cam, people, last, is_keyframe)

    def _calibrate(self, seen: Prediction) -> None:
        height, width = seen.frame.rgb.shape[:2]
        zoom = scene_intrinsics(np.eye(3), width, height, max(seen.picture.shape))[0, 0]
        own = np.clip(fit_focal(seen.maps.points_cam) / zoom, *np.hypot(width, height) * np.array([0.2, 8]))
        self.K, self.T_odom_world = pinhole(self.focal or own, width, height), invert(seen.T_world_cam)
        self.K_scene = pinhole(zoom * self.K[0, 0], *seen.picture.shape[1::-1])
        self.widen = own / self.K[0, 0]
        """Keeps people where they are in the picture, under a focal length that is not the model's."""

    def _measure(self, seen: Prediction, head_cam: Array, R_odom_cam: Array) -> None:
        time = seen.frame.time
        self.people = {person: known for person, known in self.people.items() if time - known.seen < FORGET_SECONDS}
        present = [self.people.setdefault(person, _Person()) for person in seen.ids]
        for known, shape in zip(present, seen.shape):
            known.seen = time
            if len(known.betas) < SHAPE_FRAMES:
                known.betas.append(shape[:10])
        wanted = self.align or (self.body is None and any(len(known.sizes) < MEASURES for known in present))
        if not wanted or all(time - known.measured < MEASURE_EVERY for known in present):
            return
        fits = fit_masked(seen.rotations, head_cam, self.K_scene, seen.maps.points_cam[..., 2], seen.maps.person > 0.5)
        for known, head, (size, place) in zip(present, head_cam, fits):
            if math.isfinite(size) and len(known.sizes) < MEASURES:
                known.sizes.append(size)
            if self.align and np.isfinite(place).all():
                share = 1 - math.exp((known.measured - time) / SHIFT_SECONDS)
                known.shift = known.shift + share * (R_odom_cam @ (place - head) - known.shift)
            known.measured = time

    def _view_is_new(self, last: Keyframe, time: float, T_odom_cam: Array) -> bool:
        step, age = invert(last.T_odom_cam) @ T_odom_cam, time - self.looked_at
        change = np.linalg.norm(to_axis_angle(step[:3, :3])) + np.linalg.norm(step[:3, 3]) / self.distance
        return age >= 0.3 and (change > 0.15 or age >= min(0.5 * (last.number + 1), 2))

    def _keyframe(self, seen: Prediction, T_odom_cam: Array) -> Keyframe:
        (points, confidence, person), last = seen.maps, self.keyframe
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(MARGIN * max(person.shape)) + 1,) * 2)
        people = cv2.dilate((person > PERSON_CHANCE).astype(np.uint8), disc) > 0
        # Cameras are mostly held upright, and people mostly stand.
        up = unit(np.array([0, -1.0, 0]) + 0.5 * seen.rotations[:1, 0, :, 1].sum(0))
        if last is not None:
            up = T_odom_cam[:3, :3].T @ last.T_odom_cam[:3, :3] @ last.view.up_cam
        view = scene_view(points[..., 2], confidence, people, self.K_scene, up)
        self.looked_at, self.distance = seen.frame.time, float(np.median(view.depth))
        picture = np.dstack([seen.picture, np.where(people, 0, 255).astype(np.uint8)])
        measured = 0.8 * (1 - view.sky) * (1 - view.person)
        return Keyframe(last.number + 1 if last else 0, self.K_scene, T_odom_cam, view, 1.0, (picture,), measured)
